//! The batches in CIFAR-10's binary archive: records of a class number and three planes of 32 × 32 bytes.

use std::io::Read;

use anyhow::{Context, Result};
use endolake_image::{Rgb, encode_png};

const SIDE: usize = 32;
const PLANE: usize = SIDE * SIDE;
const RECORD: usize = 1 + 3 * PLANE;
const CLASSES: [&str; 10] =
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];

/// Each image as a path in class folders and a PNG. `None` when the file is no such batch.
pub fn images(
    file_name: &str,
    size: u64,
    reader: &mut dyn Read,
) -> Option<impl Iterator<Item = Result<(String, Vec<u8>)>>> {
    let (split, batch) = match file_name.strip_suffix(".bin")? {
        "test_batch" => ("test", 0),
        name => ("train", name.strip_prefix("data_batch_")?.parse::<u8>().ok()?),
    };
    Some((0..size.div_ceil(RECORD as u64)).map(move |index| {
        let mut record = [0; RECORD];
        reader.read_exact(&mut record).context("a CIFAR-10 record is cut short")?;
        let class = CLASSES.get(usize::from(record[0])).context("a CIFAR-10 record has no valid class")?;
        let mut pixels = vec![0; 3 * PLANE];
        for (at, value) in record[1..].iter().enumerate() {
            pixels[at % PLANE * 3 + at / PLANE] = *value;
        }
        let png = encode_png(&Rgb { width: SIDE, height: SIDE, pixels })?;
        Ok((format!("{split}/{class}/{batch}-{index:05}.png"), png))
    }))
}
