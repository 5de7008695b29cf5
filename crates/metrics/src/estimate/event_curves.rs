//! What follows from ranking the events of a group's whole videos: the FROC curve, and the average precision.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;

use super::areas::{GroupAreas, areas_of};
use super::bootstrap::Draws;
use super::froc::{BinnedSteps, Edges, Froc, add_steps};
use super::sources::Sources;
use super::walks::Walked;
use crate::definitions::{DEFINITIONS, Formula};
use crate::ranking::{Tagged, descending};
use crate::state::{GroupState, VideoTrace};
use crate::study::Problem;

/// Empty unless the group has whole videos.
#[derive(Default)]
pub struct EventCurves {
    /// By index into `OVERLAPS`. Events are ranked by their peaks, and those with a match are the positives.
    pub precisions: BTreeMap<usize, GroupAreas>,
    pub froc: Option<Froc>,
}

/// What one look at each of a group's videos gathers.
#[derive(Default)]
struct Gathered {
    binned_steps: BinnedSteps,
    steps: Vec<Tagged>,
    /// The lowest peak of an event with a match. Lower ones add nothing to an average precision.
    weakest_match: Option<f64>,
    /// Each is tagged with its cluster, and with its matches in the lowest byte.
    events: Vec<Tagged>,
    scored_videos: f64,
}

impl EventCurves {
    /// Goes through the parts twice: to find how far down each curve is needed, and to gather what lies above that.
    pub fn of_groups(
        problem: &Problem,
        sources: &Sources,
        walked: &[Walked],
        edges: &Edges,
        draws: &[Option<&Draws>],
    ) -> Result<Vec<Self>> {
        let groups = &sources.state.groups;
        let has_froc = |group: &GroupState| {
            problem.why_unranked().is_none() && problem.gives_rates && !group.lesion_peaks.is_empty()
        };
        let flood = |index: usize| walked[index].flooding_score.unwrap_or(f64::NEG_INFINITY);
        let first_look = gather(problem, sources, |index, video, scores, found| {
            if has_froc(&groups[index]) {
                edges.count_steps(video, scores, flood(index), &mut found.binned_steps);
            }
            let matched = video.events.iter().filter(|(_, matches)| *matches != 0).map(|(peak, _)| *peak);
            found.weakest_match = matched.chain(found.weakest_match).reduce(f64::min);
        })?;
        let floor = |(index, found): (usize, &Gathered)| {
            edges.end_of_curve(
                &found.binned_steps,
                groups[index].whole_videos.as_ref().map_or(0, Vec::len),
                flood(index),
            )
        };
        let floors = first_look.iter().enumerate().map(floor).collect_vec();
        let second_look =
            gather(problem, sources, |index, video, scores, found| {
                if has_froc(&groups[index]) {
                    add_steps(video, scores, floors[index], &mut found.steps);
                }
                let events = video.events.iter().filter(|(peak, _)| {
                    first_look[index].weakest_match.is_some_and(|weakest| *peak >= weakest)
                });
                found.events.extend(events.map(|&(peak, matches)| {
                    Tagged::one(peak, (video.cluster as u32) << 8 | u32::from(matches))
                }));
                found.scored_videos += f64::from(video.has_scores);
            })?;
        let curves = |(index, found): (usize, Gathered)| {
            let (group, draws) = (&groups[index], draws[index]);
            if group.whole_videos.is_none() {
                return Self::default();
            }
            let events = descending(&[&found.events]);
            let overlaps = DEFINITIONS.iter().filter_map(|definition| match definition.formula {
                Formula::EventAp(overlap) => Some(overlap),
                _ => None,
            });
            Self {
                precisions: overlaps.map(|overlap| (overlap, precisions(&events, overlap, draws))).collect(),
                froc: has_froc(group).then(|| {
                    Froc::new(found.steps, &group.lesion_peaks, floors[index], found.scored_videos, draws)
                }),
            }
        };
        Ok(second_look.into_par_iter().enumerate().map(curves).collect())
    }
}

/// Calls `look` with each group of whole videos, each of its videos, and the ranking scores of that video's part.
fn gather(
    problem: &Problem,
    sources: &Sources,
    look: impl Fn(usize, &VideoTrace, &[f64], &mut Gathered) + Sync,
) -> Result<Vec<Gathered>> {
    let groups = &sources.state.groups;
    let mut by_part = vec![Vec::new(); sources.parts.len()];
    for (index, group) in groups.iter().enumerate() {
        group.whole_videos.iter().flatten().for_each(|&(part, video)| by_part[part].push((index, video)));
    }
    let of_part = |(part, wanted): (usize, &Vec<(usize, usize)>)| {
        let look_at_all = |videos: &[VideoTrace], scores: &[f64]| {
            let mut by_group = BTreeMap::<usize, Gathered>::new();
            wanted.iter().for_each(|&(group, video)| {
                look(group, &videos[video], scores, by_group.entry(group).or_default())
            });
            by_group
        };
        match problem.why_unranked() {
            None => {
                sources.read(part, &problem.ranked_by, |trace, scores| look_at_all(&trace.videos, scores))
            }
            Some(_) => Ok(look_at_all(&sources.parts[part].1.get(sources.scratch)?.videos, &[])),
        }
    };
    let mut all = groups.iter().map(|_| Gathered::default()).collect_vec();
    for (group, more) in
        by_part.par_iter().enumerate().map(of_part).collect::<Result<Vec<_>>>()?.into_iter().flatten()
    {
        all[group].add(more);
    }
    Ok(all)
}

impl Gathered {
    fn add(&mut self, other: Self) {
        self.binned_steps.resize(self.binned_steps.len().max(other.binned_steps.len()), [0; 2]);
        let counts = self.binned_steps.as_flattened_mut().iter_mut();
        counts.zip(other.binned_steps.as_flattened()).for_each(|(count, more)| *count += more);
        self.steps.extend(other.steps);
        self.weakest_match = self.weakest_match.into_iter().chain(other.weakest_match).reduce(f64::min);
        self.events.extend(other.events);
        self.scored_videos += other.scored_videos;
    }
}

/// `events` are sorted.
fn precisions(events: &[Tagged], overlap: usize, draws: Option<&Draws>) -> GroupAreas {
    let has_match = |event: &Tagged| event.tag >> overlap & 1;
    let Some(weakest) = events.iter().rfind(|event| has_match(event) == 1) else {
        return GroupAreas::default();
    };
    let ranked = events.iter().take_while(|event| event.score >= weakest.score);
    let ranked =
        ranked.map(|event| Tagged { tag: 2 * (event.tag >> 8) + has_match(event), ..*event }).collect_vec();
    areas_of(&ranked, draws)
}
