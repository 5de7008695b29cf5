//! Release gates: rules such as `auroc>=0.95`, `recall[site=*]>=0.8` or `delta.recall.low>=-0.02`.

mod parse;
mod reading;

use anyhow::{Result, bail};
use endolake_frames::Scope;
use endolake_frames::classes::same_class;
use endolake_io::text;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::reading::{Outcome, Reading};
use super::Comparison;
use crate::judged::{BY_CLASS, BY_CONTEXT, BY_FINDING, column_named};
use crate::{DEFAULT_DRAWS, Definition, Summary};

type Test = fn(&f64, &f64) -> bool;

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

/// The groups that a gate is on.
#[derive(Clone, Debug)]
struct Selector {
    column: String,
    /// `None` for each of them.
    value: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Gate {
    /// As the user wrote it, without needless spaces.
    text: String,
    quantity: Quantity,
    selector: Option<Selector>,
    test: Test,
    bound: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub gate: String,
    pub metric: String,
    pub passed: bool,
    /// False if it could not be judged. It has then not passed, unless it did not apply.
    #[serde(default = "was_judged")]
    pub judged: bool,
    /// What was set against the bound.
    pub value: Option<f64>,
    /// The finding, as a clause.
    pub why: String,
}

fn was_judged() -> bool {
    true
}

impl GateResult {
    pub fn has_failed(&self) -> bool {
        self.judged && !self.passed
    }
}

/// Refuses too few draws for the gates on an interval, whose end would move with the seed.
pub fn check_draws<'a>(gates: impl IntoIterator<Item = &'a Gate>, draws: usize) -> Result<()> {
    match gates.into_iter().find(|gate| gate.is_on_interval() && draws < DEFAULT_DRAWS) {
        Some(gate) => bail!(
            "the gate `{gate}` is on an interval, which needs at least {DEFAULT_DRAWS} draws, and `bootstrap` is {draws}"
        ),
        None => Ok(()),
    }
}

/// `by`, and then the columns that the gates group by.
pub fn with_columns_of(gates: &[Gate], by: &[String]) -> Vec<String> {
    let columns = gates.iter().filter_map(|gate| Some(gate.selector.as_ref()?.column.clone()));
    by.iter().cloned().chain(columns).unique().collect()
}

impl Gate {
    pub fn needs_baseline(&self) -> bool {
        !matches!(self.quantity, Quantity::Own(..))
    }

    pub fn is_on_drift(&self) -> bool {
        matches!(self.quantity, Quantity::Drift(_))
    }

    pub fn is_on_difference(&self) -> bool {
        matches!(self.quantity, Quantity::Delta(..))
    }

    pub(super) fn is_on_interval(&self) -> bool {
        self.metric().is_some_and(|(_, part)| part != Part::Value)
    }

    pub(super) fn is_in(&self, scope: Scope) -> bool {
        self.metric().map_or(scope == Scope::All, |(definition, _)| definition.is_in(scope))
    }

    fn metric(&self) -> Option<(&'static Definition, Part)> {
        match self.quantity {
            Quantity::Own(definition, part) | Quantity::Delta(definition, part) => Some((definition, part)),
            Quantity::Drift(_) => None,
        }
    }

    /// Whether values above the bound pass.
    fn is_a_floor(&self) -> bool {
        (self.test)(&f64::INFINITY, &self.bound)
    }

    /// A `delta.` or `drift.` gate reads the comparison, and any other the candidate's own summary.
    pub(super) fn judge(&self, candidate: &Summary, comparison: Option<&Comparison>) -> GateResult {
        let Reading { outcome, value, why } = match (self.quantity, comparison) {
            (Quantity::Own(definition, part), _) => {
                let groups = candidate.findings.iter().chain(&candidate.groups);
                let groups = groups.map(|group| (&group.group_by, &group.group_value, &group.metrics[..]));
                self.read_groups(
                    candidate.known_metrics(),
                    groups.filter(|group| self.applies_to(group, candidate)),
                    candidate.findings.len(),
                    |metrics| self.read_own(definition, part, metrics),
                )
            }
            (_, None) => Reading::unjudged("there is no baseline to compare with".to_owned()),

            (Quantity::Delta(definition, part), Some(comparison)) => {
                let groups = comparison.findings.iter().chain(&comparison.groups);
                let groups = groups.map(|group| (&group.group_by, &group.group_value, &group.metrics[..]));
                self.read_groups(
                    &comparison.metrics,
                    groups.filter(|group| self.applies_to(group, candidate)),
                    comparison.findings.len(),
                    |differences| self.read_delta(definition, part, differences),
                )
            }
            (Quantity::Drift(measure), Some(comparison)) => self.read_drift(measure, comparison),
        };
        self.result(outcome == Outcome::Holds, matches!(outcome, Outcome::Holds | Outcome::Fails), value, why)
    }

    /// For the release that a series starts from, which has nothing to be compared with.
    pub(super) fn waive(&self, why: &str) -> GateResult {
        self.result(true, false, None, format!("not applied: {why}"))
    }

