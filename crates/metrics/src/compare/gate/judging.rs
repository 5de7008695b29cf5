//! Judges a gate on the overall metrics, or on each group that it selects.

use endolake_frames::classes::same_class;
use endolake_io::text;
use itertools::{Itertools, izip};

use super::reading::{Outcome, Reading};
use super::{Gate, GateResult, Quantity, Selector};
use crate::Summary;
use crate::compare::Comparison;
use crate::study::{BY_CLASS, BY_CONTEXT, BY_FINDING, BY_LENGTH, CROSS, split_values};

impl Gate {
    /// A `delta.` or `drift.` gate reads the comparison, and any other the candidate's own summary.
    pub(crate) fn judge(&self, candidate: &Summary, comparison: Option<&Comparison>) -> GateResult {
        let Reading { outcome, value, why } = match (&self.quantity, comparison) {
            _ if self.is_on_stress() => self.read_stress(candidate),
            (Quantity::Own(definition, part), _) => {
                let groups = candidate.findings.iter().chain(&candidate.groups);
                let groups = groups.map(|group| (&group.group_by, &group.group_value, &group.metrics[..]));
                self.read_groups(
                    candidate.known_metrics(),
                    groups.filter(|group| self.applies_to(group, candidate)),
                    candidate.findings.len(),
                    |metrics| self.read_own(definition, *part, metrics),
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
                    |differences| self.read_delta(definition, *part, differences),
                )
            }
            (Quantity::Drift(measure), Some(comparison)) => self.read_drift(measure, comparison),
        };
        self.result(outcome == Outcome::Holds, matches!(outcome, Outcome::Holds | Outcome::Fails), value, why)
    }

    /// `[class=*]` leaves out the normal classes for a metric of lesions, and the reverse.
    pub(super) fn applies_to<Rows>(
        &self,
        (by, value, _): &(&String, &Option<String>, Rows),
        candidate: &Summary,
    ) -> bool {
        let Some(((metric, _), selector)) = self.metric().zip(self.selector.as_ref()) else { return true };
        let columns = by.splitn(selector.values.len(), CROSS);
        let mut parts =
            izip!(columns, split_values(value.as_deref(), selector.values.len()), &selector.values);
        match parts.find(|(column, ..)| *column == BY_CLASS) {
            Some((_, Some(class), None)) => {
                metric.applies_to_class(candidate.settings.roles().is_lesion(&class))
            }
            _ => true,
        }
    }

    /// Reads the overall metrics, or those of each selected group. The first `findings` groups are the lesion classes.
    pub(super) fn read_groups<'a, Row>(
        &self,
        overall: &'a [Row],
        groups: impl Iterator<Item = (&'a String, &'a Option<String>, &'a [Row])>,
        findings: usize,
        read: impl Fn(&[Row]) -> Reading,
    ) -> Reading {
        let Some(selector @ Selector { column, values: wanted }) = &self.selector else {
            return read(overall);
        };
        let mut groups = groups.collect_vec();
        let columns = groups.iter().map(|(by, ..)| by.as_str()).dedup().collect_vec();
        let Some(column) = selector.among(&columns) else {
            return Reading::unjudged(format!("it judged nothing: there is no group by `{column}` for it"));
        };
        if column == BY_FINDING && wanted[0].is_none() && findings > 0 {
            groups.truncate(findings);
        }
        groups.retain(|(by, ..)| *by == column);
        for (place, (column, one)) in column.splitn(wanted.len(), CROSS).zip(wanted).enumerate() {
            let Some(one) = one else { continue };
            let value_of = |value: &Option<String>| {
                split_values(value.as_deref(), wanted.len()).into_iter().nth(place).flatten()
            };
            let values = groups.iter().filter_map(|(_, value, _)| value_of(value)).unique().collect_vec();
            let is_class = [BY_CLASS, BY_FINDING, BY_CONTEXT].contains(&column);
            let Some(value) =
                values.iter().find(|value| *value == one || (is_class && same_class(value, one)))
            else {
                let advice = text::suggest(one, &values);
                return Reading::unjudged(format!(
                    "it judged nothing: no frame has the {column} `{one}`. {advice}"
                ));
            };
            groups.retain(|(_, other, _)| value_of(other).as_ref() == Some(value));
        }
        if wanted.iter().all(Option::is_some) {
            return read(groups[0].2);
        }
        // Nobody expects every finding to be there, nor every length or pair of values.
        let may_be_empty =
            wanted.len() > 1 || column == BY_FINDING || column.split([':', '/']).next() == Some(BY_LENGTH);
        let readings =
            groups.iter().map(|(_, value, rows)| (value.as_deref().unwrap_or("(no value)"), read(rows)));
        let (skipped, readings): (Vec<_>, Vec<_>) =
            readings.partition(|(_, reading)| may_be_empty && reading.outcome == Outcome::Empty);
        if let ([(name, first), ..], []) = (&skipped[..], &readings[..]) {
            let noun = if column == BY_FINDING { BY_FINDING } else { "group" };
            return Reading::unjudged(format!(
                "no {noun} has anything for it to judge; in `{name}`, {}",
                first.why
            ));
        }
        let mut worst = self.worst_of(readings, "group");
        if !skipped.is_empty() {
            worst.why += &format!(
                "; skipped, with nothing to judge: {}",
                text::list(skipped.iter().map(|(name, _)| name))
            );
        }
        worst
    }

    /// The reading that is furthest on the wrong side of the bound.
    pub(super) fn worst_of(&self, readings: Vec<(&str, Reading)>, noun: &str) -> Reading {
        let count = |outcomes: &[Outcome]| {
            readings.iter().filter(|(_, reading)| outcomes.contains(&reading.outcome)).count()
        };
        let (all, failed, unjudged) =
            (readings.len(), count(&[Outcome::Fails]), count(&[Outcome::Unjudged, Outcome::Empty]));
        let room = |reading: &Reading| reading.value.map_or(f64::NEG_INFINITY, |value| self.room(value));
        let order = |a: &Reading, b: &Reading| a.outcome.cmp(&b.outcome).then(room(a).total_cmp(&room(b)));
        let (name, worst) =
            readings.into_iter().min_by(|a, b| order(&a.1, &b.1)).expect("a column has a group");
        let groups = text::count(all, noun);
        let count = match (failed, unjudged) {
            (0, 0) => format!("held in {groups}"),
            (0, _) => format!("could not be judged in {unjudged} of {groups}"),
            _ => format!("failed in {failed} of {groups}"),
        };
        Reading { why: format!("{count}; in `{name}`, {}", worst.why), ..worst }
    }
}
