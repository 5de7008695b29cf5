//! Synthetic images and archives, and short ways to run the program on them.

use std::io::{Cursor, Write};

use endolake_image::{Rgb, encode_png};
use rand::{RngCore, SeedableRng};
use serde_json::Value;

use crate::support::Scratch;

/// Each row of a query as its values with spaces between.
pub fn rows(scratch: &Scratch, query: &str) -> Vec<String> {
    let text =
        |value: &Value| value.as_str().map_or_else(|| value.to_string().replace('"', ""), str::to_owned);
    let line = |row: &Value| row.as_object().unwrap().values().map(text).collect::<Vec<_>>().join(" ");
    scratch.sql(query).as_array().unwrap().iter().map(line).collect()
}

pub fn noise(seed: u64) -> Rgb {
    let mut pixels = vec![0; 8 * 8 * 3];
    rand_chacha::ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut pixels);
    Rgb { width: 8, height: 8, pixels }
}

pub fn png(seed: u64) -> Vec<u8> {
    encode_png(&noise(seed)).unwrap()
}

/// A different image under each name.
pub fn write_images(scratch: &Scratch, names: &[&str]) {
    for (name, seed) in names.iter().zip(0..) {
        scratch.write(name, png(seed));
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Written by hand, since the tar crate refuses to make bad names.
pub fn tar_header(name: &str, size: u64) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(size);
    header.set_cksum();
    header.as_bytes().to_vec()
}

pub fn tar(members: &[(impl AsRef<str>, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, content) in members {
        bytes.extend(tar_header(name.as_ref(), content.len() as u64));
        bytes.extend(content);
        bytes.resize(bytes.len().next_multiple_of(512), 0);
    }
    bytes.extend([0; 1024]);
    bytes
}

pub fn zip(members: &[(impl AsRef<str>, Vec<u8>)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(name.as_ref(), zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}
