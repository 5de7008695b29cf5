//! One number of a headline, ready to be printed.

use endolake_metrics::Metric;
use indicatif::HumanCount;
use serde::Serialize;

use crate::shown::{show, title};

#[derive(Serialize)]
pub struct Figure {
    pub metric: String,
    pub title: String,
    pub value: Option<f64>,
    pub shown: String,
    /// The ends of its interval.
    pub interval: Option<[String; 2]>,
}

impl Figure {
    pub fn of(metrics: &[Metric], name: &str) -> Self {
        let metric = Metric::find(metrics, name);
        let value = metric.and_then(|metric| metric.value);
        let interval = metric.and_then(Metric::interval).map(|ends| ends.map(|end| show(name, Some(end))));
        Self {
            metric: name.to_owned(),
            title: title(name).to_owned(),
            value,
            shown: show(name, value),
            interval,
        }
    }

    /// Shown as in `73 of 332`.
    pub fn part_of(name: &str, part: usize, whole: usize) -> Self {
        let shown = format!("{} of {}", HumanCount(part as u64), HumanCount(whole as u64));
        Self { value: Some(part as f64), shown, ..Self::of(&[], name) }
    }

    pub fn lesions_found(metrics: &[Metric]) -> Self {
        Self::part_of(
            "lesions_found",
            Metric::count(metrics, "lesions_found"),
            Metric::count(metrics, "lesions"),
        )
    }

    pub fn frames_found(metrics: &[Metric]) -> Self {
        let [found, missed] = ["tp", "fn"].map(|name| Metric::count(metrics, name));
        Self::part_of("tp", found, found + missed)
    }

    /// For a narrow column, whose neighbours say the rest.
    pub fn titled(self, title: &str) -> Self {
        Self { title: title.to_owned(), ..self }
    }
}
