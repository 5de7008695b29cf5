use std::path::Path;
use std::process::Command;

use endolake_image::{Crop, CropOffset, Filter, Resize, encode_jpeg, encode_png, resize};
use endolake_io::{PinnedFile, video};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

fn ffmpeg(folder: &Path, arguments: &str) -> Vec<u8> {
    let mut command = Command::new("ffmpeg");
    let output = command
        .current_dir(folder)
        .args(["-v", "error", "-nostdin"])
        .args(arguments.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn frames_of(path: &Path, indices: impl IntoIterator<Item = i64>) -> Vec<Frame> {
    let hash = video::hash_file(&PinnedFile::new(path)).unwrap();
    let frame = |index| Frame {
        source: Some(path.display().to_string()),
        content_hash: Some(in_video(&hash, index)),
        ..Frame::default()
    };
    indices.into_iter().map(frame).collect()
}

fn all(batches: impl Iterator<Item = Result<Vec<Rgb>>>) -> Vec<Rgb> {
    batches.flat_map(Result::unwrap).collect()
}

#[test]
fn a_selection_is_the_sparsest_that_holds_the_frames_ahead() {
    let select = |hashes: &[&str]| {
        let frame = |hash: &&str| Frame { content_hash: Some(hash.to_string()), ..Frame::default() };
        selection(("a", 4), hashes.iter().map(frame).collect::<Vec<_>>().iter()).step
    };
    assert_eq!(select(&["a#9", "a#14", "image", "a#29"]), 5);
    assert_eq!(select(&["a#10", "a#19"]), 3);
    assert_eq!(select(&["a#10", "b#11", "a#12"]), 6);
    assert_eq!(select(&["a#10", "a#5"]), 6);
    assert_eq!(select(&[]), 1);
}

#[test]
#[ignore = "needs ffmpeg"]
fn any_frames_of_a_video_come_back_as_themselves_even_if_its_first_has_another_size() {
    // PNG has full chroma, and this JPEG has not, so ffmpeg scales only the second.
    check_frames_of_grey_video("png", encode_png);
    check_frames_of_grey_video("jpg", |image| encode_jpeg(image, 85));
}

/// Synthetic: frame N is the grey 4N. The first is smaller, which would make ffmpeg count from 0 again.
fn check_frames_of_grey_video(extension: &str, encode: fn(&Rgb) -> Result<Vec<u8>>) {
    let folder = tempfile::tempdir().unwrap();
    for index in 0..60 {
        let side = if index == 0 { 16 } else { 112 };
        let image = Rgb { width: side, height: side, pixels: vec![4 * index; side * side * 3] };
        std::fs::write(folder.path().join(format!("{index}.{extension}")), encode(&image).unwrap()).unwrap();
    }
    ffmpeg(folder.path(), &format!("-i %d.{extension} -c copy grey.mov"));
    let path = folder.path().join("grey.mov");
    assert_eq!(video::survey(&PinnedFile::new(&path)).map(|survey| survey.frames).unwrap(), 60);

    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut choices =
        vec![vec![59], vec![5, 5, 3, 58], Vec::from_iter(0..60), Vec::from_iter((2..60).step_by(7))];
    choices.extend((0..2).map(|_| (1..60).step_by(2).filter(|_| random.random_bool(0.3)).collect()));
    for (indices, threads) in choices.iter().zip([1, 3].into_iter().cycle()) {
        let frames = frames_of(&path, indices.iter().copied());
        for (images, side) in [
            (all(for_network(&frames, Framing::whole([8, 8]), 4, threads)), 8),
            (all(for_network(&frames, Framing::whole([64, 64]), 4, threads)), 64),
            (all(thumbnails(&frames, 8, 5)), 8),
        ] {
            assert_eq!(images.len(), indices.len());
            for (Rgb { width, height, pixels }, &index) in images.into_iter().zip(indices) {
                let is_its_grey = pixels.iter().all(|value| value.abs_diff(4 * index as u8) <= 1);
                assert!(
                    [width, height] == [side; 2] && is_its_grey,
                    "{index} of {indices:?} in {extension} at {side}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_lossless_video_gives_the_very_pixels_of_its_images() {
    let (folder, mut pixels) = (tempfile::tempdir().unwrap(), vec![0; 100 * 90 * 3]);
    ChaCha8Rng::seed_from_u64(2).fill(&mut pixels[..]);
    let image = Rgb { width: 100, height: 90, pixels };
    std::fs::write(folder.path().join("noise.png"), encode_png(&image).unwrap()).unwrap();
    ffmpeg(folder.path(), "-i noise.png -c:v ffv1 noise.mkv");
    let frames = frames_of(&folder.path().join("noise.mkv"), [0]);
    assert!(
        all(for_network(&frames, Framing::whole([70, 64]), 1, 1))
            == [Framing::whole([70, 64]).apply(image).unwrap()]
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_crop_is_taken_from_a_videos_whole_frame() {
    let folder = tempfile::tempdir().unwrap();
    ffmpeg(folder.path(), &format!("{COUNTING} -c:v libx264 v.mp4"));
    let frames = frames_of(&folder.path().join("v.mp4"), 0..60);
    let crop = Some(Crop { resize: Resize::ShorterSide(70), offset: CropOffset::Floor });
    let framing = Framing { size: [64, 64], filter: Filter::Bicubic, crop };
    let whole = all(for_network(&frames, Framing::whole([80, 64]), 4, 1));
    let expected: Vec<_> = whole.into_iter().map(|image| framing.apply(image).unwrap()).collect();
    assert!(all(for_network(&frames, framing, 4, 1)) == expected);
    let first = &sections(&frames, 15).unwrap()[0];
    assert!(all(first.batches(&frames, framing, 4).unwrap()) == expected[first.rows.clone()]);
}

#[test]
#[ignore = "needs ffmpeg and real data"]
fn scaling_before_converting_stays_within_a_grey_level_of_converting_first() {
    let folder = tempfile::tempdir().unwrap();
    let data =
        std::env::var_os("ENDOLAKE_TEST_DATA").expect("ENDOLAKE_TEST_DATA names the folder of real data");
    std::fs::copy(
        Path::new(&data).join("kvasir-capsule-extra/video_1192.mp4"),
        folder.path().join("real.mp4"),
    )
    .unwrap();
    let mut names = vec!["real.mp4".to_owned()];
    for (index, encoding) in [
        "-c:v libx264 -vf scale=out_color_matrix=bt709 -colorspace bt709",
        "-c:v mjpeg -pix_fmt yuvj422p",
        "-c:v ffv1 -pix_fmt yuv420p10le",
        "-c:v ffv1 -pix_fmt gray",
    ]
    .into_iter()
    .enumerate()
    {
        ffmpeg(folder.path(), &format!("-i real.mp4 -frames:v 4 {encoding} {index}.mkv"));
        names.push(format!("{index}.mkv"));
    }
    for name in names {
        let convert = "-vf scale=flags=bilinear+full_chroma_int+accurate_rnd -pix_fmt rgb24 -f rawvideo -";
        let full_size = ffmpeg(folder.path(), &format!("-i {name} {convert}"));
        let full_size = full_size.chunks(336 * 336 * 3).map(|pixels| Rgb {
            width: 336,
            height: 336,
            pixels: pixels.to_vec(),
        });
        let full_size: Vec<_> = full_size.collect();
        let frames = frames_of(&folder.path().join(&name), (0..full_size.len() as i64).step_by(3));
        for [width, height] in [[8, 8], [32, 32], [63, 100], [64, 64], [224, 224], [336, 336], [384, 384]] {
            let actual = all(for_network(&frames, Framing::whole([width, height]), 16, 2));
            assert_eq!(actual.len(), frames.len());
            for (actual, expected) in actual.iter().zip(full_size.iter().step_by(3)) {
                let expected = resize(expected.clone(), width, height).unwrap().pixels;
                let total: usize =
                    actual.pixels.iter().zip(&expected).map(|(a, b)| usize::from(a.abs_diff(*b))).sum();
                let mean = total as f64 / expected.len() as f64;
                assert!(mean <= 1.0, "{name} at {width}x{height} is off by {mean}");
            }
        }
    }
}

/// Synthetic, with a keyframe every ten frames, and no two frames alike.
const COUNTING: &str = "-f lavfi -i testsrc=size=80x64:rate=25:duration=2.4 -pix_fmt yuv420p -g 10";

fn read_sections(sections: &[Section], frames: &[Frame]) -> Result<Vec<Rgb>> {
    // Backwards, since any order must do.
    let read =
        |section: &Section| section.batches(frames, Framing::whole([64, 64]), 4)?.collect::<Result<Vec<_>>>();
    let parts: Vec<_> = sections.iter().rev().map(read).collect::<Result<_>>()?;
    Ok(parts.into_iter().rev().flatten().flatten().collect())
}

#[test]
#[ignore = "needs ffmpeg"]
fn sections_give_the_frames_of_the_whole_video() {
    let folder = tempfile::tempdir().unwrap();
    let uneven = "-vf setpts=N*N/10+N -fps_mode passthrough";
    for (name, arguments) in [
        ("closed.mp4", format!("{COUNTING} -c:v libx264 -bf 3")),
        ("open.mp4", format!("{COUNTING} -c:v libx264 -x264-params open-gop=1:b-adapt=0:bframes=3")),
        ("uneven.mkv", format!("{COUNTING} {uneven} -c:v libx264")),
        ("late.mov", format!("{COUNTING} -c:v mpeg4 -output_ts_offset 7")),
        ("plain.avi", format!("{COUNTING} -c:v mpeg4")),
        ("cut.mp4", "-ss 0.25 -i closed.mp4 -c copy".to_owned()),
    ] {
        ffmpeg(folder.path(), &format!("{arguments} {name}"));
        let path = folder.path().join(name);
        for step in [1, 7] {
            let frames = frames_of(
                &path,
                (3..video::survey(&PinnedFile::new(&path)).map(|survey| survey.frames).unwrap())
                    .step_by(step),
            );
            let sections = sections(&frames, 15).unwrap();
            assert!(sections.len() >= 2, "{name}");
            let actual = match read_sections(&sections, &frames) {
                // ffmpeg may complain after a seek into an open group of pictures.
                Err(_) if name == "open.mp4" => continue,
                actual => actual.unwrap_or_else(|error| panic!("{name}: {error:#}")),
            };
            assert!(
                actual == all(for_network(&frames, Framing::whole([64, 64]), 4, 1)),
                "{name}, every {step}"
            );
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_container_that_miscounts_is_caught_even_among_equal_frames() {
    let folder = tempfile::tempdir().unwrap();
    let still = "-f lavfi -i color=red:size=80x64:rate=25:duration=2.4 -g 10";
    for (name, source) in [("counting.mp4", COUNTING), ("still.mp4", still)] {
        ffmpeg(folder.path(), &format!("{source} -c:v libx264 {name}"));
        let path = folder.path().join(name);
        let indices = Vec::from_iter((0..55).step_by(6));
        for error in [-1, 1] {
            let mut claimed = endolake_io::video::keyframes(&path);
            claimed[2..].iter_mut().for_each(|keyframe| keyframe.index += error);
            let sections = sections::cut(&indices, claimed, PinnedFile::new(&path), 15);
            assert!(
                read_sections(&sections, &frames_of(&path, indices.clone())).is_err(),
                "{name}, off by {error}"
            );
        }
    }
}
