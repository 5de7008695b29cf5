//! Detectors and benchmarks for a model in the lake.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::{is_among, same_class};
use endolake_frames::{Checks, Frame, TEST, TRAIN, VALIDATION, kind};
use endolake_ingest::pixels;
use endolake_io::progress::Progress;
use endolake_io::text;
use endolake_lake::{Artifact, Built, Kind, Lake, Recipe};
use endolake_nn::Precision;
use endolake_nn::training::Readout;
use endolake_ood::{GradientNetwork, Matrix, Settings};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::benchmark::TestSets;
use super::choice::{Wanted, as_used};
use super::study::{Outputs, Stream, Study};
use super::{Benchmark, DetectorChoice, describe_settings, noise};
use crate::dataset::{Dataset, hash_examples};
use crate::examples::Examples;
use crate::infer::{self, Compute, Features};
use crate::model::{Model, detector_file_names};

const LOGIC: &str = "2";
const STREAMED_AT_ONCE: usize = 64;

/// A model, and the frames of its dataset that detectors may learn from.
pub struct DetectorData<'a> {
    lake: &'a Lake,
    dataset: &'a Dataset,
    model: &'a Model,
    compute: &'a Compute,
    train: Examples,
    pub id_validation: Examples,
    /// Validation frames of classes that the model does not know. Settings are tuned on them.
    ood_validation: Vec<Frame>,
}

/// A row of `ood_detectors`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DetectorRow {
    pub detector: String,
    pub threshold: f64,
    settings: String,
    tuned: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FittedDetectors {
    pub detectors: Vec<DetectorRow>,
    pub skipped: Vec<String>,
}

/// An OOD set of a benchmark.
pub struct OodSet<'a> {
    pub name: &'a str,
    pub dataset: &'a Dataset,
    /// Empty means those that the model does not know, or in another dataset every frame.
    pub classes: &'a [String],
    /// Empty means those of [`DetectorData::default_splits`], or in another dataset every frame.
    pub splits: &'a [String],
}

impl<'a> DetectorData<'a> {
    pub fn new(lake: &'a Lake, dataset: &'a Dataset, model: &'a Model, compute: &'a Compute) -> Result<Self> {
        model.check_has_head()?;
        let mut ood_validation =
            dataset.frames_where(lake, |frame| frame.split.as_deref() == Some(VALIDATION))?;
        let known = |split| Examples::known_to(lake, dataset, split, model);
        ood_validation.retain(|frame| is_unknown(frame, model));
        let id_validation = known(VALIDATION)?;
        if model.card.usage.multi_label {
            // It knows a normal frame without having a class for it.
            let known: HashSet<_> = id_validation.frames.iter().map(|frame| &frame.frame_key).collect();
            ood_validation.retain(|frame| !known.contains(&frame.frame_key));
        }
        Ok(Self { lake, dataset, model, compute, train: known(TRAIN)?, id_validation, ood_validation })
    }

    /// Every setting then keeps its default, and no frame of an unknown class is seen before it is judged.
    pub fn without_tuning(self) -> Self {
        Self { ood_validation: Vec::new(), ..self }
    }

    /// Without this, the labels are probably not the model's classes at all.
    pub fn check_training_frames(&self) -> Result<()> {
        ensure!(
            self.train.class_counts().iter().filter(|&&count| count > 0).count() > 1,
            "detectors are fitted on the split `{TRAIN}` of `{}`, which needs frames of two or more of the model's classes ({})",
            self.dataset.name,
            text::list(&self.train.classes)
        );
        Ok(())
    }

    pub fn check_validation_frames(&self) -> Result<()> {
        ensure!(
            !self.id_validation.frames.is_empty(),
            "the split `{VALIDATION}` of `{}` has no frame of the model's classes ({})",
            self.dataset.name,
            text::list(&self.train.classes)
        );
        Ok(())
    }

    /// A recipe with everything that fitting can depend on.
    pub fn recipe(&self, kind: Kind, logic: &str) -> Result<Recipe> {
        let labels = json!([self.train.labels, self.id_validation.labels]).to_string();
        Ok(Recipe::new(kind, logic)
            .input("model", &self.model.artifact.id)
            .input("train", hash_examples(&self.train.frames)?)
            .input("id_validation", hash_examples(&self.id_validation.frames)?)
            .input("ood_validation", hash_examples(&self.ood_validation)?)
            .input("class_indices", endolake_io::hash::sha256(labels))
            .input("precision", self.compute.precision.to_string()))
    }

    pub fn validation_logits(&self) -> Result<Vec<f32>> {
        let features = infer::features(self.lake, self.dataset, self.model, self.compute)?;
        self.model.readout(self.lake)?.logits(&features.of(self.lake, &self.id_validation.frames)?)
    }

