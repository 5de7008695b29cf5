//! Pictures for a predictions file: in the report, and as clips.

use std::fs;

use endolake_image::decode;
use serde_json::{Value, json};

use super::{browse_with, embedded_data};
use crate::pipeline::stages;
use crate::support::{Scratch, assert_close, assert_contains, finish, words};

const FRAMES: usize = 600;

/// The grey level that tells a frame of the synthetic video from its neighbours.
pub fn grey(frame: usize) -> f64 {
    (frame * 7 % 200) as f64 * 255.0 / 219.0
}

/// A video with keyframes to seek to, a polyp that is found, an ulcer that is missed, and a false ulcer at 410 to 412.
pub fn video_with_a_false_event() -> Scratch {
    let scratch = Scratch::new();
    let source =
        "color=size=32x32:rate=25:duration=24,format=yuv420p,geq=lum='16+mod(N*7,200)':cb=128:cr=128";
    let arguments = ["-v", "error", "-f", "lavfi", "-i", source, "-qp", "0", "-g", "50", "a b.mp4"];
    finish(scratch.other_command("ffmpeg").args(arguments)).expect_code(0);
    let row = |frame: usize| {
        let (label, polyp, ulcer) = match frame {
            20..60 => ("polyp", 0.9, 0.1),
            200..210 => ("ulcer", 0.1, 0.499),
            410..=412 => ("normal", 0.2, 0.77),
            _ => ("normal", 0.2, 0.03),
        };
        format!("a b,{frame},{label},{polyp},{ulcer}\n")
    };
    scratch.write(
        "p.csv",
        format!("video,frame,label,polyp,ulcer\n{}", (0..FRAMES).map(row).collect::<String>()),
    );
    scratch.ok(&[
        "eval",
        "p.csv",
        "--multi-label",
        "--videos",
        "a b.mp4",
        "--name",
        "e",
        "--report",
        "report.html",
    ]);
    scratch
}

/// Checks what the function `frames` saw there, and returns the frames that it read by keyboard and by a tap.
pub fn assert_frames(seen: &Value) -> [(usize, &Value); 2] {
    let filmstrip = seen["filmstrip"].as_array().unwrap();
    assert_eq!(filmstrip.len(), 7);
    for (frame, shown) in (408..).zip(filmstrip) {
        let is_inside = (410..=412).contains(&frame);
        let score = if is_inside { "score 0.77, alert" } else { "score 0.03, no alert" };
        assert_contains(
            shown["text"].as_str().unwrap(),
            &[&format!("Frame {frame}"), "Label: normal", score],
        );
        assert_eq!(shown["is_inside"], is_inside);
        assert_close(&shown["grey"], grey(frame), 2.5);
    }
    assert!(seen["enlarged"][1].as_f64().unwrap() > 3.0 * seen["enlarged"][0].as_f64().unwrap());

    // Fourteen steps lead past the edge of the view, which follows.
    let by_keyboard = &seen["by_keyboard"];
    assert_contains(by_keyboard["text"].as_str().unwrap(), &["Frame 424", "score 0.03"]);
    let [first, last] = [0, 1].map(|end| by_keyboard["frames"][end].as_f64().unwrap());
    assert_close(&by_keyboard["across"], (424.5 - first) / (last + 1.0 - first), 0.005);
    assert_eq!(&seen["after_reload"], by_keyboard);

    let text = seen["by_tap"]["text"].as_str().unwrap();
    let tapped: usize = text.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(tapped.abs_diff(FRAMES / 4) <= 3, "{text}");
    assert_close(&seen["by_tap"]["across"], 0.25, 0.01);
    [(424, by_keyboard), (tapped, &seen["by_tap"])]
}

