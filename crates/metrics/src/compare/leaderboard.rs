//! Several stored evaluations ranked by one metric, on the frames that all of them have.

use std::mem;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{Checks, Level};
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde::Serialize;
use statrs::function::erf::erfc;

use super::LEAST_SPECIFICITY;
use super::shared::{Overlap, SharedFrames};
use super::sides::Loaded;
use crate::definitions::Subject;
use crate::estimate::{Estimate, normal_reach};
use crate::evaluation::{Evaluation, judge};
use crate::study::Wanted;
use crate::tables::repeats_of;
use crate::{Better, DEFINITIONS, Definition, Metric, Settings, Summary};

const SIGNIFICANCE: f64 = 0.05;
/// The first that every side has ranks them, unless another is asked for.
const DEFAULT_METRICS: [&str; 3] = ["event_f1_10", "f1", "macro_f1"];

/// Each side is a name and its evaluation.
pub struct RankRequest<'a> {
    pub sides: &'a [(&'a str, &'a Artifact)],
    pub metric: Option<&'a str>,
    /// `None` is `test`, where an evaluation has several splits.
    pub split: Option<&'a str>,
    pub accepts_partial_videos: bool,
    pub bootstrap: usize,
    pub seed: u64,
}

#[derive(Serialize)]
pub struct Leaderboard {
    pub metric: String,
    pub shared_frames: usize,
    /// The best first.
    pub entries: Vec<Entry>,
    pub pairs: Vec<PairTest>,
    /// How the sides differ in frames or labels, a clause each.
    pub unlike: Vec<String>,
    /// Those that came with each side's frames.
    #[serde(flatten)]
    pub checks: Checks,
}

#[derive(Serialize)]
pub struct Entry {
    pub rank: usize,
    pub name: String,
    pub value: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The ranks that the significant differences leave open.
    pub best_rank: usize,
    pub worst_rank: usize,
    pub lesions_found: Option<f64>,
    pub lesions: Option<f64>,
    pub false_events_per_video: Option<f64>,
    pub specificity: Option<f64>,
}

/// `delta` is `ahead` less `behind`, and `low` and `high` bound it with no correction.
#[derive(Serialize)]
pub struct PairTest {
    pub ahead: String,
    pub behind: String,
    pub delta: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// After Holm's correction for all the pairs.
    pub p_value: Option<f64>,
    pub is_significant: bool,
}

struct Judged {
    /// Each side's overall estimates.
    sides: Vec<Vec<Estimate>>,
    shared_frames: usize,
    unlike: Vec<String>,
    checks: Checks,
}

