//! A benchmark on features that any model exported as Parquet.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use endolake_frames::split_name;
use endolake_frames::{TEST, TRAIN, VALIDATION};
use endolake_io::limits::WEIGHTS_BYTES;
use endolake_io::{Location, catch_panic, text};
use endolake_nn::Scores;
use endolake_ood::{Head, Matrix, Model};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::benchmark::TestSets;
use super::study::{Outputs, Study};
use super::{Benchmark, DetectorChoice};

const COLUMNS: [&str; 5] = ["split", "ood_set", "label", "features", "logits"];
/// A covariance grows with the square of this.
const WIDEST: usize = 8192;
const ROWS_PER_BATCH: usize = 1024;
const ROWS_CHECKED_AGAINST_HEAD: usize = 100;
/// Fewer rows of logits may look like probabilities by chance.
const TELLING_ROWS: usize = 5;
const OTHER_HEAD: &str = "the head does not turn the features into the stored logits; is it this model's?";

pub fn benchmark(file: &Location, head: Option<&Location>, choice: &DetectorChoice) -> Result<Benchmark> {
    choice.check()?;
    let read_head = |head: &Location| {
        Head::from_safetensors(&head.read(WEIGHTS_BYTES)?).with_context(|| format!("cannot use {head}"))
    };
    let head = head.map(read_head).transpose()?;
    let mut rows = catch_panic(|| FeatureFile::read(file)).with_context(|| format!("cannot read {file}"))?;
    let mut warnings = Vec::new();
    let (study, test) = rows.divide(head, &mut warnings).with_context(|| format!("in {file}"))?;
    let mut benchmark = Benchmark::run(&study, &test, &choice.wanted()?, &choice.settings()?)?;
    benchmark.warnings.splice(..0, warnings);
    Ok(benchmark)
}

/// The rows of one split and one OOD set.
#[derive(Default)]
struct Group {
    /// Features, then logits.
    lists: [Vec<f32>; 2],
    labels: Vec<u32>,
    rows: usize,
    first_row: usize,
    first_unlabelled: Option<usize>,
}

#[derive(Default)]
struct FeatureFile {
    /// By split, and by OOD set, which is `None` for ID.
    groups: BTreeMap<(String, Option<String>), Group>,
    /// Of features and logits; `None` when the file lacks the column.
    widths: [Option<usize>; 2],
    count: usize,
}

impl FeatureFile {
    fn read(file: &Location) -> Result<Self> {
        let path = file.local_copy()?;
        Location::Local(path.clone()).read_unchanged(|| Self::read_parquet(&path))
    }