    fn study(&self, wanted: &[Wanted]) -> Result<(Study, Reader<'a>, Features)> {
        let weights = self.model.weights(self.lake)?;
        let network = || {
            GradientNetwork::new(
                &weights,
                &self.model.card.usage.preprocessing,
                &self.compute.for_gradients(Precision::F32)?,
            )
        };
        let needs_images = wanted.iter().any(|wanted| wanted.kind.needs_images());
        let passes_gradients = weights.depth().is_some() && weights.has_linear_head();
        let network = (needs_images && passes_gradients).then(network).transpose()?.map(Rc::new);
        let readout = self.model.readout(self.lake)?;
        let reader = Reader { lake: self.lake, model: self.model, readout, network };
        let features = infer::features(self.lake, self.dataset, self.model, self.compute)?;
        let study = Study {
            model: endolake_ood::Model::from_weights(&weights)?,
            lacks_logits: self.model.card.usage.lacks_logits,
            train: reader.labelled(&features, &self.train)?,
            id_validation: Some(reader.labelled(&features, &self.id_validation)?),
            ood_validation: Some(reader.outputs(&features, &self.ood_validation)?),
        };
        Ok((study, reader, features))
    }

    /// An artifact with two files a detector and the table `ood_detectors`. Its details are [`FittedDetectors`].
    pub fn fit(&self, wanted: &[Wanted], settings: &Settings) -> Result<Artifact> {
        self.check_training_frames()?;
        self.check_validation_frames()?;
        let recipe =
            self.recipe(kind::FIT, LOGIC)?.settings(&json!({"detectors": as_used(wanted, settings)}))?;
        let built = self.lake.build(recipe, |draft| {
            let mut detectors = Vec::new();
            let (study, reader, _) = self.study(wanted)?;
            let noise = reader.of_features(&noise::features(
                self.model,
                &self.model.weights(self.lake)?,
                self.compute,
            )?)?;
            let skipped = study.fit_each(wanted, settings, |detector| {
                let threshold = detector.threshold().context("a detector has no threshold")?;
                let mut warnings = detector.warnings().to_vec();
                if !detector.kind().needs_images() {
                    warnings.extend(noise::warning(detector, threshold, noise.samples())?);
                }
                let (saved, [json, safetensors]) = (detector.save()?, detector_file_names(detector.kind()));
                draft.write_blob(&json, &saved.json)?;
                draft.write_blob(&safetensors, &saved.safetensors)?;
                detectors.push(DetectorRow {
                    detector: detector.kind().name(),
                    threshold,
                    settings: describe_settings(detector),
                    tuned: detector.tuned().to_vec(),
                    warnings,
                });
                Ok(())
            })?;
            draft.write_rows("ood_detectors", &detectors)?;
            Ok(FittedDetectors { detectors, skipped })
        })?;
        Ok(built.artifact)
    }

    /// Judges detectors on the `test` split against `sets`. The artifact's details are a [`Benchmark`].
    pub fn benchmark(&self, sets: &[OodSet], choice: &DetectorChoice, checks: &Checks) -> Result<Built> {
        ensure!(
            !self.model.card.usage.multi_label,
            "the benchmark reports accuracy and detectors of a softmax, so it does not take a multi-label model"
        );
        self.check_training_frames()?;
        let (wanted, settings) = (choice.wanted()?, choice.settings()?);
        let id = Examples::known_to(self.lake, self.dataset, TEST, self.model)?;
        ensure!(
            !id.frames.is_empty(),
            "the split `{TEST}` of `{}` has no frame of the model's classes",
            self.dataset.name
        );
        let frames_of =
            |set: &OodSet| self.frames_of(set).with_context(|| format!("the OOD set `{}`", set.name));
        let frames: Vec<Vec<Frame>> = sets.iter().map(frames_of).collect::<Result<_>>()?;

        let names: Vec<_> = sets.iter().map(|set| set.name).collect();
        let mut recipe = (self.recipe(kind::OOD, LOGIC)?.input("test", hash_examples(&id.frames)?))
            .settings(
                &json!({"detectors": as_used(&wanted, &settings), "sets": names, "caveats": checks.identity()}),
            )?;
        for (name, frames) in names.iter().zip(&frames) {
            recipe = recipe.input(&format!("set {name}"), hash_examples(frames)?);
        }
        self.lake.build(recipe, |draft| {
            let (study, reader, features) = self.study(&wanted)?;
            let mut test = TestSets { id: reader.labelled(&features, &id)?, ood: Vec::new() };
            for (set, frames) in sets.iter().zip(&frames) {
                let features = infer::features(self.lake, set.dataset, self.model, self.compute)?;
                test.ood.push((set.name.to_owned(), reader.outputs(&features, frames)?));
            }
            let mut benchmark = Benchmark::run(&study, &test, &wanted, &settings)?;
            benchmark.warnings.extend(checks.texts());
            draft.write_rows("ood_metrics", &benchmark.results)?;
            draft.write_rows("ood_histograms", &benchmark.histograms)?;
            Ok(benchmark)
        })
    }

