//! Which stream of a file is its video.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::program::{NO_FFMPEG, ffmpeg, input};

/// For ffmpeg's `-map`. The capital leaves out cover pictures and thumbnails.
pub const VIDEO_STREAM: &str = "0:V:0";

/// Nothing says which of several streams the labels are for. It decodes nothing, and leaves damage to the decoder.
pub fn check_only_one(path: &Path) -> Result<()> {
    let mut command = ffmpeg();
    command.arg("-i").arg(input(path));
    command.args(["-map", "0:V", "-c", "copy", "-frames:v", "0", "-f", "framecrc", "pipe:1"]);
    let header = command.stderr(Stdio::null()).output().context(NO_FFMPEG)?.stdout;
    let header = String::from_utf8_lossy(&header);
    let streams = header.lines().filter_map(|line| line.strip_prefix("#dimensions ")?.split_once(": "));
    let streams = streams.map(|(index, size)| match size {
        "0x0" => format!("0:V:{index} (of unknown size)"),
        size => format!("0:V:{index} ({size})"),
    });
    let streams = Vec::from_iter(streams);
    ensure!(
        streams.len() <= 1,
        "the file has several video streams, {}; keep the right one, as with \
         `ffmpeg -i VIDEO -map {VIDEO_STREAM} -c copy NEW_VIDEO`",
        streams.join(" and ")
    );
    Ok(())
}
