//! Puts each frame into train, validation or test.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use endolake_frames::{ABSENT, Checks, Dictionary, TEST, TRAIN, VALIDATION, split_name};
use endolake_io::text;
use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::balance::{Group, balance};
use super::frames::DatasetFrames;
use crate::settings::{SplitBy, SplitSettings};

const SPLITS: [&str; 3] = [TRAIN, VALIDATION, TEST];

/// Frames that stay together: `patient` or `video`, and which.
type GroupName = (&'static str, String);
/// By given split and class, in the order in which they come.
type Counts = IndexMap<(Option<String>, Option<String>), usize>;

/// All that a split needs to know of the frames, gathered a shard at a time.
#[derive(Default)]
pub struct Census {
    pub frames: usize,
    given: BTreeMap<String, usize>,
    groups: BTreeMap<GroupName, Counts>,
    /// How many splits are given to a frame besides its own, and the first as a key and two splits.
    further_splits: (usize, Option<[String; 3]>),
    first_without_patient: Option<String>,
}

/// Where each frame goes.
#[derive(Default)]
pub struct Splits {
    /// `None` unless the given splits count.
    renamed: Option<BTreeMap<String, String>>,
    /// `None` if nothing is drawn. Where the given splits count, only train is drawn from.
    shares: Option<[f64; 3]>,
    /// Each an index into [`SPLITS`].
    of_groups: HashMap<GroupName, usize>,
}

impl Census {
    pub fn add(
        &mut self,
        frames: &DatasetFrames,
        further_splits: &[(usize, String)],
        settings: &SplitSettings,
    ) {
        let (table, given) = (&frames.table, |row| frames.splits.get(row).map(str::to_owned));
        self.frames += frames.rows.len();
        frames
            .split_counts()
            .into_iter()
            .for_each(|(split, more)| *self.given.entry(split).or_default() += more);
        let further = further_splits
            .first()
            .map(|(row, other)| [table.keys.key(*row), given(*row).unwrap_or_default(), other.clone()]);
        self.further_splits =
            (self.further_splits.0 + further_splits.len(), self.further_splits.1.take().or(further));
        for rows in alike_rows(frames) {
            if self.first_without_patient.is_none() && table.patient.get(rows[0]).is_none() {
                self.first_without_patient = Some(table.keys.key(rows[0]));
            }
            let Some(group) = group_of(frames, rows[0], settings) else { continue };
            let (counts, classes) = (self.groups.entry(group).or_default(), frames.labels(rows[0]));
            // Frames without a label are balanced as one more class.
            for class in
                classes.iter().map(|class| Some(class.to_string())).chain(classes.is_empty().then_some(None))
            {
                *counts.entry((given(rows[0]), class)).or_default() += rows.len();
            }
        }
    }

    pub fn decide(self, settings: &SplitSettings, checks: &mut Checks) -> Result<Splits> {
        if settings.all.is_some() {
            return Ok(Splits::default());
        }
        let has_splits = !self.given.is_empty();
        let is_given =
            settings.by.map_or(has_splits || !settings.rename.is_empty(), |by| by == SplitBy::Given);
        let shares = settings.shares(is_given)?;
        if !is_given {
            if let Some(key) =
                self.first_without_patient.as_ref().filter(|_| settings.by == Some(SplitBy::Patient))
            {
                bail!("cannot split by patient: `{key}` has none. Give a table with `patient_id`");
            }
            return Ok(Splits {
                renamed: None,
                shares: Some(shares),
                of_groups: self.draw(|_| true, shares, settings.seed),
            });
        }
        ensure!(
            has_splits,
            "no split is given: use split files, a `split` column, or folders named train, validation and test"
        );
        if let (count, Some([key, split, other])) = &self.further_splits {
            bail!(
                "more than one split is given for {}, such as `{key}` in `{split}` and `{other}`. Mend that, or split by \
                 video; `endolake audit` on the files lists what is shared",
                text::count(*count, "frame")
            );
        }
        let renamed: BTreeMap<String, String> =
            settings.rename.iter().map(|(old, new)| (split_name(old), split_name(new))).collect();
        if let Some(old) = renamed.keys().find(|old| !self.given.contains_key(*old)) {
            bail!("there is no split `{old}` to rename. {}", text::suggest(old, self.given.keys()));
        }
        let unsplit = self.frames - self.given.values().sum::<usize>();
        if unsplit > 0 {
            checks.note(format!("no split is given for {}", text::count(unsplit, "frame")));
        }
        let becomes = |given: &String, split: &str| renamed.get(given).unwrap_or(given) == split;
        let has = |split: &str| self.given.keys().any(|given| becomes(given, split));
        for (split, _) in SPLITS.into_iter().zip(shares).skip(1).filter(|(_, share)| *share > 0.0) {
            ensure!(
                has(TRAIN),
                "there is no train split to hold `{split}` out of; `rename` one, or split by video"
            );
            ensure!(
                !has(split),
                "a {split} split is given already; `rename` it, leave out its share, or split by video"
            );
        }
        let shares = Some(shares).filter(|shares| shares[0] != 1.0);
        let is_train = |given: Option<&String>| given.is_some_and(|given| becomes(given, TRAIN));
        let of_groups = shares.map(|shares| self.draw(is_train, shares, settings.seed)).unwrap_or_default();
        Ok(Splits { renamed: Some(renamed), shares, of_groups })
    }

    /// `is_drawn` takes the split that a frame was given.
    fn draw(
        &self,
        is_drawn: impl Fn(Option<&String>) -> bool,
        shares: [f64; 3],
        seed: u64,
    ) -> HashMap<GroupName, usize> {
        let (mut class_numbers, mut names, mut groups) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (name @ (noun, id), all) in &self.groups {
            let mut counts = BTreeMap::new();
            for ((_, class), frames) in all.iter().filter(|((given, _), _)| is_drawn(given.as_ref())) {
                let next = class_numbers.len();
                *counts.entry(*class_numbers.entry(class).or_insert(next)).or_default() += frames;
            }
            if !counts.is_empty() {
                names.push(name.clone());
                groups.push(Group {
                    lot: lot(seed, &format!("{noun} {id}")),
                    counts: counts.into_iter().collect(),
                });
            }
        }
        names.into_iter().zip(balance(&groups, class_numbers.len(), shares)).collect()
    }
}

impl Splits {
    /// Frames that are in no group are drawn here, by class, so all of those must be in `frames`.
    pub fn apply(&self, frames: &mut DatasetFrames, settings: &SplitSettings) {
        frames.splits = match (&settings.all, &self.renamed) {
            (Some(split), _) => Dictionary::repeated(split_name(split), frames.table.len()),
            (_, Some(names)) => frames.splits.map(|split| Some(names.get(split).unwrap_or(split).clone())),
            (_, None) => Dictionary::absent(frames.table.len()),
        };
        let Some(shares) = self.shares else { return };
        let mut splits = frames.splits.to_builder();
        splits.codes.resize(frames.table.len(), ABSENT);
        let codes = SPLITS.map(|split| splits.code(split));
        let mut put = |rows: &[usize], code: u32| rows.iter().for_each(|row| splits.codes[*row] = code);
        let mut singles_by_label: BTreeMap<Vec<&str>, Vec<usize>> = BTreeMap::new();
        for rows in alike_rows(frames)
            .filter(|rows| self.renamed.is_none() || frames.splits.get(rows[0]) == Some(TRAIN))
        {
            match group_of(frames, rows[0], settings) {
                Some(group) => {
                    self.of_groups.get(&group).into_iter().for_each(|split| put(rows, codes[*split]))
                }
                None => singles_by_label.entry(frames.labels(rows[0])).or_default().extend(rows),
            }
        }
        for mut rows in singles_by_label.into_values() {
            rows.sort_by_cached_key(|row| lot(settings.seed, &frames.table.keys.key(*row)).to_bits());
            let [validation, test] = held_out_counts(rows.len(), shares);
            put(&rows[..test], codes[2]);
            put(&rows[test..test + validation], codes[1]);
            put(&rows[test + validation..], codes[0]);
        }
        frames.splits = splits.finish();
    }
}

/// Neighbours with the same video, patient, labels and split.
fn alike_rows(frames: &DatasetFrames) -> impl Iterator<Item = &[usize]> {
    let columns = [
        frames.table.keys.video.codes(),
        frames.table.patient.codes(),
        frames.table.labels.codes(),
        frames.splits.codes(),
    ];
    frames.rows.chunk_by(move |&a, &b| {
        columns.iter().all(|codes| codes.get(a) == codes.get(b))
            && (!frames.table.keys.is_still(a) || frames.video_of(a) == frames.video_of(b))
    })
}

/// Unless `by` says otherwise, a video stays together, and so do a patient's videos where the patient is known.
fn group_of(frames: &DatasetFrames, row: usize, settings: &SplitSettings) -> Option<GroupName> {
    match (settings.by, frames.table.patient.get(row)) {
        (Some(SplitBy::Frame), _) => None,
        (Some(SplitBy::Patient | SplitBy::Given) | None, Some(patient)) => {
            Some(("patient", patient.to_owned()))
        }
        _ => frames.video_of(row).map(|video| ("video", video.to_owned())),
    }
}

/// A number in [0, 1) that depends on nothing else in the dataset.
fn lot(seed: u64, name: &str) -> f64 {
    let hash = Sha256::new_with_prefix(seed.to_le_bytes()).chain_update(name).finalize();
    f64::from(u32::from_le_bytes([hash[0], hash[1], hash[2], hash[3]])) / 2f64.powi(32)
}

/// How many of a class's frames go to validation and to test: their shares, rounded down.
/// Validation gets at least one, and train keeps one.
fn held_out_counts(total: usize, [train, validation, test]: [f64; 3]) -> [usize; 2] {
    let part = |share: f64| (share * total as f64 + 1e-9) as usize;
    let spare = total - usize::from(train > 0.0);
    let validation = part(validation).max(usize::from(validation > 0.0)).min(spare);
    [validation, if train > 0.0 { part(test).min(spare - validation) } else { total - validation }]
}