    fn read_parquet(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "it is a folder; give one Parquet file");
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path)?, options)
            .context("it is not a whole Parquet file")?;
        let names: Vec<&String> = builder.schema().fields().iter().map(|field| field.name()).collect();
        let mut places = Vec::new();
        for column in COLUMNS {
            let mut found = (0..names.len()).filter(|&at| names[at].trim().eq_ignore_ascii_case(column));
            places.push(found.next());
            ensure!(found.next().is_none(), "two columns are named `{column}`");
        }
        ensure!(
            places[0].and(places[1]).and(places[3].or(places[4])).is_some(),
            "it needs the columns `split`, `ood_set`, and `features` or `logits`, and has {}",
            text::list(&names)
        );
        let mask = ProjectionMask::roots(builder.parquet_schema(), places.into_iter().flatten());
        let mut rows = Self::default();
        for batch in builder.with_projection(mask).with_batch_size(ROWS_PER_BATCH).build()? {
            rows.push(&batch?)?;
        }
        Ok(rows)
    }

    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let list = || DataType::new_large_list(DataType::Float32, true);
        let kinds = [DataType::Utf8, DataType::Utf8, DataType::Float64, list(), list()];
        let [splits, sets, labels, features, logits] =
            std::array::from_fn(|at| column(batch, COLUMNS[at], &kinds[at]));
        let (splits, sets, labels, lists) = (splits?, sets?, labels?, [features?, logits?]);
        for at in 0..batch.num_rows() {
            self.count += 1;
            let row = self.count;
            let word = |column: &Option<ArrayRef>| {
                let column = column.as_ref()?.as_string::<i32>();
                Some(column.is_valid(at).then(|| column.value(at).trim())?.to_owned())
                    .filter(|word| !word.is_empty())
            };
            let split = split_name(&word(&splits).unwrap_or_default());
            ensure!(
                [TRAIN, VALIDATION, TEST].contains(&split.as_str()),
                "row {row}: `split` is `{split}`, and must be {TRAIN}, {VALIDATION} or {TEST}"
            );
            let set = word(&sets);
            let is_id = set.is_none();
            let group = self
                .groups
                .entry((split, set))
                .or_insert_with(|| Group { first_row: row, ..Group::default() });
            group.rows += 1;

            let label = labels.as_ref().filter(|labels| labels.is_valid(at));
            match label
                .map(|labels| labels.as_primitive::<Float64Type>().value(at))
                .filter(|label| !label.is_nan())
            {
                _ if !is_id => {}
                Some(label) if label == f64::from(label as u32) => group.labels.push(label as u32),
                Some(label) => bail!("row {row}: `label` is {label}, and must be a class's index, from 0"),
                None => _ = group.first_unlabelled.get_or_insert(row),
            }
            for (index, column) in lists.iter().enumerate() {
                let Some(column) = column else { continue };
                push_list(&mut group.lists[index], column, at, &mut self.widths[index])
                    .with_context(|| format!("row {row}, column `{}`", COLUMNS[3 + index]))?;
            }
        }
        Ok(())
    }

    /// Replaces probabilities in the column `logits`. Returns whether only their logarithms could take their place.
    fn settle_logits(&mut self, head: Option<&Head>, warnings: &mut Vec<String>) -> Result<bool> {
        let Some(width) = self.widths[1] else { return Ok(false) };
        let kind = Scores::of(self.groups.values().flat_map(|group| group.lists[1].chunks(width)));
        if kind == Scores::Logits {
            // Splits are often exported by different scripts.
            let is_odd = |group: &&Group| {
                let own = Scores::of(group.lists[1].chunks(width));
                group.rows >= TELLING_ROWS && matches!(own, Scores::Probabilities | Scores::LogProbabilities)
            };
            if let Some(Group { first_row, .. }) = self.groups.values().find(is_odd) {
                bail!(
                    "`logits` holds probabilities in the split and set of row {first_row}, and logits elsewhere: export the logits for all"
                );
            }
            return Ok(false);
        }
        if let Some((head, feature_width)) = head.zip(self.widths[0]) {
            let mut unlike = 0;
            for Group { lists: [features, stored], .. } in self.groups.values_mut() {
                let logits = head.logits(&Matrix::new(features.clone(), feature_width)?)?;
                ensure!(
                    logits.width() == width,
                    "the head has {} outputs, and `logits` has {width}",
                    logits.width()
                );
                unlike += logits
                    .rows()
                    .zip(stored.chunks(width))
                    .filter(|(own, stored)| top_class(own) != top_class(stored))
                    .count();
                *stored = logits.values().to_vec();
            }
            warnings.push("`logits` holds probabilities, so the head gives the logits".to_owned());
            warnings.extend((unlike * 20 > self.count).then(|| OTHER_HEAD.to_owned()));
            return Ok(false);
        }
        ensure!(
            kind != Scores::Bounded,
            "every value of `logits` could be a sigmoid's probability or a percentage: export the logits, or give `features` and --head, which make them"
        );
        if kind == Scores::Probabilities {
            let values = self.groups.values_mut().flat_map(|group| &mut group.lists[1]);
            values.for_each(|value| *value = value.max(f32::MIN_POSITIVE).ln());
        }
        warnings.push("`logits` holds probabilities or their logarithms, and is read as such".to_owned());
        Ok(true)
    }

    fn divide(&mut self, head: Option<Head>, warnings: &mut Vec<String>) -> Result<(Study, TestSets)> {
        let lacks_logits = self.settle_logits(head.as_ref(), warnings)?;
        let mut groups: Vec<_> = std::mem::take(&mut self.groups).into_iter().collect();
        groups.sort_by_key(|(_, group)| group.first_row);
        let (mut id, mut ood, mut tuning) = (BTreeMap::new(), Vec::new(), Group::default());
        for ((split, set), group) in groups {
            match (split.as_str(), set) {
                (_, None) => _ = id.insert(split, self.outputs(group, head.as_ref())?),
                (TEST, Some(set)) => ood.push((set, self.outputs(group, head.as_ref())?)),
                // Far-OOD images tell nothing about the near cases that settings matter for.
                (VALIDATION, Some(set)) if !set.to_lowercase().starts_with("far") => {
                    tuning.rows += group.rows;
                    tuning.lists.iter_mut().zip(group.lists).for_each(|(all, part)| all.extend(part));
                }
                (_, Some(set)) => warnings.push(format!(
                    "left out {} of `{set}` in `{split}`: nothing is fitted on OOD rows, or tuned on far ones",
                    text::count(group.rows, "row")
                )),
            }
        }
        let mut take = |split: &str| {
            id.remove(split).with_context(|| format!("no row has `split` = `{split}` and a NULL `ood_set`"))
        };
        let (train, test, id_validation) = (take(TRAIN)?, take(TEST)?, take(VALIDATION).ok());
        ensure!(
            !ood.is_empty(),
            "no row has `split` = `{TEST}` and an `ood_set`, so there is nothing to detect"
        );
        if tuning.rows > 0 && id_validation.is_none() {
            warnings.push(format!("nothing is tuned, since `{VALIDATION}` has OOD rows but no ID rows"));
        }
        if let Some(head) = &head {
            warnings.extend(disagreement(head, &train)?);
        }
        let ood_validation = Some(self.outputs(tuning, head.as_ref())?);
        let model = Model { head, ..Model::default() };
        Ok((Study { model, lacks_logits, train, id_validation, ood_validation }, TestSets { id: test, ood }))
    }

    fn outputs(&self, group: Group, head: Option<&Head>) -> Result<Outputs> {
        if let Some(row) = group.first_unlabelled.filter(|_| !group.labels.is_empty()) {
            bail!("row {row} has no `label`, though its `ood_set` is NULL");
        }
        let [features, logits] = group.lists;
        let matrix = |values, width: Option<usize>| width.map(|width| Matrix::new(values, width)).transpose();
        let (features, mut logits) = (matrix(features, self.widths[0])?, matrix(logits, self.widths[1])?);
        if let (None, Some(features), Some(head)) = (&logits, &features, head) {
            logits = Some(head.logits(features)?);
        }
        let labels = Some(group.labels).filter(|labels| !labels.is_empty());
        Ok(Outputs { features, logits, labels, images: None })
    }
}

