//! A process that writes to the lake holds a lease, `jobs/<id>.lease`, and renews it while it lives.
//! The names of its files start with its id, so `gc` can tell them from those of a job that has died.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use endolake_io::hash::sha256;
use endolake_io::runtime::on_own_thread;
use endolake_io::text::now;
use object_store::path::Path;

use super::store::Store;

pub const FOLDER: &str = "jobs";
/// A job whose lease is older than this is taken to have died.
pub const LEASE: Duration = Duration::from_secs(3600);
const RENEWAL: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Job {
    pub id: String,
    store: Store,
    files: AtomicU64,
    renewals: Arc<Mutex<Renewals>>,
    /// Dropping the sender ends the thread.
    renewing: Option<(Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug)]
struct Renewals {
    latest: SystemTime,
    longest_wait: Duration,
}

impl Renewals {
    fn longest_wait(&self) -> Duration {
        self.longest_wait.max(self.latest.elapsed().unwrap_or_default())
    }
}

pub fn new_id() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}

fn lease_path(id: &str) -> Path {
    Path::from(format!("{FOLDER}/{id}.lease"))
}

impl Job {
    pub fn start(store: &Store) -> Result<Self> {
        let id = new_id();
        let renewals =
            Arc::new(Mutex::new(Renewals { latest: SystemTime::now(), longest_wait: Duration::ZERO }));
        let (own_store, path, shared) = (store.clone(), lease_path(&id), renewals.clone());
        let renew = move || {
            own_store.put(&path, now())?;
            let mut renewals = shared.lock().expect("a renewal does not panic");
            *renewals = Renewals { longest_wait: renewals.longest_wait(), latest: SystemTime::now() };
            anyhow::Ok(())
        };
        renew()?;
        let (stop, stopped) = channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                // A store that is down shows in the job's own writes.
                renew().ok();
            }
        });
        Ok(Self {
            id,
            store: store.clone(),
            files: AtomicU64::new(0),
            renewals,
            renewing: Some((stop, thread)),
        })
    }

    /// A file name that no other has.
    pub fn file_name(&self, ending: &str) -> String {
        format!("{}-{}-{ending}", self.id, self.files.fetch_add(1, Ordering::Relaxed))
    }

    /// Whether `gc` may have taken this job for dead, as after a long suspension.
    pub fn has_lapsed(&self) -> bool {
        self.renewals.lock().expect("a renewal does not panic").longest_wait() > LEASE / 2
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewing.take() {
            drop(stop);
            thread.join().ok();
        }
        // A lease that stays behind only delays `gc`.
        on_own_thread(|| self.store.delete(lease_path(&self.id).as_ref()).ok());
    }
}

/// A file for another process to read, removed when this is dropped.
pub struct TempObject {
    job: Arc<Job>,
    /// From the lake's root.
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

impl TempObject {
    pub(crate) fn put(job: Arc<Job>, ending: &str, bytes: Vec<u8>) -> Result<Self> {
        let object = Self {
            path: format!("{FOLDER}/{}", job.file_name(ending)),
            bytes: bytes.len() as u64,
            sha256: sha256(&bytes),
            job,
        };
        object.job.store.put(&Path::parse(&object.path)?, bytes)?;
        Ok(object)
    }
}

impl Drop for TempObject {
    fn drop(&mut self) {
        on_own_thread(|| self.job.store.delete(&self.path).ok());
    }
}
