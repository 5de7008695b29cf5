//! One part's frames under one problem.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{CAPTURE_RATE, Dictionary, LESION_ID, Scored, is_dense};
use itertools::Itertools;

use super::cells::{CellRun, Cells, changes_among};
use super::multiclass::Multiclass;
use super::problem_alerts::{Alerts, Placement};
use super::timeline::{Timeline, Video};
use crate::parts::{Parts, side_by_side};
use crate::settings::Settings;
use crate::study::{BY_OOD, Clusters, Finding, GroupedColumn, Problem, Study, Wanted};

pub struct JudgedFrames<'a> {
    pub scored: &'a Scored,
    pub study: &'a Study,
    pub problem: &'a Problem,
    /// Those of the problem.
    pub settings: &'a Settings,
    /// Each row's probability of the truth that is judged.
    pub scores: Cow<'a, [f64]>,
    pub timeline: Arc<Timeline<'a>>,
    /// By video.
    pub capture_rates: Vec<Option<f64>>,
    pub alerts: Vec<bool>,
    /// The alerts before abstaining, where classes or folds have their own thresholds and no one rule gives them.
    pub alerts_by_several_rules: Option<Vec<bool>>,
    pub placement: Option<Placement<'a>>,
    /// The study's grouped columns.
    pub columns: Vec<(&'a str, Dictionary<String>)>,
    pub cells: Cells,
    /// The frames of videos, cut wherever `sql/frame_runs.sql` ends a run for another reason than the alert.
    pub pieces: Arc<Vec<CellRun>>,
    pub multiclass: Option<Multiclass<'a>>,
    deciding_classes: Vec<Vec<String>>,
}

impl<'a> JudgedFrames<'a> {
    /// For any lesion.
    pub fn new(scored: &'a Scored, study: &'a Study, clusters: &Clusters) -> Result<Self> {
        check_probabilities(scored)?;
        let (problem, settings) = (&study.any_lesion, study.settings());
        let timeline = Timeline::new(scored, settings.max_gap);
        let columns: Vec<_> = study
            .grouped_columns
            .iter()
            .map(|column| anyhow::Ok((column.name.as_str(), grouped_column(scored, column)?)))
            .try_collect()?;
        let is_lesion = |class: &str| problem.is_lesion_class(class);
        let codes = columns.iter().map(|(_, column)| column.codes()).collect_vec();
        let cells = Cells::new(scored, &timeline, clusters, &codes).with_lesions(scored, &is_lesion);
        let Alerts { scores, alerts, by_several_rules, placement } =
            Alerts::of_any_lesion(scored, study, &timeline);
        Ok(Self {
            scores,
            alerts,
            alerts_by_several_rules: by_several_rules,
            placement,
            capture_rates: capture_rates(scored, &timeline, settings)?,
            pieces: Arc::new(pieces(scored, &timeline, &cells, study.wanted == Wanted::Tables)),
            multiclass: study.classes_of(problem).and_then(|classes| Multiclass::new(scored, classes)),
            deciding_classes: deciding_classes(scored, &is_lesion),
            timeline: Arc::new(timeline),
            scored,
            study,
            problem,
            settings,
            columns,
            cells,
        })
    }

    /// The same frames and cells under a finding's problem.
    pub fn of_finding(&self, problem: &'a Problem) -> Self {
        let (scored, is_lesion) = (self.scored, |class: &str| problem.is_lesion_class(class));
        let finding = problem.finding.as_ref().expect("the problem is a finding's");
        let Alerts { scores, alerts, placement, .. } = self.alerts_for(finding);
        Self {
            settings: &problem.settings,
            scores,
            timeline: self.timeline.clone(),
            alerts,
            placement,
            alerts_by_several_rules: None,
            capture_rates: self.capture_rates.clone(),
            columns: self.columns.clone(),
            cells: self.cells.clone().with_lesions(scored, &is_lesion),
            pieces: self.pieces.clone(),
            multiclass: None,
            deciding_classes: deciding_classes(scored, &is_lesion),
            study: self.study,
            scored,
            problem,
        }
    }

    pub fn alerts_for(&self, finding: &Finding) -> Alerts<'a> {
        Alerts::of_finding(self.scored, self.study.settings(), &self.timeline, finding)
    }

    /// What a reader is shown does not depend on the truth. Only for a detector does it differ from what is judged.
    pub fn shown_scores(&self) -> &[f64] {
        self.placement.as_ref().map_or(&self.scores, |own| &own.shown_scores)
    }

    pub fn shown_alerts(&self) -> &[bool] {
        self.placement.as_ref().map_or(&self.alerts, |own| &own.shown_alerts)
    }

    /// Whether it is a lesion frame that alerts only in a wrong place.
    pub fn is_misplaced(&self, row: usize) -> bool {
        self.shown_alerts()[row] && !self.alerts[row] && self.cells.truths[row] == Some(true)
    }

    pub fn ranking_scores(&self) -> &[f64] {
        self.problem.ranked_by.of(self.scored).unwrap_or(&self.scores)
    }

    pub fn labelled_among(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + use<'_> {
        let truths = &self.cells.truths[..];
        rows.filter(move |&row| truths[row].is_some())
    }

    /// The classes that decide a label's truth: its lesions, or all of its classes when it has no lesion.
    pub fn deciding_classes(&self, label: u32) -> impl Iterator<Item = &str> {
        self.deciding_classes[label as usize].iter().map(String::as_str)
    }

    /// The names that most of the labelled frames among `rows` have, in order. `names` decodes one of `codes`.
    pub fn most_frequent<'n, Names: IntoIterator<Item = &'n str>>(
        &self,
        rows: impl IntoIterator<Item = Range<usize>>,
        codes: &[u32],
        names: impl Fn(u32) -> Names,
    ) -> Vec<&'n str> {
        let mut counts = BTreeMap::new();
        let labelled = rows.into_iter().flat_map(|rows| self.labelled_among(rows));
        for (length, code) in labelled.map(|row| codes[row]).dedup_with_count() {
            for name in names(code) {
                *counts.entry(name).or_insert(0) += length;
            }
        }
        counts
            .into_iter()
            .min_set_by_key(|&(_, count)| Reverse(count))
            .into_iter()
            .map(|(name, _)| name)
            .collect()
    }

    /// The deciding class of most of those frames; the first by name on a tie.
    pub fn class_of(&self, rows: impl IntoIterator<Item = Range<usize>>) -> &str {
        let classes =
            self.most_frequent(rows, self.scored.labels.codes(), |label| self.deciding_classes(label));
        classes.first().copied().unwrap_or_default()
    }
}

