//! The keys of a model's `fit` table, and the flags of `endolake fit`.

use anyhow::{Result, ensure};
use endolake_metrics::{MaxGap, RuleGoal, ThresholdGoal};
use endolake_ood::Kind;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ood::choice::{self, DetectorChoice, Wanted};

#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct FitSettings {
    /// The lesion threshold: youden, f1, a number, or a goal: "lesion_sensitivity.low>=0.9", "patient_sensitivity.low>=0.9",
    /// "false_events_per_video<=4", "sensitivity>=0.95" or "specificity>=0.99" [default: youden]
    #[arg(long, value_name = "GOAL")]
    pub threshold: Option<ThresholdGoal>,
    /// Instead of a threshold, the whole alert rule with the fewest false alarms that meets a goal,
    /// such as "lesion_sensitivity.low>=0.9"
    #[arg(long, value_name = "GOAL")]
    pub rule: Option<RuleGoal>,
    /// Let `rule` choose among the rules that look ahead too, which are unfit for live use
    #[arg(long)]
    look_ahead: bool,
    /// Smooth the scores over time with a hidden Markov model, before any threshold. It looks ahead
    #[arg(long)]
    pub smooth: bool,
    /// Also fit a threshold for each finding, as is always done for a multi-label model
    #[arg(long, value_enum)]
    pub by: Option<FitBy>,
    /// For `rule` and `smooth`: a larger step between frame numbers is a gap [default: auto]
    #[arg(long, value_name = "N|none|auto")]
    pub max_gap: Option<MaxGap>,
    /// For a detector: a box is in the right place from this intersection over union with a true box [default: 0.2]
    #[arg(long, value_name = "IOU", conflicts_with = "dataset")]
    pub min_iou: Option<f64>,
    /// Calibrate probabilities by temperature scaling
    #[arg(long)]
    pub temperature: bool,
    /// The detector that gives predictions their ood_score and is_ood, or `none` [default: vim]
    #[arg(long, value_name = "NAME")]
    detector: Option<String>,
    /// The detectors to fit and store beside it, or `all` [default: those that need no images]
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    detectors: Vec<String>,
    /// Fix a detector's setting, such as vim.d=64, so that it is not tuned; may repeat
    #[arg(long, value_name = "DETECTOR.SETTING=VALUE")]
    #[serde(deserialize_with = "choice::deserialize_set")]
    set: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum FitBy {
    Finding,
}

impl FitSettings {
    /// For a model in the lake.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.min_iou.is_none(),
            "`min_iou` is for a detector's boxes, and a model in the lake is a classifier"
        );
        self.check_goals_and_detectors()
    }

    fn check_goals_and_detectors(&self) -> Result<()> {
        ensure!(
            self.threshold.is_none() || self.rule.is_none(),
            "fit a `threshold` or a `rule`, which has a threshold of its own"
        );
        ensure!(
            self.by.is_none() || self.rule.is_none(),
            "`by` fits thresholds; a `rule` is one for all findings"
        );
        ensure!(!self.look_ahead || self.rule.is_some(), "`look_ahead` is for a `rule`");
        if let Some(kind) = self.scoring_detector()? {
            ensure!(
                !kind.needs_images(),
                "predictions are scored from stored features, and {kind} needs images; \
                 it can be among `detectors` and in an [ood.NAME] benchmark"
            );
        }
        choice::check_settings(&self.wanted()?, &self.choice().settings()?)
    }

    /// Refuses what needs more than a model's scores.
    pub fn check_for_files(&self) -> Result<()> {
        ensure!(
            !self.asks_for_detectors() || self.wanted()?.is_empty(),
            "detectors need features, which predictions lack; `endolake ood` takes exported ones"
        );
        self.check_goals_and_detectors()
    }

    /// Smoothed scores have looked ahead already.
    pub(super) fn may_look_ahead(&self) -> bool {
        self.look_ahead || self.smooth
    }

    pub(super) fn has_goal(&self) -> bool {
        self.threshold.is_some() || self.rule.is_some()
    }

    pub(super) fn choice(&self) -> DetectorChoice {
        DetectorChoice { detectors: self.detectors.clone(), set: self.set.clone() }
    }

    pub(super) fn scoring_detector(&self) -> Result<Option<Kind>> {
        match self.detector.as_deref() {
            None => Ok(Some(Kind::Vim)),
            Some(name) if name.eq_ignore_ascii_case("none") => Ok(None),
            Some(name) => name.parse().map(Some),
        }
    }

    /// Otherwise they are fitted only where the dataset allows it.
    pub(super) fn asks_for_detectors(&self) -> bool {
        self.detector.is_some() || !self.detectors.is_empty() || !self.set.is_empty()
    }

    pub(super) fn wanted(&self) -> Result<Vec<Wanted>> {
        let mut wanted = self.choice().wanted()?;
        match self.scoring_detector()? {
            None if self.detectors.is_empty() => wanted.clear(),
            None => {}
            Some(kind) => match wanted.iter_mut().find(|wanted| wanted.kind == kind) {
                Some(wanted) => wanted.is_named |= self.detector.is_some(),
                None => wanted.push(Wanted { kind, is_named: self.detector.is_some() }),
            },
        }
        Ok(wanted)
    }

    /// For a fingerprint.
    pub(super) fn as_used(&self) -> Result<Value> {
        let mut used = json!({
            "threshold": self.threshold, "rule": self.rule, "max_gap": self.max_gap, "temperature": self.temperature,
            "smooth": self.smooth, "look_ahead": self.look_ahead,
            "detector": self.scoring_detector()?.map(Kind::name),
            "detectors": choice::as_used(&self.wanted()?, &self.choice().settings()?),
        });
        if self.by.is_some() {
            used["by"] = "finding".into();
        }
        Ok(used)
    }
}
