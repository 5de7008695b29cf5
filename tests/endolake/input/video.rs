//! Whole videos, made and read with ffmpeg.

use std::fs;
use std::process::Command;

use endolake_nn::Weights;
use serde_json::json;

use super::files::{rows, zip};
use crate::support::{Scratch, assert_contains, finish, words};

pub fn ffmpeg(scratch: &Scratch, arguments: &str) {
    finish(
        Command::new("ffmpeg")
            .current_dir(scratch.path(""))
            .args(["-v", "error", "-nostdin"])
            .args(words(arguments)),
    )
    .expect_code(0);
}

/// Twelve synthetic frames, `images/still_100.png` and on, of which no two look alike.
fn twelve_images() -> Scratch {
    let scratch = Scratch::new();
    for index in 0..12 {
        let colour = |x: usize, y: usize| [index * 20, x as u8 * 8, y as u8 * 8];
        scratch.write_png(&format!("images/still_{}.png", 100 + index), 32, colour);
    }
    scratch
}

const IMAGES: &str = "-framerate 10 -start_number 100 -i images/still_%d.png";

/// The pairs of a video's frame and an image that have the very same pixels.
fn same_pixels(scratch: &Scratch, video: &str) -> Vec<String> {
    let audit =
        scratch.run(&words(&format!("audit train=images test={video} --format json"))).expect_code(1).json();
    let findings = audit["findings"].as_array().unwrap().iter().filter(|finding| finding["distance"] == 0.0);
    findings
        .map(|finding| format!("{} {}", finding["subject"], finding["closest_match"]).replace('"', ""))
        .collect()
}

