//! The record of a run: what each stage did, shown as it happens and stored in `runs`.

use std::time::Instant;

use anyhow::{Context, Result};
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Built, Lake, OutOfDate, Recipe};
use serde::Serialize;

/// A row of `runs`.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    step: usize,
    pipeline: String,
    started_at: String,
    pub stage: &'static str,
    pub name: String,
    /// `computed` or `reused`; `pending` in a dry run, and after a release that cannot be read.
    pub status: &'static str,
    artifact: Option<String>,
    seconds: f64,
    pub detail: String,
}

impl Step {
    /// The fields show in a JSON log.
    fn log(&self) {
        let Self { step, pipeline, started_at, stage, name, status, artifact, seconds, detail } = self;
        let outcome = if *status == "computed" {
            format!("{detail} ({seconds:.1} s)")
        } else {
            "up to date".to_owned()
        };
        tracing::info!(
            step,
            pipeline,
            started_at,
            stage,
            name,
            status,
            artifact,
            seconds,
            detail,
            "{stage:>8}  {name}: {outcome}"
        );
    }
}

/// What a stage made: the artifact, a line about it, and its use for later stages.
pub struct Made<T> {
    pub built: Built,
    pub detail: String,
    pub value: T,
}

pub struct Steps {
    pipeline: String,
    pub done: Vec<Step>,
}

impl Steps {
    pub fn new(pipeline: &str) -> Self {
        Self { pipeline: pipeline.to_owned(), done: Vec::new() }
    }

    /// Runs a stage. `None` means that a dry run found it out of date.
    pub fn run<T>(
        &mut self,
        stage: &'static str,
        name: &str,
        make: impl FnOnce() -> Result<Made<T>>,
    ) -> Result<Option<T>> {
        let (started_at, clock) = (text::now(), Instant::now());
        let made = match make() {
            Err(error) if error.is::<OutOfDate>() => None,
            made => Some(made.with_context(|| format!("{stage} `{name}`"))?),
        };
        let is_new = made.as_ref().map(|made| made.built.is_new || self.was_made_on_the_way(&made.built));
        let step = Step {
            step: self.done.len() + 1,
            pipeline: self.pipeline.clone(),
            started_at,
            stage,
            name: name.to_owned(),
            status: is_new.map_or("pending", |is_new| if is_new { "computed" } else { "reused" }),
            artifact: made.as_ref().map(|made| made.built.artifact.id.clone()),
            seconds: clock.elapsed().as_secs_f64(),
            detail: made.as_ref().map(|made| made.detail.clone()).unwrap_or_default(),
        };
        if made.is_some() {
            step.log();
        }
        self.done.push(step);
        Ok(made.map(|made| made.value))
    }

    /// Whether an earlier stage of this run made the artifact for its own use, as `fit` does predictions.
    fn was_made_on_the_way(&self, Built { artifact, .. }: &Built) -> bool {
        let mut computed = self.done.iter().filter(|step| step.status == "computed");
        computed.next().is_some_and(|first| first.started_at <= artifact.created_at)
            && self.done.iter().all(|step| step.artifact.as_ref() != Some(&artifact.id))
    }

    pub fn store(&self, lake: &Lake) -> Result<()> {
        let Some(first) = self.done.first().filter(|_| !lake.is_dry_run()) else {
            return Ok(());
        };
        let name = format!("{}-{:04x}", first.started_at, rand::random::<u16>());
        let recipe = Recipe::new(kind::RUN, "1").input("run", &name);
        let made = self.done.iter().filter(|step| step.artifact.is_some());
        lake.set_name(&name, &lake.build(recipe, |draft| draft.write_rows("runs", made))?.artifact)
    }
}

/// An earlier stage's result. In a dry run, whatever follows a pending stage is pending too.
pub fn ready<T>(result: &Option<T>) -> Result<&T> {
    result.as_ref().ok_or_else(|| OutOfDate.into())
}
