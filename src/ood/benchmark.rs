//! Judges detectors on in-distribution (ID) test frames against each OOD set.

use anyhow::Result;
use endolake_ood::{Accuracy, Separation, Settings};
use serde::{Deserialize, Serialize};

use super::choice::Wanted;
use super::describe_settings;
use super::study::{Outputs, Study};

const BINS: usize = 40;

/// A row of `ood_metrics`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MetricRow {
    pub detector: String,
    pub ood_set: String,
    #[serde(flatten)]
    pub separation: Separation,
    pub id_accuracy: Option<f64>,
    pub id_mean_recall: Option<f64>,
    pub threshold: Option<f64>,
    pub id_rejected: Option<f64>,
    pub ood_rejected: Option<f64>,
    pub settings: String,
}

/// A row of `ood_histograms`.
#[derive(Clone, Debug, Serialize)]
pub struct Bin {
    detector: String,
    ood_set: Option<String>,
    score_from: f64,
    score_to: f64,
    frames: usize,
}

/// What is printed as JSON, and kept as a stored benchmark's details.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Benchmark {
    pub results: Vec<MetricRow>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub histograms: Vec<Bin>,
}

pub struct TestSets {
    pub id: Outputs,
    pub ood: Vec<(String, Outputs)>,
}

impl Benchmark {
    pub(super) fn run(
        study: &Study,
        test: &TestSets,
        wanted: &[Wanted],
        settings: &Settings,
    ) -> Result<Self> {
        let labelled = test.id.logits.as_ref().zip(test.id.labels.as_deref());
        let accuracy = labelled.map(|(logits, labels)| Accuracy::of(logits, labels)).transpose()?;
        let mut benchmark = Self::default();
        let skipped = study.fit_each(wanted, settings, |detector| {
            let (name, threshold) = (detector.kind().name(), detector.threshold());
            let rejected = |scores: &[f64]| {
                let above = |threshold| scores.iter().filter(|&&score| score > threshold).count();
                threshold.map(|threshold| above(threshold) as f64 / scores.len() as f64)
            };
            let mut scores = vec![(None, detector.score(test.id.samples())?)];
            for (set, outputs) in &test.ood {
                let (id, ood) = (&scores[0].1, detector.score(outputs.samples())?);
                benchmark.results.push(MetricRow {
                    detector: name.clone(),
                    ood_set: set.clone(),
                    separation: Separation::of(id, &ood)?,
                    id_accuracy: accuracy.map(|accuracy| accuracy.id_accuracy),
                    id_mean_recall: accuracy.map(|accuracy| accuracy.id_mean_recall),
                    threshold,
                    id_rejected: rejected(id),
                    ood_rejected: rejected(&ood),
                    settings: describe_settings(detector),
                });
                scores.push((Some(set.clone()), ood));
            }
            benchmark.histograms.extend(histograms(&name, &scores));
            benchmark.warnings.extend_from_slice(detector.warnings());
            Ok(())
        })?;
        benchmark.warnings.extend(skipped);
        Ok(benchmark)
    }
}

fn histograms(detector: &str, sets: &[(Option<String>, Vec<f64>)]) -> Vec<Bin> {
    let all = || sets.iter().flat_map(|(_, scores)| scores).copied();
    let (low, high) = (all().fold(f64::MAX, f64::min), all().fold(f64::MIN, f64::max));
    let span = if high > low { high - low } else { 1.0 };
    let edge = |bin: usize| low + span * bin as f64 / BINS as f64;
    let mut bins = Vec::new();
    for (set, scores) in sets {
        let mut counts = [0; BINS];
        for score in scores {
            counts[(((score - low) / span * BINS as f64) as usize).min(BINS - 1)] += 1;
        }
        bins.extend(counts.into_iter().enumerate().map(|(bin, frames)| Bin {
            detector: detector.to_owned(),
            ood_set: set.clone(),
            score_from: edge(bin),
            score_to: edge(bin + 1),
            frames,
        }));
    }
    bins
}
