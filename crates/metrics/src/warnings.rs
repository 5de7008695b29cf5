//! What a reader should know before trusting an evaluation's numbers.

use endolake_io::text;

use crate::definitions::{Definition, definition};
use crate::estimate::{ENOUGH_CLUSTERS, FEWEST_CLUSTERS};
use crate::judged::JudgedFrames;
use crate::measure::MeasuredSegment;
use crate::summary::{Counts, Metric};

pub fn data_warnings(frames: &JudgedFrames, segments: &[MeasuredSegment], counts: &Counts) -> Vec<String> {
    let mut warnings = Vec::new();
    if counts.unlabelled > 0 {
        warnings.push(format!(
            "the metrics leave out {} without a label",
            text::count(counts.unlabelled, "frame")
        ));
    }
    for (is_lesion, kind) in [(true, "lesion"), (false, "normal")] {
        let segments = segments.iter().filter(|segment| segment.is_lesion == is_lesion);
        if let Some(longest) =
            segments.max_by_key(|segment| segment.n_frames).filter(|segment| !segment.summarised)
        {
            warnings.push(format!(
                "no {kind} segment is summarised: the longest has {}, with min_segment {} and max_gap {}. \
                 Lower --min-segment, or bridge gaps with --max-gap",
                text::count(longest.n_frames, "frame"),
                frames.settings.min_segment,
                frames.settings.max_gap
            ));
        }
    }
    if let Some(multiclass) = &frames.multiclass
        && let unscored @ [_, ..] = &multiclass.classes[multiclass.scored_classes()..]
    {
        warnings.push(format!(
            "the model has no probability for {}: each has a recall of 0 in multiclass_balanced_accuracy, \
             and is left out of multiclass_auroc",
            text::list(unscored)
        ));
    }
    warnings
}

/// What a reader should know before trusting the intervals of `metrics`.
pub fn interval_warnings(metrics: &[Metric], draws: usize) -> Vec<String> {
    let some_of = |metrics: &[&Metric]| match metrics {
        [first, second, _, ..] => {
            format!("`{}`, `{}` and {} more", first.metric, second.metric, metrics.len() - 2)
        }
        few => text::list(few.iter().map(|metric| &metric.metric)),
    };
    let mut warnings = Vec::new();
    let rough: Vec<_> = metrics.iter().filter(|metric| metric.is_rough()).collect();
    if let Some(fewest) = rough.iter().map(|metric| metric.clusters).min() {
        warnings.push(format!(
            "the intervals of {} rest on fewer than {ENOUGH_CLUSTERS} patients or videos (as few as {fewest}), \
             and may be too narrow",
            some_of(&rough)
        ));
    }
    let lacking = metrics.iter().filter(|metric| {
        draws > 0
            && definition(&metric.metric).is_some_and(Definition::has_interval)
            && metric.value.is_some()
            && (1..FEWEST_CLUSTERS).contains(&metric.clusters)
    });
    let lacking: Vec<_> = lacking.collect();
    if !lacking.is_empty() {
        warnings.push(format!(
            "there is no interval for {}: fewer than {FEWEST_CLUSTERS} patients or videos contribute",
            some_of(&lacking)
        ));
    }
    let dropping: Vec<_> = metrics.iter().filter(|metric| metric.dropped_draws > 0).collect();
    if let Some(most) = dropping.iter().map(|metric| metric.dropped_draws).max() {
        warnings.push(format!(
            "the intervals of {} leave out draws in which the metric is undefined: at most {most} of {draws}",
            some_of(&dropping)
        ));
    }
    warnings
}