impl RankRequest<'_> {
    pub fn rank(&self, lake: &Lake) -> Result<Leaderboard> {
        Settings { bootstrap: self.bootstrap, ..Settings::default() }.check()?;
        if let Some(name) = self.sides.iter().map(|(name, _)| name).duplicates().next() {
            bail!("`{name}` is given twice");
        }
        let last: Summary = self.sides.last().context("there is nothing to rank")?.1.details()?;
        let definitions = last.settings.definitions();
        self.metric.map(|name| ranking_metric(name, &definitions)).transpose()?;
        let Judged { sides, shared_frames, mut unlike, checks } = self.judge_on_shared_frames(lake)?;
        let has_all = |name: &&str| sides.iter().all(|side| value_of(side, name).is_some());
        let name = self.metric.or(DEFAULT_METRICS.into_iter().find(has_all)).unwrap_or(DEFAULT_METRICS[0]);
        let (index, definition) = ranking_metric(name, &definitions)?;

        let mut ranked = Vec::new();
        for ((name, _), metrics) in self.sides.iter().zip(&sides) {
            let estimate =
                metrics.get(index).cloned().unwrap_or_else(|| Estimate::undefined("it has no findings"));
            let value = estimate.value.with_context(|| {
                let why = estimate.why_undefined.as_deref().unwrap_or_default();
                format!("`{name}` has no {}: {why}. Choose another metric with --rank-by", definition.name)
            })?;
            if value_of(metrics, "specificity").is_some_and(|specificity| specificity < LEAST_SPECIFICITY) {
                let flood = format!("`{name}` alerts on most normal frames");
                ensure!(
                    definition.subject != Subject::FalseAlarms,
                    "{flood}, so {} cannot rank it",
                    definition.name
                );
                unlike.push(flood);
            }
            let merit = if definition.better == Better::Lower { -value } else { value };
            ranked.push((merit, *name, estimate, metrics));
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pairs = ranked.iter().map(|(_, name, estimate, _)| (*name, estimate)).tuple_combinations();
        let mut pairs = pairs.map(|(ahead, behind)| PairTest::new(ahead, behind, definition)).collect_vec();
        correct_by_holm(&mut pairs);
        if definition.subject == Subject::FalseAlarms {
            let (index, _) = ranking_metric("specificity", &definitions)?;
            for (pair, (ahead, behind)) in pairs.iter_mut().zip(ranked.iter().tuple_combinations()) {
                // Alarms merge into a few long ones as a model alerts on more.
                let change = ahead.3[index].minus(&behind.3[index], true).interval();
                pair.is_significant &= change.is_none_or(|[_, high]| high >= 0.0);
            }
        }

        let significant = |is_it: &dyn Fn(&PairTest) -> bool| {
            pairs.iter().filter(|pair| pair.is_significant && is_it(pair)).count()
        };
        let entries = ranked.iter().map(|(merit, name, estimate, metrics)| {
            let Metric { value: own, low, high, .. } = Metric::new(&definition.name, estimate);
            Entry {
                rank: 1 + ranked.iter().filter(|other| other.0 > *merit).count(),
                name: name.to_string(),
                value: own.unwrap_or_default(),
                low,
                high,
                best_rank: 1 + significant(&|pair| pair.behind == *name),
                worst_rank: ranked.len() - significant(&|pair| pair.ahead == *name),
                lesions_found: value_of(metrics, "lesions_found"),
                specificity: value_of(metrics, "specificity"),
                lesions: value_of(metrics, "lesions"),
                false_events_per_video: value_of(metrics, "false_events_per_video"),
            }
        });
        Ok(Leaderboard {
            metric: definition.name.clone(),
            shared_frames,
            entries: entries.collect(),
            pairs,
            unlike,
            checks,
        })
    }

    /// All go by the last side's rule for what a lesion is.
    fn judge_on_shared_frames(&self, lake: &Lake) -> Result<Judged> {
        let Self { bootstrap, seed, accepts_partial_videos, .. } = *self;
        let repeats: Vec<_> = self.sides.iter().map(|(_, side)| repeats_of(lake, side)).try_collect()?;
        let names = self
            .sides
            .iter()
            .zip(&repeats)
            .flat_map(|((name, _), repeats)| vec![name; repeats.len()])
            .collect_vec();
        let loaded = Loaded::all(lake, &repeats.iter().flatten().collect_vec(), self.split)?;
        let (mut common, first) = (loaded[0].parts.clone(), loaded[0].settings.clone());
        let (mut rule, mut shared_frames) = (first.clone(), 0);
        for (name, Loaded { parts, settings, .. }) in names.iter().zip(&loaded).skip(1) {
            let SharedFrames { sides: [kept, _], labelled_frames, .. } =
                SharedFrames::new([common, parts.clone()], [first.roles(), settings.roles()])?;
            ensure!(labelled_frames > 0, "`{name}` shares no labelled frame with the evaluations before it");
            (common, shared_frames, rule) = (kept, labelled_frames, settings.clone());
        }
        let rule = Settings {
            bootstrap,
            seed,
            confidence: 1.0 - SIGNIFICANCE,
            by: Vec::new(),
            accepts_partial_videos,
            min_iou: loaded.iter().rev().find_map(|side| side.settings.min_iou),
            ..rule
        };
        let mut judged =
            Judged { sides: Vec::new(), shared_frames, unlike: Vec::new(), checks: Checks::default() };
        let mut of_side = Vec::new();
        for (name, Loaded { parts, settings, .. }) in names.iter().zip(loaded) {
            judged.checks.extend(parts.checks.prefixed(&format!("in `{name}`, ")));
            if parts.overview.frames > common.overview.frames {
                let frames = text::count(parts.overview.frames - common.overview.frames, "frame");
                let lesions =
                    text::count(Overlap::of([&parts, &common], settings.roles())?.lacking_lesions, "lesion");
                judged.unlike.push(format!(
                    "left out of `{name}`, since another side lacks them: {frames}, with {lesions}"
                ));
            }
            if rule.min_iou.is_some() && settings.min_iou.is_none() {
                judged.unlike.push(format!("`{name}` has no boxes, so its alerts count wherever it looks"));
            }
            let own_rule = rule.for_model_of(&settings);
            let SharedFrames { sides: [parts, _], checks, .. } = SharedFrames::new(
                [parts.locate(&own_rule)?, common.clone()],
                [settings.roles(), first.roles()],
            )?;
            if checks.iter().any(|check| check.level > Level::Note) {
                judged.unlike.push(format!(
                    "`{name}` has other labels than `{}`, and is judged by its own",
                    self.sides[0].0
                ));
            }
            of_side.push(judge(&parts, &own_rule, Wanted::Summary)?);
            if of_side.len() == repeats[judged.sides.len()].len() {
                judged.sides.push(Evaluation::over_repeats(mem::take(&mut of_side))?.overall);
            }
        }
        judged.unlike.dedup();
        Ok(judged)
    }
}

