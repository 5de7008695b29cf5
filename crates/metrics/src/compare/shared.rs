//! The frames that two evaluations share, and how the two differ apart from their scores.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use arrow::array::UInt32Array;
use endolake_frames::{ABSENT, ClassScores, Scored};
use endolake_io::text;
use itertools::Itertools;

use crate::judged::Timeline;
use crate::{Settings, Summary};

const SIDES: [&str; 2] = ["baseline", "candidate"];
/// These change no metric's value.
const INCIDENTAL_SETTINGS: [&str; 3] = ["by", "bootstrap", "seed"];

pub struct SharedFrames {
    /// Cut to the same frames in the same order, with labels on the same frames and the same patients,
    /// so that they get the same draws. Whole, if they share no labelled frame.
    pub sides: [Scored; 2],
    pub labelled_frames: usize,
    /// A sentence for each way they differed.
    pub notes: Vec<String>,
}

impl SharedFrames {
    pub fn new(sides: [Scored; 2]) -> Self {
        let rows = shared_rows(sides.each_ref());
        let is_labelled = |side: usize, at: usize| sides[side].labels.codes()[rows[side][at]] != ABSENT;
        let labelled_frames =
            (0..rows[0].len()).filter(|&at| is_labelled(0, at) && is_labelled(1, at)).count();
        let (sides, notes) = match labelled_frames {
            0 => (sides, vec!["they share no labelled frame, so the differences are not paired".to_owned()]),
            _ => cut_to(sides, &rows),
        };
        Self { sides, labelled_frames, notes }
    }
}

fn cut_to(sides: [Scored; 2], rows: &[Vec<usize>; 2]) -> ([Scored; 2], Vec<String>) {
    let shared = rows[0].len();
    let mut notes = Vec::new();
    for (name, side) in SIDES.iter().zip(&sides).filter(|(_, side)| side.len() > shared) {
        let frames = text::count(side.len() - shared, "frame");
        notes.push(format!("left out: {frames} that only the {name} has"));
    }
    let [baseline, candidate] = sides;
    let (mut baseline, mut candidate) = (keep_rows(baseline, &rows[0]), keep_rows(candidate, &rows[1]));

    let (mut half_labelled, mut relabelled, mut other_patient) = (0, 0, 0);
    let [mut old_labels, mut new_labels] = [&baseline, &candidate].map(|side| side.labels.to_builder());
    for row in 0..shared {
        match (old_labels.value(old_labels.codes[row]), new_labels.value(new_labels.codes[row])) {
            (Some(old), Some(new)) => relabelled += usize::from(old != new),
            (None, None) => {}
            _ => {
                half_labelled += 1;
                (old_labels.codes[row], new_labels.codes[row]) = (ABSENT, ABSENT);
            }
        }
        other_patient += usize::from(baseline.patient.get(row) != candidate.patient.get(row));
    }
    (baseline.labels, candidate.labels) = (old_labels.finish(), new_labels.finish());
    let knows_patients = usize::from(candidate.patient.has_values());
    let patients = [&baseline, &candidate][knows_patients].patient.clone();
    (baseline.patient, candidate.patient) = (patients.clone(), patients);

    share_attributes(&mut baseline, &mut candidate);

    let frames = |count| text::count(count, "frame");
    if half_labelled > 0 {
        notes.push(format!("left out: {} with a label on one side only", frames(half_labelled)));
    }
    if relabelled > 0 {
        notes.push(format!("the labels differ on {}; each side is judged by its own", frames(relabelled)));
    }
    if other_patient > 0 {
        let side = SIDES[knows_patients];
        notes.push(format!("the patients differ on {}; the draws use the {side}'s", frames(other_patient)));
    }
    ([baseline, candidate], notes)
}

/// A column that one side has describes the frames of both.
fn share_attributes(baseline: &mut Scored, candidate: &mut Scored) {
    let only_in = |side: &Scored, other: &Scored| {
        side.attributes
            .iter()
            .filter(|(name, _)| other.attribute(name).is_none())
            .cloned()
            .collect::<Vec<_>>()
    };
    let (for_baseline, for_candidate) = (only_in(candidate, baseline), only_in(baseline, candidate));
    baseline.attributes.extend(for_baseline);
    candidate.attributes.extend(for_candidate);
}

