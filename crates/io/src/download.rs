//! Remote files, kept in the user's cache. An interrupted download resumes.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::ObjectStore;
use object_store::path::Path as ObjectPath;
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{CONTENT_RANGE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE};

use crate::hash::sha256;
use crate::location::{Location, object_stamp};
use crate::progress::Progress;
use crate::{cache, s3};

/// Attempts in a row that may add nothing to a download.
const ATTEMPTS: usize = 3;
/// Answers of "too many requests" that are waited out, and the longest wait for one.
const PAUSES: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// Marks the copy of a bucket's object, which can always be fetched again.
const LAST_USE: &str = "used";
const DEFAULT_CACHE_GIB: u64 = 20;
const IN_USE: Duration = Duration::from_secs(300);

/// A server's refusal.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {status}")]
struct Refusal {
    status: StatusCode,
    /// How long it asks to be left alone.
    pause: Option<Duration>,
}

impl Refusal {
    fn check(response: &Response) -> Result<(), Self> {
        let header = |name| response.headers().get(name)?.to_str().ok();
        // Hugging Face gives the seconds as `RateLimit: "resolvers";r=0;t=55`.
        let seconds = header("retry-after")
            .or_else(|| header("ratelimit")?.split(';').find_map(|part| part.trim().strip_prefix("t=")));
        let pause = seconds.and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        if response.status().is_success() { Ok(()) } else { Err(Self { status: response.status(), pause }) }
    }
}

/// The HTTP status with which a server refused, if that is what the error is.
pub fn refusal_status(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref().map(|refusal: &Refusal| refusal.status.as_u16())
}

/// Downloads a file once. Later calls use the cache and need no network.
pub fn download(url: &str, bearer_token: Option<&str>) -> Result<PathBuf> {
    let location = Location::parse(url);
    let fetch = || {
        let slot = Slot::open(url, &location)?;
        if !slot.file.exists() {
            slot.download(url, bearer_token)?;
        }
        anyhow::Ok(slot.file)
    };
    fetch().with_context(|| format!("cannot download {location}"))
}

/// What [`download`] has already fetched.
pub fn cached(url: &str) -> Result<Option<PathBuf>> {
    Ok(Some(Slot::open(url, &Location::parse(url))?.file).filter(|file| file.exists()))
}

/// Downloads a file unless the server still has the cached version. A process asks only once.
pub fn refresh(url: &str) -> Result<PathBuf> {
    static FRESH: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let fresh = || FRESH.lock().expect("the set does not panic");
    let slot = Slot::open(url, &Location::parse(url))?;
    if !fresh().contains(&slot.file) {
        slot.download(url, None)?;
        fresh().insert(slot.file.clone());
    }
    Ok(slot.file)
}

pub fn get(url: &str) -> Result<Response> {
    let response = send(client()?.get(url))?;
    Refusal::check(&response)?;
    Ok(response)
}

pub fn object(location: &Location, store: &dyn ObjectStore, key: &ObjectPath) -> Result<PathBuf> {
    let slot = Slot::open(&location.to_string(), location)?;
    let object = s3::head(store, key)?;
    let version = object_stamp(&object).version;
    if slot.version() != version {
        slot.start(&version)?;
    }
    let mark_as_used = || File::create(slot.version.with_file_name(LAST_USE));
    mark_as_used()?;
    if !slot.file.exists() {
        make_room(object.size)?;
        let mut part = slot.append()?;
        s3::ranges(store, &object, slot.received(), &mut part)?;
        // After a long download, another thread that makes room would take the copy for an old one.
        mark_as_used()?;
        slot.finish(part)?;
    }
    Ok(slot.file)
}

/// Removes the copies of buckets' objects that were used longest ago, until `bytes` more fit.
fn make_room(bytes: u64) -> Result<()> {
    let gib = env::var("ENDOLAKE_CACHE_GIB").map_or(Ok(DEFAULT_CACHE_GIB), |gib| gib.parse());
    let limit = gib.context("ENDOLAKE_CACHE_GIB is a whole number")?.saturating_mul(1 << 30);
    let mut copies = Vec::new();
    for slot in fs::read_dir(cache::folder("downloads")?)? {
        let folder = slot?.path();
        let copy = || {
            let file = fs::read_dir(folder.join("file")).ok()?.next()?.ok()?;
            let last_use = fs::metadata(folder.join(LAST_USE)).and_then(|marker| marker.modified()).ok()?;
            Some((last_use, file.metadata().ok()?.len(), file.path()))
        };
        copies.extend(copy());
    }
    copies.sort();
    let mut total = bytes + copies.iter().map(|(_, size, _)| size).sum::<u64>();
    for (last_use, size, file) in copies {
        // A job that has just asked for a file may be about to open it.
        if total > limit
            && last_use.elapsed().is_ok_and(|idle| idle > IN_USE)
            && fs::remove_file(file).is_ok()
        {
            total -= size;
        }
    }
    Ok(())
}

