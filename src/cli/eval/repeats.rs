//! Means over repeats as one table.

use endolake_metrics::compare::Verdict;
use endolake_metrics::{Metric, Summary};
use itertools::Itertools;

use super::page::{Page, with_interval};
use crate::headline::Headline;
use crate::shown::{level, show};

/// Each evaluation has its name, and gets a row for each metric of its headline, of its gates and of its own.
pub fn write(page: &mut Page, means: &[(&str, &Summary, &Verdict)]) {
    let mut rows = Vec::new();
    for &(name, summary, verdict) in means {
        let of_headline = Headline::new(summary, verdict).figures.into_iter().map(|figure| figure.metric);
        let of_gates = verdict.gates.iter().map(|gate| gate.metric.clone());
        let names = of_headline
            .chain(["auroc".to_owned()])
            .chain(of_gates)
            .chain(summary.settings.metrics.keys().cloned());
        for Metric { metric, sd, .. } in
            names.unique().filter_map(|name| summary.metric(&name)).filter(|metric| metric.sd.is_some())
        {
            let [value, interval] = with_interval(&summary.metrics, metric);
            rows.push(vec![
                name.to_owned(),
                summary.repeats.len().to_string(),
                metric.clone(),
                value,
                show(metric, *sd),
                interval,
            ]);
        }
    }
    let levels = means.iter().map(|(_, summary, _)| level(summary.settings.confidence)).unique().join(" or ");
    page.heading("Over the repeats, with intervals that cover both patients and repeats");
    page.table(
        "lrlrrl",
        &["evaluation", "repeats", "metric", "value", "sd", &format!("{levels} interval")],
        &rows,
    );
}
