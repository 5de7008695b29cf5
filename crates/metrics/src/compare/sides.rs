//! Loads stored evaluations to be judged again: on one split, by one rule, and perhaps by the other side's labels.

use std::collections::HashMap;

use anyhow::{Context, Result};
use endolake_frames::{
    ABSENT, Accounting, Check, ClassRoles, Code, DictionaryBuilder, Frame, LESION_ID, MissingLabels, Scored,
    Silence, TEST,
};
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;

use super::shared::shared_rows;
use super::{Gate, true_boxes};
use crate::checks::training_rows;
use crate::evaluation::{Evaluation, judge};
use crate::study::Wanted;
use crate::summary::Opening;
use crate::tables::{StoredFrames, group_videos, repeats_of};
use crate::{DEFAULT_DRAWS, EVERY_SPLIT, Parts, Selection, Settings, Summary, logic_version};

/// The checks that are about a side's labels, and so end when it takes the other side's.
const OF_LABELS: [Code; 4] =
    [Code::UnmatchedLabels, Code::UnscoredVideos, Code::UnscoredFrames, Code::Readers];

/// A stored evaluation's frames and settings.
pub struct Loaded {
    pub parts: Parts,
    pub settings: Settings,
    /// Whether these are all the frames that were stored, with the labels that they had.
    is_as_stored: bool,
}

impl Loaded {
    /// Each evaluation with the same videos in the same part. Takes `split`, or else `test` where there are several splits.
    pub fn all(lake: &Lake, evaluations: &[&Artifact], split: Option<&str>) -> Result<Vec<Self>> {
        let sides = load_alike(lake, evaluations)?;
        sides.into_iter().map(|(parts, settings)| Self::select(parts, settings, split)).collect()
    }

    pub fn pair(lake: &Lake, evaluations: [&Artifact; 2], split: Option<&str>) -> Result<[Self; 2]> {
        Self::all(lake, &evaluations, split)?.into_iter().collect_array().context("two were loaded")
    }

    fn select(parts: Parts, settings: Settings, split: Option<&str>) -> Result<Self> {
        let (rows, stale) = (parts.overview.frames, training_rows(&parts.overview));
        let mut parts =
            Selection { split: split.map(str::to_owned), ..Selection::default() }.apply(parts, TEST)?;
        let is_as_stored = parts.overview.frames == rows;
        let is_stale = |check: &Check| {
            stale.as_ref().is_some_and(|stale| (&stale.seen, stale.level) == (&check.seen, check.level))
        };
        if !is_as_stored && parts.checks.iter().any(is_stale) {
            parts.checks.retain(|check| !is_stale(check));
            parts.checks.extend(training_rows(&parts.overview));
        }
        Ok(Self { parts, settings, is_as_stored })
    }

    /// Gives these scores another side's labels and classes. `silence` says what becomes of the frames that they lack.
    pub fn with_labels_of(self, other: &Self, silence: Silence) -> Result<Self> {
        let settings = Settings {
            normal: other.settings.normal.clone(),
            lesion: other.settings.lesion.clone(),
            ..self.settings
        };
        // The lesion ids will be the other side's too.
        let accounting = Accounting {
            has_overlapping_ids: other.parts.overview.has_overlapping_ids,
            ..self.parts.overview.accounting(silence)
        };
        let relabel = |scored, theirs: &Scored| relabelled(scored, theirs, settings.roles(), accounting);
        let mut parts = self.parts.change_beside(&other.parts, relabel)?.locate(&settings)?;
        parts.checks.retain(|check| !OF_LABELS.contains(&check.code));
        Ok(Self { parts, settings, is_as_stored: false })
    }
}

fn load_alike(lake: &Lake, evaluations: &[&Artifact]) -> Result<Vec<(Parts, Settings)>> {
    let stored: Vec<_> =
        evaluations.iter().map(|evaluation| StoredFrames::open(lake, evaluation)).try_collect()?;
    let groups = group_videos(&stored);
    stored.iter().map(|side| side.load(&groups)).collect()
}

