//! Decodes a whole video once, since a container's own count of frames may be missing or wrong.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use endolake_image::Rgb;

use super::decoder::{Decoder, KEEP_FILTERS, Selection};
use super::{packets, streams};
use crate::PinnedFile;

/// Where the picture's size changes, frames count from 0 again, and ffmpeg reports that time runs backwards.
const REBUILD_FILTERS: &[&str] = &["-reinit_filter", "1"];

pub struct Survey {
    pub frames: i64,
    /// For each run of dropped frames, the index of the frame before it and its length.
    pub gaps: Vec<[i64; 2]>,
    /// What is odd about it, and no damage.
    pub remark: Option<String>,
}

pub fn survey(file: &PinnedFile) -> Result<Survey> {
    check_avi_length(file.path())?;
    streams::check_only_one(file.path())?;
    let (frames, remark) = match count(file, REBUILD_FILTERS) {
        Ok((frames, remark)) => {
            (frames, remark.map(|remark| format!("ffmpeg decodes it, and remarks: {remark}")))
        }
        Err(_) => {
            let (frames, _) = count(file, KEEP_FILTERS)?;
            ensure!(
                first_frame(file, &[])? == first_frame(file, &["-noautorotate"])?,
                "the video is rotated and also changes its size; convert it with ffmpeg first"
            );
            (
                frames,
                Some(
                    "its size or format changes, and later frames are scaled to the size of the first"
                        .to_owned(),
                ),
            )
        }
    };
    ensure!(frames > 0, "the video has no frames");
    Ok(Survey { frames, gaps: packets::gaps(file.path(), frames), remark })
}

fn count(file: &PinnedFile, options: &[&str]) -> Result<(i64, Option<String>)> {
    let threads = rayon::current_num_threads();
    let mut decoder = Decoder::start(file, Selection::ALL, "scale=2:2:flags=neighbor", threads, options)?;
    let mut count = 0;
    while decoder.next_frame()?.is_some() {
        count += 1;
    }
    Ok((count, decoder.remark(false)?))
}

fn first_frame(file: &PinnedFile, options: &[&str]) -> Result<Option<Rgb>> {
    Decoder::start(file, Selection::ALL, "scale", 1, options)?.next_frame()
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
