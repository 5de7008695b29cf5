//! The frames that two evaluations share, and how the two differ apart from their scores.

use std::collections::HashMap;

use anyhow::Result;
use endolake_frames::classes::identity;
use endolake_frames::{ABSENT, Check, Checks, ClassRoles, Code, LESION_ID, MissingLabels, Scored, Silence};
use endolake_io::text;
use itertools::Itertools;

const SIDES: [&str; 2] = ["baseline", "candidate"];

pub struct SharedFrames {
    /// Cut to the same frames in the same order, with labels on the same frames and the same patients,
    /// so that they get the same draws. Whole, if they share no labelled frame.
    pub sides: [Scored; 2],
    pub labelled_frames: usize,
    /// How they differed.
    pub checks: Checks,
}

/// A difference between the sides that one side's labels would settle.
pub fn unlike(seen: String) -> Check {
    Check::block(
        Code::Unlike,
        seen,
        "judge both by one side's labels, with --labels-of baseline or --labels-of candidate",
    )
}

impl SharedFrames {
    pub fn new(sides: [Scored; 2], roles: [ClassRoles; 2]) -> Result<Self> {
        let rows = shared_rows(sides.each_ref());
        let is_labelled = |side: usize, at: usize| sides[side].labels.codes()[rows[side][at]] != ABSENT;
        let labelled_frames =
            (0..rows[0].len()).filter(|&at| is_labelled(0, at) && is_labelled(1, at)).count();
        if labelled_frames == 0 {
            let note =
                Check::note(Code::Unlike, "they share no labelled frame, so the differences are not paired");
            return Ok(Self { sides, labelled_frames, checks: Checks::from_iter([note]) });
        }
        let mut checks = Checks::default();
        for (name, side) in SIDES.iter().zip(&sides).filter(|(_, side)| side.len() > rows[0].len()) {
            let frames = text::count(side.len() - rows[0].len(), "frame");
            checks.push(Check::note(
                Code::Unlike,
                format!("the differences leave out {frames} that only the {name} has"),
            ));
        }
        let [baseline, candidate] = sides;
        let mut sides = [keep_rows(baseline, &rows[0], roles[0])?, keep_rows(candidate, &rows[1], roles[1])?];
        checks.extend(share_labelled_frames(&mut sides));
        checks.extend(other_lesion_classes(&sides, roles));
        checks.extend(share_patients(&mut sides));
        let [baseline, candidate] = &mut sides;
        share_attributes(baseline, candidate);
        Ok(Self { sides, labelled_frames, checks })
    }
}

/// The labels of the rows that go stay as label runs, so that no lesion is split or lost.
fn keep_rows(scored: Scored, rows: &[usize], roles: ClassRoles) -> Result<Scored> {
    if rows.iter().copied().eq(0..scored.len()) {
        return Ok(scored);
    }
    let (mut missing, mut is_kept) = (MissingLabels::default(), vec![false; scored.len()]);
    rows.iter().for_each(|&row| is_kept[row] = true);
    for (_, video) in scored.videos().filter(|(_, video)| is_kept[video.clone()].contains(&true)) {
        video.filter(|&row| !is_kept[row]).for_each(|row| missing.push_row(&scored, row));
    }
    let kept = scored.take(rows);
    let mut unscored = kept.unscored.clone();
    let kept = kept.account_for(missing, roles, Silence::Nothing)?;
    // A video that had label runs has all its labels in those.
    let has_runs =
        |video: &String| unscored.label_runs.binary_search_by(|run| run.video_id.cmp(video)).is_ok();
    let new_runs =
        kept.unscored.label_runs.iter().filter(|run| !has_runs(&run.video_id)).cloned().collect_vec();
    unscored.label_runs.extend(new_runs);
    unscored.label_runs.sort_by(|a, b| a.video_id.cmp(&b.video_id));
    Ok(Scored { unscored, ..kept })
}

