//! Video files, streamed through the `ffmpeg` program.

mod decoder;
mod encoder;
mod messages;
mod packets;
mod program;
mod streams;
mod survey;

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::sync::{LazyLock, Mutex};

use anyhow::Result;
use sha2::{Digest, Sha256};

pub use self::decoder::{Decoder, Selection};
pub use self::encoder::Encoder;
pub use self::packets::{Keyframe, keyframes};
pub use self::program::ffmpeg_version;
pub use self::survey::{Survey, survey};
use crate::PinnedFile;
use crate::hash::content_hash;

/// Hashes a file once in a process, however often it is opened.
pub fn hash_file(file: &PinnedFile) -> Result<String> {
    static HASHES: LazyLock<Mutex<HashMap<PinnedFile, String>>> = LazyLock::new(Mutex::default);
    let hashes = || HASHES.lock().expect("the map does not panic");
    if let Some(hash) = hashes().get(file) {
        return Ok(hash.clone());
    }
    let mut hasher = Sha256::new();
    io::copy(&mut BufReader::with_capacity(1 << 20, file.open()?), &mut hasher)?;
    file.check()?;
    Ok(hashes().entry(file.clone()).or_insert(content_hash(hasher)).clone())
}
