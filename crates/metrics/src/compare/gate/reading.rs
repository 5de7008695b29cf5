//! What a gate finds in one set of metrics, and how it says so.

use indicatif::HumanCount;

use super::{Gate, Part};
use crate::compare::drift::Shift;
use crate::compare::{Comparison, Difference, LEAST_SPECIFICITY};
use crate::definitions::{MACRO_PREFIX, Model, Subject};
use crate::estimate::FEWEST_CLUSTERS;
use crate::{Definition, Metric};

pub struct Reading {
    pub passed: bool,
    pub value: Option<f64>,
    pub why: String,
}

impl Reading {
    pub fn failed(why: String) -> Self {
        Self { passed: false, value: None, why }
    }

    /// Fails a gate on false alarms when most normal frames alert. `value_of` gives the candidate's metrics.
    fn unless_flooded(self, definition: &Definition, value_of: impl Fn(&str) -> Option<f64>) -> Self {
        let prefix = if definition.is_macro() { MACRO_PREFIX } else { "" };
        match value_of(&format!("{prefix}specificity")) {
            Some(specificity @ ..LEAST_SPECIFICITY) if definition.subject == Subject::FalseAlarms => Self {
                passed: false,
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
            return Reading::failed(format!("{name} is undefined: {}", why_absent(metrics.is_empty())));
        };
        self.read(definition, part, metric, name)
            .unless_flooded(definition, |name| Metric::find(metrics, name)?.value)
    }

    pub(super) fn read_delta(
        &self,
        definition: &Definition,
        part: Part,
        differences: &[Difference],
    ) -> Reading {
        let find = |name: &str| differences.iter().find(|difference| difference.metric == name);
        let Some(difference) = find(&definition.name) else {
            return Reading::failed(match differences {
                [] => "the difference is undefined: a side has no labels".to_owned(),
                _ => format!("the difference is undefined: {}", why_absent(false)),
            });
        };
        let reading = self.read(definition, part, &difference.delta(), "the difference");
        let [from, to] = [difference.baseline, difference.candidate]
            .map(|value| value.map_or("undefined".to_owned(), |value| definition.show(value)));
        let why = format!("{} went from {from} to {to}; {}", definition.name, reading.why);
        Reading { why, ..reading }.unless_flooded(definition, |name| find(name)?.candidate)
    }

    pub(super) fn read_drift(&self, measure: &str, comparison: &Comparison) -> Reading {
        let shift = comparison.drift.measures.iter().find(|shift| shift.measure == measure);
        let Some(Shift { baseline: Some(from), candidate: Some(to), excess: Some(excess), video_id, .. }) =
            shift
        else {
            return Reading::failed(format!("{measure} is undefined: a side has no OOD detector"));
        };
        let place = video_id.as_ref().map(|video| format!(" in `{video}`")).unwrap_or_default();
        let reading = self.test_value(*excess, |share| format!("{share:.4}"));
        let why =
            format!("the share went from {from:.4} to {to:.4}{place}; the difference is {}", reading.why);
        Reading { why, ..reading }
    }

    fn read(&self, definition: &Definition, part: Part, metric: &Metric, subject: &str) -> Reading {
        if let Some(why) = &metric.why_undefined {
            return Reading::failed(format!("{subject} is undefined: {why}"));
        }
        if metric.clusters == 0 {
            return Reading::failed(format!("it judged nothing: {}", definition.what_is_lacking()));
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
            None => {
                Reading::failed(format!("{subject} has no interval: {}", why_no_interval(definition, metric)))
            }
        };
        if !reading.passed && part != Part::Value {
            reading.why += &self.outlook(definition, metric, value).unwrap_or_default();
        }
        reading
    }

    /// Whether more data could make a failed end of an interval pass.
    fn outlook(&self, definition: &Definition, metric: &Metric, end: Option<f64>) -> Option<String> {
        let value = metric.value?;
        let Reading { passed, why: shown, .. } = self.test_value(value, |value| definition.show(value));
        if !passed {
            return Some(format!("; the value itself, {shown}, fails too"));
        }
        let room = self.room(value);
        let Some(reach) = end.map(|end| (end - value).abs()).filter(|_| room > 0.0) else {
            return Some(format!("; the value itself, {shown}, would pass"));
        };
        // An interval narrows with the root of the videos, but with the videos themselves while no fault is seen.
        let is_faultless = value == 0.0 || metric.interval()?.contains(&value);
        let times = match definition.model {
            Model::Binomial | Model::Sensitivity if is_faultless => (1.0 - reach).ln() / (1.0 - room).ln(),
            _ if is_faultless => reach / room,
            _ => (reach / room).powi(2),
        };
        let more = (metric.clusters as f64 * (times - 1.0)).ceil().max(1.0);
        let precision = 10_f64.powi((more.log10() as i32 - 1).max(0));
        let more = HumanCount(((more / precision).ceil() * precision) as u64);
        // A total grows with the videos.
        Some(match definition.is_count() {
            true => format!("; the value itself, {shown}, would pass"),
            false => format!(
                "; the value itself, {shown}, would pass, and about {more} more videos like these would settle it"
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
        let sign = if self.needs_baseline() && value > 0.0 { "+" } else { "" };
        Reading {
            passed: (self.test)(&value, &self.bound),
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
