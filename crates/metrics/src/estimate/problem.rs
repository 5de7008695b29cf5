//! From one problem's merged state to its estimates.

use anyhow::Result;
use endolake_frames::ScoreColumn;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::bootstrap::{Draws, FEWEST_CLUSTERS};
use super::box_precision::BoxesByCell;
use super::curves::{CurvePoint, Curves};
use super::event_curves::EventCurves;
use super::froc::{Edges, FrocRow};
use super::group_totals::{GroupCurves, GroupTotals};
use super::interval::Estimate;
use super::risk_coverage::{RiskPoint, risk_coverage};
use super::samples::Samples;
use super::sources::Sources;
use super::walks::{Walked, walk_groups};
use crate::ranking::Tagged;
use crate::state::{CellFacts, GroupState};
use crate::study::{Problem, Study, Wanted};

#[derive(Serialize, Deserialize)]
pub struct Estimates {
    /// Of all frames, in the order of the settings' definitions, without the means over findings.
    pub overall: Vec<Estimate>,
    pub groups: Vec<GroupEstimates>,
    /// For each of the model's classes, against the rest.
    pub class_aurocs: Vec<Option<f64>>,
    pub charts: Charts,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupEstimates {
    pub by: String,
    pub value: Option<String>,
    pub metrics: Vec<Estimate>,
}

/// Rows of the tables of these names. They are empty unless the tables are wanted.
#[derive(Default, Serialize, Deserialize)]
pub struct Charts {
    pub froc: Vec<FrocRow>,
    pub curves: Vec<CurvePoint>,
    pub risk_coverage: Vec<RiskPoint>,
}

impl Estimates {
    pub fn new(study: &Study, problem: &Problem, sources: &Sources) -> Result<Self> {
        let (cells, groups) = (&sources.state.cells, &sources.state.groups);
        let draws = Draws::new(study.clusters, problem.settings.bootstrap, problem.settings.seed);
        let has_enough = |group: &GroupState| group.by_cluster.len() >= FEWEST_CLUSTERS;
        let draws = groups.iter().map(|group| draws.as_ref().filter(|_| has_enough(group))).collect_vec();
        let definitions = problem.settings.definitions();
        let is_ranked = problem.why_unranked().is_none() && !cells.is_empty();
        let walk = |column: &ScoreColumn,
                    truth: &dyn Fn(&CellFacts) -> Option<bool>,
                    also: &mut (dyn FnMut(&[Tagged]) + Send)| match is_ranked {
            true => walk_groups(sources, column, truth, &draws, also),
            false => Ok(groups.iter().map(|_| Walked::default()).collect()),
        };

        let has_charts = study.wanted == Wanted::Tables && problem.finding.is_none();
        let (mut edges, mut curves) =
            (Edges::new(sources.labelled_frames()), Curves::new(problem, cells).filter(|_| has_charts));
        let walked = walk(&problem.ranked_by, &|cell| Some(cell.is_lesion), &mut |sorted| {
            edges.pass(sorted);
            curves.iter_mut().for_each(|curves| curves.pass(sorted));
        })?;
        let event_curves = EventCurves::of_groups(problem, sources, &walked, &edges, &draws)?;
        let classes = study.model_classes.iter().filter(|_| study.classes_of(problem).is_some()).enumerate();
        let by_class = classes.map(|(index, class)| {
            walk(&ScoreColumn::Class(class.clone()), &|cell| Some(cell.true_class? == index), &mut |_| {})
        });
        let by_class: Vec<Vec<Walked>> = by_class.try_collect()?;

        let boxes = BoxesByCell::new(sources.state);
        let estimate = |(index, group): (usize, &GroupState)| {
            let class_areas = by_class.iter().map(|walked| &walked[index].areas).collect();
            let boxes = boxes.as_ref().map(|boxes| boxes.precisions(group, draws[index])).unwrap_or_default();
            let curves = GroupCurves {
                lesion_areas: &walked[index].areas,
                class_areas,
                boxes,
                events: &event_curves[index],
            };
            let samples = Samples::new(problem, &group.by_cluster, study.empty_sums(problem), draws[index]);
            let totals = GroupTotals::new(group, samples, curves);
            let metrics = definitions
                .par_iter()
                .filter(|definition| !definition.is_macro())
                .map(|definition| totals.estimate(definition));
            let estimates = GroupEstimates {
                by: group.by.clone().unwrap_or_default(),
                value: group.value.clone(),
                metrics: metrics.collect(),
            };
            let has_froc = index == 0 && study.wanted == Wanted::Tables && problem.judges_lesions();
            (estimates, if has_froc { totals.froc_band() } else { Vec::new() })
        };
        let (mut groups, mut frocs): (Vec<_>, Vec<_>) = groups.par_iter().enumerate().map(estimate).unzip();
        let has_risks = has_charts && is_ranked && problem.judges_lesions();
        Ok(Self {
            overall: groups.remove(0).metrics,
            groups,
            class_aurocs: by_class.iter().map(|walked| walked[0].areas.exact.auroc()).collect(),
            charts: Charts {
                froc: frocs.swap_remove(0),
                curves: curves.map(|curves| curves.points).unwrap_or_default(),
                risk_coverage: if has_risks { risk_coverage(study, sources)? } else { Vec::new() },
            },
        })
    }

    /// About what they take in memory.
    pub fn bytes(&self) -> usize {
        let metrics = self.groups.iter().flat_map(|group| &group.metrics).chain(&self.overall);
        metrics.map(Estimate::bytes).sum()
    }
}
