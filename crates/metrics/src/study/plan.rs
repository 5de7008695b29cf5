//! The problems and the groups of one evaluation.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::classes::{ClassesByRole, Finding, check_thresholds, exclusive_classes, findings};
use super::grouping::{BY_CLASS, BY_CONTEXT, BY_FINDING, BY_VIDEO, resolve_names};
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
    pub roles: ClassesByRole,
    /// The lesion classes that a label has, with a score or without.
    pub labelled_lesions: Vec<String>,
    pub model_classes: Vec<String>,
    /// Where the model gives one class a frame: its classes, then those that only the labels have.
    pub exclusive_classes: Option<Vec<String>>,
    pub has_ood_scores: bool,
    /// What any lesion is grouped by: `settings.by` without `finding`, and then what a stored evaluation always has.
    pub groupings: Vec<String>,
    /// Those of them that are columns, and follow neither from the labels nor from the video.
    pub grouped_columns: Vec<String>,
    /// Those of them that are the user's own attributes.
    pub grouped_attributes: Vec<String>,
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
        settings.by = resolve_names(overview, &settings.by)?;
        settings.multi_label |= overview.scores.is_multi_label;
        let findings = findings(overview, &settings);
        check_thresholds(&settings, &findings)?;

        let has_labels = overview.labelled_frames() > 0;
        let roles = ClassesByRole::new(overview, settings.roles());
        let is_built_in = |by: &str, name: &str| by == name && !overview.has_attribute(name);
        let is_by_finding = settings.by.iter().any(|by| is_built_in(by, BY_FINDING));
        let judged = findings
            .iter()
            .filter(|finding| finding.is_headline || (is_by_finding && !settings.skips_context));
        let any_lesion = Problem::any_lesion(overview, settings.clone());
        let problems_of_findings: Vec<_> =
            judged.filter(|_| has_labels).map(|finding| any_lesion.of_finding(finding)).collect();
        ensure!(
            !is_by_finding || !has_labels || !problems_of_findings.is_empty() || roles.lesion.len() == 1,
            "grouping by `{BY_FINDING}` needs a score or a prediction for each class of the labels. \
             With one score, `--by class` tells which classes its alerts fall on"
        );

        let mut groupings: Vec<_> =
            settings.by.iter().filter(|by| !is_built_in(by, BY_FINDING)).cloned().collect();
        let is_column =
            |by: &&String| ![BY_VIDEO, BY_CLASS].contains(&by.as_str()) && !is_built_in(by, BY_CONTEXT);
        let grouped_columns: Vec<_> = groupings.iter().filter(is_column).cloned().collect();
        let always_stored =
            [BY_CLASS, BY_VIDEO].map(str::to_owned).into_iter().filter(|by| !settings.by.contains(by));
        groupings.extend(always_stored.filter(|_| wanted == Wanted::Tables));
        groupings.retain(|_| has_labels);
        let is_labelled = |class: &&String| {
            overview.classes_of_runs.contains(*class) || overview.sets_in_use().any(|set| set.contains(class))
        };
        Ok(Self {
            labelled_lesions: roles.lesion.iter().filter(is_labelled).cloned().collect(),
            model_classes: overview.scores.classes.clone(),
            exclusive_classes: exclusive_classes(overview),
            has_ood_scores: overview.scores.lowest_ood_score.is_some(),
            grouped_attributes: grouped_columns
                .iter()
                .filter(|by| overview.has_attribute(by))
                .cloned()
                .collect(),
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

    /// Any lesion has them all, and a finding none.
    pub fn classes_of(&self, problem: &Problem) -> Option<&[String]> {
        self.exclusive_classes.as_deref().filter(|_| problem.finding.is_none())
    }
}
