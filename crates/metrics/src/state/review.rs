//! The stretches that most deserve a second look. Only a suspect label needs labels. A change of label ends any stretch.

use std::ops::Range;

use endolake_frames::classes::{LABEL_SEPARATOR, entropy};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::label_doubt::suspect_runs;
use crate::judged::JudgedFrames;

/// In bits: a probability from about 0.19 to 0.81.
const UNCERTAIN: f64 = 0.7;
/// Outside this range no probability is uncertain, which spares most frames two logarithms.
const MAYBE_UNCERTAIN: Range<f64> = 0.18..0.82;
/// Doubtful frames with up to this many others between them form one stretch.
const BRIDGED_FRAMES: usize = 3;
const LONGEST_STRETCH: usize = 100;
const ENTRIES_OF_EACH_REASON: usize = 100;
pub const SUSPECT_LABEL: &str = "suspect_label";
pub const MOST_SUSPECTS: usize = 200;

/// A row of the `review_queue` table.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    priority: usize,
    reason: String,
    video_id: Option<String>,
    start_frame: Option<i64>,
    end_frame: Option<i64>,
    path: Option<String>,
    label: Option<String>,
    original_label: Option<String>,
    n_frames: usize,
    peak_p_lesion: f64,
    uncertainty: f64,
    ood_frames: usize,
    peak_ood_score: Option<f64>,
    alert_changes: usize,
    label_doubt: Option<f64>,
}

impl Entry {
    fn place(&self) -> impl PartialEq {
        (&self.video_id, self.start_frame, self.end_frame, &self.path)
    }
}

#[derive(Default)]
struct Stretch {
    rows: Range<usize>,
    /// The entropy of its uncertain frames, summed.
    uncertainty: f64,
    ood_frames: usize,
    peak_ood_score: Option<f64>,
    alert_changes: usize,
}

impl Stretch {
    /// Takes in a row and those since its last. `has_changed` says that its raw alert differs from the one before.
    fn reach(&mut self, frames: &JudgedFrames, row: usize, has_changed: bool) {
        self.rows.end = row + 1;
        self.uncertainty += uncertainty(frames.shown_scores()[row]).unwrap_or(0.0);
        self.ood_frames += usize::from(frames.scored.is_ood.as_ref().is_some_and(|flags| flags[row]));
        self.alert_changes += usize::from(has_changed);
        if let Some(scores) = &frames.scored.ood_score {
            self.peak_ood_score = Some(self.peak_ood_score.map_or(scores[row], |peak| peak.max(scores[row])));
        }
    }
}

/// `None` unless the probability is uncertain.
fn uncertainty(p: f64) -> Option<f64> {
    MAYBE_UNCERTAIN.contains(&p).then(|| entropy(p)).filter(|bits| *bits >= UNCERTAIN)
}

/// How much a stretch deserves a look for one reason, and a tie-break; `None` when it does not at all.
type Urgency = fn(&Stretch) -> Option<(f64, f64)>;

const REASONS: [(&str, Urgency); 3] = [
    ("unknown", |it| (it.ood_frames > 0).then_some((it.ood_frames as f64, it.peak_ood_score.unwrap_or(0.0)))),
    // One change is an alert that starts or ends.
    ("unstable", |it| (it.alert_changes > 1).then_some((it.alert_changes as f64, it.uncertainty))),
    ("uncertain", |it| (it.uncertainty > 0.0).then_some((it.uncertainty, 0.0))),
];

/// The stretches that may yet be in the queue. They have no priority or reason.
#[derive(Default, Serialize, Deserialize)]
pub struct Candidates {
    doubtful: Vec<Entry>,
    /// The highest doubt first.
    suspects: Vec<Entry>,
}

impl Candidates {
    pub fn new(frames: &JudgedFrames) -> Self {
        let stretches = doubtful_stretches(frames);
        let doubtful = shortlist(&stretches).map(|index| entry(frames, &stretches[index])).collect();
        Self { doubtful, suspects: suspects(frames) }
    }

    pub fn add(&mut self, other: Self) {
        for (own, more) in [(&mut self.doubtful, other.doubtful), (&mut self.suspects, other.suspects)] {
            own.extend(more);
            // Equally urgent stretches go by their place, whatever the order of the parts.
            own.sort_by_cached_key(|entry| (entry.video_id.is_none(), entry.video_id.clone()));
        }
        self.doubtful = shortlist(&self.stretches()).map(|index| self.doubtful[index].clone()).collect();
        self.suspects.sort_by(|a, b| b.label_doubt.unwrap_or(0.0).total_cmp(&a.label_doubt.unwrap_or(0.0)));
        self.suspects.truncate(MOST_SUSPECTS);
    }

    fn stretches(&self) -> Vec<Stretch> {
        let stretch = |&Entry { uncertainty, ood_frames, peak_ood_score, alert_changes, .. }| Stretch {
            rows: 0..0,
            uncertainty,
            ood_frames,
            peak_ood_score,
            alert_changes,
        };
        self.doubtful.iter().map(stretch).collect()
    }

