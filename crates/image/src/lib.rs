//! Decoding, resizing, measuring, corrupting, marking and encoding of 8-bit RGB images.

mod drawing;
mod framing;
mod quality;
mod resample;
mod stress;

use std::io::Cursor;

use anyhow::{Context, Result, anyhow, bail, ensure};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

pub use self::framing::{Crop, CropOffset, Framing, Resize, resize};
pub use self::quality::Quality;
pub use self::resample::Filter;
pub use self::stress::{Corruption, Stress};

/// The most pixels an image may have: 8192 × 8192, about twice an 8K video frame.
pub const MAX_PIXELS: usize = 1 << 26;

/// An image as rows of red, green and blue bytes, top row first.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Rgb {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<u8>,
}

impl Rgb {
    /// Refuses a size past the limit, and pixels that do not fill it.
    pub fn check(&self) -> Result<()> {
        let Self { width, height, .. } = *self;
        check_size(width, height)?;
        ensure!(
            self.pixels.len() == width * height * 3,
            "a {width}x{height} RGB image needs {} bytes, but has {}",
            width * height * 3,
            self.pixels.len()
        );
        Ok(())
    }
}

pub fn check_size(width: usize, height: usize) -> Result<()> {
    ensure!(width > 0 && height > 0, "a {width}x{height} image has no pixels");
    ensure!(
        width.saturating_mul(height) <= MAX_PIXELS,
        "a {width}x{height} image is over the limit of {MAX_PIXELS} pixels"
    );
    Ok(())
}

/// Decodes a JPEG or PNG file, told apart by content. Alpha is dropped and 16-bit samples keep their high byte.
pub fn decode(bytes: &[u8]) -> Result<Rgb> {
    let decoder = match bytes {
        [] => bail!("the image file is empty"),
        [0xff, 0xd8, ..] => |bytes| decode_jpeg(bytes).context("cannot decode the JPEG image"),
        [0x89, b'P', b'N', b'G', ..] => |bytes| decode_png(bytes).context("cannot decode the PNG image"),
        _ => bail!("not a JPEG or PNG image"),
    };
    // One damaged frame in millions must not end a run, even if it finds a fault in a decoder.
    let image =
        std::panic::catch_unwind(|| decoder(bytes)).map_err(|_| anyhow!("the image is damaged"))??;
    image.check()?;
    Ok(image)
}

fn decode_jpeg(bytes: &[u8]) -> Result<Rgb> {
    // Without strict mode, a truncated file decodes to a grey lower half.
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers()?;
    let header = decoder.info().context("it has no frame header")?;
    let (width, height) = (header.width.into(), header.height.into());
    check_size(width, height)?;
    ensure!(reaches_end_marker(bytes), "the file is truncated");
    Ok(Rgb { width, height, pixels: decoder.decode()? })
}

/// Whether the JPEG's own end marker is there. Strict mode misses a cut in the last blocks or between scans.
fn reaches_end_marker(mut rest: &[u8]) -> bool {
    while let Some(start) = rest.iter().position(|&byte| byte == 0xff) {
        let skipped = match rest[start + 1..] {
            [0xd9, ..] => return true,
            [0xff, ..] => 1,
            [0x00 | 0x01 | 0xd0..=0xd8, ..] => 2,
            // A segment is skipped whole, because it may hold a thumbnail with an end marker of its own.
            [_, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => return false,
        };
        rest = rest.get(start + skipped..).unwrap_or_default();
    }
    false
}

fn decode_png(bytes: &[u8]) -> Result<Rgb> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let header = decoder.read_header_info()?;
    let (width, height) = (header.width as usize, header.height as usize);
    check_size(width, height)?;
    let mut reader = decoder.read_info()?;
    let mut samples = vec![0; reader.output_buffer_size().context("it is too large")?];
    let frame = reader.next_frame(&mut samples)?;
    reader.finish()?;
    samples.truncate(frame.buffer_size());
    let pixels = match frame.color_type.samples() {
        3 => samples,
        4 => samples.chunks_exact(4).flat_map(|p| [p[0], p[1], p[2]]).collect(),
        grey => samples.chunks_exact(grey).flat_map(|p| [p[0]; 3]).collect(),
    };
    Ok(Rgb { width, height, pixels })
}

/// Encodes a baseline JPEG at a quality from 1 to 100.
pub fn encode_jpeg(image: &Rgb, quality: u8) -> Result<Vec<u8>> {
    image.check()?;
    ensure!((1..=100).contains(&quality), "JPEG quality must be from 1 to 100, not {quality}");
    let side = |pixels| u16::try_from(pixels).context("a JPEG's sides are at most 65535 pixels");
    let mut bytes = Vec::new();
    jpeg_encoder::Encoder::new(&mut bytes, quality).encode(
        &image.pixels,
        side(image.width)?,
        side(image.height)?,
        jpeg_encoder::ColorType::Rgb,
    )?;
    Ok(bytes)
}

/// Encodes a PNG, favouring speed over size.
pub fn encode_png(image: &Rgb) -> Result<Vec<u8>> {
    image.check()?;
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, image.width as u32, image.height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&image.pixels)?;
    writer.finish()?;
    Ok(bytes)
}
