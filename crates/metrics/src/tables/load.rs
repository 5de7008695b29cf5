//! Reads the frames of a stored evaluation back, to evaluate them again.

use std::collections::{BTreeMap, HashMap};
use std::iter;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type};
use endolake_frames::{
    ABSENT, ClassScores, Descriptor, DescriptorsBuilder, DictionaryBuilder, LabelRun, MissingLabels,
    ScoreSet, Scored, Unscored, coalesce_ranges, part_frames,
};
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;

use super::boxes;
use super::evaluated_frames::TABLE;
use super::upgrade::{had_own_labels, upgrade};
use super::video_counts::VideoCounts;
use crate::parts::{Engine, NewPart, Parts, side_by_side};
use crate::settings::Settings;
use crate::sql::columns::column;
use crate::summary::Summary;

/// Only stills need the first.
const COLUMNS: [&str; 11] = [
    "frame_key",
    "video_id",
    "frame_number",
    "patient_id",
    "labels",
    "p_lesion",
    "lesion_logit",
    "probabilities",
    "ood_score",
    "is_ood",
    "attributes",
];

const DETECTOR_COLUMNS: [&str; 2] = ["shown_p_lesion", "shown_probabilities"];

/// A video, or `None` for the stills.
type Unit = Option<String>;

/// Where each video of a stored evaluation lies among its frames.
pub struct StoredFrames<'a> {
    lake: &'a Lake,
    artifact: &'a Artifact,
    summary: Summary,
    rows: HashMap<Unit, Range<u64>>,
    /// The same in the table `boxes`.
    box_rows: HashMap<Unit, Range<u64>>,
    label_runs: HashMap<String, Vec<LabelRun>>,
}

/// The frames of a stored evaluation, and the settings that it used.
pub fn load(lake: &Lake, artifact: &Artifact) -> Result<(Parts, Settings)> {
    let stored = StoredFrames::open(lake, artifact)?;
    stored.load(&group_videos([&stored]))
}

/// Puts the videos of some evaluations into parts, so that each can be loaded with the same videos in the same part.
pub fn group_videos<'a>(sides: impl IntoIterator<Item = &'a StoredFrames<'a>>) -> Vec<Vec<Unit>> {
    let sizes =
        sides.into_iter().flat_map(|side| &side.rows).map(|(unit, rows)| (unit, rows.end - rows.start));
    let (mut groups, mut frames) = (Vec::<Vec<Unit>>::new(), u64::MAX);
    for (unit, size) in
        sizes.into_grouping_map().max().into_iter().sorted_by_key(|(unit, _)| (unit.is_none(), *unit))
    {
        if frames >= part_frames() as u64 {
            groups.push(Vec::new());
            frames = 0;
        }
        groups.last_mut().into_iter().for_each(|group| group.push(unit.clone()));
        frames += size;
    }
    groups
}

impl<'a> StoredFrames<'a> {
    pub fn open(lake: &'a Lake, artifact: &'a Artifact) -> Result<Self> {
        let summary: Summary = artifact.details()?;
        if let Some(first) = summary.repeats.first() {
            bail!(
                "that evaluation is a mean over repeats, which hold its frames; name one, such as `{}`",
                first.name
            );
        }
        let (mut rows, mut end) = (HashMap::new(), 0);
        let (mut box_rows, mut boxes_end) = (HashMap::new(), 0);
        for VideoCounts { video_id, frames, boxes, .. } in lake.read_rows(artifact, "video_counts")? {
            if let Some(boxes) = boxes {
                box_rows.insert(video_id.clone(), boxes_end..boxes_end + boxes as u64);
                boxes_end += boxes as u64;
            }
            rows.insert(video_id, end..end + frames as u64);
            end += frames as u64;
        }
        let stored: u64 = artifact.files_of(TABLE).filter_map(|file| file.rows).sum();
        ensure!(
            end == stored && end > 0,
            "evaluation {} is damaged: its tables differ in their frames",
            artifact.id
        );
        let label_runs = lake
            .read_rows(artifact, "label_runs")?
            .into_iter()
            .into_group_map_by(|run: &LabelRun| run.video_id.clone());
        Ok(Self { lake, artifact, summary, rows, box_rows, label_runs })
    }

