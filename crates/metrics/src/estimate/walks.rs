//! One walk down a ranking serves every group.

use std::mem;

use anyhow::Result;
use endolake_frames::ScoreColumn;
use itertools::Itertools;
use rayon::prelude::*;

use super::areas::{GroupAreas, Members, Walk};
use super::bootstrap::Draws;
use super::froc::FLOOD;
use super::sources::Sources;
use crate::ranking::Tagged;
use crate::state::{CellFacts, GroupState};

/// A group with a smaller share of the frames is handed its own, since passing all the others would take most of its time.
const SMALL_SHARE: usize = 16;

/// What a walk found of one group.
#[derive(Default)]
pub struct Walked {
    pub areas: GroupAreas,
    /// The highest score at which too many of its normal frames alert.
    pub flooding_score: Option<f64>,
}

struct GroupWalk<'a> {
    walk: Walk<'a>,
    /// `None` for a small group, which sees only its own frames.
    members: Option<Vec<Option<(bool, u32)>>>,
    own_frames: Vec<Tagged>,
    /// How many more of its videos' normal frames may alert. `None` once they flood, or if nobody asks.
    room: Option<usize>,
    flooding_score: Option<f64>,
}

/// `truth` says which cells are the positives, and `also` sees the whole ranking.
pub fn walk_groups(
    sources: &Sources,
    column: &ScoreColumn,
    truth: impl Fn(&CellFacts) -> Option<bool>,
    draws: &[Option<&Draws>],
    mut also: impl FnMut(&[Tagged]) + Send,
) -> Result<Vec<Walked>> {
    let (cells, groups) = (&sources.state.cells, &sources.state.groups);
    let members = cells.iter().map(|cell| Some((truth(cell)?, cell.cluster as u32))).collect_vec();
    let all_frames = sources.labelled_frames();
    let start = |(group, draws): (&GroupState, &Option<_>)| {
        GroupWalk::new(group, cells, &members, all_frames, *draws)
    };
    let mut walks = groups.iter().zip(draws).map(start).collect_vec();
    let mut small_groups_of_cell = vec![Vec::new(); cells.len()];
    for index in walks.iter().positions(|walk| walk.members.is_none()) {
        groups[index].cells.iter().for_each(|&cell| small_groups_of_cell[cell].push(index));
    }
    let has_small_groups = walks.iter().any(|walk| walk.members.is_none());
    sources.rank(column, |slices| {
        for frame in slices.iter().filter(|_| has_small_groups).flatten() {
            small_groups_of_cell[frame.tag as usize]
                .iter()
                .for_each(|&group| walks[group].own_frames.push(*frame));
        }
        rayon::join(
            || walks.par_iter_mut().for_each(|walk| walk.pass(slices, cells, &members)),
            || slices.iter().for_each(|sorted| also(sorted)),
        );
    })?;
    Ok(walks
        .into_iter()
        .map(|group| Walked { areas: group.walk.finish(), flooding_score: group.flooding_score })
        .collect())
}

impl<'a> GroupWalk<'a> {
    fn new(
        group: &GroupState,
        cells: &[CellFacts],
        members: &Members,
        all_frames: usize,
        draws: Option<&'a Draws>,
    ) -> Self {
        let frames_where = |is_counted: &dyn Fn(usize) -> bool| -> usize {
            group.cells.iter().filter(|&&cell| is_counted(cell)).map(|&cell| cells[cell].frames).sum()
        };
        let totals = [false, true]
            .map(|side| frames_where(&|cell| members[cell].is_some_and(|(truth, _)| truth == side)));
        let watched = frames_where(&|cell| is_watched(&cells[cell]));
        let own_members = || {
            let mut own = vec![None; cells.len()];
            group.cells.iter().for_each(|&cell| own[cell] = members[cell]);
            own
        };
        let clusters = group.cells.iter().map(|&cell| cells[cell].cluster).sorted().dedup().collect();
        Self {
            walk: Walk::new(
                totals.map(|frames| frames as f64),
                clusters,
                draws.filter(|_| !totals.contains(&0)),
            ),
            members: ((totals[0] + totals[1]) * SMALL_SHARE >= all_frames).then(own_members),
            own_frames: Vec::new(),
            room: (watched > 0 && group.whole_videos.is_some()).then_some((FLOOD * watched as f64) as usize),
            flooding_score: None,
        }
    }

    fn pass(&mut self, slices: &[Vec<Tagged>], cells: &[CellFacts], all_members: &Members) {
        let own = [mem::take(&mut self.own_frames)];
        let (slices, members) =
            self.members.as_ref().map_or((&own[..], all_members), |members| (slices, members));
        for sorted in slices {
            self.walk.pass(sorted, members);
            let Some(room) = &mut self.room else { continue };
            let mut watched = sorted.iter().filter(|frame| {
                members[frame.tag as usize].is_some() && is_watched(&cells[frame.tag as usize])
            });
            let floods =
                |frame: &&Tagged| room.checked_sub(frame.count as usize).map(|left| *room = left).is_none();
            if let Some(frame) = watched.find(floods) {
                (self.flooding_score, self.room) = (Some(frame.score), None);
            }
        }
    }
}

fn is_watched(cell: &CellFacts) -> bool {
    cell.is_in_video && !cell.is_lesion
}
