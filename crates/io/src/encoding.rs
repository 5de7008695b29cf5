//! Bytes to text. chardetng tells the encoding, and encoding_rs decodes it.

use anyhow::{Context, Result, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
pub use encoding_rs::{Encoding, UTF_8};

/// chardetng is slow on all but ASCII, so it sees only this much beyond the part that is UTF-8.
const SAMPLE_BYTES: usize = 1 << 20;

/// The encoding that a label such as `windows-1250` or `shift_jis` stands for.
pub fn named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .with_context(|| format!("`{label}` is no encoding; write one like windows-1250, gbk or utf-16le"))
}

pub fn into_text(bytes: Vec<u8>) -> Result<String> {
    Ok(decode(bytes, None)?.0)
}

/// Also returns the encoding that was used. A byte-order mark wins over `chosen`, and is dropped.
pub fn decode(bytes: Vec<u8>, chosen: Option<&'static Encoding>) -> Result<(String, &'static Encoding)> {
    let (text, encoding, has_errors) = chosen.unwrap_or_else(|| guess(&bytes)).decode(&bytes);
    ensure!(!has_errors, "the text is not valid {}; save it again as UTF-8", encoding.name());
    // Plain UTF-8 is not copied.
    if text.as_ptr() == bytes.as_ptr() {
        return Ok((String::from_utf8(bytes)?, encoding));
    }
    Ok((text.into_owned(), encoding))
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let Err(error) = str::from_utf8(bytes) else { return UTF_8 };
    let sample = &bytes[..bytes.len().min(error.valid_up_to() + SAMPLE_BYTES)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    detector.guess(None, Utf8Detection::Deny)
}
