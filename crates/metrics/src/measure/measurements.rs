//! Runs the files of `sql/` that every evaluation needs.

use anyhow::Result;

use super::boxes::BoxMeasurements;
use super::burden::Shown;
use super::cell_sums::{FrameSums, TopClassSums};
use super::class_sequences::ClassSequence;
use super::events::{Event, Matches};
use super::lesions::Lesion;
use super::segments::MeasuredSegment;
use super::sums::Total;
use super::top_frames::TopFrames;
use crate::judged::JudgedFrames;
use crate::settings::Settings;
use crate::sql::inputs::{FRAME_RUNS, JUDGED_FRAMES, JUDGED_LABELS};
use crate::sql::{FILES, Parameters, Results, of_settings, plan};

pub struct Measurements {
    pub segments: Vec<MeasuredSegment>,
    /// By segment. Those of lesion frames are the true runs.
    pub run_matches: Vec<Matches>,
    pub events: Vec<Event>,
    pub lesions: Vec<Lesion>,
    /// For each of the study's labelled lesions, if they are counted or grouped by. Any alert finds them.
    pub lesions_by_class: Vec<Vec<Lesion>>,
    /// By cell.
    pub frame_sums: Vec<Vec<FrameSums>>,
    /// By cell.
    pub top_class_sums: Vec<Vec<TopClassSums>>,
    /// By cell, with those that have no label.
    pub shown: Vec<Shown>,
    /// By video.
    pub class_sequences: Vec<Option<ClassSequence>>,
    /// By cell.
    pub cell_peaks: Vec<f64>,
    pub boxes: BoxMeasurements,
    /// By video, for each of the user's own metrics. Whoever runs those fills it in.
    pub own_totals: Vec<Vec<Total>>,
}

pub fn parameters(frames: &JudgedFrames) -> Result<Parameters> {
    let mut parameters = of_settings(frames.settings)?;
    parameters.insert("evaluation".to_owned(), "".into());
    parameters.insert("lesion_classes".to_owned(), frames.study.labelled_lesions.clone().into());
    Ok(parameters)
}

/// Plans the files that every evaluation runs, so that a caller can have it done while the frames are read.
/// A failure shows again when the file is needed.
pub fn plan_ahead(settings: &Settings) {
    let Ok(parameters) = settings.clone().as_used().and_then(|settings| of_settings(&settings)) else {
        return;
    };
    for name in ["frame_sums", "top_class_sums", "segment_metrics", "events", "lesions", "reading_sums"] {
        _ = plan(FILES, name, &parameters);
    }
}

/// No file has run on them yet.
pub fn with_inputs<'a>(frames: &JudgedFrames, parameters: &'a Parameters) -> Result<Results<'a>> {
    let mut results = Results::new(frames.study.files, parameters);
    results.supply(JUDGED_FRAMES, frames.judged_frames()?);
    results.supply(FRAME_RUNS, vec![frames.frame_runs()?]);
    results.supply(
        JUDGED_LABELS,
        vec![frames.judged_labels(&|class| frames.problem.is_lesion_class(class), 0)?],
    );
    Ok(results)
}

impl Measurements {
    pub fn new(frames: &JudgedFrames, results: &mut Results) -> Result<Self> {
        let (study, cells) = (frames.study, frames.cells.cells.len());
        let frame_sums = FrameSums::by_cell(&results.of("frame_sums")?, cells)?;
        let top_class_sums = TopClassSums::by_cell(&results.of("top_class_sums")?, cells)?;
        let segments = MeasuredSegment::read(&results.of("segment_metrics")?, frames)?;
        let mut events = Event::read(&results.of("events")?, frames)?;
        let mut lesions = Lesion::all(frames, results)?;
        let mut lesions_by_class = match study.wants_lesions_by_class() && frames.problem.finding.is_none() {
            true => Lesion::of_classes(frames, results, &study.labelled_lesions)?,
            false => Vec::new(),
        };
        let top = TopFrames::new(frames);
        for lesion in
            lesions_by_class.iter_mut().flatten().chain(&mut lesions).filter(|lesion| lesion.has_score)
        {
            lesion.top_rank = top.rank(lesion.video, &lesion.reach);
        }
        Ok(Self {
            run_matches: Event::match_true_runs(&mut events, &segments, frames),
            boxes: BoxMeasurements::new(frames, &lesions),
            lesions,
            lesions_by_class,
            cell_peaks: top.cell_peaks,
            own_totals: Vec::new(),
            shown: Shown::by_cell(&results.of("reading_sums")?, frames)?,
            class_sequences: ClassSequence::of_videos(frames),
            frame_sums,
            top_class_sums,
            segments,
            events,
        })
    }
}
