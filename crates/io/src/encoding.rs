//! Text in the encodings that editors and spreadsheets write.

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Decodes UTF-8, UTF-16 or Windows-1252, and drops a byte-order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    into_text(bytes.to_vec())
}

/// Like [`decode_text`], with no copy of plain UTF-8.
pub fn into_text(bytes: Vec<u8>) -> Result<String> {
    if let Some((encoding, start)) = Encoding::for_bom(&bytes).or_else(|| unmarked_utf16(&bytes)) {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[start..]);
        let text =
            text.with_context(|| format!("the text is not valid {}; save it again", encoding.name()))?;
        return Ok(text.into_owned());
    }
    String::from_utf8(bytes).or_else(|error| {
        let bytes = error.as_bytes();
        let (mut valid, mut invalid) = (0, 0);
        for chunk in bytes.utf8_chunks() {
            valid += chunk.valid().chars().filter(|letter| !letter.is_ascii()).count();
            invalid += chunk.invalid().len();
        }
        let line = bytes[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        ensure!(
            valid < invalid,
            "line {line} is not {} like the rest; save the file again as UTF-8",
            UTF_8.name()
        );
        Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned())
    })
}

/// In UTF-16, every other byte of mostly Latin text is zero.
fn unmarked_utf16(bytes: &[u8]) -> Option<(&'static Encoding, usize)> {
    let pairs = || bytes.chunks_exact(2).take(256);
    let is_high_byte = |side: usize| {
        pairs().filter(|pair| pair[side] == 0 && pair[1 - side] != 0).count() * 2 > pairs().count()
    };
    [UTF_16BE, UTF_16LE]
        .into_iter()
        .enumerate()
        .find(|(side, _)| is_high_byte(*side))
        .map(|(_, found)| (found, 0))
}
