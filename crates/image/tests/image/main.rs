//! Decoding and resizing.

mod stress;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use endolake_image::{self as image, Crop, CropOffset, Filter, Framing, Resize, Rgb};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[track_caller]
fn error_of<T>(result: Result<T>) -> String {
    format!("{:#}", result.err().expect("this should fail"))
}

fn ramp() -> Rgb {
    let pixels = (0..19u8).flat_map(|y| (0..27u8).flat_map(move |x| [4 * x, 5 * y, 100 + x + y])).collect();
    Rgb { width: 27, height: 19, pixels }
}

fn largest_difference(left: &[u8], right: &[u8]) -> u8 {
    assert_eq!(left.len(), right.len());
    left.iter().zip(right).map(|(left, right)| left.abs_diff(*right)).max().unwrap()
}

/// The folder that one of the Python scripts here has filled.
fn written_by(script: &str) -> Result<PathBuf> {
    let python = std::env::var_os("ENDOLAKE_TEST_PYTHON").context("set ENDOLAKE_TEST_PYTHON")?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(script);
    std::fs::create_dir_all(&folder)?;
    let script = format!("{}/tests/image/{script}.py", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(python).arg(script).arg(&folder).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(folder)
}

#[test]
fn images_survive_encoding() -> Result<()> {
    assert_eq!(image::decode(&image::encode_png(&ramp())?)?, ramp());
    let mut jpeg = image::encode_jpeg(&ramp(), 98)?;
    jpeg.extend(b"cameras leave bytes after the end");
    assert!(largest_difference(&image::decode(&jpeg)?.pixels, &ramp().pixels) <= 4);
    Ok(())
}

#[test]
fn every_truncation_is_an_error_and_no_damage_panics() -> Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for file in [image::encode_jpeg(&ramp(), 80)?, image::encode_png(&ramp())?] {
        for length in 0..file.len() {
            assert!(image::decode(&file[..length]).is_err(), "{length} of {} bytes", file.len());
        }
        for _ in 0..300 {
            let mut damaged = file.clone();
            damaged[rng.random_range(0..file.len())] = rng.random();
            if let Ok(image) = image::decode(&damaged) {
                assert_eq!(image.pixels.len(), image.width * image.height * 3);
            }
        }
    }
    assert!(error_of(image::decode(b"GIF89a")).contains("not a JPEG or PNG"));
    Ok(())
}

#[test]
fn a_huge_image_is_refused_by_its_header() -> Result<()> {
    let mut jpeg = image::encode_jpeg(&ramp(), 80)?;
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame + 5..frame + 9].fill(0xf0);
    assert!(error_of(image::decode(&jpeg)).contains("61680x61680 image is over the limit"));

    let mut header = Vec::new();
    drop(png::Encoder::new(&mut header, 20_000, 20_000).write_header()?);
    assert!(error_of(image::decode(&header)).contains("20000x20000 image is over the limit"));
    Ok(())
}

#[test]
fn shrinking_averages_under_a_triangle() -> Result<()> {
    // Halving weighs four neighbours by 1, 3, 3 and 1; at the edge the first is missing.
    let row =
        Rgb { width: 4, height: 1, pixels: [0, 70, 140, 210].iter().flat_map(|&grey| [grey; 3]).collect() };
    assert_eq!(image::resize(row.clone(), 2, 1)?.pixels, [50, 50, 50, 160, 160, 160]);
    assert!(error_of(image::resize(row, 0, 1)).contains("no pixels"));
    Ok(())
}

#[test]
#[ignore = "needs Python with Pillow, and real data"]
fn decoding_and_resizing_match_pillow() -> Result<()> {
    let folder = written_by("pillow_images")?;
    let read = |name: &str| std::fs::read(folder.join(name));
    let lossless = ["1.png", "L.png", "LA.png", "P.png", "RGBA.png", "16-bit.png"].map(|name| (name, 0));
    // JPEG decoders may round differently.
    let lossy = ["frame.jpg", "L.jpg", "CMYK.jpg", "progressive.jpg"].map(|name| (name, 5));
    for (name, tolerance) in lossless.into_iter().chain(lossy) {
        let difference =
            largest_difference(&image::decode(&read(name)?)?.pixels, &read(&format!("{name}.rgb"))?);
        assert!(difference <= tolerance, "{name} is off by {difference}");
    }
    let progressive = read("progressive.jpg")?;
    let last_scan = progressive.windows(2).rposition(|marker| marker == [0xff, 0xda]).unwrap();
    assert!(error_of(image::decode(&progressive[..last_scan])).contains("truncated"));

    type Case = ([usize; 2], Vec<u8>, [usize; 2], [usize; 2], Filter, Vec<u8>);
    let cases: Vec<Case> = serde_json::from_slice(&read("resizes.json")?)?;
    assert_eq!(cases.len(), 404);
    for ([width, height], pixels, resized, size, filter, expected) in cases {
        let crop = Some(Crop { resize: Resize::To(resized), offset: CropOffset::Round });
        let framing = Framing { size, filter, crop };
        assert!(
            framing.apply(Rgb { width, height, pixels })?.pixels == expected,
            "{width}x{height}: {framing:?}"
        );
    }
    Ok(())
}

#[test]
fn a_crop_with_an_odd_margin_starts_where_its_library_starts_it() -> Result<()> {
    // The shorter side is 19 already, so the margins are 27 − 16 = 11 and 3, and half of each is rounded.
    for (offset, [x, y]) in [(CropOffset::Round, [6, 2]), (CropOffset::Floor, [5, 1])] {
        let crop = Some(Crop { resize: Resize::ShorterSide(19), offset });
        let framing = Framing { size: [16, 16], filter: Filter::Bicubic, crop };
        assert_eq!(framing.apply(ramp())?.pixels[..2], [4 * x, 5 * y]);
        assert!(error_of(Framing { size: [20, 16], ..framing }.apply(ramp())).contains("does not fit"));
    }
    Ok(())
}
