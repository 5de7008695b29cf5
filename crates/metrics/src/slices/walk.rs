//! Goes through a part's labelled frames, with the conditions that each meets.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;
use endolake_frames::{ABSENT, Scored};
use endolake_lake::Scratch;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::conditions::{Condition, Source, Test, number_in};
use crate::judged::{JudgedFrames, changes_among};
use crate::parts::{Part, Parts, Task};
use crate::study::{Clusters, Study};

/// The number of the condition that every frame meets. The others count from 1.
pub const EVERY_FRAME: u16 = 0;

/// The frames of one truth that meet two conditions. The first has the lower number, and may be [`EVERY_FRAME`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slice {
    pub is_lesion: bool,
    pub conditions: [u16; 2],
}

/// Neighbouring frames that meet the same conditions.
pub struct Run<'a> {
    pub rows: Range<usize>,
    pub cluster: usize,
    /// `None` for a still.
    pub video: Option<usize>,
    pub is_lesion: bool,
    pub mistakes: usize,
    /// They rise, from [`EVERY_FRAME`].
    pub conditions: &'a [u16],
}

pub struct Walk<'a> {
    pub frames: &'a JudgedFrames<'a>,
    /// With [`EVERY_FRAME`].
    pub condition_count: usize,
    columns: Vec<Column<'a>>,
}

/// A code for each row, and the conditions that each code meets.
struct Column<'a> {
    codes: Cow<'a, [u32]>,
    conditions: Vec<Vec<u16>>,
    /// The condition that a row with no code meets.
    missing: Option<u16>,
}

impl<'a> Column<'a> {
    /// `None` if this part lacks it. The conditions all have one source.
    fn new(scored: &'a Scored, conditions: &[(u16, &Condition)]) -> Option<Self> {
        let met_by = |text: &str| {
            let number = number_in(text);
            conditions
                .iter()
                .filter(|(_, own)| own.test.holds(text, number))
                .map(|(index, _)| *index)
                .collect_vec()
        };
        let missing = conditions.iter().find(|(_, own)| own.test == Test::Missing).map(|(index, _)| *index);
        Some(match &conditions[0].1.source {
            Source::Attribute(name) => {
                let Some(column) = scored.attribute(name) else {
                    return Some(Self {
                        codes: vec![ABSENT; scored.len()].into(),
                        conditions: Vec::new(),
                        missing,
                    });
                };
                let conditions = column.values().iter().map(|text| met_by(text)).collect();
                Self { codes: column.codes().into(), conditions, missing }
            }
            Source::Context => {
                let of_set =
                    |set: &Vec<String>| set.iter().flat_map(|class| met_by(class)).sorted().collect();
                Self {
                    codes: scored.labels.codes().into(),
                    conditions: scored.labels.values().iter().map(of_set).collect(),
                    missing,
                }
            }
            Source::Descriptor(descriptor) => {
                // The numbers from one edge to the next all meet what that edge does.
                let edges = conditions.iter().flat_map(|(_, own)| own.test.numbers()).chain([f64::MIN]);
                let edges = edges.sorted_by(f64::total_cmp).dedup().collect_vec();
                let code = |value: &f32| {
                    let reached = edges.partition_point(|edge| *edge <= f64::from(*value));
                    reached.checked_sub(1).map_or(ABSENT, |code| code as u32)
                };
                Self {
                    codes: scored.descriptors.get(descriptor)?.iter().map(code).collect(),
                    conditions: edges.iter().map(|edge| met_by(&edge.to_string())).collect(),
                    missing,
                }
            }
        })
    }
}

impl Walk<'_> {
    /// The runs of one truth in one video, or in one cluster of stills, come one after another.
    pub fn for_each_run(&self, mut visit: impl FnMut(Run)) {
        let (cells, mut conditions) = (&self.frames.cells, Vec::new());
        let of_cells = cells.runs.iter().map(|run| (run.rows(), &cells.cells[run.cell as usize]));
        for (rows, cell) in of_cells.sorted_by_key(|(_, cell)| (cell.video, cell.cluster, cell.is_lesion)) {
            let changes =
                self.columns.iter().map(|column| changes_among(&column.codes, rows.clone())).kmerge().dedup();
            for (start, end) in [rows.start].into_iter().chain(changes).chain([rows.end]).tuple_windows() {
                conditions.clear();
                conditions.push(EVERY_FRAME);
                for column in &self.columns {
                    let met = column.codes.get(start).and_then(|code| column.conditions.get(*code as usize));
                    conditions.extend(met.map_or(column.missing.as_slice(), Vec::as_slice));
                }
                visit(Run {
                    rows: start..end,
                    cluster: cell.cluster,
                    video: cell.video,
                    is_lesion: cell.is_lesion,
                    mistakes: self.frames.alerts[start..end]
                        .iter()
                        .filter(|alert| **alert != cell.is_lesion)
                        .count(),
                    conditions: &conditions,
                });
            }
        }
    }

    /// Also gives a bit for each of up to 64 slices, which is set if the run lies in it.
    pub fn for_each_run_in(&self, slices: &[Slice], mut visit: impl FnMut(Run, u64)) {
        let (mut of_truth, mut of_condition) = ([0_u64; 2], vec![[0_u64; 2]; self.condition_count]);
        for (bit, Slice { is_lesion, conditions }) in slices.iter().enumerate() {
            of_truth[usize::from(*is_lesion)] |= 1 << bit;
            (0..2).for_each(|side| of_condition[usize::from(conditions[side])][side] |= 1 << bit);
        }
        self.for_each_run(|run| {
            let met = |side: usize| {
                run.conditions.iter().fold(0, |bits, &index| bits | of_condition[usize::from(index)][side])
            };
            let bits = of_truth[usize::from(run.is_lesion)] & met(0) & met(1);
            visit(run, bits);
        });
    }
}

/// What is counted on a walk, here or on another machine.
pub trait Walker: Clone + Serialize + DeserializeOwned + Send {
    const NAME: &str;
    type Output: Serialize + DeserializeOwned + Send;

    fn walk(&self, walk: &Walk) -> Self::Output;
}

/// The task of a [`Walker`].
#[derive(Serialize, Deserialize)]
pub struct Walking<W> {
    walker: W,
    study: Study,
    part: Part,
    clusters: Clusters,
    conditions: Vec<Condition>,
}

impl<W: Walker> Task for Walking<W> {
    const NAME: &str = W::NAME;
    type Output = W::Output;

    fn run(self, scratch: &Scratch) -> Result<W::Output> {
        let contents = self.part.load(scratch)?;
        let frames = JudgedFrames::new(&contents.0, &self.study, &self.clusters)?;
        let numbered = (EVERY_FRAME + 1..).zip(&self.conditions).collect_vec();
        let of_sources = numbered.chunk_by(|a, b| a.1.source == b.1.source);
        let columns = of_sources.filter_map(|conditions| Column::new(&contents.0, conditions)).collect();
        Ok(self.walker.walk(&Walk { frames: &frames, condition_count: numbered.len() + 1, columns }))
    }
}

/// An output for each part.
pub fn walk_parts<W: Walker>(
    parts: &Parts,
    study: &Study,
    conditions: &[Condition],
    walker: W,
) -> Result<Vec<W::Output>> {
    let clusters = Clusters::new(&parts.overview);
    let tasks = parts.with_rows().map(|(part, videos, stills)| Walking {
        walker: walker.clone(),
        study: study.clone(),
        part: part.clone(),
        clusters: clusters.of_part(videos, stills),
        conditions: conditions.to_vec(),
    });
    parts.workspace.run(tasks.collect())
}