fn relabelled(
    mut scored: Scored,
    theirs: &Scored,
    roles: ClassRoles,
    accounting: Accounting,
) -> Result<Scored> {
    let (mut labels, mut ids) =
        (DictionaryBuilder::<Vec<String>>::default(), DictionaryBuilder::<String>::default());
    (labels.codes, ids.codes) = (vec![ABSENT; scored.len()], vec![ABSENT; scored.len()]);

    // Their label runs come first, and reach the frames that they did not score.
    let videos: HashMap<_, _> = scored.videos().collect();
    let mut missing =
        MissingLabels { are_apart: theirs.unscored.labels_are_apart, ..MissingLabels::default() };
    for run in &theirs.unscored.label_runs {
        let rows = videos.get(&*run.video_id).cloned().unwrap_or_default();
        let numbers = &scored.frame_number[rows.clone()];
        let inside = numbers.partition_point(|number| *number < run.first_frame)
            ..numbers.partition_point(|number| *number <= run.last_frame);
        for row in inside.map(|index| rows.start + index) {
            let all = labels.value(labels.codes[row]).into_iter().flatten().chain(&run.labels);
            labels.codes[row] = labels.code(&all.cloned().sorted().dedup().collect_vec());
            ids.codes[row] = run.lesion_id.as_ref().map_or(ids.codes[row], |id| ids.code(id));
        }
    }
    let (their_ids, [own_rows, their_rows]) = (theirs.attribute(LESION_ID), shared_rows([&scored, theirs]));
    let label_codes = theirs.labels.values().iter().map(|set| labels.code(set)).collect_vec();
    let mut is_shared = vec![false; theirs.len()];
    let pairs = own_rows.into_iter().zip(their_rows).collect_vec();
    true_boxes::take_from(&mut scored, theirs, &pairs);
    for (row, their_row) in pairs {
        labels.codes[row] =
            label_codes.get(theirs.labels.codes()[their_row] as usize).copied().unwrap_or(ABSENT);
        ids.codes[row] = their_ids.and_then(|ids| ids.get(their_row)).map_or(ABSENT, |id| ids.code(id));
        is_shared[their_row] = true;
    }
    (0..theirs.len()).filter(|&row| !is_shared[row]).for_each(|row| missing.push_row(theirs, row));
    for run in theirs.unscored.label_runs.iter().filter(|run| run.step == 1 || !run.has_score) {
        let frame = Frame {
            video_id: Some(run.video_id.clone()),
            frame_number: Some(run.first_frame),
            labels: run.labels.clone(),
            attributes: run.lesion_id.iter().map(|id| (LESION_ID.to_owned(), id.clone())).collect(),
            ..Frame::default()
        };
        missing.push(frame, Some(run.last_frame));
    }

    scored.labels = labels.finish().sorted();
    scored.attributes.retain(|(name, _)| name != LESION_ID);
    scored.attributes.extend(their_ids.map(|_| (LESION_ID.to_owned(), ids.finish())));
    Ok(scored.account_for(missing, roles, accounting)?.0)
}

/// How a stored evaluation is judged by gates that need no baseline.
#[derive(Clone, Copy)]
pub struct Rejudging<'a> {
    pub gates: &'a [Gate],
    pub accept: &'a [Code],
    pub split: Option<&'a str>,
    /// Another evaluation, whose labels it takes.
    pub labels_of: Option<&'a Artifact>,
}

impl<'a> Rejudging<'a> {
    /// On all its frames, and by its own labels.
    pub fn as_stored(gates: &'a [Gate], accept: &'a [Code]) -> Self {
        Self { gates, accept, split: Some(EVERY_SPLIT), labels_of: None }
    }

