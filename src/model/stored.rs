//! Opens and stores a model in the lake.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use anyhow::{Result, ensure};
use endolake_io::hash::sha256_of_written;
use endolake_io::text;
use endolake_lake::{Artifact, Draft, Lake};
use endolake_nn::training::Readout;
use endolake_nn::{Preprocessing, Weights};
use serde_json::json;

use super::card::{IMPORTED, ModelCard, Usage};
use super::upgrade::{unread_settings, upgrade};

const WEIGHTS_FILE: &str = "model.safetensors";
const CARD_FILE: &str = "model.json";

/// The weights that were stored last, until they are asked for, with the checksum of their file. A model is often run
/// as soon as it is imported, and reading it back would take as long as the import did.
static JUST_STORED: Mutex<Option<(String, Weights)>> = Mutex::new(None);

#[derive(Clone, Debug)]
pub struct Model {
    pub artifact: Artifact,
    pub card: ModelCard,
    /// Kept from the first reading of the weights, so that scoring does not read the backbone again.
    readout: Arc<OnceLock<Readout>>,
}

impl Model {
    pub fn open(artifact: Artifact) -> Result<Self> {
        let mut card: ModelCard = artifact.details()?;
        if artifact.details.get("checks").is_none() {
            upgrade(&artifact, &mut card.usage);
        }
        card.usage.checks.extend(unread_settings(&artifact, &card));
        Ok(Self { card, artifact, readout: Arc::default() })
    }

    pub fn weights(&self, lake: &Lake) -> Result<Weights> {
        let just_stored = JUST_STORED.lock().expect("taking does not panic").take();
        let weights = match just_stored {
            Some((checksum, weights))
                if self.artifact.files_of(WEIGHTS_FILE).any(|file| file.sha256 == checksum) =>
            {
                weights
            }
            _ => Weights::from_stored(&lake.read_blob(&self.artifact, WEIGHTS_FILE)?)?,
        };
        // A backbone has none, which is an error only for those who ask for it.
        if let Ok(readout) = Readout::new(&weights) {
            self.readout.get_or_init(|| readout);
        }
        Ok(weights)
    }

    pub fn readout(&self, lake: &Lake) -> Result<&Readout> {
        if let Some(readout) = self.readout.get() {
            return Ok(readout);
        }
        let readout = Readout::new(&self.weights(lake)?)?;
        Ok(self.readout.get_or_init(|| readout))
    }

    pub fn check_has_head(&self) -> Result<()> {
        ensure!(
            !self.card.usage.classes.is_empty(),
            "the model is a backbone with no head: train one on it, with `--layers head`"
        );
        Ok(())
    }

    pub fn is_imported(&self) -> bool {
        self.card.usage.method == IMPORTED
    }

    pub fn describe(&self) -> String {
        let Usage { method, classes, preprocessing: Preprocessing { width, height, .. }, .. } =
            &self.card.usage;
        let head =
            if classes.is_empty() { "no head".to_owned() } else { text::count(classes.len(), "class") };
        format!("{}, {width}×{height}, {head}, {method}", self.card.network())
    }
}

/// Writes a model's files, and returns the card to keep as the artifact's details.
pub fn store(draft: &mut Draft, weights: &Weights, usage: Usage) -> Result<ModelCard> {
    ensure!(
        usage.classes.len() == weights.classes(),
        "the weights have {}, but {} named: {}",
        text::count(weights.classes(), "output"),
        text::count(usage.classes.len(), "class") + if usage.classes.len() == 1 { " is" } else { " are" },
        text::list(&usage.classes)
    );
    let feature_width = weights.feature_width();
    weights.check_input(usage.preprocessing.framing().size)?;
    let (backbone, checksum) = thread::scope(|scope| {
        let backbone =
            scope.spawn(|| sha256_of_written(|hasher| weights.with_blank_head()?.write_safetensors(hasher)));
        let checksum = draft.stream_blob(WEIGHTS_FILE, |out| weights.write_safetensors(out));
        anyhow::Ok((backbone.join().expect("hashing does not panic")?, checksum?))
    })?;
    *JUST_STORED.lock().expect("taking does not panic") = Some((checksum, weights.clone()));
    let card = ModelCard {
        depth: weights.depth(),
        architecture: weights.depth().is_none().then(|| weights.architecture().clone()),
        feature_width,
        backbone,
        usage,
    };

    draft.write_blob(CARD_FILE, &serde_json::to_vec_pretty(&card)?)?;
    let Usage { method, classes, normal, context, multi_label, preprocessing, checks, .. } = &card.usage;
    let row = json!({
        "depth": card.depth, "method": method, "classes": classes, "normal": normal, "caveats": checks.texts(),
        "architecture": card.network(), "preprocessing": preprocessing.to_string(),
        "context": context, "multi_label": multi_label,
        "width": preprocessing.width, "height": preprocessing.height, "feature_width": feature_width,
    });
    draft.write_rows("models", &[row])?;
    Ok(card)
}