fn ranking_metric<'a>(name: &str, definitions: &'a [Definition]) -> Result<(usize, &'a Definition)> {
    let metrics = || definitions.iter().enumerate().filter(|(_, metric)| metric.better != Better::Neither);
    metrics().find(|(_, metric)| metric.name == name).with_context(|| {
        format!(
            "`{name}` cannot rank models. {}",
            text::suggest(name, metrics().map(|(_, metric)| &metric.name))
        )
    })
}

/// Of a metric of the catalog that is no mean over findings. Those come first in any evaluation.
fn value_of(estimates: &[Estimate], metric: &str) -> Option<f64> {
    DEFINITIONS.iter().zip(estimates).find(|(definition, _)| definition.name == metric)?.1.value
}

impl PairTest {
    /// The p-value is that of a normal distribution with the interval's reach towards zero.
    fn new(ahead: (&str, &Estimate), behind: (&str, &Estimate), definition: &Definition) -> Self {
        let Metric { value, low, high, .. } = Metric::new(&definition.name, &ahead.1.minus(behind.1, true));
        let delta = value.unwrap_or_default();
        let p_value = if delta > 0.0 { low } else { high }.map(|end| match delta {
            0.0 => 1.0,
            _ => erfc(
                normal_reach(SIGNIFICANCE / 2.0) * (delta / (delta - end)).abs() / std::f64::consts::SQRT_2,
            ),
        });
        Self {
            ahead: ahead.0.to_owned(),
            behind: behind.0.to_owned(),
            delta,
            low,
            high,
            p_value,
            is_significant: false,
        }
    }
}

fn correct_by_holm(pairs: &mut [PairTest]) {
    let count = pairs.len();
    let tested = pairs.iter_mut().filter_map(|pair| Some((pair.p_value?, pair)));
    let mut highest: f64 = 0.0;
    for (place, (p_value, pair)) in tested.sorted_by(|a, b| a.0.total_cmp(&b.0)).enumerate() {
        highest = highest.max((count - place) as f64 * p_value).min(1.0);
        (pair.p_value, pair.is_significant) = (Some(highest), highest < SIGNIFICANCE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holm_multiplies_by_the_tests_that_are_left_and_keeps_the_order() {
        let pair = |p_value| PairTest {
            ahead: String::new(),
            behind: String::new(),
            delta: 1.0,
            low: None,
            high: None,
            p_value: Some(p_value),
            is_significant: false,
        };
        let mut pairs = [0.04, 0.0078125, 0.03125].map(pair);
        correct_by_holm(&mut pairs);
        assert_eq!(
            pairs.map(|pair| (pair.p_value.unwrap(), pair.is_significant)),
            [(0.0625, false), (0.0234375, true), (0.0625, false)]
        );
    }
}