/// Takes the label off a frame that has one on one side only.
fn share_labelled_frames(sides: &mut [Scored; 2]) -> Option<Check> {
    let spelled_alike = |set: &Vec<String>| set.iter().map(|class| identity(class)).sorted().collect_vec();
    let [old_sets, new_sets] =
        sides.each_ref().map(|side| side.labels.values().iter().map(spelled_alike).collect_vec());
    let [mut old, mut new] = sides.each_ref().map(|side| side.labels.to_builder());
    let mut differing = 0;
    for (old, new) in old.codes.iter_mut().zip(&mut new.codes) {
        differing += usize::from(old_sets.get(*old as usize) != new_sets.get(*new as usize));
        if *old == ABSENT || *new == ABSENT {
            (*old, *new) = (ABSENT, ABSENT);
        }
    }
    (sides[0].labels, sides[1].labels) = (old.finish(), new.finish());
    (differing > 0).then(|| unlike(format!("the labels differ on {}", text::count(differing, "frame"))))
}

fn other_lesion_classes(sides: &[Scored; 2], [old, new]: [ClassRoles; 2]) -> Option<Check> {
    let classes = sides.iter().flat_map(|side| side.labels.values().concat()).sorted().dedup();
    let disputed = classes.filter(|class| old.is_lesion(class) != new.is_lesion(class)).collect_vec();
    (!disputed.is_empty())
        .then(|| unlike(format!("only one side takes {} for a lesion", text::list(disputed))))
}

fn share_patients(sides: &mut [Scored; 2]) -> Option<Check> {
    let [baseline, candidate] = &*sides;
    let differing =
        (0..baseline.len()).filter(|&row| baseline.patient.get(row) != candidate.patient.get(row)).count();
    let are_both_known = baseline.patient.has_values() && candidate.patient.has_values();
    let patients = sides[usize::from(candidate.patient.has_values())].patient.clone();
    sides.iter_mut().for_each(|side| side.patient = patients.clone());
    (are_both_known && differing > 0).then(|| {
        Check::note(
            Code::Unlike,
            format!(
                "the patients differ on {}; the draws use the candidate's",
                text::count(differing, "frame")
            ),
        )
    })
}

/// A column that one side has describes the frames of both.
fn share_attributes(baseline: &mut Scored, candidate: &mut Scored) {
    let only_in = |side: &Scored, other: &Scored| {
        side.attributes
            .iter()
            .filter(|(name, _)| name != LESION_ID && other.attribute(name).is_none())
            .cloned()
            .collect::<Vec<_>>()
    };
    let (for_baseline, for_candidate) = (only_in(candidate, baseline), only_in(baseline, candidate));
    baseline.attributes.extend(for_baseline);
    candidate.attributes.extend(for_candidate);
}

/// The baseline's labelled frames of which the candidate has no row.
pub fn lacking_frames(sides @ [baseline, _]: [&Scored; 2]) -> usize {
    let [shared, _] = shared_rows(sides);
    let is_labelled = |row: &usize| baseline.labels.codes()[*row] != ABSENT;
    (0..baseline.len()).filter(is_labelled).count() - shared.into_iter().filter(is_labelled).count()
}

/// The baseline's lesions with a score, of which the candidate has no frame.
pub fn lacking_lesions(sides @ [baseline, _]: [&Scored; 2], roles: ClassRoles) -> usize {
    let mut is_shared = vec![false; baseline.len()];
    shared_rows(sides)[0].iter().for_each(|&row| is_shared[row] = true);
    let is_lesion = baseline.labels.values().iter().map(|set| roles.has_lesion(set)).collect_vec();
    let stills = (baseline.video_frames()..baseline.len()).map(|row| row..row + 1);
    let count = |rows: std::ops::Range<usize>| {
        let runs = rows.chunk_by(|&row| is_lesion.get(baseline.labels.codes()[row] as usize) == Some(&true));
        runs.into_iter()
            .filter(|(is_lesion, _)| *is_lesion)
            .map(|(_, mut rows)| usize::from(!rows.any(|row| is_shared[row])))
            .sum::<usize>()
    };
    baseline.videos().map(|(_, rows)| rows).chain(stills).map(count).sum()
}

/// Each side's rows of the frames that both have, in the baseline's order.
pub fn shared_rows([baseline, candidate]: [&Scored; 2]) -> [Vec<usize>; 2] {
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
