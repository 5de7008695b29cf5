//! Puts each frame into train, validation or test.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{ABSENT, Checks, Dictionary, Reading, TEST, TRAIN, VALIDATION, split_name};
use endolake_io::text;
use indexmap::IndexMap;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::balance::{Group, balance};
use super::folds::deal;
use super::frames::DatasetFrames;
use crate::settings::{Folds, MOST_FOLDS, SplitBy, SplitSettings};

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
    /// The frames that are in no group.
    singles: usize,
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
    /// How many there are, if the split is one of several folds.
    pub folds: Option<usize>,
}

impl Census {
    pub fn add(
        &mut self,
        frames: &DatasetFrames,
        further_splits: &[(usize, String)],
        settings: &SplitSettings,
    ) {
        let (table, of_column) = (&frames.table, fold_column(frames, settings));
        let given = |row| of_column.unwrap_or(&frames.splits).get(row).map(str::to_owned);
        self.frames += frames.rows.len();
        let further = further_splits
            .first()
            .map(|(row, other)| [table.keys.key(*row), given(*row).unwrap_or_default(), other.clone()]);
        self.further_splits =
            (self.further_splits.0 + further_splits.len(), self.further_splits.1.take().or(further));
        for rows in alike_rows(frames, of_column) {
            given(rows[0]).into_iter().for_each(|split| *self.given.entry(split).or_default() += rows.len());
            if self.first_without_patient.is_none() && table.patient.get(rows[0]).is_none() {
                self.first_without_patient = Some(table.keys.key(rows[0]));
            }
            let Some(group) = group_of(frames, rows[0], settings) else {
                self.singles += rows.len();
                continue;
            };
            let (counts, classes) = (self.groups.entry(group).or_default(), frames.labels(rows[0]));
            // Frames without a label are balanced as one more class.
            for class in
                classes.iter().map(|class| Some(class.to_string())).chain(classes.is_empty().then_some(None))
            {
                *counts.entry((given(rows[0]), class)).or_default() += rows.len();
            }
        }
    }