    /// Nothing learns from the OOD frames of `train`. A split by frame may therefore test on them too, while other
    /// splits keep to the videos that the model has never seen.
    fn default_splits(&self) -> Vec<String> {
        let is_by_frame = self.dataset.artifact.recipe.settings["split"]["by"] == "frame";
        let splits: &[&str] = if is_by_frame { &[TRAIN, TEST] } else { &[TEST] };
        splits.iter().map(ToString::to_string).collect()
    }

    fn frames_of(&self, set: &OodSet) -> Result<Vec<Frame>> {
        let (is_own, summary) = (set.dataset.name == self.dataset.name, &set.dataset.summary);
        for class in set.classes {
            ensure!(!is_among(class, &self.train.classes), "the model knows the class `{class}`");
            if !summary.classes.keys().any(|other| same_class(other, class)) {
                bail!(
                    "`{}` has no class `{class}`. {}",
                    set.dataset.name,
                    text::suggest(class, summary.classes.keys())
                );
            }
        }
        if let Some(split) = set.splits.iter().find(|split| !summary.splits.contains_key(*split)) {
            bail!(
                "`{}` has no split `{split}`. {}",
                set.dataset.name,
                text::suggest(split, summary.splits.keys())
            );
        }
        let splits = if set.splits.is_empty() && is_own { &self.default_splits() } else { set.splits };
        let frames = set.dataset.frames_where(self.lake, |frame| {
            let in_split =
                splits.is_empty() || frame.split.as_ref().is_some_and(|split| splits.contains(split));
            in_split
                && match set.classes {
                    [] => !is_own || is_unknown(frame, self.model),
                    classes => {
                        !frame.labels.is_empty() && frame.labels.iter().all(|label| is_among(label, classes))
                    }
                }
        })?;
        ensure!(
            !frames.is_empty(),
            "it has no frames: give it another `dataset`, or leave classes out of the model's `classes`"
        );
        // Another dataset can hold the same files.
        let tuned_on: std::collections::HashSet<_> =
            self.ood_validation.iter().map(|frame| &frame.content_hash).collect();
        if let Some(frame) = frames.iter().find(|frame| !is_own && tuned_on.contains(&frame.content_hash)) {
            bail!(
                "detectors are tuned on `{}`, so they cannot be judged on it; leave it out with `splits`",
                frame.frame_key
            );
        }
        Ok(frames)
    }
}

/// A frame with one known and one unknown label is neither ID nor OOD.
fn is_unknown(frame: &Frame, model: &Model) -> bool {
    let classes = &model.card.usage.classes;
    let is_known = |label: &String| is_among(label, classes);
    !Examples::is_binary(classes) && !frame.labels.is_empty() && !frame.labels.iter().any(is_known)
}

/// Turns frames into the model's outputs for them.
struct Reader<'a> {
    lake: &'a Lake,
    model: &'a Model,
    readout: &'a Readout,
    network: Option<Rc<GradientNetwork>>,
}

impl Reader<'_> {
    fn labelled(&self, features: &Features, examples: &Examples) -> Result<Outputs> {
        // Detectors that learn class by class need one class a frame.
        let labels = examples.label_sets.is_none().then(|| examples.labels.clone());
        Ok(Outputs { labels, ..self.outputs(features, &examples.frames)? })
    }

    fn outputs(&self, features: &Features, frames: &[Frame]) -> Result<Outputs> {
        let values = if frames.is_empty() { Vec::new() } else { features.of(self.lake, frames)? };
        let images = self.network.clone().map(|network| (network, self.stream(frames.to_vec())));
        Ok(Outputs { images, ..self.of_features(&values)? })
    }

    fn of_features(&self, values: &[f32]) -> Result<Outputs> {
        Ok(Outputs {
            logits: Some(Matrix::new(self.readout.logits(values)?, self.model.card.usage.classes.len())?),
            features: Some(Matrix::new(
                self.readout.last_inputs(values)?.into_owned(),
                self.readout.last_width(),
            )?),
            ..Outputs::default()
        })
    }

    fn stream(&self, frames: Vec<Frame>) -> Stream {
        let framing = self.model.card.usage.preprocessing.framing();
        Box::new(move |visit| {
            let progress = Progress::new("probing the network", frames.len() as u64, "frames");
            for batch in pixels::for_network(&frames, framing, STREAMED_AT_ONCE, rayon::current_num_threads())
            {
                let batch = batch?;
                visit(&batch)?;
                progress.advance(batch.len() as u64);
            }
            Ok(())
        })
    }
}
