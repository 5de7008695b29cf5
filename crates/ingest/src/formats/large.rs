//! Reads a large file a stretch at a time, and sets rows aside on disk until their turn comes.

use std::collections::HashMap;
use std::io::Read;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{DataType, UInt32Type};
use bytes::Bytes;
use endolake_frames::Checks;
use endolake_io::encoding::{self, UTF_8};
use endolake_io::limits::Inflation;
use endolake_io::{CHANGED, Location, ObjectReader, PinnedFile, Stamp};
use endolake_lake::{decode_batch, encode_batch};
use flate2::read::MultiGzDecoder;
use parquet::file::reader::{ChunkReader, Length};
use serde::{Deserialize, Serialize};

use super::file::{peek, read_part};
use super::folder::{self, Part};
use super::parquet::{self as parquet_table, Excerpt, Unpacked};
use super::picture_files::PictureFiles;
use super::table::{Declared, Table, check_line};
use super::wanted::Wanted;
use super::{cvat, delimited, json};

/// About what a cell takes in a text, and how much gzip shrinks that.
const BYTES_PER_CELL: u64 = 8;
const GZIP_RATIO: u64 = 4;
/// Below this, the size of a file in a bucket is taken for a text's, which spares a look at its footer.
const SMALL_OBJECT_BYTES: u64 = 1 << 20;
/// The header is looked for in the first block.
const SMALLEST_BLOCK_BYTES: usize = 1 << 16;
const FIRST_BLOCK_BYTES: usize = 1 << 19;

/// One version of a file that can be read more than once.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ListedFile {
    part: Part,
    bytes: u64,
    version: String,
}

/// The files at a location, with the checks on its folder. `None` for a pipe, a web address, or files that are one table
/// together. Those are never taken for that under a `header` of the user's.
pub fn list(location: &Location, header: &[String]) -> Result<Option<(Vec<ListedFile>, Checks)>> {
    let listed = |part, Stamp { size, version, .. }| ListedFile { part, bytes: size, version };
    let Some(entries) = location.list()? else {
        let is_file = location.is_in_bucket() || matches!(location, Location::Local(path) if path.is_file());
        let part = Part { location: location.clone(), partitions: Vec::new() };
        return is_file.then(|| Ok((vec![listed(part, location.stamp()?)], Checks::default()))).transpose();
    };
    if header.is_empty() && PictureFiles::among(&entries).is_some() {
        return Ok(None);
    }
    let mut checks = Checks::default();
    let parts = folder::parts(&entries, &mut checks).with_context(|| format!("cannot read {location}"))?;
    let stamps: HashMap<_, _> = entries.into_iter().map(|entry| (entry.location, entry.stamp)).collect();
    let files = parts.into_iter().map(|part| listed(part.clone(), stamps[&part.location].clone()));
    Ok(Some((files.collect(), checks.prefixed(&format!("{location}: ")))))
}

/// About how many cells the files hold. One that does not open counts as empty, and reading it then names the cause.
pub fn cells<'a>(files: impl IntoIterator<Item = &'a ListedFile>) -> usize {
    files.into_iter().fold(0, |cells, file| cells.saturating_add(file.cells().unwrap_or(0) as usize))
}

impl ListedFile {
    fn cannot_read(&self) -> String {
        format!("cannot read {}", self.part.location)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        let Stamp { size, version, .. } = self.part.location.stamp()?;
        ensure!((size, &version) == (self.bytes, &self.version), "{}: {CHANGED}", self.cannot_read());
        Ok(())
    }

    /// About how many cells it holds, without reading it.
    fn cells(&self) -> Result<u64> {
        let is_small_object = self.part.location.is_in_bucket() && self.bytes < SMALL_OBJECT_BYTES;
        let shape = if is_small_object { None } else { self.parquet_shape()? };
        let ratio = if self.part.location.file_name().ends_with(".gz") { GZIP_RATIO } else { 1 };
        Ok(shape.map_or(self.bytes * ratio / BYTES_PER_CELL, |[rows, columns]| rows.saturating_mul(columns)))
    }

