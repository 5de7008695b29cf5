//! A dataset's name in place of a file of labels.

use itertools::Itertools;
use serde_json::json;

use super::{counts, eval, folder, lesions, open_checks, refusal, scores_of, warnings};
use crate::support::{Scratch, assert_contains, column, words};

/// Videos of `frames` frames, with a polyp in 2 and 3 and no label in 5. `a` and `b` are for testing, and the others for validation.
fn ward(videos: &[&str], frames: i64) -> Scratch {
    let line = |(video, frame): (&&str, i64)| {
        let label = match frame {
            2 | 3 => "Polyp",
            4 => "Fold",
            5 => "",
            _ => "Clean",
        };
        let split = if ["a", "b"].contains(video) { "test" } else { "val" };
        format!("{video},{frame},{label},p-{video},{split},north,7\n")
    };
    let rows = videos.iter().cartesian_product(0..frames).map(line).join("");
    let scratch = folder(&[
        ("frames.csv", &format!("video,frame,label,patient,split,site,score\n{rows}")),
        ("scores.csv", &scores_of(videos, frames, 1..5)),
    ]);
    scratch.ok(&words("ingest frames.csv --name ward --normal Clean --lesion Polyp --capture-rate 2"));
    scratch
}

#[test]
fn it_brings_its_labels_splits_patients_attributes_and_settings() {
    let scratch = ward(&["a", "b", "c"], 6);
    let result = eval(&scratch, "scores.csv --labels ward --name e");
    assert_eq!((counts(&result), open_checks(&result)), ([4, 4, 0, 2], vec![]));
    let settings = ["normal", "lesion", "capture_rate"].map(|key| result["settings"][key].clone());
    assert_eq!(settings, [json!(["Clean"]), json!(["Polyp"]), json!(2.0)]);
    let rows = scratch
        .sql("SELECT DISTINCT patient_id, attributes['site'] AS site FROM evaluated_frames ORDER BY 1");
    assert_eq!(rows, json!([{"patient_id": "p-a", "site": "north"}, {"patient_id": "p-b", "site": "north"}]));
    // No temporary path gets into the recipe.
    eval(&scratch, "scores.csv --labels ward --name e");
    assert_eq!(column(&scratch.sql("SELECT max(name_version) AS last FROM metrics_history"), "last"), [1]);

    let given = eval(&scratch, "scores.csv --labels ward --lesion Polyp --lesion Fold --capture-rate 4");
    assert_eq!((counts(&given), &given["settings"]["capture_rate"]), ([6, 2, 0, 2], &json!(4.0)));
    let fitted = scratch.json(&words("fit scores.csv --labels ward --name f --threshold sensitivity>=0.5"));
    assert_eq!(fitted[0]["validation_frames"], 5);
    assert_eq!(scratch.json(&words("inspect scores.csv --labels ward"))["counts"]["lesions"], 2);

    scratch.write("videos.csv", "video,device\na,old\nb,new\nc,new\n");
    let beside = eval(&scratch, "scores.csv --labels videos.csv --labels ward --by device");
    assert_eq!(column(&beside["groups"], "group_value"), ["new", "old"]);
    assert_eq!(open_checks(&beside), [""; 0]);
    scratch.write("one.csv", scores_of(&["a"], 6, 1..5));
    assert_eq!(open_checks(&eval(&scratch, "one.csv --labels ward")), ["unscored-videos"]);
}

#[test]
fn a_large_one_is_read_in_shards() {
    let mut scratch = ward(&["a", "b", "c", "d", "e", "f"], 400);
    scratch.set_variable("ENDOLAKE_PART_FRAMES", "100");
    let finished =
        scratch.ok(&words("eval scores.csv --labels ward --split all --bootstrap 0 --format json"));
    assert_contains(&finished.stderr, &["groups of whole videos"]);
    assert_eq!(counts(&finished.json()), [12, 12, 0, 6 * 395]);
}

#[test]
fn labels_that_it_left_out_count_and_its_checks_stay_open() {
    let scratch = folder(&[
        (
            "marks.csv",
            "video,start_frame,end_frame,label\nclip,0,2,Normal\nclip,3,4,Polyp\nclip,7,8,Polyp\nclip,20,200000,Ulcer\n",
        ),
        ("fixed.csv", "video,frame,label\nclip,4,Normal\n"),
        ("scores.csv", "video,frame,score\nclip,0,0.1\nclip,2,0.1\nclip,4,0.9\n"),
    ]);
    for frame in [0, 2, 4] {
        scratch.write_png(&format!("images/clip_{frame}.png"), 8, |x, _| [x as u8, frame, 0]);
    }
    scratch.write("images/clip_6.png", "no image");
    let stored = scratch.json(&words(
        "ingest images marks.csv --corrections fixed.csv --name d --split-all test --on-bad-frame skip",
    ));
    let result = eval(&scratch, "scores.csv --labels d");
    // The correction holds, though frame 4 lies in an interval that has a frame with no image.
    assert_eq!((counts(&result), lesions(&result)), ([0, 1, 0, 2], [0, 3]), "{result}");
    assert!(!open_checks(&stored).is_empty());
    assert_contains(&warnings(&result), &warnings(&stored).lines().collect_vec());
}

#[test]
fn its_stills_stay_stills_and_its_leaks_may_be_allowed() {
    let scratch = folder(&[
        (
            "stills.csv",
            "path,label,patient,split\nx_1.png,Polyp,p,test\nx_2.png,Normal,p,test\nx_3.png,Normal,p,train\n",
        ),
        ("scores.csv", "path,score\nx_1.png,0.9\nx_2.png,0.1\n"),
    ]);
    for (flag, open) in [("", &["leakage"][..]), ("--allow-leakage", &[])] {
        scratch.ok(&words(&format!("ingest stills.csv --stills --name d {flag}")));
        let result = eval(&scratch, "scores.csv --labels d");
        assert_eq!((counts(&result), &result["metrics"]["videos"]), ([1, 0, 0, 1], &json!(0)));
        assert_eq!(open_checks(&result), open);
    }
}

#[test]
fn a_file_comes_first_and_a_wrong_name_is_an_error() {
    let scratch = ward(&["a", "b"], 6);
    assert_contains(
        &refusal(&scratch, "scores.csv --labels wrad"),
        &["no file, and no dataset", "Did you mean `ward`?"],
    );
    assert_contains(&refusal(&scratch, "scores.csv --labels ward --labels ward"), &["of one dataset"]);
    scratch.write("ward/labels.csv", "video,frame,label\na,0,Normal\na,3,Polyp\n");
    let finished = scratch.ok(&words("eval scores.csv --labels ward --format json"));
    assert_eq!(counts(&finished.json()), [1, 0, 0, 1]);
    let reference = finished.stderr.split('`').find(|word| word.starts_with("ward@")).unwrap();
    assert_eq!(counts(&eval(&scratch, &format!("scores.csv --labels {reference}"))), [4, 4, 0, 2]);
}
