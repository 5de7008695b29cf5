//! Release gates: rules such as `auroc>=0.95`, `recall[site=*]>=0.8` or `delta.recall.low>=-0.02`.

mod parse;
mod reading;

use anyhow::Result;
use endolake_frames::classes::same_class;
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::reading::Reading;
use super::Comparison;
use crate::judged::{BY_CLASS, BY_CONTEXT, BY_FINDING, column_named};
use crate::{Definition, Engine, Settings, Summary, evaluate, load};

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
    /// What was set against the bound. A gate without one fails, unless it is waived.
    pub value: Option<f64>,
    /// The finding, as a clause.
    pub why: String,
}

pub fn all_passed(gates: &[GateResult]) -> bool {
    gates.iter().all(|gate| gate.passed)
}

/// `by`, and then the columns that the gates group by.
pub fn with_columns_of(gates: &[Gate], by: &[String]) -> Vec<String> {
    let columns = gates.iter().filter_map(|gate| Some(gate.selector.as_ref()?.column.clone()));
    by.iter().cloned().chain(columns).unique().collect()
}

/// A stored evaluation's summary. It is worked out again when it lacks a group or a metric that a gate names.
pub fn summary_for_gates(lake: &Lake, evaluation: &Artifact, gates: &[Gate]) -> Result<Summary> {
    let summary: Summary = evaluation.details()?;
    let own: Vec<Gate> = gates.iter().filter(|gate| !gate.needs_baseline()).cloned().collect();
    // Releases before `lesions` had intervals that close at the boundary.
    let is_current =
        summary.metric("lesions").is_some() && own.iter().all(|gate| gate.has_its_groups_in(&summary));
    if own.is_empty() || summary.metrics.is_empty() || is_current {
        return Ok(summary);
    }
    let (scored, settings) = load(lake, evaluation)?;
    evaluate(&scored, &Settings { by: with_columns_of(&own, &[]), ..settings }, &Engine::Local)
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

    /// A `delta.` or `drift.` gate reads the comparison, and any other the candidate's own summary.
    pub fn judge(&self, candidate: &Summary, comparison: Option<&Comparison>) -> GateResult {
        let Reading { passed, value, why } = match (self.quantity, comparison) {
            (Quantity::Own(definition, part), _) => {
                let groups = candidate.findings.iter().chain(&candidate.groups);
                let groups = groups.map(|group| (&group.group_by, &group.group_value, &group.metrics[..]));
                self.read_groups(
                    &candidate.metrics,
                    groups.filter(|group| self.applies_to(group, candidate)),
                    candidate.findings.len(),
                    |metrics| self.read_own(definition, part, metrics),
                )
            }
            (_, None) => Reading::failed("there is no baseline to compare with".to_owned()),
            (Quantity::Delta(..), Some(Comparison { lacking_lesions: lacking @ 1.., .. })) => {
                let lesions = text::count(*lacking, "lesion");
                Reading::failed(format!("the candidate has no score for {lesions} that the baseline scored"))
            }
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
        self.result(passed, value, why)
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

    fn has_its_groups_in(&self, summary: &Summary) -> bool {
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
            return Reading::failed(format!("it judged nothing: there is no group by `{column}` for it"));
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
                return Reading::failed(format!(
                    "it judged nothing: no frame has the {column} `{wanted}`. {advice}"
                ));
            };
            groups.retain(|(_, other, _)| other.as_deref() == Some(value));
            return read(groups[0].2);
        }
        let readings =
            groups.iter().map(|(_, value, rows)| (value.as_deref().unwrap_or("(no value)"), read(rows)));
        self.worst_of(readings.collect())
    }

    /// The reading that is furthest on the wrong side of the bound.
    fn worst_of(&self, readings: Vec<(&str, Reading)>) -> Reading {
        let (all, failed) = (readings.len(), readings.iter().filter(|(_, reading)| !reading.passed).count());
        let room = |reading: &Reading| reading.value.map_or(f64::NEG_INFINITY, |value| self.room(value));
        let order = |a: &Reading, b: &Reading| a.passed.cmp(&b.passed).then(room(a).total_cmp(&room(b)));
        let (name, worst) =
            readings.into_iter().min_by(|a, b| order(&a.1, &b.1)).expect("a column has a group");
        let groups = text::count(all, "group");
        let count =
            if failed > 0 { format!("failed in {failed} of {groups}") } else { format!("held in {groups}") };
        Reading { why: format!("{count}; in `{name}`, {}", worst.why), ..worst }
    }

    /// How far a value is on the passing side of the bound.
    fn room(&self, value: f64) -> f64 {
        if (self.test)(&f64::INFINITY, &self.bound) { value - self.bound } else { self.bound - value }
    }
}
