//! The metrics of one segment. Each is a column of `sql/segment_metrics.sql` and one entry here, from which follow
//! its column of `segments`, its mean, tail and worst case, their intervals and gates, and its line on the screen.

use super::{Better, Unit};

const ALWAYS_DEFINED: &str = "no summarised segment has a value";

pub const SEGMENT_METRICS: &[SegmentMetric] = &[
    SegmentMetric {
        name: "tji",
        title: "Jitter",
        kind: SegmentKind::Lesion,
        better: Better::Lower,
        unit: Unit::Rate,
        range: Some([0.0, 1000.0]),
        meaning: "Lesions: changes of alert per 1,000 pairs of neighbours. NULL for one frame",
        mean_meaning: "Jitter: changes of alert per 1,000 frames of a lesion",
        tail_meaning: "The jitter that one lesion in twenty exceeds",
        worst_meaning: "The most jitter on any lesion",
        why_undefined: "every lesion segment has one frame",
    },
    SegmentMetric {
        name: "tdp",
        title: "Persistence",
        kind: SegmentKind::Lesion,
        better: Better::Higher,
        unit: Unit::Share,
        range: Some([0.0, 1.0]),
        meaning: "Lesions: the longest burst as a share of the segment",
        mean_meaning: "Persistence: the share of a lesion that its longest alert covers",
        tail_meaning: "The persistence that one lesion in ten falls below",
        worst_meaning: "The least persistence on any lesion",
        why_undefined: ALWAYS_DEFINED,
    },
    SegmentMetric {
        name: "fdl",
        title: "Latency",
        kind: SegmentKind::Lesion,
        better: Better::Lower,
        unit: Unit::Rate,
        range: None,
        meaning: "Lesions: frames before the first alert. NULL when it is missed",
        mean_meaning: "Latency: frames of a lesion before its first alert",
        tail_meaning: "The latency that one found lesion in twenty exceeds",
        worst_meaning: "The longest latency on any found lesion",
        why_undefined: "every summarised lesion segment is missed",
    },
    SegmentMetric {
        name: "fp_per_1000",
        title: "Alert rate",
        kind: SegmentKind::Normal,
        better: Better::Lower,
        unit: Unit::Rate,
        range: Some([0.0, 1000.0]),
        meaning: "Normal segments: alerts per 1,000 frames",
        mean_meaning: "False alerts per 1,000 frames of a normal segment",
        tail_meaning: "The false-alert rate that one normal segment in twenty exceeds",
        worst_meaning: "The highest false-alert rate in any normal segment",
        why_undefined: ALWAYS_DEFINED,
    },
    SegmentMetric {
        name: "fpd",
        title: "Alert duration",
        kind: SegmentKind::Normal,
        better: Better::Lower,
        unit: Unit::Rate,
        range: None,
        meaning: "Normal segments: mean frames in a burst; 0 with no burst",
        mean_meaning: "Duration: frames that a false alarm lasts; 0 in a segment with none",
        tail_meaning: "The duration that one normal segment in twenty exceeds",
        worst_meaning: "The longest mean duration in any normal segment",
        why_undefined: ALWAYS_DEFINED,
    },
    SegmentMetric {
        name: "vrbi",
        title: "Review burden",
        kind: SegmentKind::Normal,
        better: Better::Lower,
        unit: Unit::Rate,
        range: None,
        meaning: "Normal segments: `fp_per_1000` times `fpd`",
        mean_meaning: "Review burden: the false-alert rate times its duration",
        tail_meaning: "The burden that one normal segment in twenty exceeds",
        worst_meaning: "The most burden in any normal segment",
        why_undefined: ALWAYS_DEFINED,
    },
];

#[derive(Debug)]
pub struct SegmentMetric {
    /// Its column in the query and in the table.
    pub name: &'static str,
    /// A word or two, for every screen and page.
    pub title: &'static str,
    pub kind: SegmentKind,
    pub better: Better,
    pub(super) unit: Unit,
    /// A value outside it is never stored.
    pub range: Option<[f64; 2]>,
    pub meaning: &'static str,
    pub(super) mean_meaning: &'static str,
    pub(super) tail_meaning: &'static str,
    pub(super) worst_meaning: &'static str,
    /// The reason to give when there are summarised segments, and it is NULL in all of them.
    pub why_undefined: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SegmentKind {
    Lesion,
    Normal,
}

impl SegmentMetric {
    /// The name of its tail, and the share of segments that are worse than the tail.
    pub fn tail(&self) -> (&'static str, f64) {
        if self.better == Better::Higher { ("p10", 0.10) } else { ("p95", 0.05) }
    }
}

/// Where a metric that the code names stands in [`SEGMENT_METRICS`].
pub fn segment_metric_index(name: &str) -> usize {
    SEGMENT_METRICS.iter().position(|metric| metric.name == name).expect("the metric has a definition")
}