    pub fn decide(self, settings: &SplitSettings, reading: &Reading, checks: &mut Checks) -> Result<Splits> {
        if let Some(key) =
            self.first_without_patient.as_ref().filter(|_| settings.by == Some(SplitBy::Patient))
        {
            bail!("cannot split by patient: `{key}` has none. Give a table with `patient_id`");
        }
        if let Some(folds) = &settings.folds {
            let unsplit = self.frames - self.given.values().sum::<usize>();
            if unsplit > 0 && matches!(folds, Folds::Column(_)) {
                checks.note(format!("no fold is given for {}", text::count(unsplit, "frame")));
            }
            return self.decide_fold(folds, settings, reading);
        }
        if settings.all.is_some() {
            return Ok(Splits::default());
        }
        let has_splits = !self.given.is_empty();
        let is_given =
            settings.by.map_or(has_splits || !settings.rename.is_empty(), |by| by == SplitBy::Given);
        let shares = settings.shares(is_given)?;
        if !is_given {
            let of_groups = self.draw(|_, _| true, shares, settings.seed);
            return Ok(Splits { shares: Some(shares), of_groups, ..Splits::default() });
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
        let is_train =
            |_: &GroupName, given: Option<&String>| given.is_some_and(|given| becomes(given, TRAIN));
        let of_groups = shares.map(|shares| self.draw(is_train, shares, settings.seed)).unwrap_or_default();
        Ok(Splits { renamed: Some(renamed), shares, of_groups, folds: None })
    }

    /// One fold is `test`, and validation is held out of the others.
    fn decide_fold(&self, folds: &Folds, settings: &SplitSettings, reading: &Reading) -> Result<Splits> {
        let fold = settings
            .fold
            .context("with `folds`, say which is `test` with --split-fold; a pipeline takes each in turn")?;
        let (shares, seed) = (settings.shares(false)?, settings.seed);
        let check_fold = |count: usize| {
            ensure!((1..=count).contains(&fold), "`fold` is one of 1 to {count}, not {fold}");
            Ok(Some(count))
        };
        match folds {
            Folds::Count(count) => {
                let (names, groups, classes) = self.groups_to_draw(|_, _| true, seed);
                let units = groups.len() + self.singles;
                ensure!(
                    units >= *count,
                    "{count} folds need as many patients, videos or stills, and there are {units}"
                );
                let dealt = names.into_iter().zip(deal(&groups, classes, *count));
                let test: HashMap<_, _> =
                    dealt.filter(|(_, own)| own + 1 == fold).map(|(name, _)| (name, 2)).collect();
                let mut of_groups = self.draw(|name, _| !test.contains_key(name), shares, seed);
                of_groups.extend(test);
                Ok(Splits { renamed: None, shares: Some(shares), of_groups, folds: check_fold(*count)? })
            }
            Folds::Column(column) => {
                let columns = reading.tables.iter().flat_map(|table| &table.columns).collect_vec();
                let is_usable =
                    |role: Option<&str>| role.is_none_or(|role| ["split", "attribute"].contains(&role));
                ensure!(
                    columns
                        .iter()
                        .any(|own| own.name.eq_ignore_ascii_case(column) && is_usable(own.role.as_deref())),
                    "there is no column `{column}` to take folds from. {}",
                    text::suggest(
                        column,
                        columns.iter().filter(|own| is_usable(own.role.as_deref())).map(|own| &own.name)
                    )
                );
                ensure!(
                    self.further_splits.0 == 0,
                    "the column `{column}` puts {} into several folds",
                    text::count(self.further_splits.0, "frame")
                );
                ensure!(
                    (2..=MOST_FOLDS).contains(&self.given.len()),
                    "the column `{column}` has {}; there are 2 to {MOST_FOLDS} folds",
                    text::count(self.given.len(), "value")
                );
                let names = self.given.keys().sorted_by_key(|name| name.parse::<i64>().ok()).collect_vec();
                let folds = check_fold(names.len())?;
                let renamed = names.iter().map(|&name| {
                    (name.clone(), if name == names[fold - 1] { TEST } else { TRAIN }.to_owned())
                });
                let of_groups =
                    self.draw(|_, given| given.is_some_and(|given| given != names[fold - 1]), shares, seed);
                Ok(Splits { renamed: Some(renamed.collect()), shares: Some(shares), of_groups, folds })
            }
        }
    }

    fn draw(
        &self,
        is_drawn: impl Fn(&GroupName, Option<&String>) -> bool,
        shares: [f64; 3],
        seed: u64,
    ) -> HashMap<GroupName, usize> {
        let (names, groups, classes) = self.groups_to_draw(is_drawn, seed);
        names.into_iter().zip(balance(&groups, classes, shares)).collect()
    }

    /// With their names, and the count of classes. `is_drawn` takes a frame's group, and the split that it was given.
    fn groups_to_draw(
        &self,
        is_drawn: impl Fn(&GroupName, Option<&String>) -> bool,
        seed: u64,
    ) -> (Vec<GroupName>, Vec<Group>, usize) {
        let (mut class_numbers, mut names, mut groups) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (name @ (noun, id), all) in &self.groups {
            let mut counts = BTreeMap::new();
            for ((_, class), frames) in all.iter().filter(|((given, _), _)| is_drawn(name, given.as_ref())) {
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
        (names, groups, class_numbers.len())
    }
}

impl Splits {
    /// Frames that are in no group are drawn here, by class, so all of those must be in `frames`.
    pub fn apply(&self, frames: &mut DatasetFrames, settings: &SplitSettings) {
        if let Some(column) = fold_column(frames, settings) {
            frames.splits = column.clone();
        }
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
        for rows in alike_rows(frames, None)
            .filter(|rows| self.renamed.is_none() || frames.splits.get(rows[0]) == Some(TRAIN))
        {
            match group_of(frames, rows[0], settings) {
                Some(group) => {
                    self.of_groups.get(&group).into_iter().for_each(|split| put(rows, codes[*split]))
                }
                None => singles_by_label.entry(frames.labels(rows[0])).or_default().extend(rows),
            }
        }
        let mut dealt = 0;
        for mut rows in singles_by_label.into_values() {
            rows.sort_by_cached_key(|row| lot(settings.seed, &frames.table.keys.key(*row)).to_bits());
            if let (Some(Folds::Count(count)), Some(fold)) = (&settings.folds, settings.fold) {
                // The deal goes on from class to class, so that rare classes do not all start in the first fold.
                let is_test = |_: &mut usize| {
                    dealt += 1;
                    (dealt - 1) % count + 1 == fold
                };
                put(&Vec::from_iter(rows.extract_if(.., is_test)), codes[2]);
            }
            let [validation, test] = held_out_counts(rows.len(), shares);
            put(&rows[..test], codes[2]);
            put(&rows[test..test + validation], codes[1]);
            put(&rows[test + validation..], codes[0]);
        }
        frames.splits = splits.finish();
    }
}

/// The attribute that holds the folds. A column named `fold` is none, since it was read as the split.
fn fold_column<'a>(frames: &'a DatasetFrames, settings: &SplitSettings) -> Option<&'a Dictionary<String>> {
    let Some(Folds::Column(name)) = &settings.folds else { return None };
    frames
        .table
        .attributes
        .iter()
        .find(|(other, _)| other.eq_ignore_ascii_case(name))
        .map(|(_, column)| column)
}

/// Neighbours with the same video, patient, labels and split, or else fold.
fn alike_rows<'a>(
    frames: &'a DatasetFrames,
    folds: Option<&'a Dictionary<String>>,
) -> impl Iterator<Item = &'a [usize]> {
    let columns = [
        frames.table.keys.video.codes(),
        frames.table.patient.codes(),
        frames.table.labels.codes(),
        folds.unwrap_or(&frames.splits).codes(),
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
    let spare = total.saturating_sub(usize::from(train > 0.0));
    let validation = part(validation).max(usize::from(validation > 0.0)).min(spare);
    [validation, if train > 0.0 { part(test).min(spare - validation) } else { total - validation }]
}
