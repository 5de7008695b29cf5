//! Every metric of a group, with its draws, from what was measured.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rayon::prelude::*;

use super::bootstrap::{Draws, Estimate, FEWEST_CLUSTERS, percentile};
use super::definitions::{DEFINITIONS, Definition, Formula};
use super::groups::Group;
use super::measured::Measured;
use super::ranking::{Areas, Drawn, Ranking, Truths};
use super::segments::Measure;
use super::sums::{Sum, Sums, mean};

pub struct Estimates {
    /// In the order of [`DEFINITIONS`].
    pub metrics: Vec<Estimate>,
    /// For each of the model's classes, against the rest.
    pub class_aurocs: Vec<Option<f64>>,
}

/// A group's exact areas, and its AUROC and AUPRC in each draw if it has draws.
type Ranked = (Areas, [Drawn; 2]);

impl Measured<'_> {
    pub fn estimate(&self, groups: &[Group]) -> Result<Vec<Estimates>> {
        let truths: Vec<_> = self.cells.cells.iter().map(|cell| Some(cell.is_lesion)).collect();
        let by_lesion = self.rank(&self.ranking, groups, &truths)?;
        let mut by_class = Vec::new();
        if let Some(multiclass) = &self.multiclass {
            for class in 0..multiclass.scored_classes() {
                let cells = self.cells.cells.iter();
                let truths: Vec<_> = cells.map(|cell| Some(multiclass.true_class(cell)? == class)).collect();
                let ranking = Ranking::new(&self.cells, |row| multiclass.probability(row, class));
                by_class.push(self.rank(&ranking, groups, &truths)?);
            }
        }
        let estimate = |(index, group): (usize, &Group)| {
            let by_class: Vec<&Ranked> = by_class.iter().map(|ranked| &ranked[index]).collect();
            let evidence = Evidence::new(self, group, &by_lesion[index], &by_class)?;
            Ok(Estimates {
                metrics: DEFINITIONS.iter().map(|definition| evidence.estimate(definition)).collect(),
                class_aurocs: by_class.iter().map(|(areas, _)| areas.auroc()).collect(),
            })
        };
        groups.par_iter().enumerate().map(estimate).collect()
    }

    fn rank(&self, ranking: &Ranking, groups: &[Group], truths: &Truths) -> Result<Vec<Ranked>> {
        let areas = ranking.areas(groups, truths);
        let draws: Vec<_> = groups.iter().map(|group| self.draws_for(group)).collect();
        let are_small =
            draws.iter().zip(&areas).map(|(draws, areas)| draws.is_some() && ranking.dwarfs(areas));
        let parts = ranking.split(groups, &are_small.collect::<Vec<_>>(), &self.cells);
        let with_draws = |(index, group): (usize, &Group)| {
            let ranking = parts[index].as_ref().unwrap_or(ranking);
            let drawn =
                draws[index].map(|draws| ranking.draw(group, truths, &areas[index], &self.cells, draws));
            Ok((areas[index], drawn.transpose()?.unwrap_or_default()))
        };
        groups.par_iter().enumerate().map(with_draws).collect()
    }

    /// The draws, if the group has enough clusters for any interval.
    fn draws_for(&self, group: &Group) -> Option<&Draws> {
        let mut clusters = BTreeSet::new();
        let has_enough = group.cells.iter().any(|&cell| {
            clusters.insert(self.cells.cells[cell].cluster);
            clusters.len() >= FEWEST_CLUSTERS
        });
        self.draws.as_ref().filter(|_| has_enough)
    }

    fn no_sums(&self) -> Sums {
        let classes = self.multiclass.as_ref().map_or(0, |multiclass| multiclass.classes.len());
        Sums::new(self.settings.bins, classes)
    }

    fn sums_by_cluster(&self, group: &Group) -> BTreeMap<usize, Sums> {
        let mut by_cluster = BTreeMap::new();
        let mut videos = BTreeSet::new();
        let mut centre = None;
        for &index in &group.cells {
            let cell = &self.cells.cells[index];
            let sums = by_cluster.entry(cell.cluster).or_insert_with(|| self.no_sums());
            sums[Sum::Videos] += f64::from(cell.video.is_some_and(|video| videos.insert(video)));
            for row in &self.frame_sums[index] {
                sums.add_frames(row, cell.is_lesion, *centre.get_or_insert(row.mean_entropy));
            }
            let true_class = match &self.multiclass {
                Some(multiclass) => multiclass.true_class(cell),
                None => Some(usize::from(cell.is_lesion)),
            };
            if let Some(true_class) = true_class {
                self.top_class_sums[index].iter().for_each(|row| sums.add_top_class(row, true_class));
            }
        }
        for tally in group.segments.iter().map(|&index| &self.segments[index]) {
            let sums = by_cluster.entry(self.cluster_of(tally)).or_insert_with(|| self.no_sums());
            sums.add_segment(tally, self.hours_of(tally));
        }
        by_cluster
    }

    /// The value and cluster of each summarised segment, the worst first.
    fn worst_first(&self, group: &Group, measure: Measure) -> Vec<(f64, usize)> {
        let tallies = group.segments.iter().map(|&index| &self.segments[index]);
        let mut values: Vec<_> =
            tallies.filter_map(|tally| Some((tally.summarised(measure)?, self.cluster_of(tally)))).collect();
        values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        if measure != Measure::Tdp {
            values.reverse();
        }
        values
    }
}

