//! What the features say of each frame beside the others, as it is stored: a row for each row of `predictions`.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch};
use endolake_frames::{Descriptors, DescriptorsBuilder, descriptor_array};
use endolake_lake::{Artifact, Draft, Lake, decode_batch, encode_batch};

/// Each block is a file. They are no table, since `evaluated_frames` shows their columns.
pub const ROWS_OF_A_BLOCK: u64 = 1 << 16;

pub struct Neighbourhoods(pub Artifact);

fn file_of(block: u64) -> String {
    format!("block-{block}.arrows")
}

impl Neighbourhoods {
    pub fn write_block(draft: &mut Draft, block: u64, columns: &Descriptors) -> Result<()> {
        let columns = columns
            .iter()
            .map(|(name, values)| (name.name(), Arc::new(descriptor_array(values)) as ArrayRef));
        let mut bytes = Vec::new();
        encode_batch(&RecordBatch::try_from_iter(columns)?, &mut bytes)?;
        draft.write_blob(&file_of(block), &bytes)
    }

    pub fn read(&self, lake: &Lake, rows: Range<u64>) -> Result<Descriptors> {
        let mut descriptors = DescriptorsBuilder::default();
        for block in rows.start / ROWS_OF_A_BLOCK..rows.end.div_ceil(ROWS_OF_A_BLOCK) {
            let (batch, first) =
                (decode_batch(lake.read_blob(&self.0, &file_of(block))?)?, block * ROWS_OF_A_BLOCK);
            let [start, end] =
                [rows.start, rows.end].map(|row| (row.saturating_sub(first) as usize).min(batch.num_rows()));
            descriptors.append(&batch.slice(start, end - start))?;
        }
        Ok(descriptors.finish())
    }
}
