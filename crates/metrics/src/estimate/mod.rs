//! Every metric of a group, with its bootstrap draws, from what was measured.

mod areas;
mod bootstrap;
mod bounds;
mod confusion;
#[cfg(test)]
mod coverage;
mod event_precision;
mod froc;
mod group_totals;
mod groups;
mod interval;

use std::collections::BTreeSet;

use rayon::prelude::*;

use self::areas::{GroupAreas, Truths};
use self::bootstrap::Draws;
pub use self::bootstrap::{ENOUGH_CLUSTERS, FEWEST_CLUSTERS};
pub use self::bounds::Z;
pub use self::confusion::{ClassMetrics, class_metrics, confusion};
use self::froc::Froc;
pub use self::froc::{FLOOD, Point as FrocPoint};
use self::group_totals::{GroupCurves, GroupTotals};
pub use self::groups::Group;
pub use self::interval::Estimate;
use crate::definitions::DEFINITIONS;
use crate::judged::{Cells, JudgedFrames};
use crate::measure::{Measurements, Ranking};

#[derive(Clone)]
pub struct Estimates {
    /// In the order of [`DEFINITIONS`], without the means over findings.
    pub metrics: Vec<Estimate>,
    /// For each of the model's classes, against the rest.
    pub class_aurocs: Vec<Option<f64>>,
    /// Only of all frames, and only when it is asked for.
    pub froc: Vec<(FrocPoint, Estimate)>,
}

pub fn estimate(
    frames: &JudgedFrames,
    measurements: &Measurements,
    groups: &[Group],
    with_froc: bool,
) -> Vec<Estimates> {
    let cells = &frames.cells;
    let draws = Draws::new(cells.clusters, frames.settings.bootstrap, frames.settings.seed);
    let draws: Vec<_> =
        groups.iter().map(|group| draws.as_ref().filter(|_| has_enough_clusters(group, cells))).collect();

    let truths: Vec<_> = cells.cells.iter().map(|cell| Some(cell.is_lesion)).collect();
    let (lesion_areas, frocs) = rayon::join(
        || areas_of_groups(&measurements.ranking, &truths, cells, groups, &draws),
        || Froc::of_groups(frames, measurements, groups, &draws),
    );
    let mut class_areas = Vec::new();
    if let Some(multiclass) = &frames.multiclass {
        for class in 0..multiclass.scored_classes() {
            let truths: Vec<_> =
                cells.cells.iter().map(|cell| Some(multiclass.true_class(cell)? == class)).collect();
            let ranking = match frames.why_unranked {
                None => Ranking::new(cells, |row| multiclass.probability(row, class)),
                Some(_) => Ranking(Vec::new()),
            };
            class_areas.push(areas_of_groups(&ranking, &truths, cells, groups, &draws));
        }
    }
    let estimate_group = |(index, group): (usize, &Group)| {
        let class_areas: Vec<_> = class_areas.iter().map(|of_groups| &of_groups[index]).collect();
        let class_aurocs = class_areas.iter().map(|areas| areas.exact.auroc()).collect();
        let curves =
            GroupCurves { lesion_areas: &lesion_areas[index], class_areas, froc: frocs[index].as_ref() };
        let totals = GroupTotals::new(frames, measurements, group, draws[index], curves);
        let definitions = DEFINITIONS.par_iter().filter(|definition| !definition.is_macro());
        Estimates {
            metrics: definitions.map(|definition| totals.estimate(definition)).collect(),
            class_aurocs,
            froc: if with_froc && group.by.is_none() { totals.froc_band() } else { Vec::new() },
        }
    };
    groups.par_iter().enumerate().map(estimate_group).collect()
}

fn has_enough_clusters(group: &Group, cells: &Cells) -> bool {
    let mut clusters = BTreeSet::new();
    group.cells.iter().any(|&cell| {
        clusters.insert(cells.cells[cell].cluster);
        clusters.len() >= FEWEST_CLUSTERS
    })
}

fn areas_of_groups(
    ranking: &Ranking,
    truths: &Truths,
    cells: &Cells,
    groups: &[Group],
    draws: &[Option<&Draws>],
) -> Vec<GroupAreas> {
    let exact = areas::exact(ranking, groups, truths);
    let wants_own_ranking: Vec<bool> = draws
        .iter()
        .zip(&exact)
        .map(|(draws, exact)| draws.is_some() && areas::is_small_part(ranking, exact))
        .collect();
    let own_rankings = areas::split(ranking, groups, &wants_own_ranking, cells);
    let with_draws = |(index, group): (usize, &Group)| {
        let ranking = own_rankings[index].as_ref().unwrap_or(ranking);
        let drawn =
            draws[index].map(|draws| areas::in_draws(ranking, group, truths, &exact[index], cells, draws));
        let [aurocs, auprcs] = drawn.unwrap_or_default();
        GroupAreas { exact: exact[index], aurocs, auprcs }
    };
    groups.par_iter().enumerate().map(with_draws).collect()
}
