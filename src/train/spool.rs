//! Resized frames in a temporary file, so that any batch can be read without decoding or holding them all.

use std::io::Write;

use anyhow::{Context, Result};
use endolake_frames::Frame;
use endolake_image::Rgb;
use endolake_ingest::pixels;
use endolake_io::progress::Progress;
use endolake_nn::Preprocessing;
use indicatif::HumanBytes;
use positioned_io::{RandomAccessFile, ReadAt};
use rayon::prelude::*;

const DECODED_AT_ONCE: usize = 64;

/// The file has no name, so it goes when the process does, however that ends.
pub struct Spool {
    file: RandomAccessFile,
    width: usize,
    height: usize,
}

impl Spool {
    pub fn new(frames: &[Frame], preprocessing: &Preprocessing) -> Result<Self> {
        let Preprocessing { width, height, .. } = *preprocessing;
        let no_room = || {
            format!(
                "cannot keep {} of resized frames in {}; set TMPDIR to a folder with room",
                HumanBytes((frames.len() * width * height * 3) as u64),
                std::env::temp_dir().display()
            )
        };
        let mut file = tempfile::tempfile().with_context(no_room)?;
        let progress = Progress::new("resizing", frames.len() as u64, "frames");
        for batch in pixels::for_network(
            frames,
            preprocessing.framing(),
            DECODED_AT_ONCE,
            rayon::current_num_threads(),
        ) {
            for image in batch? {
                file.write_all(&image.pixels).with_context(no_room)?;
                progress.advance(1);
            }
        }
        Ok(Self { file: RandomAccessFile::try_new(file)?, width, height })
    }

    pub fn read(&self, rows: &[usize]) -> Result<Vec<Rgb>> {
        let Self { file, width, height } = self;
        let read = |&row: &usize| {
            let mut pixels = vec![0; *width * *height * 3];
            let start = row as u64 * pixels.len() as u64;
            file.read_exact_at(start, &mut pixels).context("cannot read back a resized frame")?;
            Ok(Rgb { width: *width, height: *height, pixels })
        };
        rows.par_iter().map(read).collect()
    }
}
