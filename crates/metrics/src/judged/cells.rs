//! Frames sorted into cells. The frames of a cell share their label, their video and every column that is
//! grouped by, so any group or bootstrap draw is a set of whole cells, and sums by cell are all that metrics need.

use std::collections::HashMap;
use std::ops::Range;

use endolake_frames::{ABSENT, Scored};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use crate::study::Clusters;

#[derive(Clone)]
pub struct Cell {
    /// What the bootstrap resamples: a patient, else a video, else a still.
    pub cluster: usize,
    pub video: Option<usize>,
    /// An index into the values of `Scored::labels`, or [`ABSENT`].
    pub label: u32,
    pub is_lesion: bool,
    /// One of its rows, to look up what they all share.
    pub row: usize,
}

/// Neighbouring rows of one cell.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CellRun {
    pub start: u32,
    pub end: u32,
    pub cell: u32,
}

impl CellRun {
    pub fn rows(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone)]
pub struct Cells {
    /// Those of labelled frames.
    pub cells: Vec<Cell>,
    /// The others. Their numbers follow those of `cells`.
    pub unlabelled: Vec<Cell>,
    /// The labelled rows, in order. A video has few runs, so they take far less memory than a cell for each row.
    pub runs: Vec<CellRun>,
    pub unlabelled_runs: Vec<CellRun>,
    /// Whether each row is a lesion; `None` without a label.
    pub truths: Vec<Option<bool>>,
    pub cluster_of_video: Vec<usize>,
    pub patient_of_video: Vec<usize>,
    pub place_of_video: Vec<usize>,
}

impl Cells {
    /// No cell is a lesion yet. `columns` are the codes of the columns that are grouped by.
    pub fn new(scored: &Scored, timeline: &Timeline, clusters: &Clusters, columns: &[&[u32]]) -> Self {
        let labels = scored.labels.codes();
        let videos =
            timeline.videos.iter().enumerate().map(|(index, video)| (Some(index), video.rows.clone()));
        let stills = (scored.video_frames()..scored.len()).map(|row| (None, row..row + 1));
        // The labelled side, then the other.
        let (mut sides, mut known) = ([const { (Vec::new(), Vec::new()) }; 2], HashMap::new());
        for ((video, rows), &cluster) in
            videos.chain(stills).zip(clusters.of_videos.iter().chain(&clusters.of_stills))
        {
            let changes =
                columns.iter().chain([&labels]).flat_map(|codes| changes_among(codes, rows.clone()));
            for (row, end) in changes.chain([rows.start, rows.end]).sorted_unstable().dedup().tuple_windows()
            {
                let (cells, runs) = &mut sides[usize::from(labels[row] == ABSENT)];
                let values = columns.iter().map(|codes| codes.get(row)).collect_vec();
                let cell = *known.entry((cluster, video, labels[row], values)).or_insert_with(|| {
                    cells.push(Cell { cluster, video, label: labels[row], is_lesion: false, row });
                    cells.len() as u32 - 1
                });
                runs.push(CellRun { start: row as u32, end: end as u32, cell });
            }
        }
        let [(cells, runs), (unlabelled, mut unlabelled_runs)] = sides;
        unlabelled_runs.iter_mut().for_each(|run| run.cell += cells.len() as u32);
        Self {
            cells,
            unlabelled,
            runs,
            unlabelled_runs,
            truths: Vec::new(),
            cluster_of_video: clusters.of_videos.clone(),
            patient_of_video: clusters.patients_of_videos.clone(),
            place_of_video: clusters.places_of_videos.clone(),
        }
    }

    /// A frame is a lesion if `is_lesion` holds of any of its classes.
    pub fn with_lesions(mut self, scored: &Scored, is_lesion: &dyn Fn(&str) -> bool) -> Self {
        let of_label = truth_of_labels(scored, is_lesion);
        self.cells.iter_mut().for_each(|cell| cell.is_lesion = of_label[cell.label as usize] == Some(true));
        self.truths = vec![None; scored.len()];
        for run in &self.runs {
            self.truths[run.rows()].fill(Some(self.cells[run.cell as usize].is_lesion));
        }
        self
    }

    /// Those of labelled frames and of the others, in order.
    pub fn all_runs(&self) -> impl Iterator<Item = &CellRun> {
        self.runs.iter().merge_by(&self.unlabelled_runs, |a, b| a.start < b.start)
    }

    /// The labelled ones among `rows`, cut where the cell changes.
    pub fn runs_in(&self, rows: Range<usize>) -> impl Iterator<Item = (Range<usize>, usize)> + use<'_> {
        let runs = self.runs_from(rows.start).iter().take_while(move |run| run.rows().start < rows.end);
        runs.map(move |run| {
            (run.rows().start.max(rows.start)..run.rows().end.min(rows.end), run.cell as usize)
        })
    }

    /// The runs that hold `row` or come after it.
    fn runs_from(&self, row: usize) -> &[CellRun] {
        &self.runs[self.runs.partition_point(|run| run.rows().end <= row)..]
    }

    pub fn of_labelled_row(&self, row: usize) -> &Cell {
        &self.cells[self.runs_from(row)[0].cell as usize]
    }

    /// Each row's cell; [`ABSENT`] for a frame without a label.
    pub fn of_rows(&self, rows: Range<usize>) -> Vec<u32> {
        let mut cells = Vec::with_capacity(rows.len());
        for (run, cell) in self.runs_in(rows.clone()) {
            cells.resize(run.start - rows.start, ABSENT);
            cells.resize(run.end - rows.start, cell as u32);
        }
        cells.resize(rows.len(), ABSENT);
        cells
    }
}

/// For each value of `Scored::labels`, whether it is a lesion.
pub fn truth_of_labels(scored: &Scored, is_lesion: &dyn Fn(&str) -> bool) -> Vec<Option<bool>> {
    let truth =
        |classes: &Vec<String>| (!classes.is_empty()).then(|| classes.iter().any(|class| is_lesion(class)));
    scored.labels.values().iter().map(truth).collect()
}

/// The rows whose code differs from that of the row before. A column that a table lacks has no codes.
pub fn changes_among(codes: &[u32], rows: Range<usize>) -> impl Iterator<Item = usize> {
    const BLOCK: usize = 64;
    let end = rows.end.min(codes.len());
    // Most blocks have no change, which the compiler finds for many rows at once.
    let blocks = (rows.start + 1..end).step_by(BLOCK).map(move |start| start..end.min(start + BLOCK));
    let has_change = |block: &Range<usize>| {
        codes[block.clone()].iter().fold(0, |bits, code| bits | (code ^ codes[block.start - 1])) != 0
    };
    blocks.filter(has_change).flatten().filter(|&row| codes[row] != codes[row - 1])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::MaxGap;
    use crate::tests::video;

    #[test]
    fn any_stretch_of_rows_gets_its_cells_back_from_the_runs() {
        let mut scored = video("00011000", "11111111");
        let mut labels = scored.labels.to_builder();
        [0, 4, 7].into_iter().for_each(|row| labels.codes[row] = ABSENT);
        scored.labels = labels.finish();
        let clusters =
            Clusters { count: 1, of_videos: vec![0], patients_of_videos: vec![0], ..Clusters::default() };
        let cells = Cells::new(&scored, &Timeline::new(&scored, MaxGap::Auto), &clusters, &[]);
        let expected = [ABSENT, 0, 0, 1, ABSENT, 0, 0, ABSENT];
        for rows in (0..8).flat_map(|start| (start..=8).map(move |end| start..end)) {
            assert_eq!(cells.of_rows(rows.clone()), expected[rows]);
        }
    }
}
