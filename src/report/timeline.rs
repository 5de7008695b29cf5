//! Packs every video's frames small enough to embed.
//!
//! Frame numbers and flags are kept exactly. Only the probability is reduced: to a byte, and in a
//! large evaluation to the lowest and highest of each few frames, so that no spike is averaged away.

use std::io::Write;

use anyhow::Result;
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type};
use base64::Engine;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde::Serialize;

use super::BASE64;

const MOST_PROBABILITY_BINS: usize = 1_000_000;

// `FLAG` in `page/timeline.js` has the same bits.
const NORMAL: u8 = 1;
const LESION: u8 = 2;
const ALERT: u8 = 4;
const FALSE_ALERT: u8 = 8;
const OOD: u8 = 16;

#[derive(Serialize)]
pub struct Packed {
    video_id: String,
    first_frame: i64,
    /// From each frame number to the next, in LEB128.
    steps: String,
    flags: String,
    /// Frames that share a pair of bytes in `p`.
    bin: usize,
    p: String,
}

pub struct Timelines {
    bin: usize,
    packed: Vec<Packed>,
    open: Option<Video>,
}

#[derive(Default)]
struct Video {
    id: String,
    numbers: Vec<i64>,
    flags: Vec<u8>,
    p: Vec<u8>,
}

impl Timelines {
    pub fn new(frames_on_page: usize) -> Self {
        Self { bin: frames_on_page.div_ceil(MOST_PROBABILITY_BINS).max(1), packed: Vec::new(), open: None }
    }

    /// Takes the next batch of `evaluated_frames`.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let numbers = batch["frame_number"].as_primitive::<Int64Type>();
        let p = batch["p_lesion"].as_primitive::<Float64Type>();
        let [truth, alert, ood] = ["is_lesion", "alert", "is_ood"].map(|name| batch[name].as_boolean());
        let ids = batch["video_id"].as_string::<i32>().iter().enumerate();
        for (row, id) in ids.filter_map(|(row, id)| Some((row, id?))) {
            if let Some(done) = self.open.take_if(|video| video.id != id) {
                self.packed.push(done.pack(self.bin)?);
            }
            let video = self.open.get_or_insert_with(|| Video { id: id.to_owned(), ..Video::default() });
            let flags = match (truth.is_valid(row).then(|| truth.value(row)), alert.value(row)) {
                (None, false) => 0,
                (None, true) => ALERT,
                (Some(true), false) => LESION,
                (Some(true), true) => LESION | ALERT,
                (Some(false), false) => NORMAL,
                (Some(false), true) => NORMAL | ALERT | FALSE_ALERT,
            };
            video.flags.push(if ood.is_valid(row) && ood.value(row) { flags | OOD } else { flags });
            video.numbers.push(numbers.value(row));
            video.p.push((p.value(row) * 255.0).round() as u8);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Packed>> {
        self.packed.extend(self.open.map(|video| video.pack(self.bin)).transpose()?);
        Ok(self.packed)
    }
}

impl Video {
    fn pack(self, bin: usize) -> Result<Packed> {
        let mut steps = Vec::new();
        for pair in self.numbers.windows(2) {
            let mut step = pair[1].abs_diff(pair[0]);
            while step > 127 {
                steps.push(step as u8 | 128);
                step >>= 7;
            }
            steps.push(step as u8);
        }
        let extremes =
            |bin: &[u8]| bin.iter().fold([u8::MAX, 0], |[low, high], &p| [low.min(p), high.max(p)]);
        let p: Vec<u8> = self.p.chunks(bin).flat_map(extremes).collect();
        Ok(Packed {
            video_id: self.id,
            first_frame: self.numbers[0],
            steps: deflate(&steps)?,
            flags: deflate(&self.flags)?,
            bin,
            p: deflate(&p)?,
        })
    }
}

fn deflate(bytes: &[u8]) -> Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(BASE64.encode(encoder.finish()?))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn inflate(packed: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        flate2::read::ZlibDecoder::new(&BASE64.decode(packed).unwrap()[..]).read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn reducing_keeps_every_flag_and_every_spike() {
        let flags = vec![NORMAL, NORMAL | ALERT | FALSE_ALERT, NORMAL, LESION];
        let video = Video {
            id: "v".into(),
            numbers: vec![7, 8, 308, 309],
            flags: flags.clone(),
            p: vec![3, 250, 1, 9],
        };
        let packed = video.pack(3).unwrap();
        assert_eq!(inflate(&packed.flags), flags);
        assert_eq!(inflate(&packed.p), [1, 250, 9, 9]);
        assert_eq!((packed.first_frame, inflate(&packed.steps)), (7, vec![1, 128 + 44, 2, 1]));
    }
}
