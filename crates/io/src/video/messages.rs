//! Tells damage from chatter in what ffmpeg prints. It succeeds after some damage, and remarks on many a sound file.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Result, bail};

use super::program::NO_FFMPEG;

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

/// A video can draw a remark on every frame. Each kind has its own count, so that no chatter crowds out damage.
const MOST_LINES_OF_A_KIND: usize = 100;
/// The pipe closes when ffmpeg ends, unless a wrapper script has left a child behind.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// What ffmpeg prints. It comes through a pipe, since a file on a full disk would lose it in silence.
pub struct Messages {
    arriving: Receiver<String>,
    lines: Vec<String>,
}

impl Messages {
    pub fn of(ffmpeg: &mut Child) -> Self {
        let (pipe, (sender, arriving)) = (ffmpeg.stderr.take().expect("standard error is piped"), channel());
        thread::spawn(move || notable_lines(BufReader::new(pipe)).for_each(|line| _ = sender.send(line)));
        Self { arriving, lines: Vec::new() }
    }

    /// Call this once ffmpeg has ended.
    pub fn lines(&mut self) -> &[String] {
        self.lines.extend(iter::from_fn(|| self.arriving.recv_timeout(LONGEST_WAIT).ok()));
        &self.lines
    }
}

fn notable_lines(printed: impl BufRead) -> impl Iterator<Item = String> {
    let lines = printed.split(b'\n').map_while(Result::ok);
    let mut counts = [[0; 2]; 2];
    lines.map(|line| String::from_utf8_lossy(&line).into_owned()).filter(move |line| {
        let count = &mut counts[usize::from(tells_of_damage(line))][usize::from(own_message(line).is_some())];
        *count += 1;
        *count <= MOST_LINES_OF_A_KIND
    })
}

/// ffmpeg's own lines start with their sender and its address, which changes from run to run.
fn own_message(line: &str) -> Option<&str> {
    line.rsplit_once("] ").map(|(_, message)| message.trim())
}

fn tells_of_damage(line: &str) -> bool {
    let line = line.to_lowercase();
    SIGNS_OF_DAMAGE.iter().any(|sign| line.contains(sign))
}

/// Returns the first remark that tells of no damage.
pub fn check(lines: &[String], has_failed: bool) -> Result<Option<String>> {
    let mut first = None;
    for line in lines {
        if has_failed && line.contains("fps_mode") {
            bail!(NO_FFMPEG);
        }
        if has_failed && first.is_none() && line.contains("matches no streams") {
            bail!("the file is cut short, or has no video stream; a cover picture does not count");
        }
        let message = own_message(line);
        if tells_of_damage(line) && (has_failed || message.is_some()) {
            bail!(damaged(first.as_deref().filter(|_| has_failed).or(message).unwrap_or(line)));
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
    fn check(printed: &[u8], has_failed: bool) -> anyhow::Result<Option<String>> {
        super::check(&Vec::from_iter(super::notable_lines(printed)), has_failed)
    }

    #[test]
    fn damage_is_found_behind_any_chatter() {
        let chatter = "ffmpeg: /lib/libgpg-error.so: no version information available\n[h264 @ 0x1] mmco: unref short failure\n";
        assert_eq!(check(chatter.as_bytes(), false).unwrap().unwrap(), "mmco: unref short failure");
        assert!(check(chatter.as_bytes(), true).is_err());
        let damage = chatter.repeat(500) + "[mjpeg @ 0x2] overread 8\n";
        assert!(check(damage.as_bytes(), false).unwrap_err().to_string().ends_with("overread 8"));
    }
}