    /// A part for each group, with the settings that the evaluation used. It may lack any of a group's videos.
    pub fn load(&self, groups: &[Vec<Unit>]) -> Result<(Parts, Settings)> {
        let workspace = Engine::Local.workspace()?;
        let parts = side_by_side(groups.iter().enumerate().collect(), |(index, units)| {
            let scored = Scored { unscored: self.unscored(units, index == 0), ..self.read(units)? };
            NewPart::new((scored, MissingLabels::default()), &workspace.scratch)
        })?;
        let mut parts = Parts::new(workspace, parts);
        parts.checks = self.summary.inherited_checks();
        let mut settings = self.summary.settings.clone();
        upgrade(self.artifact, &mut parts, &mut settings);
        Ok((parts, settings))
    }

    /// The counts are of the whole evaluation, so only one part has them.
    fn unscored(&self, units: &[Unit], has_counts: bool) -> Unscored {
        let count = |name| Some(self.summary.metric(name)?.value? as usize);
        let videos = || units.iter().flatten();
        Unscored {
            labels_are_apart: count("unscored_frames").is_some() && !had_own_labels(self.artifact),
            frames: count("unscored_frames").filter(|_| has_counts).unwrap_or(0),
            videos: count("unscored_videos").filter(|_| has_counts).unwrap_or(0),
            silent_videos: videos()
                .filter(|video| self.summary.counts.silent_videos.contains(*video))
                .cloned()
                .collect(),
            label_runs: videos().filter_map(|video| self.label_runs.get(video)).flatten().cloned().collect(),
            classes: self.summary.settings.lesion.iter().cloned().collect(),
        }
    }

    fn read(&self, units: &[Unit]) -> Result<Scored> {
        let Summary { has_hard_labels, class_names, settings, .. } = &self.summary;
        let mut loader = Loader::default();
        loader.scored.has_hard_labels = *has_hard_labels;
        loader.scored.class_scores =
            (!class_names.is_empty()).then(|| ClassScores::new(class_names.clone(), settings.multi_label));
        let is_of_detector = settings.min_iou.is_some();
        loader.scored.shown = is_of_detector.then(|| loader.scored.score_set());
        let ranges = units.iter().filter_map(|unit| self.rows.get(unit).cloned());
        let ranges = coalesce_ranges(ranges).collect_vec();
        // A part with no rows has the columns of the others, which any one row shows.
        let any_row = ranges.is_empty().then_some(0..1);
        let columns = &COLUMNS[usize::from(!units.contains(&None) && any_row.is_none())..];
        let descriptors = Descriptor::ALL.map(Descriptor::name);
        let columns = &[columns, &descriptors, if is_of_detector { &DETECTOR_COLUMNS } else { &[] }].concat();
        for rows in ranges.iter().cloned().chain(any_row.clone()) {
            for batch in self.lake.read_batches_in(self.artifact, TABLE, columns, rows) {
                loader.add(&batch?).with_context(|| format!("evaluation {} is damaged", self.artifact.id))?;
            }
        }
        let mut scored = if any_row.is_some() { loader.finish().take(&[]) } else { loader.finish() };
        if !self.box_rows.is_empty() {
            let rows = units
                .iter()
                .filter_map(|unit| self.box_rows.get(unit).cloned())
                .filter(|rows| !rows.is_empty());
            let boxes = boxes::read(self.lake, self.artifact, &scored, &coalesce_ranges(rows).collect_vec())?;
            scored.boxes.insert(boxes).facts.min_iou = settings.min_iou;
        }
        Ok(scored)
    }
}

#[derive(Default)]
struct Loader {
    scored: Scored,
    video: DictionaryBuilder<String>,
    patient: DictionaryBuilder<String>,
    labels: DictionaryBuilder<Vec<String>>,
    descriptors: DescriptorsBuilder,
    attributes: BTreeMap<String, DictionaryBuilder<String>>,
}

