//! Every metric of a group, with its bootstrap draws, from what was measured.

mod areas;
mod bootstrap;
mod confusion;
mod group_totals;
mod groups;

use std::collections::BTreeSet;

use rayon::prelude::*;

use self::areas::{Areas, Drawn, Truths};
use self::bootstrap::Draws;
pub use self::bootstrap::{ENOUGH_CLUSTERS, Estimate, FEWEST_CLUSTERS};
pub use self::confusion::{ClassMetrics, class_metrics, confusion};
use self::group_totals::GroupTotals;
pub use self::groups::Group;
use crate::definitions::DEFINITIONS;
use crate::judged::{Cells, JudgedFrames};
use crate::measure::{Measurements, Ranking};

pub struct Estimates {
    /// In the order of [`DEFINITIONS`].
    pub metrics: Vec<Estimate>,
    /// For each of the model's classes, against the rest.
    pub class_aurocs: Vec<Option<f64>>,
}

/// The areas under a group's curves: exact, and in each draw if it has draws.
struct GroupAreas {
    exact: Areas,
    aurocs: Drawn,
    auprcs: Drawn,
}

pub fn estimate(frames: &JudgedFrames, measurements: &Measurements, groups: &[Group]) -> Vec<Estimates> {
    let cells = &frames.cells;
    let draws = Draws::new(cells.clusters, frames.settings.bootstrap, frames.settings.seed);
    let draws: Vec<_> =
        groups.iter().map(|group| draws.as_ref().filter(|_| has_enough_clusters(group, cells))).collect();

    let truths: Vec<_> = cells.cells.iter().map(|cell| Some(cell.is_lesion)).collect();
    let lesion_areas = areas_of_groups(&measurements.ranking, &truths, cells, groups, &draws);
    let mut class_areas = Vec::new();
    if let Some(multiclass) = &frames.multiclass {
        for class in 0..multiclass.scored_classes() {
            let truths: Vec<_> =
                cells.cells.iter().map(|cell| Some(multiclass.true_class(cell)? == class)).collect();
            let ranking = Ranking::new(cells, |row| multiclass.probability(row, class));
            class_areas.push(areas_of_groups(&ranking, &truths, cells, groups, &draws));
        }
    }
    let estimate_group = |(index, group): (usize, &Group)| {
        let class_areas: Vec<_> = class_areas.iter().map(|of_groups| &of_groups[index]).collect();
        let totals =
            GroupTotals::new(frames, measurements, group, draws[index], &lesion_areas[index], &class_areas);
        Estimates {
            metrics: DEFINITIONS
                .iter()
                .map(|definition| totals.estimate(definition, &frames.settings))
                .collect(),
            class_aurocs: class_areas.iter().map(|areas| areas.exact.auroc()).collect(),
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