/// All that the formulas need about one group.
struct Evidence<'a> {
    measured: &'a Measured<'a>,
    by_cluster: BTreeMap<usize, Sums>,
    total: Sums,
    /// The sums and the weights of each draw.
    draws: Vec<(Sums, &'a [f64])>,
    /// By measure.
    worst_first: [Vec<(f64, usize)>; 6],
    by_lesion: &'a Ranked,
    by_class: &'a [&'a Ranked],
}

impl<'a> Evidence<'a> {
    fn new(
        measured: &'a Measured<'a>,
        group: &Group,
        by_lesion: &'a Ranked,
        by_class: &'a [&'a Ranked],
    ) -> Result<Self> {
        let by_cluster = measured.sums_by_cluster(group);
        let mut total = measured.no_sums();
        by_cluster.values().for_each(|sums| total.add(sums));

        let mut drawn = Vec::new();
        if let Some(draws) = measured.draws_for(group) {
            let width = total.values.len();
            let mut matrix = vec![0.0; draws.clusters * width];
            for (cluster, sums) in &by_cluster {
                matrix[cluster * width..][..width].copy_from_slice(&sums.values);
            }
            let rows = draws.resample_rows(matrix)?.into_iter().enumerate();
            drawn.extend(rows.map(|(draw, values)| (total.with_values(values), draws.weights(draw))));
        }
        let worst_first = Measure::ALL.map(|measure| measured.worst_first(group, measure));
        Ok(Self { measured, by_cluster, total, draws: drawn, worst_first, by_lesion, by_class })
    }

    fn estimate(&self, definition: &Definition) -> Estimate {
        let contributing = |&sum: &Sum| self.by_cluster.values().filter(|sums| sums[sum] > 0.0).count();
        let clusters = definition.rests_on.iter().map(contributing).min().unwrap_or(0);
        let value = self.value(definition, None);
        let has_interval = value.is_some() && definition.has_interval() && clusters >= FEWEST_CLUSTERS;
        let draws = if has_interval { 0..self.draws.len() } else { 0..0 };
        Estimate {
            value,
            draws: draws.map(|draw| self.value(definition, Some(draw))).collect(),
            clusters,
            why_undefined: value
                .is_none()
                .then(|| definition.why_undefined(&self.total, &self.measured.settings)),
        }
    }

    /// A metric in a draw, or else on the frames as they are.
    fn value(&self, definition: &Definition, draw: Option<usize>) -> Option<f64> {
        let sums = draw.map_or(&self.total, |draw| &self.draws[draw].0);
        let auroc = |(areas, [aurocs, _]): &Ranked| draw.map_or(areas.auroc(), |draw| aurocs[draw]);
        match definition.formula {
            Formula::Of(_) | Formula::Mean(_) => definition.of_sums(sums),
            Formula::Tail(measure, share) => {
                let repeats = |cluster: usize| draw.map_or(1.0, |draw| self.draws[draw].1[cluster]);
                let values = self.worst_first[measure as usize].iter();
                let count = sums[measure.total_and_count().1];
                percentile(values.map(|&(value, cluster)| (value, repeats(cluster))), count, share)
            }
            Formula::Worst(measure) => self.worst_first[measure as usize].first().map(|worst| worst.0),
            Formula::Auroc => auroc(self.by_lesion),
            Formula::Auprc => {
                let (areas, [_, auprcs]) = self.by_lesion;
                draw.map_or(areas.auprc(), |draw| auprcs[draw])
            }
            Formula::MulticlassAuroc => mean(self.by_class.iter().map(|ranked| auroc(ranked))),
        }
    }
}
