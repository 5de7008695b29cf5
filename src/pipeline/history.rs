//! The verdicts on a series of releases. New ones are stored with all those before them.

use std::collections::HashMap;

use anyhow::Result;
use endolake_frames::{Code, kind};
use endolake_io::text;
use endolake_lake::{Lake, Recipe};
use endolake_metrics::Summary;
use endolake_metrics::compare::{Outcome, Side};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::grid::Arrival;
use crate::verdicts::Record;

const LOGIC: &str = "2";
const TREND_METRICS: [&str; 6] =
    ["auroc", "lesion_sensitivity", "false_alarms_per_video", "tji_mean", "vrbi_mean", "ece"];

/// A manifest's details are a list of these.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub record: Record,
    #[serde(flatten)]
    pub pair: Pair,
    /// The release came with these scores, and was not merely judged again. So did the first entry of every name.
    #[serde(default)]
    is_arrival: bool,
    metrics: Map<String, Value>,
}

/// What was judged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pair {
    pub dataset: String,
    pub model: String,
}

impl Entry {
    pub fn new(record: Record, pair: Pair, is_arrival: bool, summary: &Summary) -> Self {
        let value =
            |name: &str| (name.to_owned(), json!(summary.metric(name).and_then(|metric| metric.value)));
        let share = |frames: usize| frames as f64 / summary.counts.frames as f64;
        let mut metrics = Map::from_iter(TREND_METRICS.map(value));
        metrics.insert("alert_share".to_owned(), json!(share(summary.counts.alerts)));
        metrics.insert("ood_share".to_owned(), json!(summary.counts.flagged_ood.map(share)));
        Self { record, pair, is_arrival, metrics }
    }

    fn side(&self) -> &Side {
        &self.record.evaluation
    }

    pub fn outcome(&self) -> Outcome {
        self.record.verdict.outcome()
    }

    /// A release that had no gates stopped nothing, and so went into use.
    fn went_through(&self) -> bool {
        !self.outcome().stops_a_release()
    }

    fn row(&self, sequence: usize) -> Value {
        let Self { record, pair, .. } = self;
        let mut row = json!({
            "sequence": sequence, "judged_at": record.judged_at, "evaluation": record.evaluation.name,
            "artifact": record.evaluation.artifact, "dataset": pair.dataset, "model": pair.model,
            "baseline": record.baseline_reference(), "verdict": self.outcome(), "passed": self.outcome().passed(),
            "failed_gates": record.failed_gates(),
        });
        self.metrics.iter().for_each(|(name, value)| row[name] = value.clone());
        row
    }
}

/// The earlier releases that a release is held to.
#[derive(Default)]
pub struct Predecessors {
    /// The last that passed on the same data, or else with the same model, or else at all.
    pub last: Option<Side>,
    /// The first of those.
    pub first: Option<Side>,
    /// The first that passed on any data.
    pub very_first: Option<Side>,
}

pub struct History {
    series: String,
    /// The id of the stored artifact.
    latest: Option<String>,
    entries: Vec<Entry>,
    /// How many of the entries that artifact has.
    stored: usize,
    /// A later version was damaged, so releases may have passed that it does not know of.
    pub is_incomplete: bool,
}

impl History {
    pub fn open(lake: &Lake, series: &str) -> Result<Self> {
        let latest = lake.latest_whole_where(kind::HISTORY, series, |_| true)?;
        let entries: Vec<_> =
            latest.as_ref().map(|artifact| artifact.details()).transpose()?.unwrap_or_default();
        Ok(Self {
            series: series.to_owned(),
            latest: latest.map(|artifact| artifact.id),
            stored: entries.len(),
            is_incomplete: lake.is_latest_damaged(kind::HISTORY, series)?,
            entries,
        })
    }

    /// A damaged version is no loss if this run judges again, among `evaluated`, all that it may have held.
    pub fn complete_with(&mut self, lake: &Lake, evaluated: &[&str]) -> Result<()> {
        if !self.is_incomplete {
            return Ok(());
        }
        let is_of_series = |name: &&String| name.split(',').next() == self.series.split(',').next();
        let is_known = |id: &str| {
            evaluated.contains(&id) || self.entries.iter().any(|entry| entry.side().artifact == id)
        };
        for name in lake.names(kind::EVALUATION)?.iter().filter(is_of_series) {
            if !lake.history(kind::EVALUATION, name)?.iter().all(|version| is_known(&version.artifact)) {
                return Ok(());
            }
        }
        self.is_incomplete = false;
        Ok(())
    }

