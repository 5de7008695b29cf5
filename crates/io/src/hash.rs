//! SHA-256 as text.

use anyhow::Result;
use sha2::{Digest, Sha256};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Of all that `write` writes.
pub fn sha256_of_written(write: impl FnOnce(&mut Sha256) -> Result<()>) -> Result<String> {
    let mut hasher = Sha256::new();
    write(&mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// The first half of the hash, by which a file's content is known.
pub fn content_hash(hasher: Sha256) -> String {
    format!("{:x}", hasher.finalize())[..32].to_owned()
}

pub fn hash_bytes(bytes: &[u8]) -> String {
    content_hash(Sha256::new_with_prefix(bytes))
}

/// The first eight bytes of the SHA-256, for a draw that is the same on every machine and in any order of work.
pub fn short_hash(bytes: impl AsRef<[u8]>) -> u64 {
    Sha256::digest(bytes)[..8].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
