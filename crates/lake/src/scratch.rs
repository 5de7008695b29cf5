//! Where a job keeps what it will need again. Values stay in memory while there is room, and then spill to disk.
//! A job on a cluster keeps them in the lake, where its executors can reach them.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use endolake_io::TempFolder;
use endolake_io::runtime::{block_on, on_own_thread};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::job::{FOLDER, Job};
use crate::store::Store;

/// What the whole process holds in memory before it spills.
const HELD_BYTES: usize = 224 << 20;
/// Large values leave this much of that to the many small ones, which are costly to spill.
const BYTES_FOR_SMALL_VALUES: usize = 48 << 20;
const SMALL_BYTES: usize = 2 << 20;

static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// Everything in it is removed when the process that made it drops it.
pub struct Scratch(Place);

enum Place {
    /// The folder is made by the first spill.
    Machine(Mutex<Option<TempFolder>>),
    /// Only the process that made it has the `job`.
    Lake { store: Store, prefix: String, job: Option<Arc<Job>> },
}

/// How another process finds a scratch space in a lake.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScratchAddress {
    lake: String,
    prefix: String,
}

/// Names some bytes in a scratch space.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key(String);

/// Memory that is counted as held until this is dropped.
pub struct Reservation(usize);

impl Drop for Reservation {
    fn drop(&mut self) {
        BYTES_IN_USE.fetch_sub(self.0, Ordering::Relaxed);
    }
}

impl Key {
    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }
}

impl Scratch {
    pub fn on_this_machine() -> Self {
        Self(Place::Machine(Mutex::default()))
    }

    pub(crate) fn in_lake(store: Store, job: Arc<Job>) -> Self {
        let prefix = format!("{FOLDER}/{}", job.file_name(""));
        Self(Place::Lake { store, prefix, job: Some(job) })
    }

    pub fn open(ScratchAddress { lake, prefix }: &ScratchAddress) -> Result<Self> {
        let store = Store::open(lake)?.with_context(|| format!("there is no lake at `{lake}`"))?;
        Ok(Self(Place::Lake { store, prefix: prefix.clone(), job: None }))
    }

    /// `None` unless it is in a lake.
    pub fn address(&self) -> Option<ScratchAddress> {
        let Place::Lake { store, prefix, .. } = &self.0 else { return None };
        Some(ScratchAddress { lake: store.root.clone(), prefix: prefix.clone() })
    }

    /// `None` if a value of this size has to spill.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let limit = HELD_BYTES - if bytes > SMALL_BYTES { BYTES_FOR_SMALL_VALUES } else { 0 };
        let add = |used: usize| Some(used + bytes).filter(|used| *used <= limit && self.address().is_none());
        let before = BYTES_IN_USE.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        before.ok().map(|_| Reservation(bytes))
    }

    pub fn put(&self, bytes: Vec<u8>) -> Result<Key> {
        let key = Key::random();
        self.put_at(&key, bytes).map(|()| key)
    }

    pub fn put_at(&self, key: &Key, bytes: Vec<u8>) -> Result<()> {
        match &self.0 {
            Place::Lake { store, prefix, .. } => {
                store.put(&Path::parse(format!("{prefix}{}", key.0))?, bytes)
            }
            Place::Machine(folder) => {
                let file = file_in(folder, key)?;
                fs::write(&file, bytes).with_context(|| {
                    format!("cannot spill to {}; TMPDIR names a folder with more room", file.display())
                })
            }
        }
    }

    pub fn get(&self, key: &Key) -> Result<Bytes> {
        match &self.0 {
            Place::Machine(folder) => Ok(fs::read(file_in(folder, key)?)?.into()),
            Place::Lake { store, prefix, .. } => {
                let path = Path::parse(format!("{prefix}{}", key.0))?;
                block_on(store.get(&path))?.with_context(|| format!("{} is missing", store.address(path)))
            }
        }
    }

    pub fn get_range(&self, key: &Key, range: Range<u64>) -> Result<Bytes> {
        match &self.0 {
            Place::Lake { store, prefix, .. } => {
                Ok(block_on(store.objects.get_range(&Path::parse(format!("{prefix}{}", key.0))?, range))?)
            }
            Place::Machine(folder) => {
                let mut file = File::open(file_in(folder, key)?)?;
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.seek(SeekFrom::Start(range.start))?;
                file.read_exact(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }

    pub fn put_value(&self, key: &Key, value: &impl Serialize) -> Result<()> {
        self.put_at(key, rmp_serde::to_vec_named(value)?)
    }

    pub fn get_value<T: DeserializeOwned>(&self, key: &Key) -> Result<T> {
        Ok(rmp_serde::from_slice(&self.get(key)?)?)
    }

    /// `bytes` is about what the value takes in memory.
    pub fn keep<T: Serialize>(&self, value: T, bytes: usize) -> Result<Kept<T>> {
        if let Some(reservation) = self.reserve(bytes) {
            return Ok(Kept::Held(Box::new(value), reservation));
        }
        let key = Key::random();
        self.put_value(&key, &value).map(|()| Kept::Spilled(key))
    }
}

fn file_in(folder: &Mutex<Option<TempFolder>>, key: &Key) -> Result<PathBuf> {
    let mut folder = folder.lock().expect("making a folder does not panic");
    let made = folder.take().map_or_else(TempFolder::new, Ok)?;
    Ok(folder.insert(made).path().join(&key.0))
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Place::Lake { store, prefix, job: Some(_) } = &self.0 else { return };
        // What stays behind after a failure is left to `gc`.
        on_own_thread(|| {
            let files = store.list(FOLDER).into_iter().flatten();
            files
                .filter(|file| file.path.starts_with(prefix))
                .try_for_each(|file| store.delete(&file.path))
                .ok()
        });
    }
}

/// A value in a scratch space. Only one that has spilled can be sent to another process.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub enum Kept<T> {
    Spilled(Key),
    #[serde(skip)]
    Held(Box<T>, Reservation),
}

impl<T: DeserializeOwned> Kept<T> {
    pub fn take(self, scratch: &Scratch) -> Result<T> {
        match self {
            Self::Held(value, _) => Ok(*value),
            Self::Spilled(key) => scratch.get_value(&key),
        }
    }

    pub fn get(&self, scratch: &Scratch) -> Result<Box<dyn Deref<Target = T> + '_>> {
        Ok(match self {
            Self::Held(value, _) => Box::new(&**value),
            Self::Spilled(key) => Box::new(Box::new(scratch.get_value::<T>(key)?)),
        })
    }
}

/// Appends a batch as an Arrow stream of its own.
pub fn encode_batch(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    let mut writer = StreamWriter::try_new(out, batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.finish()?)
}

pub fn decode_batch(bytes: Bytes) -> Result<RecordBatch> {
    StreamDecoder::new().decode(&mut Buffer::from(bytes))?.context("a temporary file is cut short")
}
