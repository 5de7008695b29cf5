//! A model in the lake: safetensors with the usual tensor names, and a card of what they mean.

mod checks;
mod files;
mod fit;
mod hub;
mod import;
mod naming;
mod preprocessing;
mod seen;
mod source;

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use endolake_frames::classes::{largest_lesion_score, lesion_logit};
use endolake_frames::{Checks, ClassRole, ClassRoles};
use endolake_io::hash::sha256_of_written;
use endolake_io::text;
use endolake_lake::{Artifact, Draft, Lake};
use endolake_nn::training::Readout;
use endolake_nn::{Architecture, Preprocessing, Weights};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::checks::Proof;
pub use self::fit::{Fit, FitDetails, SMOOTHER_FILE, detector_file_names};
pub use self::hub::is_weights_file;
pub use self::naming::ModelReference;
pub use self::preprocessing::{Size, as_flags};
pub use self::seen::{Seen, Use, with_ancestors};
pub use self::source::ModelSource;

const WEIGHTS_FILE: &str = "model.safetensors";
const CARD_FILE: &str = "model.json";

#[derive(Clone, Debug)]
pub struct Model {
    pub artifact: Artifact,
    pub card: ModelCard,
    /// Kept from the first reading of the weights, so that scoring does not read the backbone again.
    readout: Arc<OnceLock<Readout>>,
}

/// Stored beside the weights, and as the manifest's details.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelCard {
    /// Of a ResNet.
    pub depth: Option<usize>,
    /// Of any other network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub architecture: Option<Architecture>,
    pub feature_width: usize,
    /// A hash of all but the head. Models that share it share their stored features.
    pub backbone: String,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What the weights alone do not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub method: String,
    pub classes: Vec<String>,
    /// Those of `classes` that are no lesion.
    pub normal: Vec<String>,
    /// Those of `classes` that are neither normal nor a lesion, such as organs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<String>,
    /// Each output goes through a sigmoid of its own, and not all through a softmax.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_label: bool,
    pub preprocessing: Preprocessing,
    /// Repeated with every result of the model.
    #[serde(flatten)]
    pub checks: Checks,
    /// The settings of its preprocessing that nobody stated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumed: Vec<String>,
    /// What its import took from the file, such as which of several networks. Said whenever the model is used.
    #[serde(default, rename = "notes", skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

impl ModelCard {
    /// Such as `ResNet-18`, `ViT-S/14` or `ONNX`.
    pub fn network(&self) -> String {
        let resnet = Architecture::ResNet { depth: self.depth.unwrap_or_default() };
        self.architecture.as_ref().unwrap_or(&resnet).to_string()
    }
}

impl Model {
    pub fn open(artifact: Artifact) -> Result<Self> {
        let mut card: ModelCard = artifact.details()?;
        if artifact.details.get("checks").is_none() {
            checks::upgrade(&artifact, &mut card.usage);
        }
        Ok(Self { card, artifact, readout: Arc::default() })
    }

    pub fn weights(&self, lake: &Lake) -> Result<Weights> {
        let weights = Weights::from_stored(&lake.read_blob(&self.artifact, WEIGHTS_FILE)?)?;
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
        self.card.usage.method == import::METHOD
    }

    pub fn describe(&self) -> String {
        let Usage { method, classes, preprocessing: Preprocessing { width, height, .. }, .. } =
            &self.card.usage;
        let head =
            if classes.is_empty() { "no head".to_owned() } else { text::count(classes.len(), "class") };
        format!("{}, {width}×{height}, {head}, {method}", self.card.network())
    }
}

impl Usage {
    /// For weights of which nothing else is known.
    fn bare(method: &str, weights: &Weights) -> Self {
        let usual = Preprocessing::default();
        let [width, height] = weights.input_size().unwrap_or(usual.framing().size);
        Self {
            method: method.to_owned(),
            classes: (0..weights.classes()).map(|index| format!("class {index}")).collect(),
            preprocessing: Preprocessing { width, height, ..usual },
            ..Self::default()
        }
    }

    /// What stands for it in a fingerprint. Wording is no part of that.
    pub fn identity(&self) -> serde_json::Value {
        let mut identity = json!(self);
        identity.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|name, _| !["checks", "warnings", "notes"].contains(&name.as_str()))
        });
        identity["caveats"] = json!(self.checks.identity());
        identity
    }

    /// `None` unless the classes give a probability of a lesion: a softmax needs some that are lesions and some that are not.
    pub fn lesion_odds(&self) -> Option<LesionOdds> {
        let is_harmless = |class| self.normal.contains(class) || self.context.contains(class);
        let is_harmless: Vec<bool> = self.classes.iter().map(is_harmless).collect();
        (is_harmless.contains(&false) && (self.multi_label || is_harmless.contains(&true)))
            .then_some(LesionOdds { is_harmless, multi_label: self.multi_label })
    }
}

/// How a model's logits give the log-odds of a lesion.
#[derive(Clone)]
pub struct LesionOdds {
    /// By class.
    pub is_harmless: Vec<bool>,
    pub multi_label: bool,
}

impl LesionOdds {
    pub fn of(&self, logits: &[f64]) -> f64 {
        match self.multi_label {
            true => largest_lesion_score(logits, &self.is_harmless),
            false => lesion_logit(logits, &self.is_harmless),
        }
    }
}

pub fn classes_with_role(classes: &[String], roles: ClassRoles, role: ClassRole) -> Vec<String> {
    classes.iter().filter(|class| roles.of(class) == role).cloned().collect()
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
    let card = ModelCard {
        depth: weights.depth(),
        architecture: weights.depth().is_none().then(|| weights.architecture().clone()),
        feature_width,
        backbone: sha256_of_written(|hasher| weights.with_blank_head()?.write_safetensors(hasher))?,
        usage,
    };
    draft.write_blob(WEIGHTS_FILE, &weights.to_safetensors()?)?;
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
