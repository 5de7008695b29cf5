//! Tells damage from chatter in what ffmpeg prints. It succeeds after some damage, and remarks on many a sound file.

use std::io::BufRead;

use anyhow::{Result, bail};

use super::NO_FFMPEG;

/// What ffmpeg 9 said of files with bytes cut off or overwritten, where it still succeeded. The reader of Matroska
/// speaks only when it skips something.
const SIGNS_OF_DAMAGE: [&str; 11] = [
    "error",
    "overread",
    "mismatch",
    "corrupt",
    "damaged",
    "concealing",
    "does not exist",
    "partial file",
    "prematurely",
    "matroska",
    // Our own count of frames has started again.
    "monotonically",
];

/// Returns the first remark that tells of no damage.
pub fn check(messages: impl BufRead, has_failed: bool) -> Result<Option<String>> {
    let mut first = None;
    for line in messages.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        if has_failed && line.contains("fps_mode") {
            bail!(NO_FFMPEG);
        }
        // ffmpeg's own lines start with their sender and its address, which changes from run to run.
        let message = line.rsplit_once("] ").map(|(_, message)| message.trim());
        let is_damage = SIGNS_OF_DAMAGE.iter().any(|sign| line.to_lowercase().contains(sign));
        if is_damage && (has_failed || message.is_some()) {
            bail!(damaged(first.as_deref().filter(|_| has_failed).or(message).unwrap_or(&line)));
        }
        first = first.or(message.map(str::to_owned));
    }
    match first {
        Some(message) if has_failed => bail!(damaged(&message)),
        remark => Ok(remark),
    }
}

fn damaged(message: &str) -> String {
    format!("the video is damaged or cut short; ffmpeg says: {message}")
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn damage_is_found_behind_any_chatter() {
        let chatter = "ffmpeg: /lib/libgpg-error.so: no version information available\n[h264 @ 0x1] mmco: unref short failure\n";
        assert_eq!(check(chatter.as_bytes(), false).unwrap().unwrap(), "mmco: unref short failure");
        assert!(check(chatter.as_bytes(), true).is_err());
        let damage = chatter.repeat(500) + "[mjpeg @ 0x2] overread 8\n";
        assert!(check(damage.as_bytes(), false).unwrap_err().to_string().ends_with("overread 8"));
    }
}
