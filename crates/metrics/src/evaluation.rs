//! One evaluation: any lesion against none, its groups, and each finding on its own.

use anyhow::{Result, bail};
use endolake_frames::Scored;

use crate::definitions::{DEFINITIONS, Definition, Formula};
use crate::estimate::{Estimate, Estimates, Group, estimate};
use crate::judged::{BY_FINDING, ClassesByRole, JudgedFrames, NO_SCORE_FOR_CLASS};
use crate::measure::Measurements;
use crate::settings::Settings;
use crate::sql::Engine;
use crate::tables::EventTables;

pub struct Evaluation<'a> {
    pub frames: JudgedFrames<'a>,
    pub measurements: Measurements,
    /// Its metrics are empty without labels, and end with the means over findings where there are findings.
    pub overall: Estimates,
    /// What stands in for those where no frame has a label.
    pub unlabelled: Vec<Estimate>,
    /// For the columns in `settings.by`, in that order.
    pub groups: Vec<GroupEstimates>,
    pub findings: Vec<FindingEstimates>,
}

pub struct GroupEstimates {
    pub by: String,
    pub value: Option<String>,
    pub metrics: Vec<Estimate>,
}

pub struct FindingEstimates {
    pub class: String,
    pub is_headline: bool,
    /// False if the model has no score for the class.
    pub can_alert: bool,
    pub metrics: Vec<Estimate>,
}

impl<'a> Evaluation<'a> {
    /// With `tables`, every finding is judged, and its lesions, events and curve are added to them.
    pub fn new(
        scored: &'a Scored,
        settings: &Settings,
        engine: &Engine,
        mut tables: Option<&mut EventTables>,
    ) -> Result<Self> {
        let frames = JudgedFrames::new(scored, settings)?;
        let measurements = Measurements::new(&frames, engine)?;
        let overall = Estimates { metrics: Vec::new(), class_aurocs: Vec::new(), froc: Vec::new() };
        let mut evaluation = Self {
            frames,
            measurements,
            overall,
            unlabelled: Vec::new(),
            groups: Vec::new(),
            findings: Vec::new(),
        };
        let Self { frames, measurements, overall, unlabelled, groups, findings } = &mut evaluation;
        if !frames.has_labels() {
            *unlabelled = estimate(frames, measurements, &[Group::overall(frames, measurements)], false)
                .remove(0)
                .metrics;
            return Ok(evaluation);
        }
        let is_by_finding = frames.is_grouped_by_builtin(BY_FINDING);
        let columns = frames.settings.by.iter().filter(|by| !is_by_finding || *by != BY_FINDING);
        let mut all = vec![Group::overall(frames, measurements)];
        all.extend(columns.flat_map(|by| Group::all_by(by, frames, measurements)));
        let mut estimates = estimate(frames, measurements, &all, tables.is_some());
        *overall = estimates.remove(0);
        *groups = all[1..]
            .iter()
            .zip(estimates)
            .map(|(group, estimates)| GroupEstimates::new(group, estimates))
            .collect();
        if let Some(tables) = tables.as_mut().filter(|_| frames.judges_lesions()) {
            tables.add(frames, measurements, &overall.froc)?;
        }

        let wants_all = is_by_finding || tables.is_some();
        for finding in frames.findings.iter().filter(|finding| finding.is_headline || wants_all) {
            let frames = frames.of_finding(finding);
            let measurements = Measurements::new(&frames, engine)?;
            let all = [Group::overall(&frames, &measurements)];
            let Estimates { metrics, froc, .. } =
                estimate(&frames, &measurements, &all, tables.is_some()).remove(0);
            if let Some(tables) = &mut tables {
                tables.add(&frames, &measurements, &froc)?;
            }
            findings.push(FindingEstimates {
                class: finding.class.clone(),
                is_headline: finding.is_headline,
                can_alert: finding.scores.is_some(),
                metrics,
            });
        }
        if !findings.is_empty() {
            add_means(&mut overall.metrics, findings, frames.settings.multi_label);
        } else if let [class] = &ClassesByRole::new(scored, frames.settings.roles()).lesion[..] {
            // The one score is that class's.
            findings.push(FindingEstimates {
                class: class.clone(),
                is_headline: true,
                can_alert: true,
                metrics: overall.metrics.clone(),
            });
        } else if is_by_finding {
            bail!(
                "grouping by `{BY_FINDING}` needs a score or a prediction for each class of the labels. \
                 With one score, `--by class` tells which classes its alerts fall on"
            );
        }
        if is_by_finding {
            groups.extend(findings.iter().map(FindingEstimates::as_group));
            groups.sort_by_key(|group| frames.settings.by.iter().position(|by| *by == group.by));
        }
        Ok(evaluation)
    }
}

impl GroupEstimates {
    pub fn new(group: &Group, estimates: Estimates) -> Self {
        Self {
            by: group.by.clone().unwrap_or_default(),
            value: group.value.clone(),
            metrics: estimates.metrics,
        }
    }
}

impl FindingEstimates {
    pub fn as_group(&self) -> GroupEstimates {
        GroupEstimates {
            by: BY_FINDING.to_owned(),
            value: Some(self.class.clone()),
            metrics: self.metrics.clone(),
        }
    }
}

fn index_of(metric: &str) -> usize {
    DEFINITIONS.iter().position(|definition| definition.name == metric).expect("the metric has a definition")
}

fn add_means(metrics: &mut Vec<Estimate>, findings: &[FindingEstimates], is_multi_label: bool) {
    let has_lesion = |finding: &&FindingEstimates| {
        ["recall", "lesion_sensitivity"].iter().any(|name| finding.metrics[index_of(name)].value.is_some())
            || finding.metrics[index_of("unscored_lesions")].value > Some(0.0)
    };
    let headline = || findings.iter().filter(|finding| finding.is_headline);
    let alerting: Vec<_> = headline().filter(|finding| finding.can_alert).collect();
    let findings: Vec<_> = headline().filter(has_lesion).collect();
    if is_multi_label {
        metrics[index_of("macro_f1")] = mean_over(&findings, index_of("f1"));
    }
    metrics.extend(DEFINITIONS.iter().filter_map(|Definition { formula, .. }| match formula {
        // A class that is never there costs a reader all the same.
        Formula::Macro(metric) if DEFINITIONS[*metric].is_burden() && !alerting.is_empty() => {
            Some(mean_over(&alerting, *metric))
        }
        Formula::Macro(metric) => Some(mean_over(&findings, *metric)),
        _ => None,
    }));
}

fn mean_over(findings: &[&FindingEstimates], metric: usize) -> Estimate {
    let why = |finding: &FindingEstimates| finding.metrics[metric].why_undefined.clone();
    // Leaving out a class that the model cannot see would flatter it.
    if let Some(unscored) =
        findings.iter().find(|finding| why(finding).as_deref() == Some(NO_SCORE_FOR_CLASS))
    {
        return Estimate::undefined(format!("the model has no score for `{}`", unscored.class));
    }
    let parts = findings.iter().map(|finding| &finding.metrics[metric]);
    let judged: Vec<_> = parts.filter(|part| part.value.is_some() && part.clusters > 0).collect();
    match findings.first() {
        None => Estimate::undefined("no finding has a lesion"),
        Some(first) if judged.is_empty() => Estimate::undefined(
            why(first).unwrap_or_else(|| "no finding has anything for it to judge".to_owned()),
        ),
        Some(_) => Estimate::mean(&judged),
    }
}