fn column(batch: &RecordBatch, name: &str, kind: &DataType) -> Result<Option<ArrayRef>> {
    let fields = batch.schema_ref().fields();
    let Some(at) = fields.iter().position(|field| field.name().trim().eq_ignore_ascii_case(name)) else {
        return Ok(None);
    };
    let (array, found) = (batch.column(at), fields[at].data_type());
    let expected = match kind {
        DataType::Utf8 => "text",
        DataType::Float64 => "class indices",
        _ => "lists of numbers",
    };
    let wrong = || format!("the column `{name}` must hold {expected}, and holds {found}");
    ensure!(found.is_nested() == kind.is_nested(), wrong());
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok(Some(cast_with_options(array, kind, &strict).with_context(wrong)?))
}

fn push_list(all: &mut Vec<f32>, column: &ArrayRef, at: usize, width: &mut Option<usize>) -> Result<()> {
    let list = column.as_list::<i64>().value(at);
    ensure!(
        column.is_valid(at) && list.null_count() == 0 && !list.is_empty(),
        "the list or a value of it is missing"
    );
    ensure!(list.len() <= WIDEST, "it has {} values, and the limit is {WIDEST}", list.len());
    let width = *width.get_or_insert(list.len());
    ensure!(
        list.len() == width,
        "it has {}, and the first row has {width}",
        text::count(list.len(), "value")
    );
    let values = list.as_primitive::<Float32Type>().values();
    if let Some(value) = values.iter().find(|value| !value.is_finite()) {
        bail!("it holds {value}; only finite numbers can be scored");
    }
    all.extend_from_slice(values);
    Ok(())
}

/// A warning if the head is not the one that made the logits.
fn disagreement(head: &Head, train: &Outputs) -> Result<Option<String>> {
    let (Some(features), Some(logits)) = (&train.features, &train.logits) else {
        return Ok(None);
    };
    let first = features.rows().take(ROWS_CHECKED_AGAINST_HEAD).flatten().copied().collect();
    let expected = head.logits(&Matrix::new(first, features.width())?)?;
    let largest = expected.values().iter().fold(1.0, |largest, logit| logit.abs().max(largest));
    let mut pairs = expected.values().iter().zip(logits.values());
    let differs = pairs.any(|(expected, stored)| (expected - stored).abs() > 0.02 * largest);
    Ok(differs.then(|| OTHER_HEAD.to_owned()))
}

fn top_class(scores: &[f32]) -> Option<usize> {
    (0..scores.len()).max_by(|a, b| scores[*a].total_cmp(&scores[*b]))
}