    /// The latest entry under an evaluation's name.
    pub fn on(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.side().name == name)
    }

    /// Whether an earlier run judged an evaluation of this name.
    pub fn knew(&self, name: &str) -> bool {
        self.entries[..self.stored].iter().any(|entry| entry.side().name == name)
    }

    /// Whether a release has a verdict from after its file was written.
    pub fn has_judged(&self, release: &Arrival) -> bool {
        let written_at = text::time(release.modified);
        let is_of_it =
            |entry: &&Entry| entry.side().name.split(',').nth(release.position) == Some(&release.label);
        self.entries.iter().filter(is_of_it).any(|entry| entry.record.judged_at >= written_at)
    }

    /// For each entry, the index of the one with which its scores arrived.
    fn arrivals(&self) -> Vec<usize> {
        let mut latest = HashMap::new();
        let arrival = |(index, entry): (usize, &Entry)| {
            // In a series with no releases, each new evaluation takes the place of the one before.
            let is_new = entry.is_arrival || entry.side().name == self.series;
            *latest
                .entry(entry.side().name.clone())
                .and_modify(|known| *known = if is_new { index } else { *known })
                .or_insert(index)
        };
        self.entries.iter().enumerate().map(arrival).collect()
    }

    /// When the latest scores of an evaluation arrived, as a place in the series.
    pub fn arrival_of(&self, name: &str) -> Option<usize> {
        Some(self.arrivals()[self.entries.iter().rposition(|entry| entry.side().name == name)?])
    }

    pub fn last_arrival<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        let latest_first = self.arrivals().into_iter().sorted().rev();
        latest_first
            .into_iter()
            .find_map(|index| names.iter().copied().find(|name| *name == self.entries[index].side().name))
    }

    /// The evaluations under a name that passed with no baseline, as the start of the series does.
    pub fn starts(&self, name: &str) -> impl Iterator<Item = &Side> {
        let starts =
            self.entries.iter().filter(|entry| entry.went_through() && entry.record.baseline.is_none());
        starts.map(Entry::side).filter(move |side| side.name == name)
    }

    /// A release that is judged again, as after a corrected label, is not held to its successors.
    pub fn predecessors(
        &self,
        lake: &Lake,
        candidate: &Side,
        pair: &Pair,
        is_arrival: bool,
    ) -> Result<Predecessors> {
        let own_arrival = self.arrival_of(&candidate.name).filter(|_| !is_arrival).unwrap_or(usize::MAX);
        let is_other = |side: &Side| {
            if candidate.name == self.series { side != candidate } else { side.name != candidate.name }
        };
        let is_fresh_start =
            |entry: &Entry| entry.went_through() && entry.record.verdict.accepted.contains(&Code::NoBaseline);
        let fresh_start = self.entries.iter().rposition(is_fresh_start).unwrap_or(0);
        let mut passed = Vec::new();
        for ((index, entry), arrival) in self.entries.iter().enumerate().zip(self.arrivals()) {
            // Accepting the loss of a baseline once settles it.
            let is_given_up =
                || anyhow::Ok(index < fresh_start && lake.stored(&entry.side().artifact)?.is_none());
            if entry.went_through() && is_other(entry.side()) && arrival < own_arrival && !is_given_up()? {
                passed.push((arrival, entry));
            }
        }
        // Those that fail today's gates serve only when there is no other.
        let still_passes = |entry: &Entry| {
            self.entries.iter().rfind(|later| later.side() == entry.side()).is_some_and(Entry::went_through)
        };
        if passed.iter().any(|(_, entry)| still_passes(entry)) {
            passed.retain(|(_, entry)| still_passes(entry));
        }
        // Of several verdicts on one release, the latest has today's alert rule.
        let first_of = |entries: &[(usize, &Entry)]| {
            entries.iter().rev().min_by_key(|(arrival, _)| *arrival).map(|(_, entry)| entry.side().clone())
        };
        let nearness = |entry: &Entry| {
            if entry.pair.dataset == pair.dataset { 2 } else { u8::from(entry.pair.model == pair.model) }
        };
        let nearest = passed.iter().copied().max_set_by_key(|(_, entry)| nearness(entry));
        Ok(Predecessors {
            last: nearest.iter().max_by_key(|(arrival, _)| *arrival).map(|(_, entry)| entry.side().clone()),
            first: first_of(&nearest),
            very_first: first_of(&passed),
        })
    }

    /// The last that passed with the same model on other data, of those that arrived before the evaluation `name`.
    pub fn on_earlier_data(&self, name: &str, pair: &Pair) -> Option<&Side> {
        let own_arrival = self.arrival_of(name).unwrap_or(usize::MAX);
        let is_candidate = |(entry, arrival): &(&Entry, usize)| {
            *arrival < own_arrival
                && entry.went_through()
                && entry.pair.model == pair.model
                && entry.pair.dataset != pair.dataset
        };
        let candidates = self.entries.iter().zip(self.arrivals()).filter(is_candidate);
        candidates.max_by_key(|(_, arrival)| *arrival).map(|(entry, _)| entry.side())
    }

    pub fn add(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    /// The rows of the `history` table.
    pub fn rows(&self) -> Vec<Value> {
        self.entries.iter().zip(1..).map(|(entry, sequence)| entry.row(sequence)).collect()
    }

    /// No later run comes back to a stored verdict, so this is the last thing that a run does.
    pub fn store(self, lake: &Lake) -> Result<()> {
        let new = &self.entries[self.stored..];
        let Some(newest) = new.last() else { return Ok(()) };
        // Storing it would hide the damage from the next run, though the user has not yet accepted it.
        let lacks_baseline =
            |entry: &Entry| entry.record.verdict.open_checks().any(|check| check.code == Code::NoBaseline);
        if self.is_incomplete && new.iter().any(lacks_baseline) {
            return Ok(());
        }
        let verdicts = new.iter().map(|entry| entry.record.identity()).collect_vec();
        let mut recipe = Recipe::new(kind::HISTORY, LOGIC)
            .input("evaluation", &newest.side().artifact)
            .settings(&json!({"series": self.series, "verdicts": verdicts}))?;
        if let Some(latest) = &self.latest {
            recipe = recipe.input("earlier", latest);
        }
        let built = lake.build(recipe, |draft| {
            draft.write_rows("history", self.rows())?;
            Ok(&self.entries)
        })?;
        lake.set_name(&self.series, &built.artifact)
    }
}
