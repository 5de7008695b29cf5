//! Release gates: rules such as `auroc>=0.95` or `delta.recall.low>=-0.02`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Comparison;
use crate::evaluate::{DEFINITIONS, Definition, FEWEST_CLUSTERS, Metric, Summary, definition, parse_value};
use crate::text;

type Test = fn(&f64, &f64) -> bool;

/// The longer spellings first, since they contain the shorter.
const OPERATORS: [(&str, Test); 4] = [(">=", f64::ge), ("<=", f64::le), (">", f64::gt), ("<", f64::lt)];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Value,
    Low,
    High,
}

#[derive(Clone, Debug)]
pub struct Gate {
    /// As the user wrote it, without spaces.
    text: String,
    is_delta: bool,
    definition: &'static Definition,
    part: Part,
    test: Test,
    bound: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub gate: String,
    pub metric: String,
    pub passed: bool,
    /// What was set against the bound. A gate without one fails.
    pub value: Option<f64>,
    /// The finding, as a clause.
    pub why: String,
}

impl Gate {
    pub fn needs_baseline(&self) -> bool {
        self.is_delta
    }

    /// A `delta.` gate reads the comparison, and any other the candidate's own summary.
    pub fn judge(&self, candidate: &Summary, comparison: Option<&Comparison>) -> GateResult {
        let name = self.definition.name;
        let (value, why) = match (self.is_delta, comparison) {
            (false, _) => match candidate.metric(name) {
                Some(metric) => self.read(metric, name),
                None => (None, format!("{name} is undefined: no frame has a label")),
            },
            (true, _) => match comparison.and_then(|comparison| comparison.difference(name)) {
                Some(difference) => {
                    let (value, why) = self.read(&difference.delta(), "the difference");
                    let [from, to] = [difference.baseline, difference.candidate].map(|value| {
                        value.map_or("undefined".to_owned(), |value| self.definition.show(value))
                    });
                    (value, format!("{name} went from {from} to {to}; {why}"))
                }
                None => (None, "there is no baseline to compare with".to_owned()),
            },
        };
        let passed = value.is_some_and(|value| (self.test)(&value, &self.bound));
        GateResult { gate: self.text.clone(), metric: name.to_owned(), passed, value, why }
    }

    fn read(&self, metric: &Metric, subject: &str) -> (Option<f64>, String) {
        if let Some(why) = &metric.why_undefined {
            return (None, format!("{subject} is undefined: {why}"));
        }
        let (value, end) = match self.part {
            Part::Value => (metric.value, ""),
            Part::Low => (metric.low, "the low end of "),
            Part::High => (metric.high, "the high end of "),
        };
        let Some(value) = value else {
            let why = match metric.clusters {
                _ if !self.definition.has_interval() => "a worst case or a size never has one".to_owned(),
                clusters @ ..FEWEST_CLUSTERS => {
                    format!(
                        "it needs {FEWEST_CLUSTERS} patients or videos that contribute, and has {clusters}"
                    )
                }
                _ => "no bootstrap draw gave a value".to_owned(),
            };
            return (None, format!("{subject} has no interval: {why}"));
        };
        // 0.93 less 0.95 is on a bound of -0.02, whatever its last binary digit says.
        let is_on_bound = (value - self.bound).abs() <= 1e-12 * self.bound.abs().max(1.0);
        let value = if is_on_bound { self.bound } else { value };
        // Rounding must not make a failure look like a pass.
        let shown = self.definition.show(value);
        let shown = if shown == self.definition.show(self.bound) && value != self.bound {
            value.to_string()
        } else {
            shown
        };
        let sign = if self.is_delta && value > 0.0 { "+" } else { "" };
        (Some(value), format!("{end}{subject} is {sign}{shown}"))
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
            let names = DEFINITIONS.iter().map(|definition| definition.name);
            format!("the gate `{written}` names no metric `{name}`. {}", text::suggest(name, names))
        })?;
        Ok(Self { text, is_delta, definition, part, test, bound })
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
