//! What is fitted on labelled scores alone, wherever they come from: smoothing, and then the alert rule.

use anyhow::Result;
use endolake_lake::Draft;
use endolake_metrics::{
    Parts, Settings, Smoother, ThresholdGoal, fit_finding_thresholds, fit_rule, fit_threshold,
};
use serde_json::json;

use super::FitSettings;
use super::adjustment::Adjustment;
use crate::model::{FitDetails, SMOOTHER_FILE};

/// `plain` has the classes' roles, and no alert rule.
pub fn fit_alerts(
    mut parts: Parts,
    plain: &Settings,
    settings: &FitSettings,
    found: &mut FitDetails,
    draft: &mut Draft,
) -> Result<()> {
    if settings.smooth {
        let smoother = Smoother::fit(&parts, plain)?;

        draft.write_blob(SMOOTHER_FILE, &serde_json::to_vec(&smoother)?)?;
        found.smoothing = Some(smoother.to_string());
        parts = Adjustment::smoothing(smoother, plain).apply_to(parts)?;
    }
    if let Some(goal) = settings.rule {
        found.rule = Some(fit_rule(&parts, plain, goal, settings.may_look_ahead())?);
        found.goal = Some(goal.to_string());
        found.checks.extend(ThresholdGoal::Found(goal).caveat());
        return Ok(());
    }
    let goal = settings.threshold.unwrap_or(ThresholdGoal::Youden);
    found.checks.extend(goal.caveat());
    if plain.roles().has_lesions() {
        let threshold = Some(fit_threshold(&parts, plain, goal)?);
        (found.goal, found.rule) =
            (Some(goal.to_string()), Some(Settings { threshold, ..plain.clone() }.rule()));
    }
    if settings.by.is_some() || parts.overview.scores.is_multi_label {
        (found.goal, found.thresholds) =
            (Some(goal.to_string()), fit_finding_thresholds(&parts, plain, goal)?);
    }
    Ok(())
}

pub fn write_tables(found: &FitDetails, draft: &mut Draft) -> Result<()> {
    draft.write_rows("fits", [FitDetails { thresholds: Default::default(), ..found.clone() }.row()])?;
    let rows =
        found.thresholds.iter().map(|(class, threshold)| json!({"class": class, "threshold": threshold}));
    draft.write_rows("fitted_thresholds", rows)
}
