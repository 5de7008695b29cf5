//! What one problem keeps of a part, and of all the parts together.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::group_state::GroupState;
use super::groups::Group;
use crate::judged::JudgedFrames;
use crate::measure::{BoxRanking, Measurements, Peaks};
use crate::study::{Study, check_value_count};

#[derive(Serialize, Deserialize)]
pub struct ProblemState {
    pub cells: Vec<CellFacts>,
    /// That of all frames first, and then those of each of the study's groupings, by value.
    pub groups: Vec<GroupState>,
    /// For each part, the number of its first cell.
    pub first_cells: Vec<usize>,
    pub boxes: BoxRanking,
}

/// What a ranking needs to know of the frames of a cell.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CellFacts {
    pub cluster: usize,
    pub frames: usize,
    pub is_lesion: bool,
    pub is_in_video: bool,
    pub true_class: Option<usize>,
}

impl ProblemState {
    pub fn new(frames: &JudgedFrames, measurements: &Measurements, boxes: BoxRanking) -> Self {
        let groups =
            frames.study.groupings_of(frames.problem).flat_map(|by| Group::all_by(by, frames, measurements));
        let groups = [Group::overall(frames, measurements)].into_iter().chain(groups);
        let peaks = Peaks::new(frames, frames.ranking_scores());
        let cells = frames.cells.cells.iter().zip(&measurements.frame_sums).map(|(cell, bins)| CellFacts {
            cluster: cell.cluster,
            frames: bins.iter().map(|bin| bin.frames as usize).sum(),
            is_lesion: cell.is_lesion,
            is_in_video: cell.video.is_some(),
            true_class: frames.multiclass.as_ref().and_then(|multiclass| multiclass.true_class(cell)),
        });
        Self {
            cells: cells.collect(),
            groups: groups.map(|group| GroupState::new(frames, measurements, &peaks, group)).collect(),
            first_cells: vec![0],
            boxes,
        }
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        let values = |group: &GroupState| {
            group.worst_first.iter().map(Vec::len).sum::<usize>()
                + group.lesion_peaks.len()
                + group.cells.len()
                + 3 * group.videos.len()
        };
        self.groups.iter().map(|group| 1024 * group.by_cluster.len() + 24 * values(group)).sum::<usize>()
            + self.boxes.bytes()
    }

    pub fn merge(study: &Study, of_parts: impl Iterator<Item = Result<Self>>) -> Result<Self> {
        let (mut cells, mut first_cells, mut groups) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut boxes = BoxRanking::default();
        for (part, state) in of_parts.enumerate() {
            let state = state?;
            first_cells.push(cells.len());
            for mut group in state.groups {
                group.place(part, cells.len());
                let grouping = study.groupings.iter().position(|by| Some(&by.name) == group.by.as_ref());
                match groups.entry((grouping, group.value.clone())) {
                    Entry::Vacant(entry) => _ = entry.insert(group),
                    Entry::Occupied(mut entry) => entry.get_mut().add(group),
                }
            }
            boxes.add(state.boxes, cells.len());
            cells.extend(state.cells);
        }
        boxes.sort();
        let mut groups: Vec<GroupState> = groups.into_values().collect();
        for groups in groups.chunk_by_mut(|a, b| a.by == b.by) {
            let Some(by) = study.groupings.iter().find(|by| Some(&by.name) == groups[0].by.as_ref()) else {
                continue;
            };
            check_value_count(
                &by.name,
                groups.iter().filter(|group| group.value.is_some()).count(),
                study.videos,
            )?;
            groups.sort_by(|a, b| by.order(a.value.as_deref(), b.value.as_deref()));
        }
        groups.retain(|group| group.has_labels || group.by.is_none());
        groups.iter_mut().for_each(GroupState::finish);
        Ok(Self { cells, groups, first_cells, boxes })
    }
}