    /// The stored summary if that serves, and otherwise one that is worked out again from the stored frames.
    pub fn summary(self, lake: &Lake, evaluation: &Artifact) -> Result<Summary> {
        let summary = Summary::read(lake, evaluation)?;
        self.gates.iter().try_for_each(|gate| gate.check_metric(&summary.settings))?;
        let own = self.gates.iter().filter(|gate| !gate.needs_baseline()).cloned().collect_vec();
        let accepts_partial_videos = self.accept.contains(&Code::PartialVideos);
        let lacks_draws = summary.settings.bootstrap < DEFAULT_DRAWS && own.iter().any(Gate::is_on_interval);
        let serves = evaluation.recipe.logic == logic_version()
            && own.iter().all(|gate| gate.has_its_groups_in(&summary))
            && !lacks_draws
            && (summary.settings.accepts_partial_videos || !accepts_partial_videos);
        if summary.metrics.is_empty()
            || (serves && self.split == Some(EVERY_SPLIT) && self.labels_of.is_none())
        {
            return Ok(summary);
        }
        let load = |repeat: &Artifact| match self.labels_of {
            Some(other) => Loaded::pair(lake, [repeat, &repeats_of(lake, other)?[0]], self.split)
                .and_then(|[own, other]| own.with_labels_of(&other, Silence::Lesions)),
            None => Ok(Loaded::all(lake, &[repeat], self.split)?.remove(0)),
        };
        let sides: Vec<_> = repeats_of(lake, evaluation)?.iter().map(load).try_collect()?;
        if serves && sides[0].is_as_stored {
            return Ok(summary);
        }
        // Stress tests cannot be judged again without their pictures, so they hold only for what was stored.
        let stress = if sides[0].is_as_stored && !lacks_draws { summary.stress } else { Vec::new() };
        let again = summary_of(sides, |settings| {
            let bootstrap = if lacks_draws { DEFAULT_DRAWS } else { settings.bootstrap };
            Settings { by: Vec::new(), bootstrap, accepts_partial_videos, ..settings }.with_groups_of(&own)
        })?;
        Ok(Summary { repeats: summary.repeats, stress, ..again })
    }
}

/// Of one evaluation, or of the mean of its repeats. `change` gives each its settings.
pub fn summary_of(repeats: Vec<Loaded>, change: impl Fn(Settings) -> Settings) -> Result<Summary> {
    let judged =
        repeats.iter().map(|repeat| judge(&repeat.parts, &change(repeat.settings.clone()), Wanted::Summary));
    let mean = Evaluation::over_repeats(judged.try_collect()?)?;
    let mut parts = repeats[0].parts.clone();
    parts.checks.extend(repeats.iter().flat_map(|repeat| repeat.parts.checks.iter().cloned()));
    let summary = Opening::new(&parts, &mean.study).complete(&mean);
    Ok(if repeats.len() > 1 { summary.without_what_has_no_mean() } else { summary })
}

/// Whether two evaluations are of one model's scores, whatever their labels and settings.
pub fn have_same_scores(lake: &Lake, sides: [&Artifact; 2]) -> Result<bool> {
    let [first, second] = sides.map(|side| side.recipe.inputs.get("model"));
    if sides[0].id == sides[1].id || first.is_some() {
        return Ok(first == second);
    }
    let [first, second] = sides.map(|side| repeats_of(lake, side));
    let loaded = load_alike(lake, &[&first?[0], &second?[0]])?;
    let by_part = Parts::visit_pairs([&loaded[0].0, &loaded[1].0], true, same_scores)?;
    Ok(by_part.contains(&Some(true)) && !by_part.contains(&Some(false)))
}

/// `None` if they share no frame.
fn same_scores(sides: [&Scored; 2]) -> Option<bool> {
    let [first_rows, second_rows] = shared_rows(sides);
    let are_equal = |a: &Vec<f64>, b: &Vec<f64>| {
        first_rows.iter().zip(&second_rows).all(|(first, second)| a[*first] == b[*second])
    };
    // A detector's judged scores depend on the labels.
    let [first, second] = sides.map(|side| match &side.shown {
        Some(shown) => (&shown.p_lesion, &shown.class_scores),
        None => (&side.p_lesion, &side.class_scores),
    });
    let are_equal = match first.1.as_ref().zip(second.1.as_ref()) {
        Some((a, b)) => {
            a.columns.len() == b.columns.len()
                && a.columns.iter().zip(&b.columns).all(|(a, b)| are_equal(a, b))
        }
        None => are_equal(first.0, second.0),
    };
    (!first_rows.is_empty()).then_some(are_equal)
}
