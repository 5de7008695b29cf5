//! Chooses a model's operating point on the `validation` split. The result names its model.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::dataset::{Dataset, hash_examples};
use crate::evaluate::{self, AlertRule, MaxGap, RuleGoal, ThresholdGoal, fit_rule, fit_threshold};
use crate::frames::VALIDATION;
use crate::infer::{self, Compute, Scorer};
use crate::lake::{Artifact, Built, Kind, Lake, Recipe};
use crate::model::Model;
use crate::text;

const LOGIC: &str = "1";

#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct FitSettings {
    /// The lesion threshold: youden, f1, "sensitivity>=0.95", or a number [default: youden]
    #[arg(long, value_name = "GOAL")]
    pub threshold: Option<ThresholdGoal>,
    /// Instead of a threshold, the whole alert rule with the fewest false alarms that meets a goal,
    /// such as "lesion_sensitivity>=0.95"
    #[arg(long, value_name = "GOAL")]
    pub rule: Option<RuleGoal>,
    /// For `rule`: a larger step between frame numbers ends a segment [default: auto]
    #[arg(long, value_name = "N|none|auto")]
    pub max_gap: Option<MaxGap>,
}

impl FitSettings {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.threshold.is_none() || self.rule.is_none(),
            "fit a `threshold` or a `rule`, which has a threshold of its own"
        );
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Fit {
    pub artifact: Artifact,
    pub found: Found,
}

/// The manifest's details, and the row of `fits`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub validation_frames: usize,
    pub goal: String,
    #[serde(flatten)]
    pub rule: Option<AlertRule>,
}

impl Found {
    pub fn alert_rule(&self) -> Option<AlertRule> {
        self.rule
    }
}

impl Fit {
    pub fn open(artifact: Artifact) -> Result<Self> {
        Ok(Self { found: artifact.details()?, artifact })
    }

    /// The latest fit that was made for this model under its name.
    pub fn of_model(lake: &Lake, name: &str, model: &Model) -> Result<Option<Self>> {
        lake.latest_made_from(Kind::Fit, name, &model.artifact.id)?.map(Self::open).transpose()
    }

    pub fn describe(&self) -> String {
        let Found { validation_frames, goal, rule } = &self.found;
        let rule = rule.map(|rule| format!("alerts at {rule} ({goal}), ")).unwrap_or_default();
        format!("{rule}from {}", text::count(*validation_frames, "validation frame"))
    }
}

pub fn fit(
    lake: &Lake,
    dataset: &Dataset,
    model: &Model,
    settings: &FitSettings,
    compute: &Compute,
) -> Result<Built> {
    settings.check()?;
    let frames = dataset.labelled(lake, VALIDATION)?;
    let normal = dataset.normal_for(model);
    let recipe = Recipe::new(Kind::Fit, LOGIC)
        .input("model", &model.artifact.id)
        .input("examples", hash_examples(&frames)?)
        .input("precision", compute.precision.to_string())
        .settings(&serde_json::json!({"fit": settings, "normal": normal}))?;
    lake.build(recipe, |draft| {
        let predictions = infer::predict(lake, dataset, &Scorer::new(model, None), compute)?.built.artifact;
        let scored = infer::labelled_scores(lake, dataset, model, &predictions, Some(VALIDATION))?;
        let plain = evaluate::Settings {
            normal,
            max_gap: settings.max_gap.unwrap_or_default(),
            ..Default::default()
        };
        let (goal, rule) = match (settings.rule, settings.threshold.unwrap_or(ThresholdGoal::Youden)) {
            (Some(goal), _) => (goal.to_string(), fit_rule(&scored, &plain, goal)?),
            (None, goal) => {
                let threshold = Some(fit_threshold(&scored, &plain.normal, goal)?);
                (goal.to_string(), evaluate::Settings { threshold, ..plain }.rule())
            }
        };
        let found = Found { validation_frames: frames.len(), goal, rule: Some(rule) };
        draft.write_rows("fits", &[&found])?;
        Ok(found)
    })
}
