//! What a fit learnt from, so that it is judged on predictions of that kind, and never on the same ones.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use arrow::datatypes::ToByteSlice;
use endolake_frames::{Check, Checks, Code, Frame, Scored};
use endolake_io::file_types::{VIDEOS, has_extension};
use endolake_io::hash::sha256;
use endolake_io::text;
use endolake_lake::{Artifact, Draft, Lake};
use itertools::Itertools;
use rayon::slice::ParallelSliceMut;
use serde::{Deserialize, Serialize};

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

impl Origin {
    pub fn of(scored: &Scored) -> Self {
        let videos =
            scored.videos().map(|(id, rows)| (id.to_owned(), telling_hash(&scored.p_lesion[rows]))).collect();
        let patients = scored.patient.codes().iter().dedup().filter_map(|&code| scored.patient.value(code));
        let mut sorted = scored.p_lesion.clone();
        sorted.par_sort_unstable_by(f64::total_cmp);
        Self {
            videos,
            stills: scored.still_keys.iter().filter(|key| !is_row_number(key)).cloned().collect(),
            patients: patients.map(str::to_owned).collect(),
            all_scores: telling_hash(&sorted),
            has_stills: !scored.still_keys.is_empty(),
            has_hard_labels: scored.has_hard_labels,
        }
    }

    pub fn write(&self, draft: &mut Draft) -> Result<()> {
        draft.write_blob(FILE, &serde_json::to_vec(self)?)
    }

    pub fn read(lake: &Lake, fit: &Artifact) -> Result<Self> {
        Ok(serde_json::from_slice(&lake.read_blob(fit, FILE)?)?)
    }

    /// Whether the fit learnt from this frame's video, or from this still.
    pub fn has(&self, frame: &Frame) -> bool {
        frame
            .video_id
            .as_ref()
            .map_or_else(|| self.stills.contains(&frame.frame_key), |video| self.videos.contains_key(video))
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
