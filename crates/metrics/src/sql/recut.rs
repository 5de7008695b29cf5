//! `recut('NAME', threshold, min_segment)`: a stored evaluation's segments under other settings.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use datafusion::common::ScalarValue;

use endolake_frames::kind;

use endolake_lake::Lake;

use crate::judged::for_each_part;
use crate::measure::{parameters, with_inputs};
use crate::schemas::name_fields;
use crate::study::{Study, Wanted};
use crate::tables::{load, segments};
use crate::{Settings, TABLES};

pub const NAME: &str = "recut";
const USAGE: &str =
    "recut takes an evaluation's name, a threshold and a least count of frames, as in recut('test', 0.7, 10)";

pub fn table(lake: &Lake, arguments: &[Option<String>]) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let [Some(name), Some(threshold), Some(min_segment)] = arguments else { bail!(USAGE) };
    let threshold: f64 = threshold.parse().ok().context(USAGE)?;
    let min_segment: usize = min_segment.parse().ok().context(USAGE)?;

    let (parts, stored) = load(lake, &lake.resolve(kind::EVALUATION, name)?)?;
    let has_hysteresis = stored.off_threshold < stored.threshold;
    let off_threshold = stored.off_threshold.filter(|&off| has_hysteresis && off < threshold);
    let settings = Settings { threshold: Some(threshold), off_threshold, min_segment, ..stored };
    let settings = Settings {
        thresholds: Default::default(),
        fold_rules: Default::default(),
        by: Vec::new(),
        ..settings
    };
    let study = Study::new(&parts.overview, &settings, Wanted::Tables)?;

    let table = TABLES.get("segments")?;
    let schema: SchemaRef =
        Arc::new(Schema::new([name_fields(table), table.arrow_schema().fields().to_vec()].concat()));
    let with_name = |batch: &RecordBatch| {
        let mut columns = vec![ScalarValue::from(name.as_str()).to_array_of_size(batch.num_rows())?];
        columns.extend_from_slice(table.conform(batch)?.columns());
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    };
    let batches = for_each_part(&parts, &study, |frames| {
        segments(frames, &mut with_inputs(frames, &parameters(frames)?)?)
    })?;
    Ok((schema.clone(), batches.iter().map(with_name).collect::<Result<_>>()?))
}