    /// The counts of rows and of columns. `None` unless it is Parquet.
    pub fn parquet_shape(&self) -> Result<Option<[u64; 2]>> {
        fn shape(file: impl ChunkReader) -> Result<Option<[u64; 2]>> {
            let is_parquet = file.len() >= 4 && file.get_bytes(0, 4)? == b"PAR1"[..];
            is_parquet.then(|| parquet_table::shape(&file)).transpose()
        }
        match &self.part.location {
            Location::S3 { bucket, key } => ObjectReader::open(bucket, key).map(InBucket).and_then(shape),
            location => PinnedFile::new(location.local_copy()?).open().and_then(shape),
        }
        .with_context(|| self.cannot_read())
    }

    /// Of a Parquet file. `rows` are in order, and `headers` may name the only columns that are needed.
    pub fn read_rows(
        &self,
        rows: &[Range<u64>],
        headers: Option<&[String]>,
        wanted: Wanted,
    ) -> Result<Table> {
        let (excerpt, unpacked) = (Some(Excerpt { rows, headers }), &mut Unpacked::default());
        let table = match &self.part.location {
            Location::S3 { bucket, key } => {
                let object = ObjectReader::open(bucket, key)?;
                parquet_table::read(|| Ok(InBucket(object.clone())), wanted, excerpt, unpacked)
            }
            location => {
                let file = PinnedFile::new(location.local_copy()?);
                parquet_table::read(|| file.open(), wanted, excerpt, unpacked)
            }
        };
        Ok(self.part.name(table.with_context(|| self.cannot_read())?))
    }

    pub fn read_whole(&self, wanted: Wanted) -> Result<Table> {
        read_part(&self.part, wanted, &mut Unpacked::default())
    }

    /// Gives `visit` the rows of a delimited text, about `cells` at a time, until it returns false.
    /// Any other file, and a text in UTF-16, comes as one table. The flag says that a table is the whole file.
    pub fn read_blocks(
        &self,
        cells: usize,
        wanted: Wanted,
        mut visit: impl FnMut(Table, bool) -> Result<bool>,
    ) -> Result<()> {
        if !self.is_delimited().with_context(|| self.cannot_read())? {
            return visit(self.read_whole(wanted)?, true).map(drop);
        }
        let mut reader = unpacked(self.part.location.open()?.reader)?;
        let block_bytes = (cells * BYTES_PER_CELL as usize).max(SMALLEST_BLOCK_BYTES);
        let (mut pending, mut layout, mut chosen) = (Vec::new(), None, wanted.encoding);
        loop {
            let read = reader
                .by_ref()
                .take(block_bytes as u64)
                .read_to_end(&mut pending)
                .with_context(|| self.cannot_read())?;
            let is_last = read < block_bytes;
            if layout.is_none() && is_last {
                return visit(self.read_whole(wanted)?, true).map(drop);
            }
            // The first block is short, since it often shows that the file has to be read whole.
            let reach = if layout.is_none() { pending.len().min(FIRST_BLOCK_BYTES) } else { pending.len() };
            let end = Some(end_of_records(&pending[..reach]))
                .filter(|end| *end > 0)
                .unwrap_or_else(|| end_of_records(&pending));
            let rest = pending.split_off(if is_last { pending.len() } else { end });
            let block = mem::replace(&mut pending, rest);
            let parse = || {
                check_line(
                    pending.len()
                        - pending.iter().rposition(|byte| b"\n\r".contains(byte)).map_or(0, |end| end + 1),
                )?;
                let own = chosen.filter(|_| str::from_utf8(&block).is_err());
                let (text, used) = encoding::decode(block, own)?;
                chosen = chosen.or((used != UTF_8).then_some(used));
                let table = delimited::read_block(text, &mut layout, is_last, wanted)?;
                anyhow::Ok(Table { encoding: (used != UTF_8).then(|| used.name()), ..table })
            };
            if !visit(self.part.name(parse().with_context(|| self.cannot_read())?), false)? || is_last {
                return Ok(());
            }
        }
    }
    /// By its first bytes. Opening a bucket's file in full would fetch far more than those.
    fn is_delimited(&self) -> Result<bool> {
        let reader = match &self.part.location {
            Location::S3 { bucket, key } => Box::new(ObjectReader::open(bucket, key)?),
            location => location.open()?.reader,
        };
        let mut start = Vec::new();
        unpacked(reader)?.take(SMALLEST_BLOCK_BYTES as u64).read_to_end(&mut start)?;
        let text = String::from_utf8_lossy(&start);
        let text = text.trim_start_matches('\u{feff}');
        Ok(!text.contains('\0') && !json::is_json(text) && !cvat::is_xml(text))
    }
}

