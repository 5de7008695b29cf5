//! What an evaluation's headline does not count. The screen and the report say it in the same words.

use endolake_io::text;
use endolake_metrics::{Metric, Summary, UnscoredLesions};

pub fn left_out(summary: &Summary) -> Vec<String> {
    let Summary { counts, settings, .. } = summary;
    let count = |name| Metric::count(&summary.metrics, name);
    let has_videos = count("videos") > 0;
    // What is taken as missed is not left out.
    let unless_missed =
        |name| if settings.unscored == Some(UnscoredLesions::Missed) { 0 } else { count(name) };
    let parts = [
        (
            if settings.counts_unscored_lesions() { 0 } else { count("unscored_lesions") },
            "lesion",
            " with no score",
        ),
        (unless_missed("unscored_videos"), "labelled video", " with no score"),
        (unless_missed("unscored_frames"), "labelled frame", " with no score"),
        (counts.unlabelled, "frame", " without a label, but for the reader's burden"),
        (if has_videos { counts.stills } else { 0 }, "still", ", but for the frame metrics"),
    ];
    let parts = parts.into_iter().filter(|(number, ..)| *number > 0);
    parts.map(|(number, noun, rest)| text::count(number, noun) + rest).collect()
}
