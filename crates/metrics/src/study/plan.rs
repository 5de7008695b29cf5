//! The problems and the groups of one evaluation.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::classes::{ClassesByRole, Finding, check_thresholds, exclusive_classes, findings};
use super::clusters::Clusters;
use super::grouping::{BY_CLASS, BY_VIDEO, Column, GroupedColumn, Grouping};
use super::problem::Problem;
use crate::parts::Overview;
use crate::settings::Settings;
use crate::sql::{FILES, File};

/// What is worked out besides the metrics.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Wanted {
    Summary,
    /// Every segment too, to be set beside another model's.
    Segments,
    /// All that a stored evaluation has.
    Tables,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Study {
    pub any_lesion: Problem,
    /// The findings that are judged.
    pub problems_of_findings: Vec<Problem>,
    /// With the context classes, whether or not those are judged.
    pub findings: Vec<Finding>,
    pub wanted: Wanted,
    pub has_labels: bool,
    pub videos: usize,
    /// What is resampled, and the patients, videos and stills that those are, or are pools of.
    pub clusters: usize,
    pub units: usize,
    pub roles: ClassesByRole,
    /// The lesion classes that a label has, with a score or without.
    pub labelled_lesions: Vec<String>,
    pub model_classes: Vec<String>,
    /// Where the model gives one class a frame: its classes, then those that only the labels have.
    pub exclusive_classes: Option<Vec<String>>,
    pub has_ood_scores: bool,
    /// `settings.by` without `finding` alone, and then what a stored evaluation always has.
    pub groupings: Vec<Grouping>,
    /// The columns of the frames that those need.
    pub grouped_columns: Vec<GroupedColumn>,
    pub is_by_finding: bool,
    /// The queries that run.
    #[serde(skip, default = "built_in_files")]
    pub files: &'static [File],
}

fn built_in_files() -> &'static [File] {
    FILES
}

impl Study {
    pub fn new(overview: &Overview, settings: &Settings, wanted: Wanted) -> Result<Self> {
        let mut settings = settings.as_used()?;
        ensure!(overview.frames > 0, "there are no scored frames to evaluate");
        ensure!(
            settings.abstain.is_none() || overview.scores.has_ood_flags,
            "`abstain` needs frames flagged as out of distribution: a column `is_ood`, or a model with a fitted detector"
        );

        settings.multi_label |= overview.scores.is_multi_label;
        settings.min_iou = overview.boxes.min_iou;
        if overview.boxes.are_of_detector {
            ensure!(
                settings.min_iou.is_some(),
                "the detector's boxes have not been set beside the true ones"
            );
            ensure!(
                settings.thresholds.values().chain(&settings.off_threshold).all(|threshold| *threshold > 0.0),
                "a detector's threshold is above 0, or frames with no box would alert"
            );
        }
        let findings = findings(overview, &settings);
        check_thresholds(&settings, &findings)?;

        let has_labels = overview.labelled_frames() > 0;
        let roles = ClassesByRole::new(overview, settings.roles());
        let has_one_score = has_labels
            && roles.lesion.len() != 1
            && !findings.iter().any(|finding| finding.is_headline || !settings.skips_context);
        let mut groupings = Vec::<Grouping>::new();
        for by in &settings.by {
            let grouping = Grouping::new(overview, by)?;
            let grouping =
                if has_one_score && grouping.has(&Column::Finding) { grouping.by_class() } else { grouping };
            if groupings.iter().all(|other| other.name != grouping.name) {
                groupings.push(grouping);
            }
        }
        settings.by = groupings.iter().map(|grouping| grouping.name.clone()).collect();
        let wants_context =
            !settings.skips_context && groupings.iter().any(|grouping| grouping.has(&Column::Finding));
        let is_by_finding =
            groupings.extract_if(.., |grouping| grouping.columns == [Column::Finding]).count() > 0;
        let judged = findings.iter().filter(|finding| finding.is_headline || wants_context);
        let any_lesion = Problem::any_lesion(overview, settings.clone());
        let problems_of_findings: Vec<_> =
            judged.filter(|_| has_labels).map(|finding| any_lesion.of_finding(finding)).collect();

        let of_frames =
            groupings.iter().flat_map(|grouping| &grouping.columns).filter_map(|column| match column {
                Column::Values(column) => Some(column.clone()),
                _ => None,
            });
        let grouped_columns = of_frames.unique_by(|column| column.name.clone()).collect();
        for by in [BY_CLASS, BY_VIDEO]
            .into_iter()
            .filter(|by| wanted == Wanted::Tables && settings.by.iter().all(|other| other != by))
        {
            groupings.push(Grouping::new(overview, by)?);
        }
        groupings.retain(|_| has_labels);
        let is_labelled = |class: &&String| {
            overview.classes_of_runs.contains(*class) || overview.sets_in_use().any(|set| set.contains(class))
        };
        let Clusters { count: clusters, units, .. } = Clusters::new(overview);
        Ok(Self {
            clusters,
            units,
            labelled_lesions: roles.lesion.iter().filter(is_labelled).cloned().collect(),
            model_classes: overview.scores.classes.clone(),
            exclusive_classes: exclusive_classes(overview),
            has_ood_scores: overview.scores.lowest_ood_score.is_some(),
            videos: overview.videos.len(),
            files: FILES,
            any_lesion,
            problems_of_findings,
            findings,
            wanted,
            has_labels,
            roles,
            groupings,
            grouped_columns,
            is_by_finding,
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.any_lesion.settings
    }

    /// Any lesion first.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        [&self.any_lesion].into_iter().chain(&self.problems_of_findings)
    }

    /// Where the model has one score for several lesion classes, it is told what its alerts find of each.
    pub fn counts_lesions_by_class(&self) -> bool {
        self.has_labels
            && self.videos > 0
            && self.problems_of_findings.is_empty()
            && self.roles.lesion.len() != 1
    }

    pub fn wants_lesions_by_class(&self) -> bool {
        self.counts_lesions_by_class() || self.groupings.iter().any(|grouping| grouping.has(&Column::Class))
    }

    /// Those that are crossed with `finding` are the findings', unless the one score is that of the only finding.
    pub fn groupings_of(&self, problem: &Problem) -> impl Iterator<Item = &Grouping> {
        let is_finding = problem.finding.is_some();
        self.groupings.iter().filter(move |grouping| {
            self.problems_of_findings.is_empty() || grouping.has(&Column::Finding) == is_finding
        })
    }

    /// Any lesion has them all, and a finding none.
    pub fn classes_of(&self, problem: &Problem) -> Option<&[String]> {
        self.exclusive_classes.as_deref().filter(|_| problem.finding.is_none())
    }
}