    /// Suspect labels come first, since every figure rests on the labels. Then the other reasons take turns, each
    /// with its most urgent stretch that is not yet in the queue.
    pub fn queue(&self) -> Vec<Entry> {
        let stretches = self.stretches();
        let mut waiting = REASONS.map(|(reason, urgency)| (reason, most_urgent(&stretches, urgency)));
        let suspect = |(priority, entry): (usize, &Entry)| Entry {
            priority,
            reason: SUSPECT_LABEL.to_owned(),
            ..entry.clone()
        };
        let mut queue = (1..).zip(&self.suspects).map(suspect).collect_vec();
        let is_suspect = |entry: &Entry| self.suspects.iter().any(|suspect| suspect.place() == entry.place());
        let mut is_queued = self.doubtful.iter().map(is_suspect).collect_vec();
        for _ in 0..ENTRIES_OF_EACH_REASON {
            for (reason, indices) in &mut waiting {
                if let Some(index) = indices.find(|&index| !is_queued[index]) {
                    is_queued[index] = true;
                    queue.push(Entry {
                        priority: queue.len() + 1,
                        reason: (*reason).to_owned(),
                        ..self.doubtful[index].clone()
                    });
                }
            }
        }
        queue
    }
}

/// As many as one reason can reach, when the others take its stretches first.
fn most_urgent(stretches: &[Stretch], urgency: Urgency) -> impl Iterator<Item = usize> {
    let rated =
        stretches.iter().enumerate().filter_map(move |(index, stretch)| Some((urgency(stretch)?, index)));
    let by_urgency = |(a, first): &((f64, f64), usize), (b, second): &((f64, f64), usize)| {
        b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)).then(first.cmp(second))
    };
    rated.k_smallest_by(REASONS.len() * ENTRIES_OF_EACH_REASON, by_urgency).map(|(_, index)| index)
}

fn shortlist(stretches: &[Stretch]) -> impl Iterator<Item = usize> {
    REASONS.into_iter().flat_map(|(_, urgency)| most_urgent(stretches, urgency)).sorted().dedup()
}

fn doubtful_stretches(frames: &JudgedFrames) -> Vec<Stretch> {
    let (scored, scores, threshold) =
        (frames.scored, frames.shown_scores(), frames.settings.rule().threshold);
    let stills = (scored.video_frames()..scored.len()).map(|row| row..row + 1);
    let mut stretches = Vec::<Stretch>::new();
    for gapless in frames.timeline.stretches.iter().cloned().chain(stills) {
        let mut label_start = gapless.start;
        for row in gapless {
            if scored.labels.codes()[row] != scored.labels.codes()[label_start] {
                label_start = row;
            }
            let alerts = |row: usize| scores[row] >= threshold;
            let has_changed = row > label_start && alerts(row) != alerts(row - 1);
            let is_ood = scored.is_ood.as_ref().is_some_and(|flags| flags[row]);
            if !has_changed && !is_ood && uncertainty(scores[row]).is_none() {
                continue;
            }
            let goes_on = |Stretch { rows, .. }: &Stretch| {
                rows.start >= label_start
                    && row - rows.end <= BRIDGED_FRAMES
                    && row - rows.start < LONGEST_STRETCH
            };
            let mut stretch = stretches
                .pop_if(|last| goes_on(last))
                .unwrap_or(Stretch { rows: row..row, ..Stretch::default() });
            stretch.reach(frames, row, has_changed);
            stretches.push(stretch);
        }
    }
    stretches
}

fn suspects(frames: &JudgedFrames) -> Vec<Entry> {
    let runs = suspect_runs(frames, LONGEST_STRETCH).into_iter();
    let worst = runs.k_smallest_by(MOST_SUSPECTS, |a, b| b.1.total_cmp(&a.1).then(a.0.start.cmp(&b.0.start)));
    let alerts = |row: usize| frames.shown_scores()[row] >= frames.settings.rule().threshold;
    let suspect = |(rows, doubt): (Range<usize>, f64)| {
        let mut stretch = Stretch { rows: rows.clone(), ..Stretch::default() };
        rows.clone()
            .for_each(|row| stretch.reach(frames, row, row > rows.start && alerts(row) != alerts(row - 1)));
        Entry { label_doubt: Some(doubt), ..entry(frames, &stretch) }
    };
    worst.map(suspect).collect()
}

fn entry(frames: &JudgedFrames, stretch: &Stretch) -> Entry {
    let Stretch { ref rows, uncertainty, ood_frames, peak_ood_score, alert_changes } = *stretch;
    let (scored, video) = (frames.scored, frames.scored.video.get(rows.start));
    let label = scored.labels.get(rows.start).map(|classes| classes.join(LABEL_SEPARATOR));
    Entry {
        priority: 0,
        reason: String::new(),
        video_id: video.map(str::to_owned),
        start_frame: video.map(|_| scored.frame_number[rows.start]),
        end_frame: video.map(|_| scored.frame_number[rows.end - 1]),
        path: video.is_none().then(|| scored.frame_key(rows.start)),
        original_label: label.clone(),
        label,
        n_frames: rows.len(),
        peak_p_lesion: frames.shown_scores()[rows.clone()].iter().copied().fold(0.0, f64::max),
        uncertainty,
        ood_frames,
        peak_ood_score,
        alert_changes,
        label_doubt: None,
    }
}
