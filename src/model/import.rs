//! Brings weights into the lake: from a file, from Hugging Face, or drawn at random.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, identity};
use endolake_frames::{ClassRole, kind};
use endolake_io::text;
use endolake_lake::{Built, Lake, Recipe, split_reference};
use endolake_nn::import::{self, CheckpointOptions, Imported, Labels, OnnxOptions};
use endolake_nn::{Preprocessing, Weights};

use super::card::{IMPORTED, unverified};
use super::classes::{check_order, classes_of, names_each};
use super::files::{ModelFiles, local_weights};
use super::{Model, ModelSource, Usage, classes_with_role, store};

const LOGIC: &str = "1";
/// Raise it when the same files and settings would give another model.
const FILE_LOGIC: &str = "3";

/// Whether the reference is to a model of the lake. A file may have an `@` in its name, which is then no version.
pub fn is_stored(lake: &Lake, reference: &str) -> Result<bool> {
    let (name, version) = split_reference(reference);
    let is_file = version.is_some() && local_weights(Path::new(reference)).is_some();
    Ok(!is_file && !lake.history(kind::MODEL, name)?.is_empty())
}

/// A folder's import takes the folder's name, and would then hide whatever is saved there later.
fn check_folder_is_unchanged(lake: &Lake, name: &str, model: &Model) -> Result<()> {
    if !model.is_imported() || local_weights(Path::new(name)).is_none() {
        return Ok(());
    }
    // A model that got other settings in the lake has its files' hashes further up.
    let lineage = lake.lineage(vec![model.artifact.clone()])?;
    let imported = |role| lineage.iter().find_map(|artifact| artifact.recipe.inputs.get(role));
    let hashes = ModelFiles::read(name)?.map(|files| files.hashes());
    ensure!(
        hashes.iter().flatten().all(|(role, hash)| imported(*role) == Some(hash)),
        "`{name}` is a model in the lake, and a folder with other weights or another configuration: give ./{name} for the folder, or {name}@{} for the model",
        &model.artifact.id[..12]
    );
    Ok(())
}

