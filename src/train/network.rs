//! Trains the whole network, or its last stages: one run, or a teacher's and then a student's.

use anyhow::{Context, Result, ensure};
use endolake_frames::VALIDATION;
use endolake_io::hash::sha256;
use endolake_io::text;
use endolake_lake::Built;
use endolake_metrics::{LOGIC_ROLE, logic_version};
use endolake_nn::training::{Steadiness, Trainer, fit_temperature};
use endolake_nn::{Architecture, Precision, Weights};

use super::checkpoint::{Checkpoints, Epoch};
use super::epochs::{Pixels, Schedule, Steady, steps_per_epoch};
use super::selection::Judge;
use super::settings::Optimiser;
use super::{Job, TrainSettings, clips};
use crate::dataset::hash_examples;
use crate::examples::Examples;
use crate::model::{self, LesionOdds, Model};

/// Takes a student's seed far from any that a user would give another model.
const STUDENT_SEED: u64 = 1 << 62;

/// A teacher is the model that the same settings give without `long_tail`, so the two are one artifact.
pub fn train(job: &Job, settings: &TrainSettings) -> Result<Built> {
    let start = job.start(settings.seed)?;
    ensure!(
        !matches!(start.card.architecture, Some(Architecture::Onnx(_))),
        "only the layers of a ResNet or a transformer train. On {}, train a head, with `--layers head` or layers = \"head\"",
        start.card.network()
    );
    // The paper's SGD would undo a transformer's pretraining in a few steps.
    let usual = if is_transformer(&start) { Optimiser::Adamw } else { Optimiser::Sgd };
    let settings = &TrainSettings { optimiser: settings.optimiser.or(Some(usual)), ..settings.clone() };
    let validation = job.examples.alike_in(job.lake, job.dataset, VALIDATION)?;
    let alone = TrainSettings { long_tail: None, ..settings.clone() };
    if settings.long_tail.is_none() {
        return Run { job, settings, validation: &validation, teacher: None }.build(&start);
    }
    ensure!(
        !validation.frames.is_empty(),
        "`long_tail` fits its temperature on the split `{VALIDATION}`, where `{}` has no frame of these classes",
        job.dataset.name
    );
    let teacher = Run { job, settings: &alone, validation: &validation, teacher: None }.build(&start)?;
    let settings = TrainSettings { seed: settings.seed ^ STUDENT_SEED, ..settings.clone() };
    Run { job, settings: &settings, validation: &validation, teacher: Some(Model::open(teacher.artifact)?) }
        .build(&job.start(settings.seed)?)
}

fn is_transformer(model: &Model) -> bool {
    matches!(model.card.architecture, Some(Architecture::Vit(_)))
}

struct Run<'a> {
    job: &'a Job<'a>,
    settings: &'a TrainSettings,
    validation: &'a Examples,
    teacher: Option<Model>,
}

