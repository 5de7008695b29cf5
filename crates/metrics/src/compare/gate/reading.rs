//! What a gate finds in one set of metrics, and how it says so.

use indicatif::HumanCount;

use super::{Gate, Part, Quantity};
use crate::compare::drift::Shift;
use crate::compare::{Comparison, Difference, LACKING, LEAST_SPECIFICITY};
use crate::definitions::{Formula, MACRO_PREFIX, Model, Subject};
use crate::estimate::{ENOUGH_CLUSTERS, FEWEST_CLUSTERS};
use crate::study::NO_SCORE_FOR_CLASS;
use crate::{Definition, Metric, Unit};

/// From the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Fails,
    Unjudged,
    /// There is nothing of the kind that the metric is about, such as a lesion.
    Empty,
    Holds,
}

pub struct Reading {
    pub outcome: Outcome,
    pub value: Option<f64>,
    pub why: String,
}

impl Reading {
    pub fn unjudged(why: String) -> Self {
        Self { outcome: Outcome::Unjudged, value: None, why }
    }

    /// Marks a metric that has nothing to judge. `value_of` gives the candidate's metrics.
    fn unless_empty(
        self,
        definition: &Definition,
        metric: &Metric,
        value_of: impl Fn(&str) -> Option<f64>,
    ) -> Self {
        // A model that cannot see a class, or a side that lacks it, is no reason to skip its lesions.
        let is_lacking = metric
            .why_undefined
            .as_deref()
            .is_some_and(|why| why == NO_SCORE_FOR_CLASS || why.ends_with(LACKING));
        let has_no_lesion = ["recall", "lesion_sensitivity"].iter().all(|name| value_of(name).is_none());
        let is_empty =
            if is_lacking { has_no_lesion && definition.needs_lesions() } else { metric.clusters == 0 };
        Self { outcome: if is_empty { Outcome::Empty } else { self.outcome }, ..self }
    }

    /// Fails a gate on false alarms when most normal frames alert. `value_of` gives the candidate's metrics.
    fn unless_flooded(self, definition: &Definition, value_of: impl Fn(&str) -> Option<f64>) -> Self {
        let prefix = if definition.is_macro() { MACRO_PREFIX } else { "" };
        match value_of(&format!("{prefix}specificity")) {
            Some(specificity @ ..LEAST_SPECIFICITY) if definition.subject == Subject::FalseAlarms => Self {
                outcome: Outcome::Fails,
                why: format!(
                    "{}, but {:.0}% of the normal frames alert",
                    self.why,
                    100.0 * (1.0 - specificity)
                ),
                ..self
            },
            _ => self,
        }
    }
}

impl Gate {
    pub(super) fn read_own(&self, definition: &Definition, part: Part, metrics: &[Metric]) -> Reading {
        let name = &definition.name;
        let Some(metric) = Metric::find(metrics, name) else {
            return Reading::unjudged(format!(
                "{name} is undefined: {}",
                why_absent(Metric::find(metrics, "frames").is_none())
            ));
        };
        let value_of = |name: &str| Metric::find(metrics, name)?.value;
        self.read(definition, part, metric, name)
            .unless_empty(definition, metric, value_of)
            .unless_flooded(definition, value_of)
    }

    pub(super) fn read_delta(
        &self,
        definition: &Definition,
        part: Part,
        differences: &[Difference],
    ) -> Reading {
        let find = |name: &str| differences.iter().find(|difference| difference.metric == name);
        let Some(difference) = find(&definition.name) else {
            return Reading::unjudged(match differences {
                [] => "the difference is undefined: a side has no labels".to_owned(),
                _ => format!("the difference is undefined: {}", why_absent(false)),
            });
        };
        let (delta, value_of) = (difference.delta(), |name: &str| find(name)?.candidate);
        let reading =
            self.read(definition, part, &delta, "the difference")
                .unless_empty(definition, &delta, |name| value_of(name).or(find(name)?.baseline));
        let [from, to] = [difference.baseline, difference.candidate]
            .map(|value| value.map_or("undefined".to_owned(), |value| definition.show(value)));
        let why = format!("{} went from {from} to {to}; {}", definition.name, reading.why);
        Reading { why, ..reading }.unless_flooded(definition, value_of)
    }

    pub(super) fn read_drift(&self, measure: &str, comparison: &Comparison) -> Reading {
        let shift = comparison.drift.measures.iter().find(|shift| shift.measure == measure);
        let Some(Shift { baseline: Some(from), candidate: Some(to), excess: Some(excess), video_id, .. }) =
            shift
        else {
            return Reading::unjudged(format!("{measure} is undefined: a side has no OOD detector"));
        };
        let place = video_id.as_ref().map(|video| format!(" in `{video}`")).unwrap_or_default();
        let reading = self.test_value(*excess, |share| format!("{share:.4}"));
        let why =
            format!("the share went from {from:.4} to {to:.4}{place}; the difference is {}", reading.why);
        Reading { why, ..reading }
    }

