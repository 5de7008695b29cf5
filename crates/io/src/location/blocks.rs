//! Reads any range of an object in a bucket, as a Parquet reader asks for them.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use crate::runtime::block_on;
use crate::{describe_error, s3};

/// A request for each page of a column would spend most of its time waiting.
const BLOCK_BYTES: u64 = 1 << 20;
const BLOCKS_KEPT: usize = 64;

/// One version of an object, read from some place on. Its copies share the blocks that were fetched last.
#[derive(Clone)]
pub struct ObjectReader {
    store: Arc<dyn ObjectStore>,
    object: Arc<ObjectMeta>,
    blocks: Arc<Mutex<VecDeque<(u64, Bytes)>>>,
    position: u64,
}

impl ObjectReader {
    pub fn open(bucket: &str, key: &str) -> Result<Self> {
        let store = s3::bucket(bucket)?;
        let object = s3::head(&*store, &Path::parse(key)?)?.into();
        Ok(Self { store, object, blocks: Arc::default(), position: 0 })
    }

    pub fn size(&self) -> u64 {
        self.object.size
    }

    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    fn block(&self, start: u64) -> Result<Bytes> {
        let blocks = || self.blocks.lock().expect("the list does not panic");
        if let Some((_, block)) = blocks().iter().find(|(other, _)| *other == start) {
            return Ok(block.clone());
        }
        let range = Some((start..self.size().min(start + BLOCK_BYTES)).into());
        let options = GetOptions { range, if_match: self.object.e_tag.clone(), ..GetOptions::default() };
        let block =
            block_on(async { self.store.get_opts(&self.object.location, options).await?.bytes().await })?;
        let mut blocks = blocks();
        blocks.truncate(BLOCKS_KEPT - 1);
        blocks.push_front((start, block.clone()));
        Ok(block)
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size() {
            return Ok(0);
        }
        let offset = self.position % BLOCK_BYTES;
        let block =
            self.block(self.position - offset).map_err(|error| io::Error::other(describe_error(&error)))?;
        let count = block.get(offset as usize..).unwrap_or_default().read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}