#[test]
#[ignore = "needs ffmpeg and Chromium"]
fn a_false_event_leads_to_its_frames_in_the_file() {
    let scratch = video_with_a_false_event();
    assert_frames(&browse_with(&scratch, "frames", "report.html"));
    // The missed ulcer's 0.499 must not be shown as the threshold itself.
    assert_contains(
        super::browse(&scratch, "report.html")["text"].as_str().unwrap(),
        &["score just under 0.5, no alert"],
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn clips_hold_the_frames_of_their_rows() {
    let scratch = video_with_a_false_event();
    assert_contains(
        &scratch.ok(&words("export lesions --name e --clips -o lesions")).stderr,
        &["Wrote 2 clips"],
    );
    let false_events = "SELECT * FROM events WHERE is_false AND finding IS NULL";
    scratch.ok(&["export", false_events, "--clips", "--context", "2", "-o", "clips"]);
    assert_eq!(
        scratch.read("clips/clips.csv").lines().nth(1),
        Some("0001_a_b_410-412.mp4,e,a b,410,412,,,,,408,7")
    );
    let played = scratch
        .other_command("ffmpeg")
        .args(words("-i clips/0001_a_b_410-412.mp4 -s 1x1 -f rawvideo -pix_fmt rgb24 -"))
        .output();
    let played = played.unwrap().stdout;
    assert_eq!(played.len(), 3 * 7);
    (408..).zip(played.chunks(3)).for_each(|(frame, pixel)| assert_close(&json!(pixel[1]), grey(frame), 3.0));

    scratch.ok(&words("export review_queue --name e --clips --as-images --context 0 -o review"));
    let doubtful =
        scratch.sql("SELECT priority, start_frame, end_frame FROM review_queue WHERE end_frame = 209");
    let [number, first] = ["priority", "start_frame"].map(|column| doubtful[0][column].as_u64().unwrap());
    let image = fs::read(scratch.path(&format!("review/{number:04}_a_b_{first}-209/000205.png"))).unwrap();
    assert_close(&json!(decode(&image).unwrap().pixels[0]), grey(205), 1.5);
}

/// Four frames, of which the last has no image, and two stills. All but the first frame are judged wrong.
pub fn images() -> Scratch {
    let scratch = Scratch::new();
    for (name, grey) in [("v_1", 10), ("v_2", 20), ("v_3", 30), ("one", 40), ("two", 50), ("unscored", 60)] {
        scratch.write_png(&format!("images/{name}.png"), 8, |_, _| [grey; 3]);
    }
    let rows = "path,label,score\nv_1.png,0,0.1\nv_2.png,0,0.9\nv_3.png,0,0.9\nv_4.png,1,0.1\nx/one.png,1,0.2\nx/two.png,0,0.8\n";
    scratch.write("p.csv", rows);
    scratch
}

/// Of the images in a folder, in the order of their names.
fn greys_in(scratch: &Scratch, folder: &str) -> Vec<u8> {
    let files = walkdir::WalkDir::new(scratch.path(folder)).sort_by_file_name().into_iter();
    files.filter_map(|file| Some(decode(&fs::read(file.unwrap().path()).ok()?).ok()?.pixels[0])).collect()
}

#[test]
fn images_are_matched_with_frames_and_stills() {
    let scratch = images();
    let finished = scratch.ok(&words("eval p.csv --images images --name e --report report.html"));
    assert_contains(&finished.stderr, &["no picture for 1 of 6 frames"]);
    let pictures = &embedded_data(&scratch.read("report.html"))["pictures"];
    assert_eq!(Vec::from_iter(pictures["of_videos"]["v"].as_object().unwrap().keys()), ["1", "2", "3"]);
    for (gallery, key) in [(0, "x/one.png"), (1, "x/two.png")] {
        let still = &pictures["stills"][gallery]["stills"][0];
        assert!(still["key"] == key && still["image"].is_string(), "{still}");
    }

    scratch.ok(&words("export segments --name e --clips --as-images --context 0 -o clips"));
    assert_eq!(greys_in(&scratch, "clips"), [10, 20, 30]);
    scratch.ok(&["export", "SELECT 'x/two.png' AS path", "--name", "e", "--clips", "-o", "still"]);
    assert_eq!(decode(&fs::read(scratch.path("still/0001_x_two_png.png")).unwrap()).unwrap().pixels[0], 50);

    assert_contains(&scratch.error(&words("export events --name e --clips -o clips")), &["not empty"]);

    fs::remove_file(scratch.path("images/v_2.png")).unwrap();
    scratch.ok(&["report", "e"]);
    let data = embedded_data(&scratch.read("report.html"));
    assert_contains(&data["warnings"].to_string(), &["the pictures of 1 file are missing", "v_2.png"]);
    assert_eq!(Vec::from_iter(data["pictures"]["of_videos"]["v"].as_object().unwrap().keys()), ["1", "3"]);
}

#[test]
fn pictures_that_cannot_serve_are_refused() {
    let scratch = images();
    scratch.write_png("others/w_1.png", 8, |_, _| [0; 3]);
    scratch.ok(&words("eval p.csv --name bare"));
    for (command, message) in [
        ("eval p.csv --images images", "add --report"),
        ("eval p.csv --images others --name e", "cannot be matched"),
        ("export segments --name bare --clips -o clips", "`bare`: the evaluation has no pictures"),
        ("export metrics --name bare --clips -o clips", "needs the columns"),
    ] {
        assert_contains(&scratch.error(&words(command)), &[message]);
    }
}

#[test]
fn releases_get_their_pictures_and_are_judged_again_only_when_those_change() {
    let scratch = images();
    scratch.write("project/runs/v1.csv", scratch.read("p.csv"));
    scratch.write("project/runs/v2.csv", "path,label,score\none.png,1,0.9\ntwo.png,0,0.1\n");
    scratch.write(
        "project/pipeline.toml",
        "version = 1\n[evaluations.e]\nreleases = 'runs/*.csv'\nimages = '../images'\nreport = 'report.html'",
    );
    let run = |flags: &str| scratch.run(&words(&format!("run project/pipeline.toml --format json {flags}")));
    let evaluated = |status| {
        let run = run("").expect_code(0).json();
        stages(&run, status).iter().filter(|stage| **stage == "evaluate").count()
    };
    assert_eq!(stages(&run("--dry-run").json(), "pending"), ["evaluate"; 2]);
    assert_contains(&run("").stderr, &["e,v1-pictures: there is no picture for 1 of 6 frames"]);
    let pictures = &embedded_data(&scratch.read("project/report-e,v1.html"))["pictures"];
    assert_eq!(Vec::from_iter(pictures["of_videos"]["v"].as_object().unwrap().keys()), ["1", "2", "3"]);

    scratch.write_png("images/w_1.png", 8, |_, _| [70; 3]);
    scratch.write("images/broken.png", "no image");
    scratch.write("images/scan.tif", "");
    assert_eq!(evaluated("reused"), 2);
    assert_contains(&run("").stderr, &["`broken.png`", "neither JPEG nor PNG"]);
    scratch.write_png("images/v_4.png", 8, |_, _| [80; 3]);
    assert_eq!(evaluated("computed"), 1);

    for (key, message) in [("vidoes=v", "`videos`"), ("first_frame=1", "number the frames of `videos`")] {
        assert_contains(&run(&format!("--set evaluations.e.{key}")).expect_code(2).stderr, &[message]);
    }
}

#[test]
fn one_export_has_the_clips_of_several_videos_stills_and_evaluations() {
    let scratch = images();
    scratch.write_png("images/w_1.png", 8, |_, _| [70; 3]);
    scratch.write("w.csv", "path,label,score\nw_1.png,1,0.9\nv_1.png,0,0.1\n");
    scratch.ok(&words("eval p.csv --images images --name e"));
    scratch.ok(&words("eval w.csv --images images --name f"));
    let rows = "SELECT * FROM (VALUES ('f', 'w', 1, 1, NULL), ('e', NULL, NULL, NULL, 'x/one.png'), ('e', 'v', 3, 3, NULL), \
                ('f', 'v', 1, 1, NULL), ('e', 'gone', 1, 1, NULL)) AS t(evaluation, video_id, first_frame, last_frame, path)";
    let finished = scratch.ok(&["export", rows, "--clips", "--as-images", "--context", "0", "-o", "clips"]);
    assert_contains(&finished.stderr, &["no frame has a picture in 1 row"]);
    assert_eq!(greys_in(&scratch, "clips"), [70, 40, 30, 10]);
}

#[test]
fn images_that_are_missing_from_their_listed_paths_store_the_evaluation_once() {
    let scratch = images();
    scratch.write("p.csv", "path,label,score\none.png,1,0.2\ngone.png,0,0.8\n");
    let eval = || scratch.ok(&words("eval p.csv --images images --name e")).stderr;
    let first = eval();
    assert_contains(&first, &["no picture for 1 of 2 frames", "Stored as `e` ("]);
    assert_eq!(eval(), first);
}

#[test]
#[ignore = "needs ffmpeg"]
fn frames_that_a_video_lacks_are_told_the_flag_that_fits_them() {
    let scratch = video_with_a_false_event();
    let warnings = |frames: std::ops::Range<usize>, first_frame: &str| {
        let rows: String = frames.map(|frame| format!("a b,{frame},{},0.3\n", frame / 500)).collect();
        scratch.write("q.csv", format!("video,frame,label,score\n{rows}"));
        scratch
            .ok(&["eval", "q.csv", "--videos", "a b.mp4", "--name", "q", "--first-frame", first_frame])
            .stderr
    };
    assert_contains(&warnings(1..FRAMES + 1, "0"), &["no picture for 1 of 600 frames", "--first-frame 1"]);
    assert_contains(&warnings(0..FRAMES, "1"), &["--first-frame 0"]);
    assert_contains(&warnings(0..FRAMES + 9, "0"), &["lack 9 scored frames", "--count-frames"]);
    assert!(!warnings(1..FRAMES + 1, "1").contains("picture"));
}