impl ModelSource {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.depth.is_none_or(|depth| [18, 34, 50, 101, 152].contains(&depth)),
            "`depth` is 18, 34, 50, 101 or 152"
        );
        let distinct: BTreeSet<_> = self.classes.iter().map(|class| identity(class)).collect();
        ensure!(distinct.len() == self.classes.len(), "a class repeats in {}", text::list(&self.classes));
        self.roles().check()?;
        if !self.classes.is_empty() && self.names_roles() {
            self.roles().check_against(&self.classes)?;
        }
        self.check_preprocessing()
    }

    /// The model that `weights` refers to: a name in the lake, else a file, else a Hugging Face name.
    /// Without `weights` it is random, from `seed`.
    pub fn import(&self, lake: &Lake, seed: u64) -> Result<Built> {
        self.check()?;
        let Some(reference) = &self.weights else {
            self.check_no_file_settings()?;
            return lake.build(self.recipe(LOGIC)?.input("seed", seed.to_string()), |draft| {
                let weights = Weights::random(self.depth.unwrap_or(18), self.classes.len().max(2), seed)?;
                store(draft, &weights, self.usage(weights.depth(), Usage::bare("random", &weights))?)
            });
        };
        let built = if is_stored(lake, reference)? {
            let model = Model::open(lake.resolve(kind::MODEL, reference)?)?;
            check_folder_is_unchanged(lake, reference, &model)?;
            self.adapt(lake, &model)?
        } else if let Some(files) = ModelFiles::read(reference)? {
            self.import_files(lake, &files)?
        } else {
            ensure!(
                !Path::new(reference).is_dir(),
                "the folder `{reference}` has no model.safetensors, pytorch_model.bin or model.onnx: name the file, which must hold all the weights"
            );
            bail!(
                "`{reference}` is not a weights file, a Hugging Face name such as timm/resnet18.a1_in1k, or a model in the lake. {}",
                text::suggest(reference, lake.names(kind::MODEL)?)
            );
        };
        let Usage { preprocessing, choices, .. } = Model::open(built.artifact.clone())?.card.usage;
        tracing::info!("preprocessing: {preprocessing}");
        choices.iter().for_each(|choice| tracing::info!("{choice}"));
        Ok(built)
    }

    fn recipe(&self, logic: &str) -> Result<Recipe> {
        Recipe::new(kind::MODEL, logic).settings(self)
    }

    fn check_no_file_settings(&self) -> Result<()> {
        let Self { prefix, heads, pooling, onnx_input, onnx_output, .. } = self;
        ensure!(
            [prefix, onnx_input, onnx_output].iter().all(|name| name.is_none())
                && heads.is_none()
                && pooling.is_none(),
            "`prefix`, `heads`, `pooling`, `onnx_input` and `onnx_output` say how to read a file, so they need one"
        );
        Ok(())
    }

    fn import_files(&self, lake: &Lake, files: &ModelFiles) -> Result<Built> {
        let configured = self.configured(&files.config).with_context(|| files.refusal())?;
        let recipe = files
            .hashes()
            .into_iter()
            .fold(self.recipe(FILE_LOGIC)?, |recipe, (role, hash)| recipe.input(role, hash));
        lake.build(recipe, |draft| {
            let (weights, usage) = self.read(files, configured).with_context(|| files.refusal())?;
            store(draft, &weights, usage)
        })
    }

    fn read(&self, files: &ModelFiles, configured: Option<Preprocessing>) -> Result<(Weights, Usage)> {
        let Self { prefix, heads, pooling, onnx_input, onnx_output, .. } = self;
        let size = self.input_size().or(configured.as_ref().map(|configured| configured.framing().size));
        let imported = if files.is_onnx() {
            ensure!(
                prefix.is_none() && heads.is_none() && pooling.is_none(),
                "`prefix`, `heads` and `pooling` are for a checkpoint"
            );
            let options = OnnxOptions { input: onnx_input.as_deref(), output: onnx_output.as_deref(), size };
            import::onnx(&files.weights, &files.external, &files.config, options)?
        } else {
            ensure!(
                onnx_input.is_none() && onnx_output.is_none(),
                "`onnx_input` and `onnx_output` are for an ONNX file"
            );
            let options =
                CheckpointOptions { prefix: prefix.as_deref(), heads: *heads, pooling: *pooling, size };
            import::checkpoint(&files.weights, &files.config, options)?
        };
        let mut base = self.usage_of_files(&imported, configured)?;
        let Imported { mut weights, has_sigmoids, labels, .. } = imported;
        ensure!(
            !self.multi_label || has_sigmoids != Some(false),
            "it ends in a softmax, so it is not `multi_label`"
        );
        let stated = files.config.is_multi_label();
        ensure!(
            weights.classes() == 1 || has_sigmoids.zip(stated).is_none_or(|(shown, stated)| shown == stated),
            "the graph's last activation contradicts `problem_type` in config.json: correct that key, or export the logits"
        );
        let named = Labels::merged([("its configuration", files.config.classes()), ("its metadata", labels)]);
        base.has_own_order =
            weights.classes() > 0 && named.as_ref().is_ok_and(|named| names_each(named, weights.classes()));
        let mut source = Self {
            classes: classes_of(&self.classes, named, weights.classes())?,
            multi_label: self.multi_label || has_sigmoids.or(stated).unwrap_or(false),
            ..self.clone()
        };
        if weights.classes() == 1 {
            weights = source.with_two_outputs(&weights)?;
        }
        let usage = source.usage(weights.depth(), base)?;
        Ok((weights, usage))
    }

    /// What the files say, before any setting is laid over it.
    fn usage_of_files(&self, imported: &Imported, configured: Option<Preprocessing>) -> Result<Usage> {
        let mut usage = Usage {
            choices: imported.choices.clone(),
            checks: imported.doubts.iter().map(|doubt| unverified(doubt)).collect(),
            input_range: imported.input_range,
            lacks_logits: imported.lacks_logits,
            ..Usage::bare(IMPORTED, &imported.weights)
        };
        if let (Some(beside), Some(own)) = (&configured, &imported.preprocessing) {
            ensure!(
                beside == own,
                "its metadata takes {own}, and the configuration beside it takes {beside}: keep the two apart"
            );
        }
        match configured.or(imported.preprocessing.clone()) {
            Some(stated) => usage.preprocessing = stated,
            None => usage.assumed = self.assumed(),
        }
        if let Some((range, std)) = usage.input_range.zip(usage.needed_std()) {
            (usage.preprocessing.mean, usage.preprocessing.std) = ([0.0; 3], [std; 3]);
            usage.choices.push(format!("the graph normalises its own input, so it takes 0 to {range}"));
            if usage.assumed.is_empty() {
                usage.assumed = ["mean", "std"].map(str::to_owned).into();
            }
        }
        Ok(usage)
    }

    /// Beside a logit of 0, a lone logit's softmax is its sigmoid. It is that of the last class that is named.
    fn with_two_outputs(&mut self, weights: &Weights) -> Result<Weights> {
        let (weight, bias) = weights.head()?;
        if let [] | [_] = self.classes[..] {
            let own = self.classes.pop().unwrap_or_else(|| BINARY_LESION.to_owned());
            let other =
                if self.roles().of(&own) == ClassRole::Normal { BINARY_LESION } else { BINARY_NORMAL };
            self.classes = vec![other.to_owned(), own];
        }
        ensure!(
            self.classes.len() == 2,
            "it has one output, so name that output's class, or the other and then that"
        );
        self.multi_label = false;
        weights.with_head(&[vec![0.0; weight.len()], weight].concat(), &[0.0, bias[0]])
    }

    /// `model` itself, or a copy of it with the classes and preprocessing given here.
    fn adapt(&self, lake: &Lake, model: &Model) -> Result<Built> {
        self.check_no_file_settings()?;
        if let Usage { has_own_order: true, classes, .. } = &model.card.usage {
            check_order(
                &self.classes,
                &Labels(classes.iter().cloned().enumerate().collect()),
                classes.len(),
            )?;
        }
        let usage = self.usage(model.card.depth, model.card.usage.clone())?;
        if usage == model.card.usage {
            return Ok(Built { artifact: model.artifact.clone(), is_new: false });
        }
        let recipe =
            Recipe::new(kind::MODEL, LOGIC).input("model", &model.artifact.id).settings(&usage.identity())?;
        lake.build(recipe, |draft| store(draft, &model.weights(lake)?, usage))
    }

    /// The settings over `base`.
    fn usage(&self, depth: Option<usize>, mut base: Usage) -> Result<Usage> {
        if let Some(given) = self.depth.filter(|given| Some(*given) != depth) {
            let actual = depth.map_or("no ResNet".to_owned(), |depth| format!("a ResNet-{depth}"));
            bail!("`depth` is {given}, but the weights are those of {actual}");
        }
        if !self.classes.is_empty() {
            base.classes.clone_from(&self.classes);
        }
        if self.names_roles() {
            self.roles().check_against(&base.classes).context("name the weights' outputs with `classes`")?;
        }
        if self.names_roles() || !self.classes.is_empty() {
            [base.normal, base.context] = [ClassRole::Normal, ClassRole::Context]
                .map(|role| classes_with_role(&base.classes, self.roles(), role));
        }
        base.assumed.retain(|setting| self.assumed().contains(setting));
        base.multi_label |= self.multi_label;
        base.preprocessing = self.preprocessing(base.preprocessing)?;
        Ok(base)
    }
}
