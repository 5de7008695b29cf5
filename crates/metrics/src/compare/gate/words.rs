//! A gate as a sentence, for a reader who does not know how gates are written.

use itertools::Itertools;

use super::{Gate, Part, Quantity};
use crate::study::CROSS;

impl Gate {
    /// As in `Share of lesions found, for each site: the low end of its interval must be at least 0.9`.
    pub fn in_words(&self) -> String {
        let (title, part) =
            self.metric().map_or((self.metric_name(), Part::Value), |(metric, part)| (&metric.title, part));
        let groups = self
            .selector
            .iter()
            .flat_map(|selector| selector.column.splitn(selector.values.len(), CROSS).zip(&selector.values));
        let groups = groups.map(|(column, value)| match value {
            Some(value) => format!(", where {column} is {value}"),
            None => format!(", for each {column}"),
        });
        let is_own = matches!(self.quantity, Quantity::Own(..));
        let change = if self.is_on_stress() {
            "its change from the clean frames"
        } else {
            "its change from the baseline"
        };
        let subject = match (part, is_own) {
            (Part::Value, true) => "it".to_owned(),
            (Part::Value, false) => change.to_owned(),
            _ => format!(
                "the {} end of {}",
                if part == Part::Low { "low" } else { "high" },
                if is_own { "its interval".to_owned() } else { format!("the interval of {change}") }
            ),
        };
        let groups = groups.chain(self.stress.as_deref().map(|pattern| match pattern {
            "*" => ", under each synthetic corruption".to_owned(),
            _ => format!(", under the synthetic corruption {pattern}"),
        }));
        let relation = match (self.is_a_floor(), (self.test)(&self.bound, &self.bound)) {
            (true, true) => "at least",
            (true, false) => "above",
            (false, true) => "at most",
            (false, false) => "below",
        };
        format!("{title}{}: {subject} must be {relation} {}", groups.format(""), self.bound)
    }
}
