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
fn a_video_whose_size_changes_midway_is_refused_and_never_garbled() {
    let scratch = twelve_images();
    scratch.write_png("images/still_106.png", 48, |_, _| [9; 3]);
    ffmpeg(&scratch, &format!("{IMAGES} -c copy v.mov"));
    assert_contains(&scratch.error(&words("ingest v.mov --name d")), &["v.mov"]);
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
