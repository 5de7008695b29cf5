//! Labelled frames sorted into cells: sets with one label that no group or bootstrap draw separates.
//! The queries and rankings then need to know a frame's cell alone.

use std::collections::HashMap;
use std::ops::Range;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::alerts::Timeline;
use super::groups::Attribute;
use crate::classes::is_normal;
use crate::scored::{ABSENT, Scored};

/// More patients, videos or stills than this are dealt at random into this many pools, which are
/// resampled in their place. That estimates the same spread, at a cost that no longer grows.
const MOST_CLUSTERS: usize = 2048;

pub struct Cell {
    /// What the bootstrap resamples: a patient, else a video, else a still.
    pub cluster: usize,
    pub video: Option<usize>,
    /// An index into the values of `Scored::labels`.
    pub label: usize,
    pub is_lesion: bool,
    /// One of its rows, to look up what they all share.
    pub row: usize,
}

pub struct Cells {
    pub cells: Vec<Cell>,
    /// Each row's cell; [`ABSENT`] for a frame without a label.
    pub of_row: Vec<u32>,
    pub clusters: usize,
}

impl Cells {
    pub fn new(scored: &Scored, timeline: &Timeline, normal: &[String], attributes: &[Attribute]) -> Self {
        let truths = truth_of_labels(scored, normal);
        let truth = |row: usize| truths.get(scored.labels.codes[row] as usize).copied().flatten();

        let videos = timeline.videos.iter().enumerate();
        let videos = videos.map(|(index, video)| (Some(index), video.rows.clone()));
        let stills = (scored.video_frames()..scored.len()).map(|row| (None, row..row + 1));
        let units: Vec<_> =
            videos.chain(stills).filter(|(_, rows)| rows.clone().any(|row| truth(row).is_some())).collect();
        let (cluster_of_unit, clusters) = number_clusters(scored, &units);

        let mut cells = Vec::new();
        let mut of_row = vec![ABSENT; scored.len()];
        let mut known = HashMap::new();
        let mut columns = vec![&scored.labels.codes];
        columns.extend(attributes.iter().map(|attribute| &attribute.column.codes));
        for ((video, rows), cluster) in units.into_iter().zip(cluster_of_unit) {
            for row in rows.clone() {
                let Some(is_lesion) = truth(row) else { continue };
                if row > rows.start && columns.iter().all(|codes| codes[row] == codes[row - 1]) {
                    of_row[row] = of_row[row - 1];
                    continue;
                }
                let values: Vec<u32> = columns.iter().map(|codes| codes[row]).collect();
                of_row[row] = *known.entry((cluster, video, values)).or_insert_with(|| {
                    let label = scored.labels.codes[row] as usize;
                    cells.push(Cell { cluster, video, label, is_lesion, row });
                    cells.len() as u32 - 1
                });
            }
        }
        Self { cells, of_row, clusters }
    }

    pub fn get(&self, row: usize) -> Option<&Cell> {
        self.cells.get(self.of_row[row] as usize)
    }

    pub fn is_lesion(&self, row: usize) -> Option<bool> {
        self.get(row).map(|cell| cell.is_lesion)
    }
}

/// For each value of `Scored::labels`, whether it is a lesion: it is if any of its classes is.
pub fn truth_of_labels(scored: &Scored, normal: &[String]) -> Vec<Option<bool>> {
    let truth = |classes: &Vec<String>| {
        (!classes.is_empty()).then(|| classes.iter().any(|class| !is_normal(class, normal)))
    };
    scored.labels.values.iter().map(truth).collect()
}

/// The cluster of each video and still, and the count of clusters.
fn number_clusters(scored: &Scored, units: &[(Option<usize>, Range<usize>)]) -> (Vec<usize>, usize) {
    // Stills are pooled apart from patients and videos, so that many stills never merge a few videos.
    let mut counts = [0, 0];
    let mut take_next = |kind: usize| {
        counts[kind] += 1;
        (kind, counts[kind] - 1)
    };
    let mut of_patient = HashMap::new();
    let mut numbered = Vec::with_capacity(units.len());
    for (video, rows) in units {
        let patient =
            scored.patient.codes.get(rows.clone()).into_iter().flatten().find(|code| **code != ABSENT);
        numbered.push(match patient {
            Some(patient) => *of_patient.entry(patient).or_insert_with(|| take_next(0)),
            None => take_next(usize::from(video.is_none())),
        });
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
