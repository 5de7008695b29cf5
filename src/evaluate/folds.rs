//! Evaluates the out-of-fold scores of a model for each fold, pooled.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use endolake_frames::kind;
use endolake_lake::{Built, Lake, Recipe};
use endolake_metrics::{Engine, FoldRule, Parts, Settings, Summary, evaluate_and_store, logic_version};
use itertools::Itertools;
use serde_json::json;

use super::model::{ModelPredictions, Plan};
use crate::neighbours::CLUSTERS;

pub fn evaluate_folds(
    lake: &Lake,
    folds: &[ModelPredictions],
    given: &Settings,
    engine: &Engine,
) -> Result<Built> {
    let plans = plan_folds(lake, folds, given)?;
    let dataset = &folds[0].data.dataset;
    // Every fold has the same frames, so the first has the pictures of all.
    let mut recipe =
        Recipe::new(kind::EVALUATION, &logic_version())
            .input("dataset", &dataset.artifact.id)
            .settings(&json!({"folds": plans.iter().map(|plan| &plan.recipe.settings).collect_vec()}))?;
    for (number, plan) in (1..).zip(&plans) {
        recipe
            .inputs
            .extend(plan.recipe.inputs.iter().map(|(role, id)| (format!("{role}_{number}"), id.clone())));
    }
    lake.build(recipe, |draft| {
        let (mut pooled, mut of_folds) = (Vec::new(), Vec::new());
        for (number, (fold, plan)) in (1..).zip(folds.iter().zip(plans)) {
            let (parts, settings) = fold.judged_frames(lake, plan, given, engine)?;
            pooled.push((number.to_string(), parts));
            of_folds.push((number.to_string(), settings));
        }
        ensure!(
            pooled.iter().map(|(_, parts)| &parts.overview.scores.classes).all_equal(),
            "the folds' models have different classes, since one is only in a single fold; give the model its `classes`, or leave that class out"
        );
        let summary = evaluate_and_store(&Parts::pool(pooled, engine)?, &with_rule_of_each(of_folds), draft)?;
        Ok(Summary { reading: dataset.summary.reading.clone(), ..summary })
    })
}

pub(super) fn plan_folds(lake: &Lake, folds: &[ModelPredictions], given: &Settings) -> Result<Vec<Plan>> {
    let backbones = folds.iter().map(|fold| &fold.model.card.backbone).unique().collect_vec();
    // The clusters of one backbone's features are the same in every fold, and have nothing to do with another's.
    let plan = |fold: &ModelPredictions| {
        let earlier = backbones.iter().take_while(|other| ***other != fold.model.card.backbone).count();
        Ok(Plan { first_cluster: 1 + earlier * CLUSTERS, ..fold.plan(lake, given)? })
    };
    folds.iter().map(plan).collect()
}

/// A rule that was fitted on all the folds together would have seen the labels that it is judged by.
fn with_rule_of_each(folds: Vec<(String, Settings)>) -> Settings {
    let rule_of =
        |settings: &Settings| FoldRule { rule: settings.rule(), thresholds: settings.thresholds.clone() };
    let fold_rules: BTreeMap<_, _> =
        folds.iter().map(|(name, settings)| (name.clone(), rule_of(settings))).collect();
    let first = folds[0].1.clone();
    if fold_rules.values().all_equal() {
        return first;
    }
    let threshold =
        Some(fold_rules.values().map(|fold| fold.rule.threshold).sum::<f64>() / folds.len() as f64);
    Settings { threshold, off_threshold: threshold, thresholds: BTreeMap::new(), fold_rules, ..first }
}
