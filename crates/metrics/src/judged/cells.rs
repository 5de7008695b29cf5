//! Labelled frames sorted into cells. The frames of a cell share their label, their video and every column that is
//! grouped by, so any group or bootstrap draw is a set of whole cells, and sums by cell are all that metrics need.

use std::collections::HashMap;
use std::ops::Range;

use endolake_frames::{ABSENT, Scored};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::{Attribute, Timeline};

/// More patients, videos or stills than this are dealt at random into this many pools, which are
/// resampled in their place. That estimates the same spread, at a cost that no longer grows.
const MOST_CLUSTERS: usize = 2048;

#[derive(Clone)]
pub struct Cell {
    /// What the bootstrap resamples: a patient, else a video, else a still.
    pub cluster: usize,
    pub video: Option<usize>,
    /// An index into the values of `Scored::labels`.
    pub label: u32,
    pub is_lesion: bool,
    /// One of its rows, to look up what they all share.
    pub row: usize,
}

/// Neighbouring rows of one cell.
#[derive(Clone, Copy)]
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

pub struct Cells {
    pub cells: Vec<Cell>,
    /// The labelled rows, in order. A video has few runs, so they take far less memory than a cell for each row.
    pub runs: Vec<CellRun>,
    /// Whether each row is a lesion; `None` without a label.
    pub truths: Vec<Option<bool>>,
    pub clusters: usize,
    /// For each video. One with no label is pooled with another, so that it changes no draw of the labelled ones.
    pub cluster_of_video: Vec<usize>,
}

impl Cells {
    /// A frame is a lesion if `is_lesion` holds of any of its classes.
    pub fn new(
        scored: &Scored,
        timeline: &Timeline,
        is_lesion: &dyn Fn(&str) -> bool,
        attributes: &[Attribute],
    ) -> Self {
        let of_label = truth_of_labels(scored, is_lesion);
        let truths: Vec<_> =
            scored.labels.codes().iter().map(|&code| *of_label.get(code as usize)?).collect();

        let videos = timeline.videos.iter().enumerate();
        let videos = videos.map(|(index, video)| (Some(index), video.rows.clone()));
        let stills = (scored.video_frames()..scored.len()).map(|row| (None, row..row + 1));
        let units: Vec<_> = videos
            .chain(stills)
            .filter(|(_, rows)| truths[rows.clone()].iter().any(Option::is_some))
            .collect();
        let (cluster_of_unit, clusters) = number_clusters(scored, &units);

        let mut cluster_of_video: Vec<_> =
            (0..timeline.videos.len()).map(|video| video % clusters.max(1)).collect();
        for ((video, _), cluster) in units.iter().zip(&cluster_of_unit) {
            video.iter().for_each(|&video| cluster_of_video[video] = *cluster);
        }
        let (mut cells, mut runs, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        let mut columns = vec![scored.labels.codes()];
        columns.extend(attributes.iter().map(|attribute| attribute.column.codes()));
        for ((video, rows), cluster) in units.into_iter().zip(cluster_of_unit) {
            let mut end = rows.start;
            while end < rows.end {
                let row = end;
                let differs = |next: &usize| columns.iter().any(|codes| codes[*next] != codes[row]);
                end = (row..rows.end).find(differs).unwrap_or(rows.end);
                let Some(is_lesion) = truths[row] else { continue };
                let values: Vec<u32> = columns.iter().map(|codes| codes[row]).collect();
                let cell = *known.entry((cluster, video, values)).or_insert_with(|| {
                    let label = scored.labels.codes()[row];
                    cells.push(Cell { cluster, video, label, is_lesion, row });
                    cells.len() as u32 - 1
                });
                runs.push(CellRun { start: row as u32, end: end as u32, cell });
            }
        }
        Self { cells, runs, truths, clusters, cluster_of_video }
    }

    /// The same cells, and so the same clusters, with other classes as the lesions.
    pub fn with_lesions(&self, scored: &Scored, is_lesion: &dyn Fn(&str) -> bool) -> Self {
        let of_label = truth_of_labels(scored, is_lesion);
        let mut cells = self.cells.clone();
        cells.iter_mut().for_each(|cell| cell.is_lesion = of_label[cell.label as usize] == Some(true));
        let mut truths = vec![None; self.truths.len()];
        for run in &self.runs {
            truths[run.rows()].fill(Some(cells[run.cell as usize].is_lesion));
        }
        Self {
            cells,
            runs: self.runs.clone(),
            truths,
            clusters: self.clusters,
            cluster_of_video: self.cluster_of_video.clone(),
        }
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

/// The cluster of each video and still, and the count of clusters.
fn number_clusters(scored: &Scored, units: &[(Option<usize>, Range<usize>)]) -> (Vec<usize>, usize) {
    // Stills are pooled apart from patients and videos, so that many stills never merge a few videos.
    let mut counts = [0, 0];
    let mut take_next = |kind: usize| {
        counts[kind] += 1;
        (kind, counts[kind] - 1)
    };
    let (mut of_patient, mut of_video) = (HashMap::new(), HashMap::new());
    let mut numbered = Vec::with_capacity(units.len());
    for (video, rows) in units {
        let patient =
            scored.patient.codes().get(rows.clone()).into_iter().flatten().find(|code| **code != ABSENT);
        let source = scored.source_video(rows.start);
        let known = source.and_then(|source| of_video.get(source)).copied();
        let cluster = match patient {
            Some(patient) => {
                *of_patient.entry(patient).or_insert_with(|| known.unwrap_or_else(|| take_next(0)))
            }
            None => known.unwrap_or_else(|| take_next(usize::from(video.is_none() && source.is_none()))),
        };
        of_video.extend(source.map(|source| (source, cluster)));
        numbered.push(cluster);
    }
    let pools = counts.map(deal_into_pools);
    let sizes = counts.map(|count| count.min(MOST_CLUSTERS));
    let cluster = |(kind, number): (usize, usize)| kind * sizes[0] + pools[kind][number];
    (numbered.into_iter().map(cluster).collect(), sizes[0] + sizes[1])
}

fn deal_into_pools(count: usize) -> Vec<usize> {
    let mut pools: Vec<usize> = (0..count).map(|number| number % MOST_CLUSTERS).collect();
    if count > MOST_CLUSTERS {
        pools.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    }
    pools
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
        let cells =
            Cells::new(&scored, &Timeline::new(&scored, MaxGap::Auto), &|class| class == "lesion", &[]);
        let expected = [ABSENT, 0, 0, 1, ABSENT, 0, 0, ABSENT];
        for rows in (0..8).flat_map(|start| (start..=8).map(move |end| start..end)) {
            assert_eq!(cells.of_rows(rows.clone()), expected[rows]);
        }
    }
}