/// Judges each part for any lesion, on this machine.
pub fn for_each_part<T: Send>(
    parts: &Parts,
    study: &Study,
    work: impl Fn(&JudgedFrames) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let clusters = Clusters::new(&parts.overview);
    side_by_side(parts.with_rows().collect(), |(part, videos, stills)| {
        work(&JudgedFrames::new(
            &part.load(&parts.workspace.scratch)?.0,
            study,
            &clusters.of_part(videos, stills),
        )?)
    })
}

/// A part may lack an attribute that others have.
fn grouped_column(scored: &Scored, grouped: &GroupedColumn) -> Result<Dictionary<String>> {
    if let Some(descriptor) = grouped.descriptor() {
        let values = scored.descriptors.get(&descriptor);
        return Ok(
            values.map_or_else(|| Dictionary::absent(scored.len()), |values| grouped.of_numbers(values))
        );
    }
    let column = match &scored.is_ood {
        _ if grouped.is_attribute => scored.attribute(&grouped.source).cloned().unwrap_or_default(),
        Some(is_ood) if grouped.source == BY_OOD => Dictionary::new(
            &["false", "true"].map(String::from),
            is_ood.iter().map(|&is_ood| u32::from(is_ood)).collect(),
        ),
        _ => scored.patient.clone(),
    };
    if column.has_values() { grouped.binned(column) } else { Ok(Dictionary::absent(scored.len())) }
}

fn capture_rates(scored: &Scored, timeline: &Timeline, settings: &Settings) -> Result<Vec<Option<f64>>> {
    let of_video = |(index, video): (usize, &Video)| {
        let Some(column) = scored.attribute(CAPTURE_RATE) else { return Ok(settings.capture_rate) };
        let codes = column.codes()[video.rows.clone()].iter().dedup();
        let rates = codes.filter_map(|&code| column.value(code)).unique().collect_vec();
        let name = timeline.video_id(index);
        let [text] = rates[..] else {
            ensure!(
                rates.is_empty(),
                "the video `{name}` has several values of `{CAPTURE_RATE}`; give its mean"
            );
            return Ok(settings.capture_rate);
        };
        let rate = text.trim().parse().ok().filter(|rate| (1e-6..=1e6).contains(rate));
        rate.map(Some).with_context(|| {
            format!("the `{CAPTURE_RATE}` of `{name}` is `{text}`, and not a count of frames a second")
        })
    };
    timeline.videos.iter().enumerate().map(of_video).collect()
}

/// Only the table `segments` needs other attributes than the lesion's id.
fn pieces(scored: &Scored, timeline: &Timeline, cells: &Cells, with_attributes: bool) -> Vec<CellRun> {
    let attributes =
        scored.attributes.iter().filter(|(name, _)| with_attributes || name == LESION_ID).collect_vec();
    let (numbers, mut cuts) = (&scored.frame_number, Vec::new());
    for (index, video) in timeline.videos.iter().enumerate() {
        let rows = video.rows.clone();
        cuts.extend(attributes.iter().flat_map(|(_, column)| changes_among(column.codes(), rows.clone())));
        if !is_dense(&numbers[rows.clone()]) {
            let is_uneven =
                |&row: &usize| numbers[row] - numbers[row - 1] != video.step || video.step > video.max_gap;
            cuts.extend(rows.clone().skip(1).filter(is_uneven));
        }
        for run in timeline.label_runs(index) {
            let rows = timeline.rows_between(index, run.first_frame, run.last_frame);
            cuts.extend([rows.start, rows.end]);
        }
    }
    let (mut cuts, mut pieces) =
        (cuts.into_iter().map(|row| row as u32).sorted_unstable().dedup().peekable(), Vec::new());
    for &(mut rest) in cells.all_runs().take_while(|run| run.rows().start < scored.video_frames()) {
        while let Some(cut) = cuts.next_if(|cut| *cut < rest.end) {
            pieces.extend((cut > rest.start).then_some(CellRun { end: cut, ..rest }));
            rest.start = rest.start.max(cut);
        }
        pieces.push(rest);
    }
    pieces
}

fn deciding_classes(scored: &Scored, is_lesion: &dyn Fn(&str) -> bool) -> Vec<Vec<String>> {
    let deciding = |classes: Vec<String>| {
        let (lesions, others): (Vec<_>, Vec<_>) = classes.into_iter().partition(|class| is_lesion(class));
        if lesions.is_empty() { others } else { lesions }
    };
    scored.labels.values().into_iter().map(deciding).collect()
}

pub fn check_probabilities(scored: &Scored) -> Result<()> {
    if let Some(row) = scored.p_lesion.iter().position(|p| !(0.0..=1.0).contains(p)) {
        bail!(
            "frame `{}` has the score {}, which is no probability",
            scored.frame_key(row),
            scored.p_lesion[row]
        );
    }
    Ok(())
}
