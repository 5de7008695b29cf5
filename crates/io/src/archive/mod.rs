//! Zip and tar archives, also inside each other.
//!
//! A tar.gz can only be read from its start, so an archive is unpacked once into the cache: the images end to
//! end in one file, and each video or table in a numbered file. No member's name ever becomes a path.

mod cifar;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::file_types::{ARCHIVES, IMAGES, METADATA, OTHER_IMAGES, VIDEOS, has_extension, is_litter};
use crate::hash::hash_bytes;
use crate::limits::{self, Inflation};
use crate::progress::Progress;
use crate::{Location, PinnedFile, TempFolder, cache, catch_panic};

/// Changes with the layout of the cache.
const FORMAT: u32 = 1;
const PACK: &str = "images";
const INDEX: &str = "index.json";

pub struct Archive {
    folder: PathBuf,
    /// By name, which runs through any archives that hold the member.
    pub members: BTreeMap<String, Member>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    /// Where it would be with every archive unpacked in place.
    pub path: String,
    file: String,
    offset: u64,
    size: u64,
}

impl Archive {
    fn member(&self, name: &str) -> Result<&Member> {
        self.members.get(name).with_context(|| format!("the archive has no `{name}`"))
    }

    pub fn file(&self, name: &str) -> Result<PathBuf> {
        Ok(self.folder.join(&self.member(name)?.file))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let member = self.member(name)?;
        let mut bytes = vec![0; member.size as usize];
        let mut read = || {
            let mut file = File::open(self.folder.join(&member.file))?;
            file.seek(SeekFrom::Start(member.offset))?;
            file.read_exact(&mut bytes)
        };
        read().with_context(|| format!("the cache is damaged; remove {}", self.folder.display()))?;
        Ok(bytes)
    }
}

/// Whether an earlier unpacking is trusted while the archive keeps its size and time.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Unpacked,
    Nothing,
}

static OPEN: LazyLock<Mutex<HashMap<Location, Arc<Archive>>>> = LazyLock::new(Mutex::default);

/// The archive as this process last opened it, for a reader that checks each member's hash.
pub fn open(location: &Location) -> Result<Arc<Archive>> {
    let known = OPEN.lock().expect("unpacking does not panic").get(location).cloned();
    known.map_or_else(|| open_current(location, Reuse::Unpacked), Ok)
}

/// The archive as it is now.
pub fn open_current(location: &Location, reuse: Reuse) -> Result<Arc<Archive>> {
    let mut open = OPEN.lock().expect("unpacking does not panic");
    let cannot_read = || format!("cannot read the archive {location}");
    limits::check_size(location.stamp()?.size, limits::ARCHIVE_BYTES).with_context(cannot_read)?;
    let archive = Arc::new(load(&location.local_copy()?, reuse).with_context(cannot_read)?);
    open.insert(location.clone(), archive.clone());
    Ok(archive)
}

fn load(path: &Path, reuse: Reuse) -> Result<Archive> {
    let (pinned, stamp) = (PinnedFile::new(path), Location::Local(path.to_owned()).stamp()?);
    let home = cache::folder("archives")?.join(hash_bytes(path.as_os_str().as_encoded_bytes()));
    fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
    let lock = File::create(home.join("lock"))?;
    lock.lock()?;
    let folder = home.join(format!("{FORMAT}-{}-{}", stamp.size, stamp.version));
    if !folder.exists() || reuse == Reuse::Nothing {
        // What is there comes from an earlier version of the archive, or from a job that was killed.
        for stale in fs::read_dir(&home)?.flatten().filter(|entry| entry.path().is_dir()) {
            fs::remove_dir_all(stale.path())?;
        }
        let draft = TempFolder::new_in(&home)?;
        let unpacked = catch_panic(|| unpack(path, stamp.size, draft.path()));
        pinned.check().and(unpacked)?;
        fs::rename(draft.path(), &folder)?;
    }
    let members = serde_json::from_slice(&fs::read(folder.join(INDEX))?);
    let members = members.with_context(|| format!("the cache is damaged; remove {}", folder.display()))?;
    Ok(Archive { folder, members })
}

fn unpack(path: &Path, size: u64, folder: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    let progress = Progress::new(format!("unpacking {name}"), size, "bytes");
    let inflation = Inflation::new(limits::ARCHIVE_BYTES);
    let file = BufReader::with_capacity(
        1 << 16,
        Watched { file: File::open(path)?, progress, inflation: inflation.clone() },
    );
    let pack = BufWriter::with_capacity(1 << 20, File::create(folder.join(PACK))?);
    let mut unpacker = Unpacker { folder, pack, packed: 0, members: BTreeMap::new(), inflation };
    unpacker.any(file, &Within::default())?;
    unpacker.pack.into_inner()?.sync_all()?;
    Ok(fs::write(folder.join(INDEX), serde_json::to_vec(&unpacker.members)?)?)
}

/// The outermost file, whose bytes show progress and earn room for what they unpack to.
struct Watched {
    file: File,
    progress: Progress,
    inflation: Inflation,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(buffer)?;
        self.progress.advance(bytes as u64);
        self.inflation.add_packed(bytes as u64);
        Ok(bytes)
    }
}

impl Seek for Watched {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// The archives around the one being read.
#[derive(Default)]
struct Within {
    depth: usize,
    /// Starts the names of members.
    name: String,
    /// Starts their paths.
    folder: String,
    /// The folder of members that have none: `polyp` in `polyp.tar.gz`.
    stem: String,
}

struct Unpacker<'a> {
    folder: &'a Path,
    pack: BufWriter<File>,
    packed: u64,
    members: BTreeMap<String, Member>,
    inflation: Inflation,
}