#[test]
#[ignore = "needs ffmpeg"]
fn variable_frame_timing_loses_and_repeats_no_frame() {
    let scratch = twelve_images();
    // Six frames a millisecond apart, then six that are seconds apart.
    let timing =
        r"-vf settb=1/1000,setpts=if(lt(N\,6)\,N\,N*N*100) -fps_mode passthrough -enc_time_base 1:1000";
    ffmpeg(&scratch, &format!("{IMAGES} {timing} -c:v ffv1 v.mkv"));
    ffmpeg(&scratch, &format!("{IMAGES} {timing} -c:v png v.mov"));
    scratch.write("v.zip", zip(&[("videos/v.mov", fs::read(scratch.path("v.mov")).unwrap())]));
    let expected: Vec<String> = (0..12).map(|index| format!("v_{index} still_{}", 100 + index)).collect();
    for video in ["v.mkv", "v.mov", "v.zip"] {
        assert_eq!(scratch.json(&["ingest", video, "--name", "d"])["frames"], 12);
        assert_eq!(same_pixels(&scratch, video), expected, "{video}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn intervals_label_every_nth_frame_from_the_first() {
    let scratch = twelve_images();
    ffmpeg(&scratch, &format!("{IMAGES} -c:v mpeg4 ./-a:b.mp4"));
    scratch.write(
        "t.csv",
        "video,start_frame,end_frame,label\n-a:b,103,106,Polyp\n-a:b,200,201,Polyp\nother,1,2,Ulcer",
    );
    let ingest = "ingest ./-a:b.mp4 t.csv --name d --every 3 --first-frame 100";
    let frames = "SELECT frame_number, labels, source_member FROM frames ORDER BY 1";
    assert_contains(&scratch.ok(&words(ingest)).stderr, &["2 rows", "matched no frame"]);
    assert_eq!(rows(&scratch, frames), ["100 [] #0", "103 [Polyp] #3", "106 [Polyp] #6", "109 [] #9"]);

    // The count of frames is known by now, so ffmpeg is not needed again.
    let again = format!("{ingest} --unlabelled normal --capture-rate 2 --format json");
    let summary = finish(scratch.command(&words(&again)).env("PATH", "")).expect_code(0).json();
    assert_eq!(
        (&summary["classes"], &summary["capture_rate"]),
        (&json!({"Polyp": 2, "normal": 2}), &json!(2.0))
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn every_nth_frame_of_several_videos_gets_the_features_that_it_has_among_all() {
    let scratch = twelve_images();
    fs::create_dir(scratch.path("videos")).unwrap();
    for (name, filter) in [("a", "null"), ("b", "hflip"), ("c", "negate")] {
        ffmpeg(&scratch, &format!("{IMAGES} -vf {filter} -c:v mpeg4 videos/{name}.mp4"));
    }
    scratch.write("net.safetensors", Weights::random(18, 2, 1).unwrap().to_safetensors().unwrap());
    for (dataset, every, batch_size) in [("all", 1, 7), ("some", 5, 4)] {
        scratch.ok(&words(&format!("ingest videos --name {dataset} --every {every}")));
        let infer =
            format!("infer --dataset {dataset} --model net.safetensors --size 16 --batch-size {batch_size}");
        let inferred = scratch.json(&words(&infer));
        // Predictions from pixels that were converted another way have an id without this input.
        let manifest =
            scratch.read(&format!(".endolake/manifests/{}.json", inferred[0]["artifact"].as_str().unwrap()));
        assert_contains(&manifest, &["video_pixels"]);
    }
    let same = "SELECT a.frame_key, b.frame_key AS other FROM features a, features b \
                WHERE a.dataset = 'some' AND b.dataset = 'all' AND a.features = b.features ORDER BY 1";
    let expected =
        ["a", "b", "c"].map(|video| [0, 10, 5].map(|frame| format!("{video}_{frame} {video}_{frame}")));
    assert_eq!(rows(&scratch, same), expected.concat());
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_video_whose_size_changes_midway_keeps_every_frame_in_its_place() {
    let scratch = twelve_images();
    scratch.write_png("images/still_106.png", 48, |_, _| [9; 3]);
    ffmpeg(&scratch, &format!("{IMAGES} -c copy v.mov"));
    assert_contains(
        &scratch.ok(&words("ingest v.mov --name d")).stderr,
        &["v.mov", "size or format changes"],
    );
    let expected: Vec<String> = (0..12).map(|index| format!("v_{index} still_{}", 100 + index)).collect();
    assert_eq!(same_pixels(&scratch, "v.mov"), expected);

    for (name, size) in [("a.h264", "96x64"), ("b.h264", "48x32")] {
        ffmpeg(&scratch, &format!("{IMAGES} -s {size} -bf 0 -pix_fmt yuv420p {name}"));
    }
    ffmpeg(&scratch, "-r 10 -i concat:a.h264|b.h264 -c copy both.mkv");
    assert_eq!(scratch.json(&words("ingest both.mkv --name d"))["frames"], 24);

    // ffmpeg would garble the frames of another size as it turns them.
    ffmpeg(&scratch, "-display_rotation 90 -i v.mov -c copy turned.mov");
    assert_contains(&scratch.error(&words("ingest turned.mov --name d")), &["turned.mov", "rotated"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_remark_of_ffmpegs_on_a_cut_is_no_damage_and_a_garbled_frame_is() {
    let scratch = Scratch::new();
    let source = "-f lavfi -i testsrc2=size=96x64:rate=10:duration=4 -pix_fmt yuv420p";
    ffmpeg(&scratch, &format!("{source} -c:v libx264 -x264-params open-gop=1:keyint=10:b-adapt=0 whole.mp4"));
    ffmpeg(&scratch, "-ss 1 -i whole.mp4 -c copy cut.mp4");
    let cut = scratch.ok(&words("ingest cut.mp4 --name d --format json"));
    assert_eq!(cut.json()["frames"], 30);
    assert_contains(&cut.stderr, &["remarks: mmco"]);

    ffmpeg(&scratch, &format!("{source} -c:v ffv1 -level 3 garbled.mkv"));
    let mut bytes = fs::read(scratch.path("garbled.mkv")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..][..8].fill(0x55);
    scratch.write("garbled.mkv", bytes);
    assert_contains(&scratch.error(&words("ingest garbled.mkv --name d")), &["garbled.mkv", "damaged"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn dropped_frames_are_told_of_and_can_be_counted_as_ffmpeg_counts_them() {
    let scratch = twelve_images();
    ffmpeg(
        &scratch,
        &format!(r"{IMAGES} -vf select=not(between(n\,4\,6)) -fps_mode passthrough -c:v png v.avi"),
    );
    let ingest = |more: &str| scratch.ok(&words(&format!("ingest v.avi --name d --format json {more}")));
    assert_contains(&ingest("").stderr, &["9 frames, and its clock counts 12", "--count-frames timed"]);
    let decoded = ingest("--count-frames decoded");
    assert_eq!((&decoded.json()["frames"], decoded.stderr.contains("clock")), (&json!(9), false));

    fs::create_dir(scratch.path("dump")).unwrap();
    ffmpeg(&scratch, "-i v.avi dump/%d.png");
    assert_eq!(
        ingest("--count-frames timed").json()["frames"],
        fs::read_dir(scratch.path("dump")).unwrap().count()
    );
    scratch.ok(&words("ingest images --name images"));
    scratch.write("net.safetensors", Weights::random(18, 2, 1).unwrap().to_safetensors().unwrap());
    for dataset in ["d", "images"] {
        scratch.ok(&words(&format!(
            "infer --dataset {dataset} --model net.safetensors --size 16 --batch-size 5"
        )));
    }
    let shown = "SELECT b.frame_number - 100 FROM features a JOIN features b USING (features) \
                 WHERE a.dataset = 'd' AND b.dataset = 'images' ORDER BY a.frame_number";
    assert_eq!(rows(&scratch, shown).join(" "), "0 1 2 3 3 3 3 7 8 9 10 11");
}

#[test]
#[cfg(unix)]
#[ignore = "needs ffmpeg"]
fn features_of_two_versions_of_ffmpeg_are_told_of() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = twelve_images();
    scratch.write("net.safetensors", Weights::random(18, 2, 1).unwrap().to_safetensors().unwrap());
    let script =
        "#!/bin/sh\n[ $1 = -version ] && exec echo ffmpeg version 99\nPATH=${PATH#*:} exec ffmpeg \"$@\"\n";
    fs::set_permissions(scratch.write("other/ffmpeg", script), fs::Permissions::from_mode(0o755)).unwrap();
    scratch.write("t.csv", "video,start_frame,end_frame,label\na,0,5,Polyp\n");
    fs::create_dir(scratch.path("videos")).unwrap();
    let add_and_infer = |video: &str, filter: &str, programs: &str| {
        ffmpeg(&scratch, &format!("{IMAGES} -vf {filter} -c:v mpeg4 videos/{video}.mp4"));
        scratch.ok(&words("ingest videos t.csv --name d --unlabelled normal --split-all test"));
        let path = format!("{}:{}", scratch.path(programs).display(), std::env::var("PATH").unwrap());
        let infer = words("infer --dataset d --model net.safetensors --size 16 --classes normal,Polyp");
        finish(scratch.command(&infer).env("PATH", path)).expect_code(0).stderr
    };
    assert!(!add_and_infer("a", "null", "none").contains("ffmpeg"));
    assert_contains(&add_and_infer("b", "hflip", "other"), &["more than one version of ffmpeg", "`99`"]);
    assert_contains(
        &scratch.ok(&words("eval --dataset d --model net")).stderr,
        &["more than one version of ffmpeg"],
    );
    assert_eq!(rows(&scratch, "SELECT count(ffmpeg) FROM source_files"), ["2"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_truncated_video_is_an_error_wherever_it_is_cut() {
    let scratch = twelve_images();
    for (options, name) in [
        ("-c:v mpeg4", "a.mp4"),
        ("-c:v mpeg4 -movflags faststart", "b.mp4"),
        ("-c:v ffv1", "c.mkv"),
        ("-c:v mjpeg", "d.avi"),
    ] {
        ffmpeg(&scratch, &format!("{IMAGES} {options} {name}"));
        let whole = fs::read(scratch.path(name)).unwrap();
        assert_eq!(scratch.json(&["ingest", name, "--name", "d"])["frames"], 12);
        for percent in [0, 30, 60, 85] {
            scratch.write(name, &whole[..whole.len() * percent / 100]);
            assert_contains(&scratch.error(&["ingest", name, "--name", "d"]), &[name, "cut short"]);
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_second_video_stream_is_refused_and_a_cover_picture_is_never_the_video() {
    let scratch = twelve_images();
    let expected: Vec<String> = (0..12).map(|index| format!("v_{index} still_{}", 100 + index)).collect();
    let other = "-f lavfi -i testsrc2=size=96x64:rate=10:duration=1";
    for name in ["two.mkv", "two.mov"] {
        ffmpeg(&scratch, &format!("{other} {IMAGES} -map 0 -map 1 -c:v png {name}"));
        assert_contains(
            &scratch.error(&["ingest", name, "--name", "d"]),
            &[name, "0:V:0 (96x64) and 0:V:1 (32x32)", "`ffmpeg -i VIDEO -map 0:V:0 -c copy NEW_VIDEO`"],
        );
    }
    ffmpeg(&scratch, "-i two.mov -map 0:V:1 -c copy v.mov");
    assert_eq!(same_pixels(&scratch, "v.mov"), expected);

    let cover = "-i images/still_105.png -map 0 -map 1 -c:v copy";
    ffmpeg(&scratch, &format!("-i v.mov {cover} -disposition:v:1 attached_pic v.mp4"));
    assert_eq!(same_pixels(&scratch, "v.mp4"), expected);
    ffmpeg(&scratch, &format!("-f lavfi -i sine=duration=1 {cover} -disposition:v:0 attached_pic song.mp4"));
    assert_contains(&scratch.error(&words("ingest song.mp4 --name d")), &["song.mp4", "no video stream"]);
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_playlist_named_like_a_video_is_not_followed() {
    let scratch = twelve_images();
    ffmpeg(&scratch, &format!("{IMAGES} -c:v mpeg4 other.mp4"));
    scratch.write("list.mp4", "ffconcat version 1.0\nfile other.mp4\n");
    assert_contains(&scratch.error(&words("ingest list.mp4 --name d")), &["list.mp4"]);
}

#[test]
fn a_missing_ffmpeg_is_explained_even_when_bad_frames_are_skipped() {
    let scratch = Scratch::new();
    scratch.write("v.mp4", "a video");
    let finished =
        finish(scratch.command(&words("ingest v.mp4 --name d --on-bad-frame skip")).env("PATH", ""));
    assert_contains(&finished.expect_code(2).stderr, &["`ffmpeg`", "apt install ffmpeg"]);
}
