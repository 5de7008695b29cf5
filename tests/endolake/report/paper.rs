//! What a print keeps.

use std::collections::BTreeSet;

use serde_json::Value;

use super::browse_with;
use crate::support::{Scratch, assert_contains, column, words};

const VIDEOS: usize = 47;
const CLASSES: usize = 14;

fn class(number: usize) -> String {
    if number == 0 {
        "Normal clean mucosa".to_owned()
    } else {
        format!("Lymphangiectasia of kind {number:02}")
    }
}

fn video(number: usize) -> String {
    format!("study{number:02}")
}

/// Each video has one lesion, at its end. The worse model alerts on every fourth frame, and misses every other lesion.
fn predictions(is_worse: bool) -> String {
    let mut csv = format!("video,frame,label,{}\n", (0..CLASSES).map(class).collect::<Vec<_>>().join(","));
    for (number, frame) in (0..VIDEOS).flat_map(|number| (0..40).map(move |frame| (number, frame))) {
        let lesion = 1 + number % (CLASSES - 1);
        let truth = if frame < 32 { 0 } else { lesion };
        let chosen = match (is_worse, truth) {
            (true, 0) if frame % 4 == 1 => lesion,
            (true, _) if number % 2 == 0 => 0,
            _ => truth,
        };
        let scores: Vec<_> = (0..CLASSES).map(|at| if at == chosen { "0.87" } else { "0.01" }).collect();
        csv += &format!("{},{frame},{},{}\n", video(number), class(truth), scores.join(","));
    }
    csv
}

#[test]
#[ignore = "needs Chromium"]
fn a_print_has_every_video_worse_row_and_column_or_says_what_it_lacks() {
    let scratch = Scratch::new();
    for (name, is_worse) in [("old", false), ("new", true)] {
        scratch.write("p.csv", predictions(is_worse));
        scratch.ok(&["eval", "p.csv", "--name", name, "--bootstrap", "0"]);
    }
    let compared = scratch.json(&words("compare old new --bootstrap 100 --report report.html"));
    let seen = browse_with(&scratch, "printed", "report.html");
    let texts = |key: &str| {
        seen[key].as_array().unwrap().iter().map(|text| text.as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };

    let videos = BTreeSet::from_iter((0..VIDEOS).map(video));
    for key in ["on_screen", "videos"] {
        assert_eq!((texts(key).len(), BTreeSet::from_iter(texts(key))), (VIDEOS, videos.clone()));
    }
    assert_eq!(BTreeSet::from_iter(texts("matrix_columns")), BTreeSet::from_iter((0..CLASSES).map(class)));
    assert_eq!(seen["matrix_cells"], CLASSES * CLASSES);

    let worse = column(&compared["metrics"], "change")
        .iter()
        .filter(|change| *change == &Value::from("worse"))
        .count();
    assert!(worse > 12, "{worse}");
    assert_eq!(texts("changes").iter().take_while(|change| *change == "✗ worse").count(), worse);

    // 24 lesions are lost and 47 normal segments alert. Each of those has eight false events.
    let notes = [
        "All 47 videos.",
        "All 71 segments.",
        "Only the first 25 of 376 false events are printed.",
        "Columns 8 to 14 of 14",
    ];
    assert_contains(seen["pdf"].as_str().unwrap(), &notes);
}