impl Unpacker<'_> {
    fn any(&mut self, mut file: impl Read + Seek, within: &Within) -> Result<()> {
        let mut start = Vec::new();
        file.by_ref().take(2).read_to_end(&mut start)?;
        if start == b"PK" {
            self.zip(file, within)
        } else {
            self.tar(&mut Cursor::new(start).chain(file), within)
        }
    }

    fn zip(&mut self, file: impl Read + Seek, within: &Within) -> Result<()> {
        let mut zip = zip::ZipArchive::new(file).context("it is damaged or cut short")?;
        let declared = zip.decompressed_size().unwrap_or(0);
        limits::check_size(declared.try_into().unwrap_or(u64::MAX), limits::ARCHIVE_BYTES)?;
        for index in 0..zip.len() {
            let entry = zip.by_index(index)?;
            if entry.is_file() {
                // macOS and Linux write UTF-8 names without saying so.
                let name = str::from_utf8(entry.name_raw()).unwrap_or(entry.name()).to_owned();
                self.member(&name, entry.size(), &mut self.inflation.unpacked(entry), within)?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, reader: &mut dyn Read, within: &Within) -> Result<()> {
        let mut start = Vec::new();
        reader.take(2).read_to_end(&mut start)?;
        let is_gzip = start == b"\x1f\x8b";
        let reader = Cursor::new(start).chain(reader);
        let reader: Box<dyn Read> = if is_gzip {
            Box::new(self.inflation.unpacked(MultiGzDecoder::new(reader)))
        } else {
            Box::new(reader)
        };
        let mut tar = tar::Archive::new(reader);
        for entry in tar.entries()? {
            let mut entry = entry.context("it is damaged, cut short, or neither zip nor tar")?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let kind = entry.header().entry_type();
            if kind.is_file() {
                self.member(&name, entry.size(), &mut entry, within)?;
            } else if has_extension(&name, IMAGES)
                && !kind.is_dir()
                && !is_litter(name.trim_start_matches("./"))
            {
                bail!(
                    "`{name}` is a link, which is not followed; pack the files themselves (tar -h --hard-dereference)"
                );
            }
        }
        // A tar ends in a block of zeros, of which one has been read. The checksum of a gzip comes after them.
        let rest = io::copy(&mut tar.into_inner(), &mut io::sink())?;
        ensure!(rest > 0 || is_gzip, "it is cut short");
        Ok(())
    }

    fn member(&mut self, name: &str, size: u64, reader: &mut dyn Read, within: &Within) -> Result<()> {
        let name = name.replace('\\', "/");
        let escapes =
            name.starts_with('/') || name.get(1..3) == Some(":/") || name.split('/').any(|part| part == "..");
        ensure!(!escapes, "the member `{name}` points outside the archive");
        let name = name.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/");
        limits::check_size(size, limits::ARCHIVE_BYTES).with_context(|| format!("in `{name}`"))?;
        if is_litter(&name) {
            return Ok(());
        }
        self.store(&name, size, reader, within).with_context(|| format!("in `{name}`"))
    }

    fn store(&mut self, name: &str, size: u64, reader: &mut dyn Read, within: &Within) -> Result<()> {
        let (folder, file_name) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let path = format!("{}{}{name}", within.folder, if folder.is_empty() { &within.stem } else { "" });
        let name = format!("{}{name}", within.name);
        if has_extension(file_name, ARCHIVES) {
            let depth = within.depth + 1;
            ensure!(
                depth < limits::ARCHIVE_DEPTH,
                "archives nest more than {} deep, which is the limit",
                limits::ARCHIVE_DEPTH
            );
            let stem = format!("{}/", file_name.split('.').next().unwrap_or_default());
            let within = Within {
                depth,
                name: format!("{name}/"),
                folder: format!("{}{folder}", within.folder),
                stem,
            };
            if !has_extension(file_name, &["zip"]) {
                return self.tar(reader, &within);
            }
            let mut file = tempfile::tempfile_in(self.folder)?;
            io::copy(reader, &mut file)?;
            self.zip(BufReader::new(file), &within)
        } else if has_extension(file_name, IMAGES) {
            limits::check_size(size, limits::IMAGE_BYTES)?;
            self.store_image(name, path, size, reader)
        } else if has_extension(file_name, VIDEOS) || file_name.eq_ignore_ascii_case(METADATA) {
            let file = format!(
                "{}-{}",
                self.members.len(),
                if has_extension(file_name, VIDEOS) { "video" } else { METADATA }
            );
            copy_exactly(reader, size, &mut File::create(self.folder.join(&file))?)?;
            self.add(name, Member { path, file, offset: 0, size })
        } else if has_extension(file_name, OTHER_IMAGES) {
            self.add(name, Member { path, file: PACK.to_owned(), offset: 0, size: 0 })
        } else if let Some(images) = cifar::images(file_name, size, reader) {
            for image in images {
                let (path, png) = image?;
                self.store_image(format!("{name}/{path}"), path, png.len() as u64, &mut png.as_slice())?;
            }
            Ok(())
        } else {
            Ok(())
        }
    }

    fn store_image(&mut self, name: String, path: String, size: u64, reader: &mut dyn Read) -> Result<()> {
        copy_exactly(reader, size, &mut self.pack)?;
        self.packed += size;
        self.add(name, Member { path, file: PACK.to_owned(), offset: self.packed - size, size })
    }

    fn add(&mut self, name: String, member: Member) -> Result<()> {
        ensure!(self.members.insert(name, member).is_none(), "the archive has two members of this name");
        Ok(())
    }
}

/// Reads to the end, where a zip checks its checksum.
fn copy_exactly(reader: &mut dyn Read, size: u64, writer: &mut impl Write) -> Result<()> {
    ensure!(io::copy(&mut reader.take(size + 1), writer)? == size, "it is damaged or cut short");
    Ok(())
}