impl Run<'_> {
    fn build(&self, start: &Model) -> Result<Built> {
        let lake = self.job.lake;
        let (usage, recipe) = self.job.plan(start, self.settings)?;
        let mut recipe = recipe.input("validation", hash_examples(&self.validation.frames)?);
        if self.precision() != Precision::F32 {
            recipe = recipe.input("precision", self.precision().to_string());
        }
        if let Some(teacher) = &self.teacher {
            recipe = recipe.input("teacher", &teacher.artifact.id);
        }
        if self.settings.select.goal()?.is_some() {
            recipe = recipe.input(LOGIC_ROLE, logic_version());
        }
        let odds = usage.lesion_odds();
        let odds =
            || odds.as_ref().context("`steady` and `select` need lesion classes, and classes that are none");
        let steady =
            self.settings.steadiness().map(|steadiness| self.steady(steadiness, odds()?)).transpose()?;
        if let Some(Steady { follows, .. }) = &steady {
            recipe = recipe.input("neighbours", sha256(serde_json::to_vec(follows)?));
        }
        let (id, mut spent) = (recipe.fingerprint(), None);
        let built = lake.build(recipe, |draft| {
            let checkpoints = spent.insert(Checkpoints::find(lake, id, self.settings.epochs)?);
            let judge = self.settings.select.goal()?.map(|goal| Judge::new(goal, self.validation, odds()?));
            let schedule = Schedule {
                phase: if self.teacher.is_some() { "student" } else { "train" },
                epochs: self.settings.epochs,
                steps_per_epoch: steps_per_epoch(self.job.examples.frames.len(), self.settings.batch_size),
                seed: self.settings.seed,
                steady,
                sample_weights: self.job.examples.sample_weights(self.settings.balance),
                best_epoch: self.settings.best_epoch,
                judge: judge.transpose()?,
            };
            let (weights, epochs) = self.learn(start, schedule, checkpoints)?;
            let mut curves: Vec<Epoch> = Vec::new();
            if let Some(teacher) = &self.teacher {
                curves = lake.read_rows(&teacher.artifact, "training_epochs")?;
                curves.iter_mut().for_each(|epoch| epoch.phase = "teacher".to_owned());
            }
            draft.write_rows("training_epochs", [curves, epochs].concat())?;
            model::Seen::write(draft, model::Use::Learning, &self.job.examples.frames)?;
            model::Seen::write(draft, model::Use::Choice, &self.validation.frames)?;
            model::store(draft, &weights, usage)
        })?;
        spent.iter_mut().try_for_each(Checkpoints::discard)?;
        Ok(built)
    }

    fn precision(&self) -> Precision {
        self.job.compute.precision.for_training()
    }

    fn steady<'b>(&self, (weights, clip): (Steadiness, usize), odds: &'b LesionOdds) -> Result<Steady<'b>> {
        let Job { lake, dataset, examples, .. } = self.job;
        let follows = clips::follows(lake, dataset, &examples.frames)?;
        ensure!(
            follows.contains(&true),
            "`steady` needs neighbouring frames of a video, and `{}` has none to train on",
            dataset.name
        );
        Ok(Steady { weights, clip, follows, is_normal: &odds.is_harmless })
    }

    fn learn(
        &self,
        start: &Model,
        schedule: Schedule,
        checkpoints: &mut Checkpoints,
    ) -> Result<(Weights, Vec<Epoch>)> {
        let (Job { lake, examples, compute, .. }, settings) = (self.job, self.settings);
        let precision = self.precision();
        let backend = match is_transformer(start) {
            true => compute.for_transformer_gradients(precision)?,
            false => compute.for_gradients(precision)?,
        };
        tracing::info!(
            "training with {}: {} of {} in {precision} on {backend}",
            settings.method(),
            text::count(settings.epochs, "epoch"),
            text::count(examples.frames.len(), "frame")
        );
        if self.validation.frames.is_empty() {
            tracing::warn!("there are no validation frames of these classes, so the last epoch is kept");
        }
        let recipe = settings.recipe(schedule.steps_per_epoch, precision);
        let preprocessing = &start.card.usage.preprocessing;
        let (mut trainer, so_far) = match checkpoints.latest()? {
            Some(saved) => {
                tracing::info!("resuming after epoch {}", saved.epochs.len());
                let trainer = Trainer::resume(&saved.trainer, preprocessing, &recipe, &backend)?;
                let best = saved.earlier_best.map_or_else(|| trainer.weights(), Ok)?;
                (trainer, (saved.epochs, best))
            }
            None => {
                let mut weights = start.weights(lake)?;
                if start.card.usage.classes != examples.classes || !weights.has_linear_head() {
                    weights = weights.with_random_head(examples.classes.len(), settings.seed)?;
                }
                (Trainer::new(&weights, preprocessing, &recipe, &backend)?, (Vec::new(), weights))
            }
        };

        let pixels = Pixels::new(examples, self.validation, preprocessing, backend, precision)?;
        if let (Some(teacher), Some(long_tail)) = (&self.teacher, settings.long_tail()) {
            let teacher = teacher.weights(lake)?;
            let temperature = fit_temperature(&pixels.validation_logits(&teacher)?, &self.validation.labels)?;
            tracing::info!("the teacher's temperature is {temperature:.3}");
            trainer = trainer.with_teacher(&teacher, temperature, &examples.class_counts(), long_tail)?;
        }
        if let Some(sets) = &examples.label_sets {
            trainer = trainer.with_label_sets(sets)?;
        }
        schedule.run(trainer, so_far, &pixels, checkpoints)
    }
}
