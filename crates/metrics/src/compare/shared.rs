//! The frames that two evaluations share, and how the two differ apart from their scores.

use std::collections::HashMap;

use anyhow::Result;
use arrow::array::UInt32Array;
use endolake_frames::classes::identity;
use endolake_frames::{
    ABSENT, Accounting, Check, Checks, ClassRoles, Code, LESION_ID, MissingLabels, Scored, Silence,
};
use endolake_io::text;
use itertools::Itertools;

use super::true_boxes;
use crate::parts::{Overview, Parts};

const SIDES: [&str; 2] = ["baseline", "candidate"];

pub struct SharedFrames {
    /// Cut to the same frames in the same order, with labels on the same frames and the same patients,
    /// so that they get the same draws. Whole, if they share no labelled frame.
    pub sides: [Parts; 2],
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

/// Counts of how two sides differ. Those of their parts add up.
#[derive(Clone, Copy, Default)]
pub struct Overlap {
    frames: usize,
    /// Shared frames with a label on both sides.
    labelled_frames: usize,
    other_labels: usize,
    other_boxes: usize,
    other_patients: usize,
    /// The baseline's labelled frames of which the candidate has no row.
    pub lacking_frames: usize,
    /// The baseline's lesions with a score, of which the candidate has no frame.
    pub lacking_lesions: usize,
}

impl Overlap {
    /// `roles` are the baseline's.
    pub fn of(sides: [&Parts; 2], roles: ClassRoles) -> Result<Self> {
        let add = |sum: Self, more: Self| Self {
            frames: sum.frames + more.frames,
            labelled_frames: sum.labelled_frames + more.labelled_frames,
            other_labels: sum.other_labels + more.other_labels,
            other_boxes: sum.other_boxes + more.other_boxes,
            other_patients: sum.other_patients + more.other_patients,
            lacking_frames: sum.lacking_frames + more.lacking_frames,
            lacking_lesions: sum.lacking_lesions + more.lacking_lesions,
        };
        Ok(Parts::visit_pairs(sides, false, |sides| Self::of_part(sides, roles))?
            .into_iter()
            .fold(Self::default(), add))
    }

    fn of_part(sides @ [baseline, candidate]: [&Scored; 2], roles: ClassRoles) -> Self {
        let [old_rows, new_rows] = shared_rows(sides);
        let pairs = || old_rows.iter().copied().zip(new_rows.iter().copied());
        let spelled_alike =
            |set: &Vec<String>| set.iter().map(|class| identity(class)).sorted().collect_vec();
        let [old_sets, new_sets] =
            sides.map(|side| side.labels.values().iter().map(spelled_alike).collect_vec());
        let (old_codes, new_codes) = (baseline.labels.codes(), candidate.labels.codes());
        let runs =
            pairs().map(|(old, new)| (old_codes[old], new_codes[new])).dedup_with_count().collect_vec();
        let frames_where = |holds: &dyn Fn(u32, u32) -> bool| {
            runs.iter().filter(|(_, (old, new))| holds(*old, *new)).map(|(frames, _)| frames).sum()
        };
        let shared_labelled: usize = frames_where(&|old, _| old != ABSENT);
        Self {
            frames: old_rows.len(),
            labelled_frames: frames_where(&|old, new| old != ABSENT && new != ABSENT),
            other_labels: frames_where(&|old, new| old_sets.get(old as usize) != new_sets.get(new as usize)),
            other_boxes: true_boxes::count_differing(sides, pairs()),
            other_patients: pairs()
                .filter(|&(old, new)| baseline.patient.get(old) != candidate.patient.get(new))
                .count(),
            lacking_frames: baseline.labels.counts().iter().sum::<usize>() - shared_labelled,
            lacking_lesions: lacking_lesions(baseline, &old_rows, roles),
        }
    }
}

impl SharedFrames {
    /// The parts of the two sides hold the same videos.
    pub fn new([baseline, candidate]: [Parts; 2], roles: [ClassRoles; 2]) -> Result<Self> {
        let Overlap { frames, labelled_frames, other_labels, other_boxes, other_patients, .. } =
            Overlap::of([&baseline, &candidate], roles[0])?;
        if labelled_frames == 0 {
            let note =
                Check::note(Code::Unlike, "they share no labelled frame, so the differences are not paired");
            return Ok(Self {
                sides: [baseline, candidate],
                labelled_frames,
                checks: Checks::from_iter([note]),
            });
        }
        let (mut checks, whole) = (Checks::default(), [&baseline, &candidate]);
        for (name, side) in SIDES.iter().zip(whole).filter(|(_, side)| side.overview.frames > frames) {
            let frames = text::count(side.overview.frames - frames, "frame");
            checks.push(Check::note(
                Code::Unlike,
                format!("the differences leave out {frames} that only the {name} has"),
            ));
        }
        checks.extend(
            (other_labels > 0)
                .then(|| unlike(format!("the labels differ on {}", text::count(other_labels, "frame")))),
        );
        if other_labels == 0 && other_boxes > 0 {
            checks.push(unlike(format!("the true boxes differ on {}", text::count(other_boxes, "frame"))));
        }
        let share = |side: usize| {
            let overviews = [whole[side], whole[1 - side]].map(|parts| &parts.overview);
            let sharing = Sharing {
                is_baseline: side == 0,
                overviews,
                roles: roles[side],
                accounting: overviews[0].accounting(Silence::Nothing),
            };
            whole[side].clone().change_beside(whole[1 - side], |own, other| sharing.apply(own, other))
        };
        let sides = [share(0)?, share(1)?];
        checks.extend(other_lesion_classes(&sides, roles));
        if other_patients > 0 && whole.iter().all(|side| !side.overview.patients.is_empty()) {
            let seen = format!(
                "the patients differ on {}; the draws use the candidate's",
                text::count(other_patients, "frame")
            );
            checks.push(Check::note(Code::Unlike, seen));
        }
        Ok(Self { sides, labelled_frames, checks })
    }
}

/// How one side is cut to the frames that the other has too.
struct Sharing<'a> {
    is_baseline: bool,
    /// Its own, then the other side's.
    overviews: [&'a Overview; 2],
    roles: ClassRoles<'a>,
    accounting: Accounting,
}

impl Sharing<'_> {
    fn apply(&self, own: Scored, other: &Scored) -> Result<Scored> {
        let mut rows = shared_rows(if self.is_baseline { [&own, other] } else { [other, &own] });
        rows.rotate_left(usize::from(!self.is_baseline));
        let mut own = keep_rows(own, &rows[0], self.roles, self.accounting)?;
        let theirs = UInt32Array::from_iter_values(rows[1].iter().map(|&row| row as u32));
        // A frame that has a label on one side only loses it.
        let mut labels = own.labels.to_builder();
        labels
            .codes
            .iter_mut()
            .zip(&rows[1])
            .filter(|(_, row)| other.labels.codes()[**row] == ABSENT)
            .for_each(|(code, _)| *code = ABSENT);
        own.labels = labels.finish();
        let [own_has_patients, other_has_patients] =
            self.overviews.map(|overview| !overview.patients.is_empty());
        if other_has_patients && (self.is_baseline || !own_has_patients) {
            own.patient = other.patient.take(&theirs).sorted();
        }
        // Each network measures a picture at its own size, and a frame must be in the same group on both sides.
        for descriptor in self.overviews[1]
            .descriptors
            .iter()
            .filter(|theirs| self.is_baseline || !self.overviews[0].descriptors.contains(theirs))
        {
            let value =
                |&row: &usize| other.descriptors.get(descriptor).map_or(f32::NAN, |values| values[row]);
            own.descriptors.insert(*descriptor, rows[1].iter().map(value).collect());
        }
        // A column that one side has describes the frames of both.
        let only_theirs = other
            .attributes
            .iter()
            .filter(|(name, _)| name != LESION_ID && !self.overviews[0].has_attribute(name));
        own.attributes
            .extend(only_theirs.map(|(name, column)| (name.clone(), column.take(&theirs).sorted())));
        Ok(own)
    }
}

