//! What a fit learnt from, so that it is judged on predictions of that kind, and never on the same ones.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use arrow::datatypes::ToByteSlice;
use endolake_frames::{Check, Checks, Code, ScoreColumn, Scored};
use endolake_io::file_types::{VIDEOS, has_extension};
use endolake_io::hash::{sha256, sha256_of_written};
use endolake_io::text;
use endolake_lake::{Artifact, Draft, Lake};
use endolake_metrics::parts::Question;
use endolake_metrics::{Feed, Parts, Ranking};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::Digest;

const FILE: &str = "origin.json";
/// Two videos may well have the same few scores.
const FEWEST_TELLING_SCORES: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// Each with a hash of its scores, where they tell it from any other.
    videos: BTreeMap<String, Option<String>>,
    stills: BTreeSet<String>,
    patients: BTreeSet<String>,
    /// Of all scores, in no order.
    all_scores: Option<String>,
    has_stills: bool,
    has_hard_labels: bool,
}

fn telling_hash(scores: &[f64]) -> Option<String> {
    let mut distinct = scores.iter().map(|score| score.to_bits()).unique();
    distinct.nth(FEWEST_TELLING_SCORES).map(|_| sha256(scores.to_byte_slice()))
}

/// The key that a table with no keys gives a row.
fn is_row_number(key: &str) -> bool {
    key.strip_prefix("row ").is_some_and(|number| number.parse::<usize>().is_ok())
}

/// Those of `judged` that are among `known`, however a program writes them: `P1` or `p1`, `01` or `1.0`, `v` or `v.mp4`.
fn respelt<'a>(
    known: impl IntoIterator<Item = &'a String>,
    judged: impl IntoIterator<Item = &'a String>,
) -> Vec<&'a String> {
    let plain = |name: &str| {
        let stem = name.rsplit_once('.').filter(|(_, ending)| *ending == "0" || has_extension(name, VIDEOS));
        stem.map_or(name, |(stem, _)| stem).trim_start_matches('0').to_lowercase()
    };
    let known: BTreeSet<String> = known.into_iter().map(|name| plain(name)).collect();
    judged.into_iter().filter(|name| known.contains(&plain(name))).collect()
}

/// Asks for the hash of each video's scores, and for the keys of the stills.
#[derive(Clone, Serialize, Deserialize)]
pub struct HashScores;

impl Question for HashScores {
    const NAME: &str = "Hashing the scores";
    type Answer = (Vec<(String, Option<String>)>, Vec<String>);

    fn ask(&self, scored: &Scored) -> Self::Answer {
        let videos = scored.videos().map(|(id, rows)| (id.to_owned(), telling_hash(&scored.p_lesion[rows])));
        (videos.collect(), scored.still_keys.iter().filter(|key| !is_row_number(key)).cloned().collect())
    }
}

/// The [`telling_hash`] of all the scores, the lowest first.
fn hash_in_order(parts: &Parts) -> Result<Option<String>> {
    let pieces = parts.with_rows().map(|(part, ..)| part).collect_vec();
    let read = |piece: usize, feed: Feed| {
        pieces[piece]
            .with_scores(&ScoreColumn::Probability, &parts.workspace.scratch, |scores| feed(scores, 0))
    };
    let mut distinct = 0;
    let hash = sha256_of_written(|hasher| {
        Ranking { pieces: pieces.len(), count: parts.overview.frames, read: &read }.walk(
            |score| -score,
            |slices| {
                distinct += slices.iter().flatten().map(|frames| frames.score).dedup().count();
                let scores = slices
                    .iter()
                    .flatten()
                    .flat_map(|frames| std::iter::repeat_n(0.0 - frames.score, frames.count as usize));
                scores.for_each(|score| hasher.update(score.to_ne_bytes()));
            },
        )
    })?;
    Ok((distinct > FEWEST_TELLING_SCORES).then_some(hash))
}

impl Origin {
    /// `fitted` is the origin that this one will be checked against. The hash of all scores is needed only beside stills.
    pub fn of(parts: &Parts, fitted: Option<&Self>) -> Result<Self> {
        let (videos, stills): (Vec<_>, Vec<_>) = parts.ask(HashScores)?.into_iter().unzip();
        let has_stills = !parts.overview.stills.is_empty();
        Ok(Self {
            videos: videos.into_iter().flatten().collect(),
            stills: stills.into_iter().flatten().collect(),
            patients: parts.overview.patients.clone(),
            all_scores: if has_stills || fitted.is_none_or(|fitted| fitted.has_stills) {
                hash_in_order(parts)?
            } else {
                None
            },
            has_stills,
            has_hard_labels: parts.overview.scores.has_hard_labels,
        })
    }

    pub fn write(&self, draft: &mut Draft) -> Result<()> {
        draft.write_blob(FILE, &serde_json::to_vec(self)?)
    }

    pub fn read(lake: &Lake, fit: &Artifact) -> Result<Self> {
        Ok(serde_json::from_slice(&lake.read_blob(fit, FILE)?)?)
    }

    pub fn videos_and_stills(&self) -> [BTreeSet<String>; 2] {
        [self.videos.keys().cloned().collect(), self.stills.clone()]
    }

    /// Refuses shared videos and stills. Returns checks on lesser overlaps.
    pub fn check_apart_from(&self, judged: &Self) -> Result<Checks> {
        let videos = judged.videos.keys().filter(|video| self.videos.contains_key(*video)).collect_vec();
        for (noun, shared) in
            [("video", videos), ("still", self.stills.intersection(&judged.stills).collect())]
        {
            if let Some(first) = shared.first() {
                bail!(
                    "the fit learnt from {} of these, such as `{first}`, and cannot be judged on them; fit on validation \
                     frames alone. If different {noun}s share a name, give each its own",
                    text::count(shared.len(), noun)
                );
            }
        }
        // Rows with no keys, and frames that one side took for stills, have no name to tell them by.
        let is_same_file = self.all_scores.is_some() && self.all_scores == judged.all_scores;
        ensure!(
            !is_same_file || !(self.has_stills || judged.has_stills),
            "the fit learnt from these very scores, and cannot be judged on them"
        );
        let kind = |origin: &Self| if origin.has_hard_labels { "hard labels" } else { "scores" };
        ensure!(
            kind(self) == kind(judged),
            "the fit learnt from {}, and these predictions are {}",
            kind(self),
            kind(judged)
        );
        let hashes: BTreeSet<_> = self.videos.values().flatten().collect();
        let renamed =
            judged.videos.iter().find(|(_, hash)| hash.as_ref().is_some_and(|hash| hashes.contains(hash)));
        let patients = respelt(&self.patients, &judged.patients).len();
        let leaks = [
            respelt(self.videos.keys(), judged.videos.keys())
                .first()
                .map(|video| format!("leakage: `{video}` is named like a video that the fit learnt from")),
            renamed.map(|(video, _)| {
                format!("leakage: `{video}` has the very scores of a video that the fit learnt from")
            }),
            (patients > 0).then(|| {
                format!("leakage: the fit learnt from {} of those judged", text::count(patients, "patient"))
            }),
        ];
        Ok(leaks
            .into_iter()
            .flatten()
            .map(|seen| Check::block(Code::Leakage, seen, "fit on other patients than those judged"))
            .collect())
    }
}