impl Loader {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let text = |name| Ok::<_, anyhow::Error>(column(batch, name)?.as_string::<i32>());
        let floats = |name| Ok::<_, anyhow::Error>(column(batch, name)?.as_primitive::<Float64Type>());
        let first_row = self.scored.len();
        let scored = &mut self.scored;

        let videos = text("video_id")?;
        for row in (0..batch.num_rows()).filter(|&row| videos.is_null(row)) {
            scored.still_keys.push(text("frame_key")?.value(row).to_owned());
        }
        for (builder, values) in [(&mut self.video, videos), (&mut self.patient, text("patient_id")?)] {
            values.iter().for_each(|value| builder.push(value));
        }
        let numbers = column(batch, "frame_number")?.as_primitive::<Int64Type>();
        scored.frame_number.extend(numbers.iter().map(Option::unwrap_or_default));
        scored.p_lesion.extend(floats("p_lesion")?.values().iter());
        for (name, values) in
            [("lesion_logit", &mut scored.lesion_logit), ("ood_score", &mut scored.ood_score)]
        {
            if floats(name)?.null_count() == 0 {
                values.get_or_insert_default().extend(floats(name)?.values().iter());
            }
        }
        let is_ood = column(batch, "is_ood")?.as_boolean();
        if is_ood.null_count() == 0 {
            scored.is_ood.get_or_insert_default().extend(is_ood.values().iter());
        }

        add_class_scores(&mut scored.class_scores, column(batch, "probabilities")?);
        if let Some(ScoreSet { p_lesion, class_scores }) = &mut scored.shown {
            p_lesion.extend(floats("shown_p_lesion")?.values().iter());
            add_class_scores(class_scores, column(batch, "shown_probabilities")?);
        }

        self.descriptors.append(batch)?;
        let lists = column(batch, "labels")?.as_list::<i32>();
        let names = lists.values().as_string::<i32>();
        let classes_in = |span: Range<usize>| span.map(|at| names.value(at));
        for (length, span) in
            spans(lists.offsets()).dedup_by_with_count(|a, b| classes_in(a.clone()).eq(classes_in(b.clone())))
        {
            let classes = classes_in(span).map(str::to_owned).collect_vec();
            let code = if classes.is_empty() { ABSENT } else { self.labels.code(&classes) };
            self.labels.codes.extend(iter::repeat_n(code, length));
        }
        let maps = column(batch, "attributes")?.as_map();
        let (names, values) = (maps.keys().as_string::<i32>(), maps.values().as_string::<i32>());
        for (row, span) in spans(maps.offsets()).enumerate() {
            for at in span {
                let builder = self.attributes.entry(names.value(at).to_owned()).or_default();
                builder.codes.resize(first_row + row, ABSENT);
                builder.push(Some(values.value(at)));
            }
        }
        Ok(())
    }

    fn finish(self) -> Scored {
        let rows = self.scored.len();
        let attribute = |(name, mut builder): (String, DictionaryBuilder<String>)| {
            builder.codes.resize(rows, ABSENT);
            (name, builder.finish())
        };
        Scored {
            video: self.video.finish(),
            patient: self.patient.finish(),
            labels: self.labels.finish(),
            descriptors: self.descriptors.finish(),
            attributes: self.attributes.into_iter().map(attribute).collect(),
            ..self.scored
        }
    }
}

fn add_class_scores(scores: &mut Option<ClassScores>, lists: &dyn Array) {
    let lists = lists.as_list::<i32>();
    let values = lists.values().as_primitive::<Float64Type>().values();
    for (class, column) in scores.iter_mut().flat_map(|scores| scores.columns.iter_mut().enumerate()) {
        column.extend(lists.offsets()[..lists.len()].iter().map(|&start| values[start as usize + class]));
    }
}

fn spans(offsets: &[i32]) -> impl Iterator<Item = Range<usize>> {
    offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
}
