//! A few whole videos with their scores: in memory while there is room, and otherwise as Arrow columns on disk.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use endolake_frames::{Metadata, MissingLabels, ScoreColumn, Scored, is_class_column, named_columns};
use endolake_lake::{Key, Reservation, Scratch, decode_batch, encode_batch};
use serde::{Deserialize, Serialize};

/// Scored frames, and those labels of their videos that found no score.
pub type Contents = (Scored, MissingLabels);

#[derive(Clone, Serialize, Deserialize)]
pub enum Part {
    /// Each column lies apart, so that ranking one class reads no other.
    Spilled { columns: Vec<(String, Key)>, rest: Key },
    #[serde(skip)]
    Held(Arc<(Contents, Reservation)>),
}

impl Part {
    /// `shared` are spilled columns that the contents have too, and that need not be written again.
    pub(super) fn new(contents: Contents, shared: &[(String, Key)], scratch: &Scratch) -> Result<Self> {
        if let Some(reservation) = scratch.reserve(contents.0.bytes()) {
            return Ok(Self::Held(Arc::new((contents, reservation))));
        }
        let ((batch, metadata), missing) = (contents.0.into_batch(), contents.1);
        let spill = |(name, column): (String, ArrayRef)| {
            if let Some(known) = shared.iter().find(|(other, _)| *other == name) {
                return Ok(known.clone());
            }
            let mut bytes = Vec::with_capacity(column.get_buffer_memory_size() + column.len() / 8 + 1024);
            encode_batch(&RecordBatch::try_from_iter([("column", column)])?, &mut bytes)?;
            Ok((name, scratch.put(bytes)?))
        };
        let (columns, rest) = (named_columns(batch).map(spill).collect::<Result<_>>()?, Key::random());
        scratch.put_value(&rest, &(metadata, missing))?;
        Ok(Self::Spilled { columns, rest })
    }

    pub(super) fn spilled_columns(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, Key)> {
        let Self::Spilled { columns, .. } = self else { return Vec::new() };
        columns.iter().filter(|(name, _)| is_wanted(name)).cloned().collect()
    }

    pub fn load(&self, scratch: &Scratch) -> Result<Cow<'_, Contents>> {
        self.load_columns(scratch, |_| true)
    }

    /// It may lack the scores by class.
    pub fn load_keys(&self, scratch: &Scratch) -> Result<Cow<'_, Contents>> {
        self.load_columns(scratch, |name| !is_class_column(name))
    }

    fn load_columns(&self, scratch: &Scratch, is_wanted: impl Fn(&str) -> bool) -> Result<Cow<'_, Contents>> {
        let (columns, rest) = match self {
            Self::Held(held) => return Ok(Cow::Borrowed(&held.0)),
            Self::Spilled { columns, rest } => (columns, rest),
        };
        let (metadata, missing): (Metadata, _) = scratch.get_value(rest)?;
        let read = columns
            .iter()
            .filter(|(name, _)| is_wanted(name))
            .map(|(name, key)| anyhow::Ok((name.clone(), read_column(key, scratch)?)));
        Ok(Cow::Owned((
            itertools::process_results(read, |columns| Scored::from_columns(columns, metadata))?,
            missing,
        )))
    }

    pub fn into_contents(self, scratch: &Scratch) -> Result<Contents> {
        match self {
            Self::Held(held) => Ok(Arc::try_unwrap(held).map_or_else(|shared| shared.0.clone(), |own| own.0)),
            spilled => Ok(spilled.load(scratch)?.into_owned()),
        }
    }

    pub fn with_scores<T>(
        &self,
        column: &ScoreColumn,
        scratch: &Scratch,
        read: impl FnOnce(&[f64]) -> T,
    ) -> Result<T> {
        let name = column.name();
        let lacking = || format!("the frames have no column `{name}`");
        match self {
            Self::Held(held) => Ok(read(column.of(&held.0.0).with_context(lacking)?)),
            Self::Spilled { columns, .. } => {
                let (_, key) = columns.iter().find(|(other, _)| *other == name).with_context(lacking)?;
                Ok(read(read_column(key, scratch)?.as_primitive::<Float64Type>().values()))
            }
        }
    }
}

fn read_column(key: &Key, scratch: &Scratch) -> Result<ArrayRef> {
    Ok(decode_batch(scratch.get(key)?)?.column(0).clone())
}