    fn read(&self, definition: &Definition, part: Part, metric: &Metric, subject: &str) -> Reading {
        if let Some(why) = &metric.why_undefined {
            return Reading::unjudged(format!("{subject} is undefined: {why}"));
        }
        if metric.clusters == 0 {
            return Reading::unjudged(format!("it judged nothing: {}", definition.what_is_lacking()));
        }
        let (value, end) = match part {
            Part::Value => (metric.value, ""),
            Part::Low => (metric.low, "the low end of "),
            Part::High => (metric.high, "the high end of "),
        };
        let mut reading = match value {
            Some(value) => {
                let reading = self.test_value(value, |value| definition.show(value));
                Reading { why: format!("{end}{subject} is {}", reading.why), ..reading }
            }
            None => Reading::unjudged(format!(
                "{subject} has no interval: {}",
                why_no_interval(definition, metric)
            )),
        };
        if let Some(sd) = metric.sd.filter(|sd| *sd > 0.0 && part == Part::Value) {
            let how = match definition.formula {
                Formula::Worst(_) | Formula::WorstVideo(_) => "the worst of",
                _ => "a mean over",
            };
            reading.why += &format!(", as {how} repeats with an SD of {}", definition.show(sd));
        }
        match (reading.outcome, part) {
            (Outcome::Holds, Part::Value) => {
                reading.why += &self.interval_too(definition, metric).unwrap_or_default()
            }
            // The few patients who would decide it may not be among these.
            (Outcome::Holds, _) if definition.has_heavy_tail() && metric.is_rough() => {
                reading.outcome = Outcome::Unjudged;
                reading.why += &format!(
                    ", but that interval needs {ENOUGH_CLUSTERS} patients or videos to be trusted, and has {}",
                    metric.clusters
                );
            }
            (Outcome::Holds, _) | (_, Part::Value) => {}
            _ => reading.why += &self.outlook(definition, metric, value).unwrap_or_default(),
        }
        reading
    }

    /// Whether a value that passes would also pass by the worse end of its interval.
    fn interval_too(&self, definition: &Definition, metric: &Metric) -> Option<String> {
        let (side, end) = if self.is_a_floor() { ("low", metric.low) } else { ("high", metric.high) };
        let Some(end) = end else {
            return definition.has_interval().then(|| "; it has no interval".to_owned());
        };
        let Reading { outcome, why: shown, .. } = self.test_value(end, |value| definition.show(value));
        Some(format!(
            "; the {side} end of its interval, {shown}, {}",
            if outcome == Outcome::Holds { "would pass too" } else { "would fail" }
        ))
    }

    /// Whether more data could make a failed end of an interval pass.
    fn outlook(&self, definition: &Definition, metric: &Metric, end: Option<f64>) -> Option<String> {
        let value = metric.value?;
        let Reading { outcome, why: shown, .. } = self.test_value(value, |value| definition.show(value));
        if outcome != Outcome::Holds {
            return Some(format!("; the value itself, {shown}, fails too"));
        }
        let room = self.room(value);
        // More patients do nothing about the spread between repeats.
        let can_narrow = room > 0.0 && metric.sd.is_none_or(|sd| sd == 0.0);
        let Some(reach) = end.map(|end| (end - value).abs()).filter(|_| can_narrow) else {
            return Some(format!("; the value itself, {shown}, would pass"));
        };
        // An interval narrows with the root of the videos, but with the videos themselves while no fault is seen.
        let is_faultless = value == 0.0 || metric.interval()?.contains(&value);
        let times = match definition.model {
            Model::Score | Model::Trials | Model::Sensitivity | Model::Patients
                if is_faultless && definition.unit == Unit::Share =>
            {
                (1.0 - reach).ln() / (1.0 - room).ln()
            }
            _ if is_faultless => reach / room,
            _ => (reach / room).powi(2),
        };
        let more = (metric.clusters as f64 * (times - 1.0)).ceil().max(2.0);
        let precision = 10_f64.powi((more.log10() as i32 - 1).max(0));
        let more = HumanCount(((more / precision).ceil() * precision) as u64);
        // A total grows with the videos.
        Some(match definition.is_count() {
            true => format!("; the value itself, {shown}, would pass"),
            false => format!(
                "; the value itself, {shown}, would pass, and about {more} more patients or stills like these would settle it"
            ),
        })
    }

    /// Its `why` is the value as it is shown.
    fn test_value(&self, value: f64, show: impl Fn(f64) -> String) -> Reading {
        // 0.93 less 0.95 is on a bound of -0.02, whatever its last binary digit says.
        let is_on_bound = (value - self.bound).abs() <= 1e-12 * self.bound.abs().max(1.0);
        let value = if is_on_bound { self.bound } else { value };
        // Rounding must not make a failure look like a pass.
        let hides_difference = show(value) == show(self.bound) && value != self.bound;
        let shown = if hides_difference { value.to_string() } else { show(value) };
        let sign = if !matches!(self.quantity, Quantity::Own(..)) && value > 0.0 { "+" } else { "" };
        Reading {
            outcome: if (self.test)(&value, &self.bound) { Outcome::Holds } else { Outcome::Fails },
            value: Some(value),
            why: format!("{sign}{shown}"),
        }
    }
}

fn why_absent(has_no_metrics: bool) -> &'static str {
    if has_no_metrics { "no frame has a label" } else { "a mean over findings needs a score for each class" }
}

fn why_no_interval(definition: &Definition, metric: &Metric) -> String {
    match metric.clusters {
        _ if !definition.has_interval() => "a worst case or a size never has one".to_owned(),
        clusters @ ..FEWEST_CLUSTERS => {
            format!("it needs {FEWEST_CLUSTERS} patients or videos that contribute, and has {clusters}")
        }
        _ => "no bootstrap draw gave a value".to_owned(),
    }
}
