//! Weak slices from a predictions file.

use serde_json::json;

use crate::report::browse;
use crate::support::{Scratch, assert_contains, column, words};

const SITE: &str = "St. Mary's <b>";

/// 60 synthetic patients. A tenth of the normal frames alert, and eight tenths at one site where the light is under 30.
fn planted() -> Scratch {
    let scratch = Scratch::new();
    let row = |(patient, frame): (usize, usize)| {
        let (site, light) = (["north", SITE, "south"][patient % 3], (frame * 37 + patient * 11) % 100);
        let (label, chance) = if frame >= 90 {
            ("Polyp", 9)
        } else if site == SITE && light < 30 {
            ("Normal", 8)
        } else {
            ("Normal", 1)
        };
        let score =
            if (frame * frame + frame / 7 + patient) % 10 < chance { 0.6 + light as f64 / 1e3 } else { 0.3 };
        format!("v{patient},{frame},{label},{site},{light},{score}\n")
    };
    let rows = (0..60).flat_map(|patient| (0..100).map(move |frame| (patient, frame))).map(row);
    scratch.write("p.csv", "video,frame,label,site,lux,p_lesion\n".to_owned() + &rows.collect::<String>());
    scratch
}

#[test]
fn a_slice_is_what_its_predicate_selects_however_the_videos_fall_into_parts() {
    let mut scratch = planted();
    let screen = scratch.ok(&words("eval p.csv --name e")).stdout;
    assert_contains(&screen, &["Weak slices", &format!("site is {SITE} and lux is below 30")]);
    let tables = |scratch: &Scratch, lake: &str| {
        ["weak_slices ORDER BY rank", "slice_frames ORDER BY rank, frame_key"]
            .map(|table| scratch.json(&["sql", &format!("SELECT * FROM {table}"), "--lake", lake]))
    };
    let [slices, examples] = tables(&scratch, ".endolake");
    assert_eq!(column(&slices, "frames").len(), 1, "{slices}");
    let (slice, predicate) = (&slices[0], slices[0]["predicate"].as_str().unwrap());
    let counted = format!(
        "SELECT count(*) AS frames, count(*) FILTER (WHERE alert) AS mistakes, count(DISTINCT video_id) AS clusters FROM evaluated_frames WHERE {predicate}"
    );
    assert_eq!(
        scratch.sql(&counted)[0],
        json!({"frames": slice["frames"], "mistakes": slice["mistakes"], "clusters": 20})
    );
    assert!(slice["low"].as_f64() < Some(0.8) && slice["high"].as_f64() > Some(0.8), "{slice}");
    let shown = format!(
        "SELECT DISTINCT video_id FROM evaluated_frames WHERE {predicate} AND alert AND frame_key IN (SELECT frame_key FROM slice_frames)"
    );
    assert_eq!(scratch.sql(&shown).as_array().unwrap().len(), 6);

    scratch.set_variable("ENDOLAKE_PART_FRAMES", "700");
    scratch.ok(&words("eval p.csv --name e --lake parts"));
    assert_eq!(tables(&scratch, "parts"), [slices, examples]);
}

#[test]
fn a_blank_attribute_and_a_band_of_numbers_are_slices_too() {
    let scratch = Scratch::new();
    let row = |(patient, frame): (usize, usize)| {
        let (device, minute) = (["a", "b", ""][patient % 3], (frame * 37 + patient * 11) % 100);
        let (label, is_weak) = if frame % 2 == 0 {
            ("Polyp", device.is_empty())
        } else {
            ("Normal", (40..60).contains(&minute))
        };
        let is_wrong = (frame * frame + frame / 7 + patient) % 10 < if is_weak { 8 } else { 1 };
        format!(
            "v{patient},{frame},{label},{device},{minute},{}\n",
            if is_wrong == (label == "Normal") { 0.8 } else { 0.2 }
        )
    };
    let rows = (0..60).flat_map(|patient| (0..100).map(move |frame| (patient, frame))).map(row);
    scratch
        .write("p.csv", "video,frame,label,device,minute,p_lesion\n".to_owned() + &rows.collect::<String>());
    scratch.ok(&words("eval p.csv --name e"));
    let slices = scratch.sql("SELECT * FROM weak_slices ORDER BY slice");
    assert_eq!(column(&slices, "slice"), ["device is missing", "minute is from 40 to below 60"]);
    for slice in slices.as_array().unwrap() {
        let counted = format!(
            "SELECT count(*) AS frames FROM evaluated_frames WHERE {}",
            slice["predicate"].as_str().unwrap()
        );
        assert_eq!(scratch.sql(&counted)[0]["frames"], slice["frames"]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_names_it_as_text() {
    let scratch = planted();
    scratch.ok(&words("eval p.csv --report report.html"));
    let expected = [
        "Why it fails",
        &format!("1. Normal frames alert where site is {SITE} and lux is below 30"),
        "from 20 patients",
    ];
    assert_contains(browse(&scratch, "report.html")["text"].as_str().unwrap(), &expected);
}