    fn result(&self, passed: bool, judged: bool, value: Option<f64>, why: String) -> GateResult {
        let metric = match self.quantity {
            Quantity::Own(definition, _) | Quantity::Delta(definition, _) => &definition.name,
            Quantity::Drift(measure) => measure,
        };
        GateResult { gate: self.text.clone(), metric: metric.to_owned(), passed, judged, value, why }
    }

    pub(super) fn has_its_groups_in(&self, summary: &Summary) -> bool {
        let columns: Vec<&str> = summary.settings.by.iter().map(String::as_str).collect();
        self.selector.as_ref().is_none_or(|selector| column_named(&selector.column, &columns).is_some())
    }

    /// `[class=*]` leaves out the normal classes for a metric of lesions, and the reverse.
    fn applies_to<Rows>(
        &self,
        (by, value, _): &(&String, &Option<String>, Rows),
        candidate: &Summary,
    ) -> bool {
        match (self.quantity, &self.selector, value) {
            (
                Quantity::Own(metric, _) | Quantity::Delta(metric, _),
                Some(Selector { value: None, .. }),
                Some(class),
            ) if *by == BY_CLASS => metric.applies_to_class(candidate.settings.roles().is_lesion(class)),
            _ => true,
        }
    }

    /// Reads the overall metrics, or those of each selected group. The first `findings` groups are the lesion classes.
    fn read_groups<'a, Row>(
        &self,
        overall: &'a [Row],
        groups: impl Iterator<Item = (&'a String, &'a Option<String>, &'a [Row])>,
        findings: usize,
        read: impl Fn(&[Row]) -> Reading,
    ) -> Reading {
        let Some(Selector { column, value: wanted }) = &self.selector else { return read(overall) };
        let mut groups = groups.collect_vec();
        let columns = groups.iter().map(|(by, ..)| by.as_str()).dedup().collect_vec();
        let Some(column) = column_named(column, &columns) else {
            return Reading::unjudged(format!("it judged nothing: there is no group by `{column}` for it"));
        };
        if column == BY_FINDING && wanted.is_none() && findings > 0 {
            groups.truncate(findings);
        }
        groups.retain(|(by, ..)| *by == column);
        if let Some(wanted) = wanted {
            let values = groups.iter().filter_map(|(_, value, _)| value.as_deref()).unique().collect_vec();
            let is_class = [BY_CLASS, BY_FINDING, BY_CONTEXT].contains(&column);
            let is_meant = |value: &&&str| **value == wanted || (is_class && same_class(value, wanted));
            let Some(&value) = values.iter().find(is_meant) else {
                let advice = text::suggest(wanted, &values);
                return Reading::unjudged(format!(
                    "it judged nothing: no frame has the {column} `{wanted}`. {advice}"
                ));
            };
            groups.retain(|(_, other, _)| other.as_deref() == Some(value));
            return read(groups[0].2);
        }
        let readings =
            groups.iter().map(|(_, value, rows)| (value.as_deref().unwrap_or("(no value)"), read(rows)));
        let (skipped, readings): (Vec<_>, Vec<_>) =
            readings.partition(|(_, reading)| column == BY_FINDING && reading.outcome == Outcome::Empty);
        if let ([(name, first), ..], []) = (&skipped[..], &readings[..]) {
            return Reading::unjudged(format!(
                "no finding has anything for it to judge; in `{name}`, {}",
                first.why
            ));
        }
        let mut worst = self.worst_of(readings);
        if !skipped.is_empty() {
            worst.why += &format!(
                "; skipped, with nothing to judge: {}",
                text::list(skipped.iter().map(|(name, _)| name))
            );
        }
        worst
    }

    /// The reading that is furthest on the wrong side of the bound.
    fn worst_of(&self, readings: Vec<(&str, Reading)>) -> Reading {
        let count = |outcomes: &[Outcome]| {
            readings.iter().filter(|(_, reading)| outcomes.contains(&reading.outcome)).count()
        };
        let (all, failed, unjudged) =
            (readings.len(), count(&[Outcome::Fails]), count(&[Outcome::Unjudged, Outcome::Empty]));
        let room = |reading: &Reading| reading.value.map_or(f64::NEG_INFINITY, |value| self.room(value));
        let order = |a: &Reading, b: &Reading| a.outcome.cmp(&b.outcome).then(room(a).total_cmp(&room(b)));
        let (name, worst) =
            readings.into_iter().min_by(|a, b| order(&a.1, &b.1)).expect("a column has a group");
        let groups = text::count(all, "group");
        let count = match (failed, unjudged) {
            (0, 0) => format!("held in {groups}"),
            (0, _) => format!("could not be judged in {unjudged} of {groups}"),
            _ => format!("failed in {failed} of {groups}"),
        };
        Reading { why: format!("{count}; in `{name}`, {}", worst.why), ..worst }
    }

    /// How far a value is on the passing side of the bound.
    fn room(&self, value: f64) -> f64 {
        if self.is_a_floor() { value - self.bound } else { self.bound - value }
    }
}
