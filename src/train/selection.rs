//! Rates an epoch by a video metric on the validation frames.

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, sigmoid};
use endolake_frames::{Dictionary, DictionaryBuilder, Scored};
use endolake_io::text;
use endolake_metrics::{
    Better, DEFINITIONS, Metric, Parts, Settings, ThresholdGoal, definition, fit_threshold, overall_metrics,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::examples::Examples;
use crate::model::LesionOdds;

const LEAST_SPECIFICITY: f64 = 0.5;
const DEFAULT_FLOOR: f64 = 0.9;

#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { metric = \"tji_mean\", sensitivity = 0.95 }"
)]
pub struct SelectSettings {
    /// Keep the epoch that is best by this metric on validation, in place of --best-epoch
    #[arg(id = "select_metric", long = "select-metric", value_name = "METRIC")]
    metric: Option<String>,
    /// Among the epochs that find at least this share of lesions [default: 0.9]
    #[arg(long = "select-sensitivity", value_name = "SHARE")]
    sensitivity: Option<f64>,
    /// Shorter segments are left out of that metric [default: 30]
    #[arg(long = "select-min-segment", value_name = "FRAMES")]
    min_segment: Option<usize>,
}

#[derive(Serialize)]
pub struct Goal {
    pub metric: &'static str,
    pub sensitivity: f64,
    min_segment: usize,
}

impl SelectSettings {
    pub fn goal(&self) -> Result<Option<Goal>> {
        let Some(name) = &self.metric else {
            ensure!(self.sensitivity.is_none() && self.min_segment.is_none(), "`select` needs its `metric`");
            return Ok(None);
        };
        let names = || {
            DEFINITIONS
                .iter()
                .filter(|metric| metric.better != Better::Neither && !metric.name.starts_with("macro_"))
                .map(|metric| metric.name.as_str())
        };
        let metric = names().find(|metric| metric == name);
        let metric = metric
            .with_context(|| format!("`{name}` cannot select an epoch. {}", text::suggest(name, names())))?;
        let sensitivity = self.sensitivity.unwrap_or(DEFAULT_FLOOR);
        ensure!(
            (0.0..=1.0).contains(&sensitivity),
            "select's `sensitivity` is a share from 0 to 1, not {sensitivity}"
        );
        Ok(Some(Goal {
            metric,
            sensitivity,
            min_segment: self.min_segment.unwrap_or(Settings::default().min_segment),
        }))
    }
}

impl Goal {
    /// Higher is better. Below the floor, only the sensitivity counts.
    pub fn merit(&self, sensitivity: Option<f64>, value: Option<f64>) -> (Option<f64>, Option<f64>) {
        let is_lower_better = definition(self.metric).is_some_and(|metric| metric.better == Better::Lower);
        let value = value.map(|value| if is_lower_better { -value } else { value });
        (sensitivity.map(|sensitivity| sensitivity.min(self.sensitivity)), value)
    }
}

pub struct Judge<'a> {
    pub goal: Goal,
    odds: &'a LesionOdds,
    frames: Scored,
}

impl<'a> Judge<'a> {
    /// Fails if not even a faultless model would have a value on these frames.
    pub fn new(goal: Goal, validation: &Examples, odds: &'a LesionOdds) -> Result<Self> {
        let (mut video, mut frames) = (DictionaryBuilder::default(), Scored::default());
        for frame in &validation.frames {
            video.push(frame.video_id.as_ref());
            frames.frame_number.push(frame.frame_number.unwrap_or(0));
            frames.still_keys.extend(frame.video_id.is_none().then(|| frame.frame_key.clone()));
        }
        let lesions = || odds.is_harmless.iter().positions(|is_harmless| !is_harmless);
        let is_lesion = |&label: &u32| u32::from(lesions().any(|class| validation.has(label, class)));
        let codes: Vec<u32> = validation.labels.iter().map(is_lesion).collect();
        frames.p_lesion = codes.iter().map(|&code| f64::from(code)).collect();
        frames.labels =
            Dictionary::new(&[BINARY_NORMAL, BINARY_LESION].map(|class| vec![class.to_owned()]), codes);
        let judge = Self { goal, odds, frames: Scored { video: video.finish(), ..frames } };
        let metrics =
            judge.measure().context("`select` needs validation videos with lesion and normal frames")?;
        if let Some(Metric { metric, why_undefined: Some(why), .. }) =
            metrics.into_iter().find(|metric| metric.value.is_none())
        {
            bail!("`select` needs `{metric}`, which is undefined on the validation frames: {why}");
        }
        Ok(judge)
    }

    /// The lesion sensitivity and the goal's metric, at the threshold that `fit` would choose by default.
    pub fn rate(&mut self, logits: &[f32]) -> Result<[Option<f64>; 2]> {
        let logits: Vec<f64> = logits.iter().map(|&logit| f64::from(logit)).collect();
        let rows = logits.chunks(self.odds.is_harmless.len());
        self.frames.p_lesion = rows.map(|row| sigmoid(self.odds.of(row))).collect();
        let [sensitivity, specificity, value] = self.measure()?.map(|metric| metric.value);
        // An alert that is always on never flickers, and finds every lesion.
        Ok([sensitivity.filter(|_| specificity >= Some(LEAST_SPECIFICITY)), value])
    }

    fn measure(&self) -> Result<[Metric; 3]> {
        let parts = Parts::of(self.frames.clone(), Default::default())?;
        let threshold = Some(fit_threshold(&parts, &Settings::default(), ThresholdGoal::Youden)?);
        let settings =
            Settings { threshold, min_segment: self.goal.min_segment, bootstrap: 0, ..Settings::default() };
        let metrics = overall_metrics(&parts, &settings)?;
        Ok(["lesion_sensitivity", "specificity", self.goal.metric]
            .map(|name| Metric::find(&metrics, name).expect("every metric is there").clone()))
    }
}

#[cfg(test)]
mod tests {
    use endolake_frames::Frame;

    use super::*;

    #[test]
    fn the_floor_comes_before_the_metric() {
        let goal = Goal { metric: "tji_mean", sensitivity: 0.9, min_segment: 1 };
        // From the worst: never alerts; nearly enough; undefined; finds all but flickers; enough and steady.
        let epochs = [(0.0, Some(0.0)), (0.8, Some(90.0)), (1.0, None), (1.0, Some(50.0)), (0.9, Some(20.0))];
        assert!(
            epochs
                .map(|(sensitivity, jitter)| goal.merit(Some(sensitivity), jitter))
                .is_sorted_by(|a, b| a < b)
        );
    }

    #[test]
    fn an_epoch_that_always_alerts_has_no_sensitivity() -> Result<()> {
        let frame =
            |number| Frame { video_id: Some("v".to_owned()), frame_number: Some(number), ..Frame::default() };
        let validation = Examples {
            classes: Vec::new(),
            frames: (0..4).map(frame).collect(),
            labels: vec![0, 0, 1, 1],
            label_sets: None,
        };
        let goal = Goal { metric: "tji_mean", sensitivity: 0.9, min_segment: 2 };
        let odds = LesionOdds { is_harmless: vec![true, false], multi_label: false };
        let mut judge = Judge::new(goal, &validation, &odds)?;
        assert_eq!(judge.rate(&[0.0; 8])?, [None, Some(0.0)]);
        assert_eq!(judge.rate(&[1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0])?, [Some(1.0), Some(0.0)]);
        Ok(())
    }
}
