//! SHA-256 as text.

use sha2::{Digest, Sha256};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// The first half of the hash, by which a file's content is known.
pub fn content_hash(hasher: Sha256) -> String {
    format!("{:x}", hasher.finalize())[..32].to_owned()
}

pub fn hash_bytes(bytes: &[u8]) -> String {
    content_hash(Sha256::new_with_prefix(bytes))
}
