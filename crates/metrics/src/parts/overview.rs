//! What has to be known of all the frames before any part is judged. Each part gives its own, and those merge.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use endolake_frames::{
    ABSENT, Accounting, BoxKind, Descriptor, MissingLabels, SPLIT, Scored, Silence, is_dense,
    most_common_step,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Overview {
    pub frames: usize,
    /// In the order of the parts.
    pub videos: Vec<VideoFacts>,
    /// In the order of their rows. They all lie in one part.
    pub stills: Vec<StillFacts>,
    pub first_key: Option<String>,
    pub first_unlabelled_still: Option<String>,
    pub patients: BTreeSet<String>,
    pub label_sets: BTreeMap<Vec<String>, LabelCounts>,
    /// Those of the label runs, which may have no scored frame.
    pub classes_of_runs: BTreeSet<String>,
    /// Each with the most values that one part has.
    pub attributes: Vec<(String, usize)>,
    /// Those that any part has.
    pub descriptors: BTreeSet<Descriptor>,
    /// The frames with each value of the attribute `split`.
    pub splits: BTreeMap<String, usize>,
    /// For each split of a frame or of a label with no score, its videos and patients as a noun and a name.
    pub sources_by_split: BTreeMap<String, BTreeSet<(String, String)>>,
    pub scores: ScoreFacts,
    pub boxes: BoxOverview,
    pub has_overlapping_ids: bool,
    pub coverage: Coverage,
    pub unscored: UnscoredCounts,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VideoFacts {
    pub name: String,
    pub frames: usize,
    /// The most common step between its frames.
    pub step: i64,
    pub patient: Option<String>,
    pub has_label: bool,
    /// The first two neighbours whose numbers skip.
    pub first_skip: Option<[i64; 2]>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StillFacts {
    pub patient: Option<String>,
    pub source_video: Option<String>,
    pub has_label: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LabelCounts {
    /// Stills included.
    pub frames: usize,
    pub video_frames: usize,
}

/// What kind of scores the frames have.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ScoreFacts {
    /// Empty where the model has one score.
    pub classes: Vec<String>,
    pub is_multi_label: bool,
    pub has_hard_labels: bool,
    pub were_float32: bool,
    pub is_smoothed: bool,
    pub has_logits: bool,
    pub has_ood_flags: bool,
    /// `None` without OOD scores.
    pub lowest_ood_score: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BoxOverview {
    pub are_of_detector: bool,
    /// As in `BoxFacts`.
    pub min_iou: Option<f64>,
    pub has_peaks: bool,
    pub lowest_confidence: Option<f64>,
    /// The key of a frame whose boxes cannot be compared until the size of its picture is known.
    pub first_without_size: Option<String>,
}

/// As in `Unscored`, without the label runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UnscoredCounts {
    pub labels_are_apart: bool,
    pub frames: usize,
    pub videos: usize,
    pub silent_videos: BTreeSet<String>,
    pub classes: BTreeSet<String>,
}

impl Overview {
    pub fn of(scored: &Scored, missing: &MissingLabels) -> Self {
        let (labels, unscored, patient_at) =
            (scored.labels.codes(), &scored.unscored, |row| scored.patient.get(row).map(str::to_owned));
        let video = |(name, rows): (&str, Range<usize>)| {
            let numbers = &scored.frame_number[rows.clone()];
            let first_skip = || numbers.array_windows().find(|[before, after]| after - before > 1).copied();
            VideoFacts {
                name: name.to_owned(),
                frames: rows.len(),
                step: most_common_step(numbers),
                patient: rows.clone().take_while(|_| scored.patient.has_values()).find_map(patient_at),
                has_label: labels[rows].iter().any(|code| *code != ABSENT),
                first_skip: if is_dense(numbers) { None } else { first_skip() },
            }
        };
        let still_rows = scored.video_frames()..scored.len();
        let still = |row| StillFacts {
            patient: patient_at(row),
            source_video: scored.source_video(row).map(str::to_owned),
            has_label: labels[row] != ABSENT,
        };
        let mut counts = scored
            .labels
            .counts()
            .into_iter()
            .map(|frames| LabelCounts { frames, video_frames: frames })
            .collect_vec();
        for code in labels[still_rows.clone()].iter().filter(|code| **code != ABSENT) {
            counts[*code as usize].video_frames -= 1;
        }
        let videos = scored.videos().map(video).collect_vec();
        let patients = scored.patient.values().into_iter().zip(scored.patient.counts());
        Self {
            frames: scored.len(),
            coverage: Coverage::new(scored, videos.iter().map(|video| video.step)),
            videos,
            stills: still_rows.clone().map(still).collect(),
            first_key: (!scored.is_empty()).then(|| scored.frame_key(0)),
            first_unlabelled_still: still_rows
                .into_iter()
                .find(|&row| labels[row] == ABSENT)
                .map(|row| scored.frame_key(row)),
            patients: patients.filter(|(_, frames)| *frames > 0).map(|(patient, _)| patient).collect(),
            label_sets: scored.labels.values().into_iter().zip(counts).collect(),
            classes_of_runs: unscored
                .label_runs
                .iter()
                .map(|run| &run.labels)
                .unique()
                .flatten()
                .cloned()
                .collect(),
            attributes: scored
                .attributes
                .iter()
                .map(|(name, column)| (name.clone(), column.value_count()))
                .collect(),
            descriptors: scored.descriptors.keys().copied().collect(),
            splits: scored
                .attribute(SPLIT)
                .into_iter()
                .flat_map(|splits| splits.values().into_iter().zip(splits.counts()))
                .collect(),
            sources_by_split: sources_by_split(scored, missing),
            scores: ScoreFacts::of(scored),
            boxes: BoxOverview::of(scored),
            has_overlapping_ids: scored.row_with_two_lesion_ids().is_some(),
            unscored: UnscoredCounts {
                labels_are_apart: unscored.labels_are_apart,
                frames: unscored.frames,
                videos: unscored.videos,
                silent_videos: unscored.silent_videos.clone(),
                classes: unscored.classes.clone(),
            },
        }
    }

    pub fn add(&mut self, other: Self) {
        self.frames += other.frames;
        self.videos.extend(other.videos);
        self.stills.extend(other.stills);
        self.first_key = self.first_key.take().or(other.first_key);
        self.first_unlabelled_still = self.first_unlabelled_still.take().or(other.first_unlabelled_still);
        self.patients.extend(other.patients);
        for (set, more) in other.label_sets {
            let counts = self.label_sets.entry(set).or_default();
            counts.frames += more.frames;
            counts.video_frames += more.video_frames;
        }
        self.classes_of_runs.extend(other.classes_of_runs);
        for (name, values) in other.attributes {
            match self.attributes.iter_mut().find(|(known, _)| *known == name) {
                Some((_, most)) => *most = values.max(*most),
                None => self.attributes.push((name, values)),
            }
        }
        self.descriptors.extend(other.descriptors);
        other.splits.into_iter().for_each(|(split, frames)| *self.splits.entry(split).or_default() += frames);
        for (split, sources) in other.sources_by_split {
            self.sources_by_split.entry(split).or_default().extend(sources);
        }
        self.scores = ScoreFacts {
            were_float32: self.scores.were_float32 || other.scores.were_float32,
            lowest_ood_score: self
                .scores
                .lowest_ood_score
                .into_iter()
                .chain(other.scores.lowest_ood_score)
                .reduce(f64::min),
            ..other.scores
        };
        self.boxes.add(other.boxes);
        self.has_overlapping_ids |= other.has_overlapping_ids;
        self.coverage.add(other.coverage);
        self.unscored.labels_are_apart |= other.unscored.labels_are_apart;
        self.unscored.frames = self.unscored.frames.saturating_add(other.unscored.frames);
        self.unscored.videos += other.unscored.videos;
        self.unscored.silent_videos.extend(other.unscored.silent_videos);
        self.unscored.classes.extend(other.unscored.classes);
    }

    pub fn labelled_frames(&self) -> usize {
        self.label_sets.values().map(|counts| counts.frames).sum()
    }

    /// The sets of classes that some frame has.
    pub fn sets_in_use(&self) -> impl Iterator<Item = &Vec<String>> {
        self.label_sets.iter().filter(|(_, counts)| counts.frames > 0).map(|(set, _)| set)
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|(other, _)| other == name)
    }

    pub fn accounting(&self, silence: Silence) -> Accounting {
        let frames_by_step =
            self.videos.iter().map(|video| (video.step, video.frames)).into_grouping_map().sum();
        Accounting {
            silence,
            usual_step: frames_by_step
                .into_iter()
                .max_by_key(|&(step, frames)| (frames, Reverse(step)))
                .map_or(1, |(step, _)| step),
            has_overlapping_ids: self.has_overlapping_ids,
            lowest_ood_score: self.scores.lowest_ood_score.unwrap_or_default(),
        }
    }
}

impl ScoreFacts {
    fn of(scored: &Scored) -> Self {
        let by_class = scored.class_scores.as_ref();
        Self {
            classes: by_class.map(|scores| scores.classes.clone()).unwrap_or_default(),
            is_multi_label: by_class.is_some_and(|scores| scores.is_multi_label),
            has_hard_labels: scored.has_hard_labels,
            were_float32: scored.were_float32,
            is_smoothed: scored.raw.is_some(),
            has_logits: scored.lesion_logit.is_some(),
            has_ood_flags: scored.is_ood.is_some(),
            lowest_ood_score: scored
                .ood_score
                .as_ref()
                .map(|scores| scores.iter().copied().fold(f64::INFINITY, f64::min)),
        }
    }
}

impl BoxOverview {
    fn of(scored: &Scored) -> Self {
        let Some(boxes) = &scored.boxes else { return Self::default() };
        let of_kind = |kind| boxes.in_rows(0..scored.len()).filter(move |own| own.kind == kind);
        let rows =
            if scored.is_of_detector() && boxes.facts.min_iou.is_none() { 0..scored.len() } else { 0..0 };
        Self {
            are_of_detector: scored.is_of_detector(),
            min_iou: boxes.facts.min_iou,

            has_peaks: !scored.is_of_detector() && of_kind(BoxKind::Peak).next().is_some(),
            lowest_confidence: of_kind(BoxKind::Predicted).map(|own| own.confidence).reduce(f64::min),
            first_without_size: rows
                .into_iter()
                .find(|row| boxes.lacks_a_size(*row))
                .map(|row| scored.frame_key(row)),
        }
    }

    fn add(&mut self, other: Self) {
        // One part that is yet to be judged makes the whole so.
        let is_alike = !self.are_of_detector || self.min_iou == other.min_iou;
        *self = Self {
            min_iou: other.min_iou.filter(|_| is_alike),
            has_peaks: self.has_peaks || other.has_peaks,
            lowest_confidence: self
                .lowest_confidence
                .into_iter()
                .chain(other.lowest_confidence)
                .reduce(f64::min),
            first_without_size: self.first_without_size.take().or(other.first_without_size),
            ..other
        };
    }
}

fn sources_by_split(
    scored: &Scored,
    missing: &MissingLabels,
) -> BTreeMap<String, BTreeSet<(String, String)>> {
    let of_rows = scored.attribute(SPLIT).into_iter().flat_map(|splits| {
        let codes = move |row: usize| {
            [splits, &scored.video, &scored.patient].map(|column| column.codes().get(row).copied())
        };
        let is_new =
            move |&row: &usize| row == 0 || row >= scored.video_frames() || codes(row) != codes(row - 1);
        (0..scored.len())
            .filter(is_new)
            .map(|row| (splits.get(row), scored.source_video(row), scored.patient.get(row)))
    });
    let of_labels = missing.labels.iter().map(|label| {
        (label.attribute(SPLIT), label.about.video_id.as_deref(), label.about.patient_id.as_deref())
    });
    let mut by_split = BTreeMap::<_, BTreeSet<_>>::new();
    for (splits, video, patient) in of_rows.chain(of_labels).dedup() {
        for split in splits.into_iter().flat_map(|splits| splits.split('+')) {
            let sources = [("patient", patient), ("video", video)].into_iter();
            let sources = sources.filter_map(|(noun, name)| Some((noun.to_owned(), name?.to_owned())));
            by_split.entry(split.to_owned()).or_default().extend(sources);
        }
    }
    by_split
}
