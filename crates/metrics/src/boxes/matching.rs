//! Matches one frame's detections with its true boxes, as pycocotools does.

use endolake_frames::classes::{BINARY_LESION, position};
use endolake_frames::{BoxKind, Boxes, FrameBox, Scored};
use itertools::Itertools;

use crate::study::{Problem, Study};

/// Those of `box_ap`, to the last digit of NumPy's `linspace`.
pub const AP_OVERLAPS: [f64; 10] =
    [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.899_999_999_999_999_9, 0.95];

/// What became of one detection.
pub struct Match {
    /// Its place among its frame's boxes.
    pub place: usize,
    pub detection: FrameBox,
    /// An index into the study's findings, or 0 where the detector tells no classes apart.
    pub class: usize,
    /// From 0, among the frame's detections of its class.
    pub rank: usize,
    /// A bit for each of [`AP_OVERLAPS`] and then one for `min_iou`: whether it takes a true box, and whether it only
    /// lies in a crowd.
    pub is_right: u16,
    pub is_ignored: u16,
    /// At `min_iou`, the place of the true box that it takes.
    pub partner: Option<usize>,
    /// With that box, or else with the true box of its class that fits it best.
    pub iou: f64,
}

impl Match {
    pub const AT_MIN_IOU: u16 = 1 << AP_OVERLAPS.len();
}

/// The boxes of a part that count in one problem.
pub struct Matcher<'a> {
    scored: &'a Scored,
    pub boxes: &'a Boxes,
    /// For each of the boxes' classes, that in which it is matched. `None` leaves it out.
    classes: Vec<Option<usize>>,
    /// The same for the classes of each value of the labels.
    of_labels: Vec<Vec<usize>>,
    /// For each of the boxes' classes, whether a peak of that class is the problem's.
    has_peak: Vec<bool>,
    /// By matched class.
    thresholds: Vec<f64>,
    min_iou: f64,
}

impl<'a> Matcher<'a> {
    pub fn new(scored: &'a Scored, study: &Study, problem: &Problem) -> Option<Self> {
        let (boxes, settings) = (scored.boxes.as_ref()?, study.settings());
        let findings = study.findings.iter().map(|finding| finding.class.clone()).collect_vec();
        let matched_as = |class: &String| match problem.is_lesion_class(class) {
            true if findings.is_empty() => Some(0),
            true => position(class, &findings),
            false => None,
        };
        let has_peak = |class: &String| {
            if problem.finding.is_some() { problem.is_lesion_class(class) } else { class == BINARY_LESION }
        };
        let mut thresholds = findings.iter().map(|class| settings.rule_of(class).threshold).collect_vec();
        thresholds.push(settings.rule().threshold);
        Some(Self {
            classes: boxes.facts.classes.iter().map(matched_as).collect(),
            of_labels: scored
                .labels
                .values()
                .iter()
                .map(|set| set.iter().filter_map(matched_as).unique().collect())
                .collect(),
            has_peak: boxes.facts.classes.iter().map(has_peak).collect(),
            min_iou: settings.min_iou(),
            scored,
            boxes,
            thresholds,
        })
    }

    /// Those of one frame, each with its place and its class.
    fn counted(&self, row: usize) -> impl Iterator<Item = (usize, usize, FrameBox)> + use<'_> {
        self.boxes
            .of(row)
            .enumerate()
            .filter_map(|(place, own)| Some((place, self.classes[own.class as usize]?, own)))
    }

    pub fn truths(&self, row: usize) -> impl Iterator<Item = (usize, usize, FrameBox)> + use<'_> {
        self.counted(row).filter(|(.., own)| own.is_true())
    }

    pub fn peak(&self, row: usize) -> Option<FrameBox> {
        self.boxes.of(row).find(|own| own.kind == BoxKind::Peak && self.has_peak[own.class as usize])
    }

    pub fn reaches_threshold(&self, found: &Match) -> bool {
        found.detection.confidence >= self.thresholds[found.class]
    }

    /// By class, the surest first. On a frame with no label, or with a class's label and none of its boxes, nobody knows
    /// whether a detection is right, so it is left out.
    pub fn matches(&self, row: usize) -> Vec<Match> {
        let Some(labelled) = self.of_labels.get(self.scored.labels.codes()[row] as usize) else {
            return Vec::new();
        };
        let unmatched = |(place, class, detection)| Match {
            place,
            detection,
            class,
            rank: 0,
            is_right: 0,
            is_ignored: 0,
            partner: None,
            iou: 0.0,
        };
        let mut matches =
            self.counted(row).filter(|(.., own)| own.kind == BoxKind::Predicted).map(unmatched).collect_vec();
        if matches.is_empty() {
            return matches;
        }
        let truths = self.truths(row).sorted_by_key(|&(_, class, own)| (class, own.kind)).collect_vec();
        let of_class = |class: usize| {
            &truths[truths.partition_point(|own| own.1 < class)..truths.partition_point(|own| own.1 <= class)]
        };
        matches.retain(|own| !labelled.contains(&own.class) || !of_class(own.class).is_empty());
        matches.sort_by(|a, b| {
            a.class.cmp(&b.class).then(b.detection.confidence.total_cmp(&a.detection.confidence))
        });
        for detections in matches.chunk_by_mut(|a, b| a.class == b.class) {
            self.match_class(of_class(detections[0].class), detections);
        }
        matches
    }

    /// Each detection in turn takes the free true box that fits it best, the later of two that fit alike. Crowds come
    /// last in `truths`, stay free, and are taken only if no other box fits.
    fn match_class(&self, truths: &[(usize, usize, FrameBox)], detections: &mut [Match]) {
        let (mut is_taken, mut overlaps) = (vec![0_u16; truths.len()], Vec::new());
        let is_crowd = |truth: usize| truths[truth].2.kind == BoxKind::Crowd;
        for (rank, own) in detections.iter_mut().enumerate() {
            let rectangle = &own.detection.rectangle;
            overlaps.clear();
            overlaps.extend(truths.iter().map(|(.., truth)| match truth.kind {
                BoxKind::Crowd => rectangle.share_inside(&truth.rectangle),
                _ => rectangle.iou(&truth.rectangle),
            }));
            (own.rank, own.iou) = (rank, overlaps.iter().copied().fold(0.0, f64::max));
            let best_overlap = own.iou;
            for (level, least) in AP_OVERLAPS
                .into_iter()
                .chain([self.min_iou])
                .enumerate()
                .filter(|(_, least)| *least <= best_overlap)
            {
                let bit = 1 << level;
                let free =
                    (0..truths.len()).filter(|&truth| overlaps[truth] >= least && is_taken[truth] & bit == 0);
                let best = free
                    .max_by(|&a, &b| is_crowd(b).cmp(&is_crowd(a)).then(overlaps[a].total_cmp(&overlaps[b])));
                match best {
                    Some(truth) if is_crowd(truth) => own.is_ignored |= bit,
                    Some(truth) => {
                        (own.is_right, is_taken[truth]) = (own.is_right | bit, is_taken[truth] | bit)
                    }
                    None => {}
                }
                if let Some(truth) = best.filter(|_| bit == Match::AT_MIN_IOU) {
                    (own.partner, own.iou) = (Some(truths[truth].0), overlaps[truth]);
                }
            }
        }
    }
}
