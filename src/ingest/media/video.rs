//! Video files, streamed through the `ffmpeg` program.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result, bail, ensure};
use endolake_nn::image::{MAX_PIXELS, Rgb};
use sha2::{Digest, Sha256};

use super::content_hash;
use crate::ingest::location::{Location, Stamp};

const NO_FFMPEG: &str = "reading video needs the program `ffmpeg` (5.1 or later) on the PATH. Install it with \
    `apt install ffmpeg`, `brew install ffmpeg`, `winget install ffmpeg` or `conda install -c conda-forge ffmpeg`";
/// Containers only: a playlist that is named like a video could make ffmpeg read other files.
const CONTAINERS: &str = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,nut,h264,hevc";

pub fn require_ffmpeg() -> Result<()> {
    Command::new("ffmpeg").arg("-version").stdin(Stdio::null()).output().map(drop).context(NO_FFMPEG)
}

/// Hashes a file once in a process, however often it is opened.
pub fn hash_file(path: &Path) -> Result<String> {
    static HASHES: LazyLock<Mutex<HashMap<(PathBuf, Stamp), String>>> = LazyLock::new(Mutex::default);
    let hashes = || HASHES.lock().expect("the map does not panic");
    let key = (path.to_owned(), Location::Local(path.to_owned()).stamp()?);
    if let Some(hash) = hashes().get(&key) {
        return Ok(hash.clone());
    }
    let mut hasher = Sha256::new();
    io::copy(&mut BufReader::with_capacity(1 << 20, File::open(path)?), &mut hasher)?;
    Ok(hashes().entry(key).or_insert(content_hash(hasher)).clone())
}

/// Decodes the whole video, since a container's own count may be missing or wrong.
pub fn count_frames(path: &Path) -> Result<i64> {
    check_avi_length(path)?;
    let mut decoder = Decoder::start(path, "scale=2:2:flags=neighbor")?;
    while decoder.next_frame()?.is_some() {}
    ensure!(decoder.position > 0, "the video has no frames");
    Ok(decoder.position)
}

/// ffmpeg says nothing when an AVI file is cut between two frames.
fn check_avi_length(path: &Path) -> Result<()> {
    let (mut file, mut header) = (File::open(path)?, [0; 8]);
    if file.read_exact(&mut header).is_ok()
        && let [b'R', b'I', b'F', b'F', length @ ..] = header
        && length != [0xff; 4]
    {
        ensure!(
            file.metadata()?.len() >= u64::from(u32::from_le_bytes(length)) + 8,
            "the video is cut short"
        );
    }
    Ok(())
}

pub struct Decoder {
    ffmpeg: Child,
    frames: BufReader<ChildStdout>,
    messages: File,
    /// The index of the next frame.
    pub position: i64,
}

impl Decoder {
    pub fn open(path: &Path) -> Result<Self> {
        // Chroma is interpolated, as a JPEG decoder does it.
        Self::start(path, "scale=flags=bilinear+full_chroma_int+accurate_rnd")
    }

    fn start(path: &Path, scale: &str) -> Result<Self> {
        let mut input = OsString::from("file:");
        input.push(path);
        let messages = tempfile::tempfile()?;
        let mut ffmpeg = Command::new("ffmpeg")
            .args([
                "-nostdin",
                "-v",
                "error",
                "-xerror",
                "-protocol_whitelist",
                "file",
                "-format_whitelist",
                CONTAINERS,
            ])
            .args(["-max_pixels", &MAX_PIXELS.to_string(), "-i"])
            .arg(input)
            // Frames are renumbered and passed through, so that timing neither repeats nor drops one.
            .args(["-map", "0:v:0", "-vf", &format!("settb=1,setpts=N,{scale}"), "-fps_mode", "passthrough"])
            .args([
                "-enc_time_base",
                "1:1",
                "-pix_fmt",
                "rgb24",
                "-c:v",
                "ppm",
                "-threads",
                "1",
                "-f",
                "image2pipe",
                "pipe:1",
            ])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(messages.try_clone()?)
            .spawn()
            .context(NO_FFMPEG)?;
        let frames = BufReader::new(ffmpeg.stdout.take().expect("standard output is piped"));
        Ok(Self { ffmpeg, frames, messages, position: 0 })
    }

    pub fn next_frame(&mut self) -> Result<Option<Rgb>> {
        let mut header = String::new();
        for _ in 0..3 {
            self.frames.read_line(&mut header)?;
        }
        let ["P6", width, height, "255"] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            ensure!(header.is_empty(), "ffmpeg wrote something other than a frame");
            return self.finish().map(|()| None);
        };
        let (width, height): (usize, usize) = (width.parse()?, height.parse()?);
        let mut pixels = vec![0; width * height * 3];
        if let Err(error) = self.frames.read_exact(&mut pixels) {
            return self.finish().and(Err(error.into()));
        }
        self.position += 1;
        Ok(Some(Rgb { width, height, pixels }))
    }

    /// ffmpeg may succeed after reporting damage, so any message of its counts as a failure.
    fn finish(&mut self) -> Result<()> {
        let status = self.ffmpeg.wait()?;
        let mut messages = Vec::new();
        self.messages.rewind()?;
        Read::by_ref(&mut self.messages).take(4096).read_to_end(&mut messages)?;
        match String::from_utf8_lossy(&messages).lines().next() {
            Some(message) if message.contains("fps_mode") => bail!(NO_FFMPEG),
            Some(message) => {
                // A message starts with the address of its sender, which changes from run to run.
                let message = message.rsplit_once("] ").map_or(message, |(_, message)| message);
                bail!("the video is damaged or cut short; ffmpeg says: {message}")
            }
            None if status.success() => Ok(()),
            None => bail!("ffmpeg failed with {status}"),
        }
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        self.ffmpeg.kill().ok();
        self.ffmpeg.wait().ok();
    }
}
