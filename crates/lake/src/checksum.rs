//! JSON that carries its own checksum: the last field is the SHA-256 of every byte before it.

use anyhow::{Result, ensure};
use endolake_io::hash::sha256;
use serde::Serialize;
use serde::de::DeserializeOwned;

const CLOSING: &str = "\n}";

fn ending(start: &[u8]) -> String {
    format!(",\n  \"checksum\": \"{}\"{CLOSING}\n", sha256(start))
}

/// `record` must be a struct.
pub fn with_checksum(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(record)?;
    bytes.truncate(bytes.len() - CLOSING.len());
    bytes.extend(ending(&bytes).into_bytes());
    Ok(bytes)
}

pub fn without_checksum<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (start, end) = bytes.split_at(bytes.len().saturating_sub(ending(&[]).len()));
    ensure!(end == ending(start).as_bytes(), "its checksum does not match");
    Ok(serde_json::from_slice(bytes)?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn any_changed_byte_and_any_cut_is_noticed() {
        let stored = with_checksum(&json!({"auroc": 0.25, "files": ["a"]})).unwrap();
        assert_eq!(without_checksum::<Value>(&stored).unwrap()["auroc"], 0.25);
        for at in 0..stored.len() {
            let mut flipped = stored.clone();
            flipped[at] ^= 1;
            assert!(
                without_checksum::<Value>(&flipped).is_err()
                    && without_checksum::<Value>(&stored[..at]).is_err(),
                "{at}"
            );
        }
    }
}
