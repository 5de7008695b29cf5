//! Boxes drawn on frames that are twice as wide as high.

use std::fs;

use endolake_image::decode;

use super::videos::{HEADER, detections_of, truth_of};
use super::*;
use crate::report::browse_with;
use crate::report::view::View;
use crate::support::assert_contains;

const LESION: [f64; 4] = [32.0, 32.0, 96.0, 96.0];
const ELSEWHERE: [f64; 4] = [200.0, 0.0, 256.0, 40.0];

/// The true boxes are in pixels, and the detector's in shares.
fn pictured_video() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("truth.csv", truth_of(&["v"]));
    let shares = detections_of("v")
        .replace("32,32,96,96", "0.125,0.25,0.375,0.75")
        .replace("200,0,256,40", "0.78125,0,1,0.3125");
    scratch.write("found.csv", HEADER.to_owned() + &shares);
    for frame in 0..40 {
        write_picture(
            &scratch,
            &format!("images/v_{frame}.png"),
            matches!(frame, 10..=14 | 25..=27).then_some(LESION),
        );
    }
    eval(&scratch, "found.csv --labels truth.csv --images images --name e --report report.html");
    scratch
}

/// The left, top, right and bottom of the pixels that have a colour.
fn extent(picture: &Rgb, colour: [u8; 3]) -> Option<[f64; 4]> {
    let places = picture.pixels.chunks(3).positions(|pixel| pixel == colour).collect_vec();
    let (left, right) = places.iter().map(|at| at % picture.width).minmax().into_option()?;
    Some(
        [left, places[0] / picture.width, right + 1, places.last()? / picture.width + 1]
            .map(|side| side as f64),
    )
}

#[test]
fn clips_have_both_sides_boxes_unless_told_not_to() {
    let scratch = pictured_video();
    let drawn = |flags: &str| {
        scratch
            .ok(&words(&format!("export misplaced_alerts --name e --clips --as-images --context 0 {flags}")));
        let folder = flags.split(' ').next_back().unwrap();
        let picture =
            decode(&fs::read(scratch.path(&format!("{folder}/0001_v_12-13/000012.png"))).unwrap()).unwrap();
        [[0, 255, 0], [0, 170, 255]].map(|colour| extent(&picture, colour))
    };
    // A line is 2 pixels wide, and stays inside the picture.
    assert_eq!(drawn("-o marked"), [Some([31.0, 31.0, 97.0, 97.0]), Some([199.0, 0.0, 256.0, 41.0])]);
    assert_eq!(drawn("--draw nothing -o bare"), [None, None]);
}

#[test]
#[ignore = "needs Chromium"]
fn an_alert_in_the_wrong_place_leads_to_its_boxes_in_the_file_and_in_view() {
    let scratch = pictured_video();
    let view = View::start(&scratch, "");
    for report in ["report.html".to_owned(), view.address("/report?evaluation=e")] {
        let seen = browse_with(&scratch, "boxes", &report);
        assert_contains(
            seen["text"].as_str().unwrap(),
            &["Alerts in the wrong place", "Green boxes are true", "the only alert on 5 lesion frames"],
        );
        for (colour, expected) in [("red", LESION), ("green", LESION), ("blue", ELSEWHERE)] {
            (0..4).for_each(|side| {
                assert_close(&seen["drawn"][colour][side], expected[side] / SIZE[side % 2], 0.03)
            });
        }
        assert_close(&seen["proportions"], 2.0, 0.02);
        if report.starts_with("http") {
            assert_eq!(seen["bare"].as_object().unwrap().keys().collect_vec(), ["red"]);
        }
    }
}
