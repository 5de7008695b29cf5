//! The estimates of one evaluation: any lesion against none, its groups, and each finding on its own.

use crate::definitions::{DEFINITIONS, Definition, Formula};
use crate::estimate::{Charts, Estimate, Estimates, GroupEstimates};
use crate::state::Tally;
use crate::study::{BY_FINDING, NO_SCORE_FOR_CLASS, Study, Wanted};

pub struct Evaluation {
    pub study: Study,
    pub tally: Tally,
    /// Of all frames. They end with the means over findings, where there are findings.
    pub overall: Vec<Estimate>,
    /// For the columns in `settings.by`, in that order, and then those that only a stored evaluation has.
    pub groups: Vec<GroupEstimates>,
    pub findings: Vec<FindingEstimates>,
    pub class_aurocs: Vec<Option<f64>>,
    pub charts: Charts,
}

pub struct FindingEstimates {
    pub class: String,
    pub is_headline: bool,
    /// False if the model has no score for the class.
    pub can_alert: bool,
    pub metrics: Vec<Estimate>,
}

impl Evaluation {
    /// `estimates` are by problem.
    pub fn new(study: Study, tally: Tally, mut estimates: Vec<Estimates>) -> Self {
        let Estimates { mut overall, mut groups, class_aurocs, mut charts } = estimates.remove(0);
        let mut findings = Vec::new();
        for (finding, estimates) in
            study.problems().filter_map(|problem| problem.finding.as_ref()).zip(estimates)
        {
            charts.froc.extend(estimates.charts.froc);
            groups.extend(estimates.groups);
            findings.push(FindingEstimates {
                class: finding.class.clone(),
                is_headline: finding.is_headline,
                can_alert: finding.scored_as.is_some(),
                metrics: estimates.overall,
            });
        }
        if !findings.is_empty() {
            add_means(&mut overall, &findings, study.settings().multi_label);
        } else if let ([class], true) = (&study.roles.lesion[..], study.has_labels) {
            // The one score is that class's.
            findings.push(FindingEstimates {
                class: class.clone(),
                is_headline: true,
                can_alert: true,
                metrics: overall.clone(),
            });
        }
        let by = &study.settings().by;
        if study.is_by_finding || (study.wanted == Wanted::Tables && by.iter().all(|by| by != BY_FINDING)) {
            groups.extend(findings.iter().map(FindingEstimates::as_group));
        }
        groups.sort_by_key(|group| by.iter().position(|by| *by == group.by).unwrap_or(usize::MAX));
        Self { study, tally, overall, groups, findings, class_aurocs, charts }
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
