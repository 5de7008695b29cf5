//! The most that an input may hold, and readers that stop at it. `docs/input-files.md` lists the same values.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount};

pub const LINE_BYTES: usize = 1 << 20;
pub const COLUMNS: usize = 4096;
pub const CELLS: usize = 1 << 30;
pub const TABLE_BYTES: u64 = 16 << 30;
pub const WORKBOOK_BYTES: u64 = 2 << 30;
pub const IMAGE_BYTES: u64 = 512 << 20;
pub const WEIGHTS_BYTES: u64 = 16 << 30;
/// For a query, a model's configuration and the like.
pub const TEXT_BYTES: u64 = 16 << 20;
pub const ARCHIVE_BYTES: u64 = 512 << 30;
pub const ARCHIVE_DEPTH: usize = 3;

/// Real tables shrink far less than this, and images hardly at all; a run of one byte shrinks by 1,000.
const COMPRESSION_RATIO: u64 = 100;
/// Any ratio is fine for this much.
const SMALL_BYTES: u64 = 32 << 20;

pub fn check_shape(rows: usize, columns: usize) -> Result<()> {
    ensure!(
        columns <= COLUMNS,
        "the table has more than {} columns, which is the limit",
        HumanCount(COLUMNS as u64)
    );
    ensure!(
        rows.saturating_mul(columns) <= CELLS,
        "the table has more than {} cells, which is the limit",
        HumanCount(CELLS as u64)
    );
    Ok(())
}

pub fn check_size(bytes: u64, limit: u64) -> io::Result<()> {
    if bytes > limit {
        return Err(io::Error::other(format!(
            "it holds more than {}, which is the limit",
            HumanBytes(limit)
        )));
    }
    Ok(())
}

/// Counts the bytes that go into a decompressor and come out of it, to stop a bomb as soon as it shows.
#[derive(Clone)]
pub struct Inflation {
    limit: u64,
    packed: Rc<Cell<u64>>,
    unpacked: Rc<Cell<u64>>,
}

impl Inflation {
    pub fn new(limit: u64) -> Self {
        Self { limit, packed: Rc::default(), unpacked: Rc::default() }
    }

    pub fn add_packed(&self, bytes: u64) {
        self.packed.set(self.packed.get().saturating_add(bytes));
    }

    pub fn packed<R: Read>(&self, reader: R) -> impl Read + use<R> {
        let inflation = self.clone();
        Counted(reader, move |bytes| {
            inflation.add_packed(bytes);
            Ok(())
        })
    }

    pub fn unpacked<R: Read>(&self, reader: R) -> impl Read + use<R> {
        let inflation = self.clone();
        Counted(reader, move |bytes| {
            inflation.unpacked.set(inflation.unpacked.get() + bytes);
            inflation.expect(0)
        })
    }

    /// Refuses in advance if this many more bytes would pass a limit.
    pub fn expect(&self, bytes: u64) -> io::Result<()> {
        let unpacked = self.unpacked.get().saturating_add(bytes);
        check_size(unpacked, self.limit)?;
        if unpacked.saturating_sub(SMALL_BYTES) / COMPRESSION_RATIO > self.packed.get() {
            return Err(io::Error::other(format!(
                "it unpacks to over {COMPRESSION_RATIO} times its size, which is the limit"
            )));
        }
        Ok(())
    }
}

struct Counted<R, F>(R, F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Counted<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(buffer)?;
        (self.1)(bytes as u64)?;
        Ok(bytes)
    }
}