fn unpacked(reader: Box<dyn Read>) -> Result<Box<dyn Read>> {
    let ((start, reader), inflation) = (peek(reader)?, Inflation::new(u64::MAX));
    Ok(if start.starts_with(b"\x1f\x8b") {
        Box::new(inflation.unpacked(MultiGzDecoder::new(inflation.packed(reader))))
    } else {
        reader
    })
}

/// After the last line end that lies outside quotes, or else after the last of all.
fn end_of_records(text: &[u8]) -> usize {
    let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut is_quoted = text.iter().filter(|byte| **byte == b'"').count() % 2 == 1;
    let outside_quotes = text.iter().rev().take(SMALLEST_BLOCK_BYTES).position(|byte| {
        is_quoted ^= *byte == b'"';
        *byte == line_end && !is_quoted
    });
    outside_quotes
        .or_else(|| text.iter().rev().position(|byte| *byte == line_end))
        .map_or(0, |from_end| text.len() - from_end)
}

/// What the rows that were set aside from one file have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Heading {
    headers: Vec<String>,
    name: String,
    file: String,
}

impl Heading {
    /// `None` for a table that says more than its rows do, which would be lost.
    pub fn of(table: &Table) -> Option<Self> {
        let Declared { reviewed_videos, lengths, classes, .. } = &table.declared;
        let is_plain = !table.is_of_arrays
            && table.class_names.is_empty()
            && reviewed_videos.is_empty()
            && lengths.is_empty()
            && classes.is_empty();
        is_plain.then(|| Self {
            headers: table.headers.clone(),
            name: table.origin.name.clone(),
            file: table.file.clone(),
        })
    }

    /// From what [`Table::set_aside`] wrote.
    pub fn table(&self, pieces: Vec<Bytes>, encoding: Option<&str>) -> Result<Table> {
        let batches: Vec<_> = pieces.into_iter().map(decode_batch).collect::<Result<_>>()?;
        let (_, mut columns, _) = concat_batches(batches[0].schema_ref(), &batches)?.into_parts();
        let numbers = columns.remove(0).as_primitive::<UInt32Type>().values().to_vec();
        let mut table = Table::new(self.headers.clone(), columns, numbers);
        (table.origin.name, table.file) = (self.name.clone(), self.file.clone());
        Ok(Table {
            encoding: encoding.map(encoding::named).transpose()?.map(|encoding| encoding.name()),
            ..table
        })
    }
}

impl Table {
    /// Appends some rows, with their numbers, to `out`.
    pub fn set_aside(&self, rows: &UInt32Array, out: &mut Vec<u8>) -> Result<()> {
        let numbers: ArrayRef = Arc::new(rows.unary::<_, UInt32Type>(|row| self.origin.number(row as usize)));
        let mut columns = vec![numbers];
        for column in &self.columns {
            let cells = take(column, rows, None)?;
            // Each piece would otherwise carry the whole dictionary.
            columns.push(if cells.as_any_dictionary_opt().is_some() {
                cast(&cells, &DataType::LargeUtf8)?
            } else {
                cells
            });
        }
        let columns =
            columns.into_iter().enumerate().map(|(index, column)| (index.to_string(), column, true));
        encode_batch(&RecordBatch::try_from_iter_with_nullable(columns)?, out)
    }
}

struct InBucket(ObjectReader);

impl Length for InBucket {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for InBucket {
    type T = ObjectReader;

    fn get_read(&self, start: u64) -> parquet::errors::Result<ObjectReader> {
        Ok(self.0.at(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = vec![0; length.min(self.len() as usize)];
        self.0.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