/// The baseline's lesions, by class, of which the candidate has no labelled frame. A still is a lesion of its own.
/// With `in_shared_videos`, stills and the videos that the candidate lacks altogether do not count.
pub fn lacking_lesions(sides: [&Scored; 2], settings: &Settings, in_shared_videos: bool) -> usize {
    let ([baseline, candidate], roles) = (sides, settings.roles());
    let ([ours, theirs], mut is_shared) = (shared_rows(sides), vec![false; baseline.len()]);
    for (row, other) in ours.into_iter().zip(theirs) {
        is_shared[row] = candidate.labels.codes()[other] != ABSENT;
    }
    let timeline = Timeline::new(baseline, settings.max_gap);
    let videos = timeline
        .videos
        .iter()
        .filter(|video| !in_shared_videos || is_shared[video.rows.clone()].contains(&true));
    let stills =
        (baseline.video_frames()..baseline.len()).filter(|_| !in_shared_videos).map(|row| row..row + 1);
    let stretches: Vec<_> =
        videos.flat_map(|video| timeline.stretches_in(&video.rows).to_vec()).chain(stills).collect();

    let (labels, codes) = (baseline.labels.values(), baseline.labels.codes());
    let classes: BTreeSet<_> = labels.iter().flatten().filter(|class| roles.is_lesion(class)).collect();
    let mut lacking = 0;
    for class in classes {
        let has_class: Vec<bool> = labels.iter().map(|classes| classes.contains(class)).collect();
        for stretch in &stretches {
            let runs = stretch.clone().chunk_by(|&row| has_class.get(codes[row] as usize) == Some(&true));
            let lesions = runs.into_iter().filter(|(is_lesion, _)| *is_lesion);
            lacking +=
                lesions.map(|(_, mut rows)| usize::from(!rows.any(|row| is_shared[row]))).sum::<usize>();
        }
    }
    lacking
}

/// A sentence for each setting that differs.
pub fn setting_differences(
    [(first, baseline), (second, candidate)]: [(&str, &Summary); 2],
) -> Result<Vec<String>> {
    let smoothed = (baseline.is_smoothed != candidate.is_smoothed).then(|| {
        format!("the scores are smoothed only in {}", if baseline.is_smoothed { first } else { second })
    });
    let (baseline, candidate) = (&baseline.settings, &candidate.settings);
    let has_hysteresis = [baseline, candidate].iter().any(|side| side.off_threshold != side.threshold);
    let matters =
        |name: &str| !INCIDENTAL_SETTINGS.contains(&name) && (name != "off_threshold" || has_hysteresis);
    let (baseline, candidate) = (serde_json::to_value(baseline)?, serde_json::to_value(candidate)?);
    let show = |value: &serde_json::Value| match value {
        serde_json::Value::Null => "not set".to_owned(),
        serde_json::Value::String(word) => word.clone(),
        other => other.to_string(),
    };
    let settings = baseline.as_object().into_iter().flatten();
    let differing = settings.filter(|(name, value)| matters(name) && candidate[*name] != **value);
    let sentence = |(name, value): (&String, _)| {
        format!("{name} is {} in {first} and {} in {second}", show(value), show(&candidate[name]))
    };
    Ok(differing.map(sentence).chain(smoothed).collect())
}

/// Each side's rows of the frames that both have, in the baseline's order.
fn shared_rows([baseline, candidate]: [&Scored; 2]) -> [Vec<usize>; 2] {
    fn place(side: &Scored, row: usize) -> (Option<&str>, i64) {
        (side.video.get(row), side.frame_number[row])
    }
    let mut pairs = Vec::new();
    let mut theirs = (0..candidate.video_frames()).peekable();
    for row in 0..baseline.video_frames() {
        let wanted = place(baseline, row);
        while theirs.next_if(|&other| place(candidate, other) < wanted).is_some() {}
        pairs.extend(theirs.next_if(|&other| place(candidate, other) == wanted).map(|other| (row, other)));
    }
    let stills: HashMap<_, _> = candidate.still_keys.iter().zip(candidate.video_frames()..).collect();
    for (key, row) in baseline.still_keys.iter().zip(baseline.video_frames()..) {
        pairs.extend(stills.get(key).map(|&other| (row, other)));
    }
    let (ours, theirs) = pairs.into_iter().unzip();
    [ours, theirs]
}

fn keep_rows(scored: Scored, rows: &[usize]) -> Scored {
    fn keep<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
        rows.iter().map(|&row| values[row]).collect()
    }
    let indices = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
    let stills = rows.iter().filter_map(|row| row.checked_sub(scored.video_frames()));
    Scored {
        still_keys: stills.map(|still| scored.still_keys[still].clone()).collect(),
        video: scored.video.take(&indices),
        frame_number: keep(&scored.frame_number, rows),
        patient: scored.patient.take(&indices),
        labels: scored.labels.take(&indices),
        p_lesion: keep(&scored.p_lesion, rows),
        lesion_logit: scored.lesion_logit.map(|values| keep(&values, rows)),
        class_scores: scored.class_scores.map(|scores| ClassScores {
            columns: scores.columns.into_iter().map(|column| keep(&column, rows)).collect(),
            ..scores
        }),
        has_hard_labels: scored.has_hard_labels,
        is_ood: scored.is_ood.map(|values| keep(&values, rows)),
        attributes: scored
            .attributes
            .into_iter()
            .map(|(name, column)| (name, column.take(&indices)))
            .collect(),
        unscored: scored.unscored,
        ..Scored::default()
    }
}
