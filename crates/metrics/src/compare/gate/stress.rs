//! Gates on stress tests, such as `delta.lesion_sensitivity[stress=*].low>=-0.1`.

use anyhow::{Result, ensure};
use endolake_image::Stress;
use endolake_io::text;
use itertools::Itertools;

use super::reading::Reading;
use super::{Gate, Quantity};
use crate::Summary;
use crate::compare::Difference;
use crate::stress::{StressMetric, StressTest};
use crate::study::BY_FINDING;
use crate::summary::Metric;

impl Gate {
    /// Those that must have been tested. `*` names none, and is on all that were.
    pub fn named_stresses(&self) -> Vec<Stress> {
        let pattern = self.stress.as_ref().filter(|pattern| *pattern != "*");
        pattern.and_then(|pattern| Stress::matching(pattern).ok()).unwrap_or_default()
    }

    /// Whether it is on a stress test, and on a metric that a sample cannot give.
    pub fn needs_every_frame(&self) -> bool {
        let is_of_finding =
            self.selector.as_ref().is_some_and(|selector| selector.value_of(BY_FINDING).is_some());
        self.is_on_stress() && self.metric().is_some_and(|(metric, _)| !metric.suits_a_sample(is_of_finding))
    }

    /// For a command that runs no stress test.
    pub fn refuse_if_on_stress(&self) -> Result<()> {
        ensure!(
            !self.is_on_stress(),
            "the gate `{self}` is on a stress test, which `endolake stress` or a pipeline runs on a model in the lake. \
             For another model, score the pictures of `endolake frames --stress`, and use `endolake compare`"
        );
        Ok(())
    }

    pub(super) fn read_stress(&self, summary: &Summary) -> Reading {
        let named = self.named_stresses();
        let is_selected = |test: &&StressTest| {
            if named.is_empty() { test.strength > 0 } else { named.contains(&test.stress) }
        };
        let tests = summary.stress.iter().filter(is_selected).collect_vec();
        // Each repeat must have been tested, and under each stress.
        let repeats = summary.repeats.len().max(1);
        let is_tested =
            |stress: &&Stress| tests.iter().filter(|test| test.stress == **stress).count() == repeats;
        let wanted = named.iter().chain(tests.iter().map(|test| &test.stress));
        if let Some(stress) = wanted.filter(|stress| !is_tested(stress)).min() {
            return Reading::unjudged(format!(
                "these frames and labels were not tested under `{stress}`; run `endolake stress`"
            ));
        }
        let Some(first) = tests.first() else {
            let why = match summary.stress[..] {
                [] => {
                    "these frames and labels have no stress test; run `endolake stress`. Its results hold only for the frames, labels and rule that it judged"
                }
                _ => "only strength 0 was tested, which changes nothing; add a strength from 1 to 3",
            };
            return Reading::unjudged(why.to_owned());
        };
        if self.needs_every_frame() && tests.iter().any(|test| test.is_sample) {
            return Reading::unjudged(format!(
                "a sample cannot give {}; set `sample` to `all`",
                self.metric_name()
            ));
        }
        let columns = first.metrics.iter().filter_map(|row| row.group_by.as_deref()).dedup().collect_vec();
        if let Some(selector) = self.selector.as_ref().filter(|selector| selector.among(&columns).is_none()) {
            return Reading::unjudged(format!(
                "the stress tests have no groups by `{0}`; run `endolake stress --by {0}`",
                selector.column
            ));
        }
        let name = |test: &&StressTest| {
            test.repeat
                .as_ref()
                .map_or(test.stress.to_string(), |repeat| format!("{} of {repeat}", test.stress))
        };
        let names = tests.iter().map(name).collect_vec();
        let readings =
            names.iter().zip(&tests).map(|(name, test)| (name.as_str(), self.read_test(test, summary)));
        let mut worst = self.worst_of(readings.collect(), "stress test");
        if first.is_sample {
            worst.why += &format!("; on a sample of {}", text::count(first.frames, "frame"));
        }
        worst
    }

    fn read_test(&self, test: &StressTest, summary: &Summary) -> Reading {
        match &self.quantity {
            Quantity::Delta(definition, part) => {
                self.read_rows(test, summary, as_difference, |rows| self.read_delta(definition, *part, rows))
            }
            Quantity::Own(definition, part) => {
                self.read_rows(test, summary, as_metric, |rows| self.read_own(definition, *part, rows))
            }
            Quantity::Drift(_) => Reading::unjudged("drift has no stress tests".to_owned()),
        }
    }

    fn read_rows<Row>(
        &self,
        test: &StressTest,
        summary: &Summary,
        convert: fn(&StressMetric) -> Row,
        read: impl Fn(&[Row]) -> Reading,
    ) -> Reading {
        let groups =
            test.metrics.chunk_by(|a, b| (&a.group_by, &a.group_value) == (&b.group_by, &b.group_value));
        let groups = groups.map(|rows| (&rows[0], rows.iter().map(convert).collect_vec())).collect_vec();
        let overall =
            groups.iter().find(|(first, _)| first.group_by.is_none()).map_or(&[][..], |(_, rows)| rows);
        let groups = groups
            .iter()
            .filter_map(|(first, rows)| Some((first.group_by.as_ref()?, &first.group_value, &rows[..])));
        self.read_groups(
            overall,
            groups.filter(|group| self.applies_to(group, summary)),
            summary.findings.len(),
            read,
        )
    }
}

fn as_metric(row: &StressMetric) -> Metric {
    let StressMetric { metric, value, low, high, clusters, why_undefined, .. } = row.clone();
    Metric {
        metric,
        value,
        low,
        high,
        clusters,
        why_undefined: why_undefined.filter(|_| value.is_none()),
        sd: None,
        dropped_draws: 0,
    }
}

fn as_difference(row: &StressMetric) -> Difference {
    let StressMetric { metric, clean, value, delta, delta_low, delta_high, clusters, why_undefined, .. } =
        row.clone();
    Difference {
        metric,
        baseline: clean,
        candidate: value,
        delta,
        low: delta_low,
        high: delta_high,
        clusters,
        why_undefined,
        sd: None,
        change: None,
        dropped_draws: 0,
    }
}