/// The labels of the rows that go stay as label runs, so that no lesion is split or lost.
fn keep_rows(scored: Scored, rows: &[usize], roles: ClassRoles, accounting: Accounting) -> Result<Scored> {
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
    let (kept, _) = kept.account_for(missing, roles, accounting)?;
    // A video that had label runs has all its labels in those.
    let has_runs =
        |video: &String| unscored.label_runs.binary_search_by(|run| run.video_id.cmp(video)).is_ok();
    let new_runs =
        kept.unscored.label_runs.iter().filter(|run| !has_runs(&run.video_id)).cloned().collect_vec();
    unscored.label_runs.extend(new_runs);
    unscored.label_runs.sort_by(|a, b| a.video_id.cmp(&b.video_id));
    Ok(Scored { unscored, ..kept })
}

fn other_lesion_classes(sides: &[Parts; 2], [old, new]: [ClassRoles; 2]) -> Option<Check> {
    let classes = sides.iter().flat_map(|side| side.overview.label_sets.keys().flatten()).sorted().dedup();
    let disputed = classes.filter(|class| old.is_lesion(class) != new.is_lesion(class)).collect_vec();
    (!disputed.is_empty())
        .then(|| unlike(format!("only one side takes {} for a lesion", text::list(disputed))))
}

fn lacking_lesions(baseline: &Scored, shared_rows: &[usize], roles: ClassRoles) -> usize {
    let mut is_shared = vec![false; baseline.len()];
    shared_rows.iter().for_each(|&row| is_shared[row] = true);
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
    let (mut pairs, their_videos) = (Vec::new(), candidate.videos().collect::<HashMap<_, _>>());
    for (video, rows) in baseline.videos() {
        let mut theirs = their_videos.get(video).cloned().unwrap_or_default().peekable();
        for (row, wanted) in rows.map(|row| (row, baseline.frame_number[row])) {
            while theirs.next_if(|&other| candidate.frame_number[other] < wanted).is_some() {}
            pairs.extend(
                theirs.next_if(|&other| candidate.frame_number[other] == wanted).map(|other| (row, other)),
            );
        }
    }
    let stills: HashMap<_, _> = candidate.still_keys.iter().zip(candidate.video_frames()..).collect();
    for (key, row) in baseline.still_keys.iter().zip(baseline.video_frames()..) {
        pairs.extend(stills.get(key).map(|&other| (row, other)));
    }
    let (ours, theirs) = pairs.into_iter().unzip();
    [ours, theirs]
}
