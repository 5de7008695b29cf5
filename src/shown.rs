//! Values of metrics as every screen and page prints them.

use endolake_metrics::{Metric, SEGMENT_METRICS, definition, definition_or_own};
use serde_json::{Map, Value, json};

pub const UNDEFINED: &str = "-";
/// Below this, a difference from 0 or 1 is that of arithmetic.
const NOISE: f64 = 1e-12;

/// What is nearly 0 or 1 never looks exactly so.
pub fn show(metric: &str, value: Option<f64>) -> String {
    let Some(value) = value else { return UNDEFINED.to_owned() };
    let shown = definition_or_own(metric).show(value);
    match shown.as_str() {
        "1.0000" if value < 1.0 - NOISE => ">0.9999".to_owned(),
        "0.0000" | "0.00" if value > NOISE => format!("<{}1", &shown[..shown.len() - 1]),
        _ => shown,
    }
}

/// A confidence, as in `95%`.
pub fn level(confidence: f64) -> String {
    format!("{}%", (confidence * 1e6).round() / 1e4)
}

/// A page has a longer dash for no value than a terminal does.
pub fn on_page(metric: &str, value: Option<f64>) -> String {
    value.map_or("–".to_owned(), |_| show(metric, value))
}

/// The catalog's title, for a metric of an evaluation or of one segment.
pub fn title(metric: &str) -> &str {
    let of_segments =
        || SEGMENT_METRICS.iter().find(|known| known.name == metric).map_or(metric, |known| known.title);
    definition(metric).map_or_else(of_segments, |definition| &definition.title)
}

pub fn signed(metric: &str, value: Option<f64>) -> String {
    let sign = match value {
        Some(value) if value > NOISE => "+",
        Some(value) if value < -NOISE => "-",
        _ => "",
    };
    format!("{sign}{}", on_page(metric, value.map(f64::abs)))
}

pub fn range(ends: [Option<f64>; 2], show: impl Fn(Option<f64>) -> String) -> Option<String> {
    ends[0].map(|_| format!("{} to {}", show(ends[0]), show(ends[1])))
}

pub fn metrics<'a>(metrics: impl IntoIterator<Item = &'a Metric>) -> Map<String, Value> {
    let shown = |Metric { metric: name, value, low, high, why_undefined, .. }: &Metric| {
        let interval = range([*low, *high], |end| show(name, end));
        let shown = json!({"value": value, "shown": on_page(name, *value), "interval": interval, "why_undefined": why_undefined});
        (name.clone(), shown)
    };
    metrics.into_iter().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_perfect_value_looks_perfect() {
        let recalls = [1.0, 0.99999, 0.9996, 1e-5, 0.0].map(|value| show("recall", Some(value)));
        assert_eq!(recalls, ["1.0000", ">0.9999", "0.9996", "<0.0001", "0.0000"]);
        assert_eq!(signed("false_events_per_video", Some(-0.001)), "-<0.01");
    }
}
