//! What a reader should know before trusting an evaluation's numbers.

use endolake_frames::classes::{BINARY_NORMAL, identity, is_among};
use endolake_io::text;
use itertools::Itertools;

use crate::estimate::{ENOUGH_CLUSTERS, FEWEST_CLUSTERS};
use crate::judged::{ClassesByRole, JudgedFrames};
use crate::measure::Measurements;
use crate::settings::{Settings, UnscoredLesions};
use crate::summary::Metric;

pub const LOOKS_AHEAD: &str =
    "these results look ahead in time: they hold for recorded video, and not for live use";

const NORMAL_WORDS: [&str; 8] = ["normal", "healthy", "negative", "background", "clean", "no", "non", "none"];
const UNSURE_WORDS: [&str; 11] = [
    "-1",
    "-100",
    "255",
    "ignore",
    "ignored",
    "unknown",
    "uncertain",
    "unsure",
    "unlabeled",
    "unlabelled",
    "skip",
];
const SEPARATORS: [&str; 4] = [";", "|", ",", "+"];
const SHORTEST_CHECKED_SPELLING: usize = 5;

/// Classes that are probably on the wrong side.
pub fn class_warnings(classes: &ClassesByRole, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    let normal = || classes.normal.iter().map(String::as_str).chain([BINARY_NORMAL]);
    for class in classes.lesion.iter().filter(|_| settings.lesion.is_empty()) {
        let name = identity(class);
        if let Some(meant) = normal().find(|other| is_one_slip_from(class, other)) {
            warnings.push(format!(
                "`{class}` counts as a lesion, but looks like `{meant}` misspelt; correct it, or give --synonym '{class}={meant}'"
            ));
        } else if UNSURE_WORDS.contains(&name.as_str()) {
            warnings.push(format!(
                "`{class}` counts as a lesion, but looks like no label; give --ignore={class}, or --normal={class} if it is normal"
            ));
        } else if name.split([' ', '-']).next().is_some_and(|word| NORMAL_WORDS.contains(&word)) {
            warnings.push(format!(
                "`{class}` counts as a lesion, but looks normal; if it is, add it to --normal"
            ));
        }
    }
    for class in &classes.context {
        if let Some(meant) = classes.lesion.iter().find(|other| is_one_slip_from(class, other)) {
            warnings.push(format!(
                "`{class}` counts as no lesion, but looks like `{meant}` misspelt; correct it, or give --synonym '{class}={meant}'"
            ));
        }
    }
    for (class, other) in
        classes.lesion.iter().tuple_combinations().filter(|(class, other)| is_one_slip_from(class, other))
    {
        warnings.push(format!(
            "`{class}` and `{other}` count as two lesions, but look like one misspelt; correct it, or give --synonym '{class}={other}'"
        ));
    }
    let all = [&classes.lesion[..], &classes.normal, &classes.context].concat();
    let is_joined = |(class, separator): &(&String, &str)| {
        let is_class = |part: &str| is_among(part.trim(), &all) || is_among(part.trim(), &settings.lesion);
        class.contains(separator) && class.split(separator).any(is_class)
    };
    if let Some((class, separator)) = all.iter().cartesian_product(SEPARATORS).find(is_joined) {
        warnings.push(format!(
            "`{class}` counts as one class, but looks like several; give --label-separator '{separator}'"
        ));
    }
    warnings
}

fn is_one_slip_from(class: &str, other: &str) -> bool {
    let (class, other) = (text::simplified(class), text::simplified(other));
    let is_word = |name: &str| name.len() >= SHORTEST_CHECKED_SPELLING && !name.contains(char::is_numeric);
    is_word(&other) && strsim::damerau_levenshtein(&class, &other) == 1
}

pub fn data_warnings(frames: &JudgedFrames, measurements: &Measurements) -> Vec<String> {
    let (segments, mut warnings) = (&measurements.segments, Vec::new());
    let unlabelled = frames.cells.truths.iter().filter(|truth| truth.is_none()).count();
    if unlabelled > 0 {
        warnings.push(format!("the metrics leave out {} without a label", text::count(unlabelled, "frame")));
    }
    let unscored = measurements.lesions.iter().filter(|lesion| !lesion.has_score()).count();
    if unscored > 0 && frames.settings.unscored == UnscoredLesions::Apart {
        warnings.push(format!(
            "the sensitivity leaves out {} with no prediction; --unscored missed counts such lesions as missed",
            text::count(unscored, "labelled lesion")
        ));
    }
    let videos = frames.scored.unscored.as_ref().map_or(0, |unscored| unscored.videos);
    if videos > 0 && frames.settings.unscored == UnscoredLesions::Missed {
        warnings.push(format!(
            "`unscored` counts the lesions of scored videos, and not those of {} with no score; gate `unscored_videos<=0`",
            text::count(videos, "labelled video")
        ));
    }
    for (is_lesion, kind) in
        [(true, "lesion"), (false, "normal")].into_iter().filter(|_| frames.judges_lesions())
    {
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
    if let Some(multiclass) = frames.multiclass.as_ref().filter(|_| frames.why_unranked.is_none())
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

/// Whether there are too few clusters for the intervals of the metrics that verdicts rest on.
pub fn interval_warning(metrics: &[Metric], draws: usize) -> Option<String> {
    let main = ["recall", "specificity", "multiclass_accuracy"]
        .iter()
        .filter_map(|name| Metric::find(metrics, name));
    let scarcest =
        main.filter(|metric| metric.value.is_some() && draws > 0).min_by_key(|metric| metric.clusters)?;
    let what = match scarcest.metric.as_str() {
        "recall" => "lesions",
        "specificity" => "normal frames",
        _ => "labels",
    };
    let count = scarcest.clusters;
    if count < FEWEST_CLUSTERS {
        return Some(format!(
            "{what} come from fewer than {FEWEST_CLUSTERS} patients or videos ({count}), so their metrics have no interval"
        ));
    }
    scarcest.is_rough().then(|| {
        format!(
            "{what} come from fewer than {ENOUGH_CLUSTERS} patients or videos ({count}), so the intervals of means and tails \
             may be too narrow"
        )
    })
}