/// One remote file's place in the cache, locked against other processes.
struct Slot {
    file: PathBuf,
    part: PathBuf,
    version: PathBuf,
    label: String,
    _lock: File,
}

impl Slot {
    fn open(address: &str, location: &Location) -> Result<Self> {
        let folder = cache::folder("downloads")?.join(&sha256(address.as_bytes())[..32]);
        fs::create_dir_all(folder.join("file"))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        let name = location
            .file_name()
            .replace(|letter: char| !letter.is_alphanumeric() && !"._-".contains(letter), "_");
        let name = Path::new(&name).file_name().unwrap_or("download".as_ref());
        Ok(Self {
            file: folder.join("file").join(name),
            part: folder.join("part"),
            version: folder.join("version"),
            label: format!("downloading {}", name.display()),
            _lock: lock,
        })
    }

    fn version(&self) -> String {
        fs::read_to_string(&self.version).unwrap_or_default()
    }

    fn received(&self) -> u64 {
        fs::metadata(&self.part).map_or(0, |metadata| metadata.len())
    }

    fn start(&self, version: &str) -> Result<()> {
        if self.file.exists() {
            fs::remove_file(&self.file)?;
        }
        File::create(&self.part)?;
        Ok(fs::write(&self.version, version)?)
    }

    fn append(&self) -> Result<File> {
        Ok(File::options().create(true).append(true).open(&self.part)?)
    }

    fn finish(&self, part: File) -> Result<()> {
        part.sync_all()?;
        Ok(fs::rename(&self.part, &self.file)?)
    }

    fn download(&self, url: &str, bearer_token: Option<&str>) -> Result<()> {
        let client = client()?;
        let (mut furthest, mut failures, mut pauses) = (self.received(), 0, 0);
        loop {
            let request = client.get(url);
            let request = if let Some(token) = bearer_token { request.bearer_auth(token) } else { request };
            let Err(error) = self.attempt(request) else { return Ok(()) };
            if let Some(Refusal { status: StatusCode::TOO_MANY_REQUESTS, pause }) = error.downcast_ref()
                && pauses < PAUSES
            {
                let pause = pause.unwrap_or(Duration::from_secs(1 << pauses)).min(LONGEST_PAUSE);
                tracing::info!(
                    "{}: the server has too many requests, so this waits {} s",
                    self.label,
                    pause.as_secs()
                );
                std::thread::sleep(pause);
                pauses += 1;
                continue;
            }
            failures = if self.received() > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(self.received());
            let is_refusal = matches!(refusal_status(&error), Some(400..500));
            if is_refusal || failures == ATTEMPTS {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(250) * failures as u32);
        }
    }

    fn attempt(&self, mut request: RequestBuilder) -> Result<()> {
        // The last byte is asked for again, so that the range is never empty.
        let (known, start) = (self.version(), self.received().saturating_sub(1));
        if start > 0 && !known.is_empty() {
            request = request.header(RANGE, format!("bytes={start}-")).header(IF_RANGE, &known);
        }
        let mut response = send(request)?;
        Refusal::check(&response)?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let version =
            header(ETAG).filter(|tag| !tag.starts_with("W/")).or(header(LAST_MODIFIED)).unwrap_or_default();
        if response.status() == StatusCode::PARTIAL_CONTENT {
            let is_rest =
                header(CONTENT_RANGE).is_some_and(|range| range.starts_with(&format!("bytes {start}-")));
            let is_rest = is_rest && version == known;
            File::options().write(true).open(&self.part)?.set_len(if is_rest { start } else { 0 })?;
            ensure!(is_rest, "the file changed during the download");
        } else if self.file.exists() && !version.is_empty() && version == known {
            return Ok(());
        } else {
            self.start(version)?;
        }

        let progress = Progress::new(&self.label, response.content_length().unwrap_or(0), "bytes");
        let (mut part, mut buffer) = (self.append()?, vec![0; 1 << 18]);
        loop {
            let bytes =
                response.read(&mut buffer).context("the download broke off; run again to resume it")?;
            if bytes == 0 {
                return self.finish(part);
            }
            part.write_all(&buffer[..bytes])?;
            progress.advance(bytes as u64);
        }
    }
}

/// The timeout is for each read, not for a whole download.
fn client() -> Result<Client> {
    let agent = concat!("endolake/", env!("CARGO_PKG_VERSION"));
    Ok(Client::builder().user_agent(agent).referer(false).timeout(Duration::from_secs(60)).build()?)
}

fn send(request: RequestBuilder) -> Result<Response> {
    Ok(request.send().map_err(reqwest::Error::without_url)?)
}
