//! Release gates: rules such as `auroc>=0.95` or `delta.recall.low>=-0.02`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use endolake_io::text;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Comparison;
use super::drift::{MEASURES, Shift};
use crate::estimate::FEWEST_CLUSTERS;
use crate::{DEFINITIONS, Definition, Metric, Summary, definition, parse_value};

type Test = fn(&f64, &f64) -> bool;

/// The longer spellings first, since they contain the shorter.
const OPERATORS: [(&str, Test); 4] = [(">=", f64::ge), ("<=", f64::le), (">", f64::gt), ("<", f64::lt)];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Value,
    Low,
    High,
}

/// What a gate sets against its bound.
#[derive(Clone, Copy, Debug)]
enum Quantity {
    /// A metric of the candidate.
    Own(&'static Definition, Part),
    Delta(&'static Definition, Part),
    Drift(&'static str),
}

#[derive(Clone, Debug)]
pub struct Gate {
    /// As the user wrote it, without spaces.
    text: String,
    quantity: Quantity,
    test: Test,
    bound: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub gate: String,
    pub metric: String,
    pub passed: bool,
    /// What was set against the bound. A gate without one fails, unless it is waived.
    pub value: Option<f64>,
    /// The finding, as a clause.
    pub why: String,
}

pub fn all_passed(gates: &[GateResult]) -> bool {
    gates.iter().all(|gate| gate.passed)
}

impl Gate {
    pub fn needs_baseline(&self) -> bool {
        !matches!(self.quantity, Quantity::Own(..))
    }

    pub fn is_on_drift(&self) -> bool {
        matches!(self.quantity, Quantity::Drift(_))
    }

    /// A `delta.` or `drift.` gate reads the comparison, and any other the candidate's own summary.
    pub fn judge(&self, candidate: &Summary, comparison: Option<&Comparison>) -> GateResult {
        let (value, why) = match (self.quantity, comparison) {
            (Quantity::Own(definition @ Definition { name, .. }, part), _) => match candidate.metric(name) {
                Some(metric) => self.read(definition, part, metric, name),
                None => (None, format!("{name} is undefined: no frame has a label")),
            },
            (_, None) => (None, "there is no baseline to compare with".to_owned()),
            (Quantity::Delta(definition, part), Some(comparison)) => {
                self.read_delta(definition, part, comparison)
            }
            (Quantity::Drift(measure), Some(comparison)) => self.read_drift(measure, comparison),
        };
        self.result(value.is_some_and(|value| (self.test)(&value, &self.bound)), value, why)
    }

    /// For the first release of a series, which could never pass otherwise.
    pub fn waive(&self) -> GateResult {
        self.result(true, None, "not applied: no earlier release has passed".to_owned())
    }

    fn result(&self, passed: bool, value: Option<f64>, why: String) -> GateResult {
        let metric = match self.quantity {
            Quantity::Own(definition, _) | Quantity::Delta(definition, _) => &definition.name,
            Quantity::Drift(measure) => measure,
        };
        GateResult { gate: self.text.clone(), metric: metric.to_owned(), passed, value, why }
    }

    fn read_delta(
        &self,
        definition: &Definition,
        part: Part,
        comparison: &Comparison,
    ) -> (Option<f64>, String) {
        let Some(difference) = comparison.difference(&definition.name) else {
            return (None, "the difference is undefined: a side has no labels".to_owned());
        };
        let (value, why) = self.read(definition, part, &difference.delta(), "the difference");
        let [from, to] = [difference.baseline, difference.candidate]
            .map(|value| value.map_or("undefined".to_owned(), |value| definition.show(value)));
        (value, format!("{} went from {from} to {to}; {why}", definition.name))
    }

    fn read_drift(&self, measure: &str, comparison: &Comparison) -> (Option<f64>, String) {
        let shift = comparison.drift.measures.iter().find(|shift| shift.measure == measure);
        let Some(Shift { baseline: Some(from), candidate: Some(to), excess: Some(excess), video_id, .. }) =
            shift
        else {
            return (None, format!("{measure} is undefined: a side has no OOD detector"));
        };
        let place = video_id.as_ref().map(|video| format!(" in `{video}`")).unwrap_or_default();
        let (value, shown) = self.beside_bound(*excess, |share| format!("{share:.4}"));
        (Some(value), format!("the share went from {from:.4} to {to:.4}{place}; the difference is {shown}"))
    }

    fn read(
        &self,
        definition: &Definition,
        part: Part,
        metric: &Metric,
        subject: &str,
    ) -> (Option<f64>, String) {
        if let Some(why) = &metric.why_undefined {
            return (None, format!("{subject} is undefined: {why}"));
        }
        let (value, end) = match part {
            Part::Value => (metric.value, ""),
            Part::Low => (metric.low, "the low end of "),
            Part::High => (metric.high, "the high end of "),
        };
        let Some(value) = value else {
            let why = match metric.clusters {
                _ if !definition.has_interval() => "a worst case or a size never has one".to_owned(),
                clusters @ ..FEWEST_CLUSTERS => {
                    format!(
                        "it needs {FEWEST_CLUSTERS} patients or videos that contribute, and has {clusters}"
                    )
                }
                _ => "no bootstrap draw gave a value".to_owned(),
            };
            return (None, format!("{subject} has no interval: {why}"));
        };
        let (value, shown) = self.beside_bound(value, |value| definition.show(value));
        (Some(value), format!("{end}{subject} is {shown}"))
    }

    /// The value to test, and how to show it.
    fn beside_bound(&self, value: f64, show: impl Fn(f64) -> String) -> (f64, String) {
        // 0.93 less 0.95 is on a bound of -0.02, whatever its last binary digit says.
        let is_on_bound = (value - self.bound).abs() <= 1e-12 * self.bound.abs().max(1.0);
        let value = if is_on_bound { self.bound } else { value };
        // Rounding must not make a failure look like a pass.
        let hides_difference = show(value) == show(self.bound) && value != self.bound;
        let shown = if hides_difference { value.to_string() } else { show(value) };
        (value, format!("{}{shown}", if self.needs_baseline() && value > 0.0 { "+" } else { "" }))
    }
}

impl FromStr for Gate {
    type Err = anyhow::Error;

    fn from_str(written: &str) -> Result<Self> {
        let text: String = written.split_whitespace().collect();
        let split = OPERATORS.iter().find_map(|(operator, test)| Some((text.split_once(operator)?, *test)));
        let ((subject, bound), test) = split.with_context(|| {
            format!(
                "the gate `{written}` needs >=, <=, > or <, as in `auroc>=0.95` or `delta.recall.low>=-0.02`; \
                 in a shell, put it in quotes"
            )
        })?;
        let bound = bound.parse().ok().filter(|bound: &f64| bound.is_finite());
        let bound = bound.with_context(|| format!("the gate `{written}` must end in a number"))?;

        let subject = subject.to_lowercase();
        if let Some(name) = subject.strip_prefix("drift.") {
            let measure = MEASURES.into_iter().find(|measure| *measure == name).with_context(|| {
                format!("the gate `{written}` names no measure of drift. {}", text::suggest(name, MEASURES))
            })?;
            return Ok(Self { text, quantity: Quantity::Drift(measure), test, bound });
        }
        let (is_delta, subject) =
            subject.strip_prefix("delta.").map_or((false, &subject[..]), |rest| (true, rest));
        let (name, part) = match subject.split_once('.') {
            None => (subject, Part::Value),
            Some((name, "low")) => (name, Part::Low),
            Some((name, "high")) => (name, Part::High),
            Some(_) => bail!(
                "in the gate `{written}`, only `delta.` may precede a metric, and only `.low` or `.high` follow it"
            ),
        };
        let definition = definition(name).with_context(|| {
            let names = DEFINITIONS.iter().map(|definition| &definition.name);
            format!("the gate `{written}` names no metric `{name}`. {}", text::suggest(name, names))
        })?;
        let quantity =
            if is_delta { Quantity::Delta(definition, part) } else { Quantity::Own(definition, part) };
        Ok(Self { text, quantity, test, bound })
    }
}

impl PartialEq for Gate {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Serialize for Gate {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Gate {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}
