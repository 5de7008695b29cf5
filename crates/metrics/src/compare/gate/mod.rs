//! Release gates: rules such as `auroc>=0.95`, `recall[site=*]>=0.8` or `delta.recall.low>=-0.02`.

mod judging;
mod parse;
mod reading;
mod stress;
mod words;

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use endolake_frames::Scope;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::study::{BY_FINDING, CROSS, column_named, with_class_for_finding};
use crate::{DEFAULT_DRAWS, Definition, Section, Settings, Summary};

type Test = fn(&f64, &f64) -> bool;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Value,
    Low,
    High,
}

/// What a gate sets against its bound.
#[derive(Clone, Debug)]
enum Quantity {
    /// A metric of the candidate.
    Own(Cow<'static, Definition>, Part),
    Delta(Cow<'static, Definition>, Part),
    Drift(&'static str),
}

/// The groups that a gate is on.
#[derive(Clone, Debug)]
struct Selector {
    /// As `by` would name it.
    column: String,
    /// For each column that it crosses; `None` for each value.
    values: Vec<Option<String>>,
}

impl Selector {
    /// What it wants of a column, if it has that one.
    fn value_of(&self, column: &str) -> Option<&Option<String>> {
        let names = self.column.splitn(self.values.len(), CROSS);
        names
            .zip(&self.values)
            .find(|(name, _)| column_named(name, &[column]).is_some())
            .map(|(_, value)| value)
    }

    /// The one of an evaluation's `by` that it means. One score has classes in place of findings.
    fn among<'a>(&self, columns: &[&'a str]) -> Option<&'a str> {
        column_named(&self.column, columns)
            .or_else(|| column_named(&with_class_for_finding(&self.column), columns))
    }
}

#[derive(Clone, Debug)]
pub struct Gate {
    /// As the user wrote it, without needless spaces.
    text: String,
    quantity: Quantity,
    selector: Option<Selector>,
    /// The stresses that it is on, as they are written. A difference is then from the clean frames.
    stress: Option<String>,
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

impl Settings {
    /// Also groups by the columns that the gates name.
    pub fn with_groups_of(self, gates: &[Gate]) -> Self {
        let by = with_columns_of(gates, &self.by);
        let has_finding = |by: &[String]| {
            by.iter().flat_map(|by| by.split(CROSS)).any(|by| column_named(by, &[BY_FINDING]).is_some())
        };
        let skips_context =
            has_finding(&by) && !has_finding(&self.by) && !gates.iter().any(Gate::names_a_finding);
        let is_on_pointing =
            |gate: &Gate| gate.metric().is_some_and(|(metric, _)| metric.base().section == Section::HeatMaps);
        Self { by, skips_context, heat_maps: self.heat_maps || gates.iter().any(is_on_pointing), ..self }
    }
}

impl Gate {
    /// As `[finding=colon]` does, which may be a context class.
    fn names_a_finding(&self) -> bool {
        self.selector.as_ref().and_then(|selector| selector.value_of(BY_FINDING)).is_some_and(Option::is_some)
    }

    /// Whether the groups of this column may be those that it is on.
    pub(super) fn may_select(&self, by: &str) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.among(&[by]).is_some())
    }

    /// The same gate on the value, in place of an end of its interval.
    pub(super) fn on_its_value(&self) -> Self {
        let mut gate = self.clone();
        if let Quantity::Own(_, part) | Quantity::Delta(_, part) = &mut gate.quantity {
            *part = Part::Value;
        }
        gate
    }

    /// Refuses a gate on what more patients would only add to.
    pub(super) fn check_for_planning(&self) -> Result<()> {
        ensure!(!self.is_on_stress(), "the gate `{self}` is on a stress test, which a plan cannot scale");
        let is_total = |metric: &Definition| metric.base().is_count();
        ensure!(
            self.metric().is_some_and(|(metric, _)| !is_total(metric)),
            "the gate `{self}` is on a total or on drift, which a plan cannot scale; use a share or a rate"
        );
        Ok(())
    }

    pub fn needs_baseline(&self) -> bool {
        !matches!(self.quantity, Quantity::Own(..)) && !self.is_on_stress()
    }

    pub fn is_on_stress(&self) -> bool {
        self.stress.is_some()
    }

    pub fn is_on_drift(&self) -> bool {
        matches!(self.quantity, Quantity::Drift(_))
    }

    /// From a baseline.
    pub fn is_on_difference(&self) -> bool {
        matches!(self.quantity, Quantity::Delta(..)) && !self.is_on_stress()
    }

    pub(super) fn is_on_interval(&self) -> bool {
        self.metric().is_some_and(|(_, part)| part != Part::Value)
    }

    pub(super) fn is_in(&self, scope: Scope) -> bool {
        self.metric().map_or(scope == Scope::All, |(definition, _)| definition.is_in(scope))
    }

    fn metric(&self) -> Option<(&Definition, Part)> {
        match &self.quantity {
            Quantity::Own(definition, part) | Quantity::Delta(definition, part) => Some((definition, *part)),
            Quantity::Drift(_) => None,
        }
    }

    pub fn metric_name(&self) -> &str {
        match &self.quantity {
            Quantity::Own(definition, _) | Quantity::Delta(definition, _) => &definition.name,
            Quantity::Drift(measure) => measure,
        }
    }

    /// Whether values above the bound pass.
    fn is_a_floor(&self) -> bool {
        (self.test)(&f64::INFINITY, &self.bound)
    }

    /// For the release that a series starts from, which has nothing to be compared with.
    pub(super) fn waive(&self, why: &str) -> GateResult {
        self.result(true, false, None, format!("not applied: {why}"))
    }

    fn result(&self, passed: bool, judged: bool, value: Option<f64>, why: String) -> GateResult {
        GateResult {
            gate: self.text.clone(),
            metric: self.metric_name().to_owned(),
            passed,
            judged,
            value,
            why,
        }
    }

    pub(super) fn has_its_groups_in(&self, summary: &Summary) -> bool {
        let columns: Vec<&str> = summary.settings.by.iter().map(String::as_str).collect();
        // Stored classes stand for the findings only where there are none.
        let is_there = |selector: &Selector| match summary.findings.is_empty() {
            true => selector.among(&columns),
            false => column_named(&selector.column, &columns),
        };
        let has_them = self.selector.as_ref().is_none_or(|selector| is_there(selector).is_some())
            && !(summary.settings.skips_context && self.names_a_finding());
        // Grouping the clean frames again would do nothing for a stress test.
        has_them || self.is_on_stress()
    }

    /// How far a value is on the passing side of the bound.
    fn room(&self, value: f64) -> f64 {
        if self.is_a_floor() { value - self.bound } else { self.bound - value }
    }
}
