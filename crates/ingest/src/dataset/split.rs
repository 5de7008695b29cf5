//! Puts each frame into train, validation or test.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use endolake_frames::{ABSENT, Checks, Dictionary, TEST, TRAIN, VALIDATION, split_name};
use endolake_io::text;
use sha2::{Digest, Sha256};

use super::balance::{Group, balance};
use super::frames::DatasetFrames;

use crate::settings::{SplitBy, SplitSettings};

const SPLITS: [&str; 3] = [TRAIN, VALIDATION, TEST];

/// `further_splits` are those given to a frame besides its own.
pub fn assign(
    frames: &mut DatasetFrames,
    further_splits: &[(usize, String)],
    settings: &SplitSettings,
    checks: &mut Checks,
) -> Result<()> {
    if let Some(split) = &settings.all {
        frames.splits = Dictionary::repeated(split_name(split), frames.table.len());
        return Ok(());
    }
    let has_splits = !frames.split_counts().is_empty();
    let is_given = settings.by.map_or(has_splits || !settings.rename.is_empty(), |by| by == SplitBy::Given);
    let shares = settings.shares(is_given)?;
    if !is_given {
        frames.splits = Dictionary::absent(frames.table.len());
        return draw(frames, None, settings.by, shares, settings.seed);
    }

    ensure!(
        has_splits,
        "no split is given: use split files, a `split` column, or folders named train, validation and test"
    );
    if let Some((row, other)) = further_splits.first() {
        let (key, split) = (frames.table.keys.key(*row), frames.splits.get(*row).unwrap_or_default());
        bail!(
            "more than one split is given for {}, such as `{key}` in `{split}` and `{other}`. Mend that, or split by \
             video; `endolake audit` on the files lists what is shared",
            text::count(further_splits.len(), "frame")
        );
    }
    rename(frames, &settings.rename)?;
    let given = frames.split_counts();
    let unsplit = frames.rows.len() - given.values().sum::<usize>();
    if unsplit > 0 {
        checks.note(format!("no split is given for {}", text::count(unsplit, "frame")));
    }
    for (split, _) in SPLITS.into_iter().zip(shares).skip(1).filter(|(_, share)| *share > 0.0) {
        ensure!(
            given.contains_key(TRAIN),
            "there is no train split to hold `{split}` out of; `rename` one, or split by video"
        );
        ensure!(
            !given.contains_key(split),
            "a {split} split is given already; `rename` it, leave out its share, or split by video"
        );
    }
    if shares[0] == 1.0 {
        return Ok(());
    }
    draw(frames, Some(TRAIN), None, shares, settings.seed)
}

fn rename(frames: &mut DatasetFrames, pairs: &[(String, String)]) -> Result<()> {
    let given = frames.split_counts();
    let names: BTreeMap<String, String> =
        pairs.iter().map(|(old, new)| (split_name(old), split_name(new))).collect();
    if let Some(old) = names.keys().find(|old| !given.contains_key(*old)) {
        bail!("there is no split `{old}` to rename. {}", text::suggest(old, given.keys()));
    }
    frames.splits = frames.splits.map(|split| Some(names.get(split).unwrap_or(split).clone()));
    Ok(())
}

/// A number in [0, 1) that depends on nothing else in the dataset.
fn lot(seed: u64, name: &str) -> f64 {
    let hash = Sha256::new_with_prefix(seed.to_le_bytes()).chain_update(name).finalize();
    f64::from(u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3]])) / 2f64.powi(32)
}

/// Draws splits for all frames, or for those of one split. With no `by`, a video stays together, and so do
/// a patient's videos where the patient is known.
fn draw(
    frames: &mut DatasetFrames,
    from: Option<&str>,
    by: Option<SplitBy>,
    shares: [f64; 3],
    seed: u64,
) -> Result<()> {
    let mut groups: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
    let mut singles_by_label: BTreeMap<Vec<&str>, Vec<usize>> = BTreeMap::new();
    for &row in frames.rows.iter().filter(|row| from.is_none() || frames.splits.get(**row) == from) {
        let group = match (by, frames.table.patient.get(row)) {
            (Some(SplitBy::Frame), _) => None,
            (Some(SplitBy::Patient) | None, Some(patient)) => Some(("patient", patient)),
            (Some(SplitBy::Patient), None) => {
                bail!(
                    "cannot split by patient: `{}` has none. Give a table with `patient_id`",
                    frames.table.keys.key(row)
                )
            }
            _ => frames.video_of(row).map(|video| ("video", video)),
        };
        match group {
            Some(group) => groups.entry(group).or_default().push(row),
            None => singles_by_label.entry(frames.labels(row)).or_default().push(row),
        }
    }

    let mut splits = frames.splits.to_builder();
    splits.codes.resize(frames.table.len(), ABSENT);
    let codes = SPLITS.map(|split| splits.code(split));
    let mut put = |rows: &[usize], code: u32| rows.iter().for_each(|row| splits.codes[*row] = code);
    for mut rows in singles_by_label.into_values() {
        rows.sort_by_cached_key(|row| lot(seed, &frames.table.keys.key(*row)).to_bits());
        let [validation, test] = held_out_counts(rows.len(), shares);
        put(&rows[..test], codes[2]);
        put(&rows[test..test + validation], codes[1]);
        put(&rows[test + validation..], codes[0]);
    }

    // Frames without a label are balanced as one more class.
    let mut class_numbers: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    let mut counted = Vec::new();
    for ((noun, id), rows) in &groups {
        let mut counts = BTreeMap::new();
        let labels = frames.table.labels.codes();
        for alike in rows.chunk_by(|a, b| labels[*a] == labels[*b]) {
            let classes = frames.labels(alike[0]);
            for class in classes.iter().copied().map(Some).chain(classes.is_empty().then_some(None)) {
                let next = class_numbers.len();
                *counts.entry(*class_numbers.entry(class).or_insert(next)).or_default() += alike.len();
            }
        }
        counted.push(Group { lot: lot(seed, &format!("{noun} {id}")), counts: counts.into_iter().collect() });
    }
    for (rows, split) in groups.values().zip(balance(&counted, class_numbers.len(), shares)) {
        put(rows, codes[split]);
    }
    frames.splits = splits.finish();
    Ok(())
}

/// How many of a class's frames go to validation and to test: their shares, rounded down.
/// Validation gets at least one, and train keeps one.
fn held_out_counts(total: usize, [train, validation, test]: [f64; 3]) -> [usize; 2] {
    let part = |share: f64| (share * total as f64 + 1e-9) as usize;
    let spare = total - usize::from(train > 0.0);
    let validation = part(validation).max(usize::from(validation > 0.0)).min(spare);
    [validation, if train > 0.0 { part(test).min(spare - validation) } else { total - validation }]
}
