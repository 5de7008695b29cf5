//! Puts each frame into train, validation or test.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::balance::{Group, balance};
use super::video_of;
use crate::frames::{Frame, TEST, TRAIN, VALIDATION};
use crate::ingest::rows::split_name;
use crate::ingest::settings::{SplitBy, SplitSettings};
use crate::text;

const SPLITS: [&str; 3] = [TRAIN, VALIDATION, TEST];

/// `further_splits` are those given to a frame besides its own.
pub fn assign(
    frames: &mut [Frame],
    further_splits: &[(usize, String)],
    settings: &SplitSettings,
    warnings: &mut Vec<String>,
) -> Result<()> {
    if let Some(split) = &settings.all {
        frames.iter_mut().for_each(|frame| frame.split = Some(split_name(split)));
        return Ok(());
    }
    let has_splits = frames.iter().any(|frame| frame.split.is_some());
    let is_given = settings.by.map_or(has_splits || !settings.rename.is_empty(), |by| by == SplitBy::Given);
    let shares = settings.shares(is_given)?;
    if !is_given {
        return draw(frames.iter_mut().collect(), settings.by, shares, settings.seed);
    }

    ensure!(
        has_splits,
        "no split is given: use split files, a `split` column, or folders named train, validation and test"
    );
    if let Some((frame, other)) = further_splits.first() {
        let (key, split) = (&frames[*frame].frame_key, frames[*frame].split.as_deref().unwrap_or_default());
        bail!(
            "more than one split is given for {}, such as `{key}` in `{split}` and `{other}`. Mend that, or split by \
             video; `endolake audit` on the files lists what is shared",
            text::count(further_splits.len(), "frame")
        );
    }
    rename(frames, &settings.rename)?;
    let unsplit = frames.iter().filter(|frame| frame.split.is_none()).count();
    if unsplit > 0 {
        warnings.push(format!("no split is given for {}", text::count(unsplit, "frame")));
    }
    for (split, _) in SPLITS.into_iter().zip(shares).skip(1).filter(|(_, share)| *share > 0.0) {
        let is_in = |split| frames.iter().any(|frame| frame.split.as_deref() == Some(split));
        ensure!(
            is_in(TRAIN),
            "there is no train split to hold `{split}` out of; `rename` one, or split by video"
        );
        ensure!(
            !is_in(split),
            "a {split} split is given already; `rename` it, leave out its share, or split by video"
        );
    }
    if shares[0] == 1.0 {
        return Ok(());
    }
    draw(
        frames.iter_mut().filter(|frame| frame.split.as_deref() == Some(TRAIN)).collect(),
        None,
        shares,
        settings.seed,
    )
}

fn rename(frames: &mut [Frame], pairs: &[(String, String)]) -> Result<()> {
    let given: BTreeSet<String> = frames.iter().filter_map(|frame| frame.split.clone()).collect();
    let names: BTreeMap<String, String> =
        pairs.iter().map(|(old, new)| (split_name(old), split_name(new))).collect();
    if let Some(old) = names.keys().find(|old| !given.contains(*old)) {
        bail!("there is no split `{old}` to rename. {}", text::suggest(old, &given));
    }
    for split in frames.iter_mut().filter_map(|frame| frame.split.as_mut()) {
        if let Some(new) = names.get(split) {
            split.clone_from(new);
        }
    }
    Ok(())
}

/// A number in [0, 1) that depends on nothing else in the dataset.
fn lot(seed: u64, name: &str) -> f64 {
    let hash = Sha256::new_with_prefix(seed.to_le_bytes()).chain_update(name).finalize();
    f64::from(u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3]])) / 2f64.powi(32)
}

/// With no `by`, videos stay together, and so do a patient's where that is known.
fn draw(frames: Vec<&mut Frame>, by: Option<SplitBy>, shares: [f64; 3], seed: u64) -> Result<()> {
    let mut groups: BTreeMap<String, Vec<&mut Frame>> = BTreeMap::new();
    let mut singles: BTreeMap<Vec<String>, Vec<&mut Frame>> = BTreeMap::new();
    for frame in frames {
        let group = match (by, &frame.patient_id) {
            (Some(SplitBy::Frame), _) => None,
            (Some(SplitBy::Patient) | None, Some(patient)) => Some(format!("patient {patient}")),
            (Some(SplitBy::Patient), None) => {
                bail!(
                    "cannot split by patient: `{}` has none. Give a table with `patient_id`",
                    frame.frame_key
                )
            }
            _ => video_of(frame).map(|video| format!("video {video}")),
        };
        match group {
            Some(group) => groups.entry(group).or_default().push(frame),
            None => singles.entry(frame.labels.clone()).or_default().push(frame),
        }
    }
    singles.into_values().for_each(|class| draw_singles(class, shares, seed));

    let mut classes: BTreeMap<Option<&String>, usize> = BTreeMap::new();
    let mut counted = Vec::new();
    for (name, frames) in &groups {
        let mut counts = BTreeMap::new();
        for frame in frames {
            for class in frame.labels.iter().map(Some).chain(frame.labels.is_empty().then_some(None)) {
                let next = classes.len();
                *counts.entry(*classes.entry(class).or_insert(next)).or_default() += 1;
            }
        }
        counted.push(Group { lot: lot(seed, name), counts: counts.into_iter().collect() });
    }
    let splits = balance(&counted, classes.len(), shares);
    for (frames, split) in groups.into_values().zip(splits) {
        frames.into_iter().for_each(|frame| frame.split = Some(SPLITS[split].to_owned()));
    }
    Ok(())
}

/// ⌊share · n⌋ of a class each for test and validation, which gets at least one. Train keeps one too.
fn draw_singles(mut frames: Vec<&mut Frame>, shares: [f64; 3], seed: u64) {
    frames.sort_by_cached_key(|frame| lot(seed, &frame.frame_key).to_bits());
    let total = frames.len();
    let part = |share: f64| (share * total as f64 + 1e-9) as usize;
    let spare = total - usize::from(shares[0] > 0.0);
    let validation = part(shares[1]).max(usize::from(shares[1] > 0.0)).min(spare);
    let test = if shares[0] > 0.0 { part(shares[2]).min(spare - validation) } else { total - validation };
    for (rank, frame) in frames.into_iter().enumerate() {
        let split = match rank {
            _ if rank < test => TEST,
            _ if rank < test + validation => VALIDATION,
            _ => TRAIN,
        };
        frame.split = Some(split.to_owned());
    }
}
