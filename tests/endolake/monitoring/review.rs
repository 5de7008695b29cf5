use serde_json::json;

use super::{HEADER, video};
use crate::pipeline::{VIDEOS, project, stages, videos_inferred};
use crate::support::{Scratch, assert_contains, column, words};

#[test]
fn the_queue_has_one_entry_a_stretch_and_the_reasons_take_turns() {
    let scratch = Scratch::new();
    let videos = [
        // Unknown at 1 and 5, with three frames between; again at 10, too far to join. Then the label changes.
        video("a", "00000000000 11", "00000000000 99", "01000100001 10"),
        // Flicker at 2 to 4, and an alert that merely ends at 10.
        video("b", "------------", "009099999900", "000000000000"),
        video("c", "0000", "0440", "0000"),
    ];
    scratch.write("p.csv", HEADER.to_owned() + &videos.concat());
    scratch.ok(&words("eval p.csv --name e"));
    let entry = "concat_ws(' ', reason, video_id, start_frame, end_frame, label)";
    let queue = scratch.sql(&format!("SELECT {entry} AS entry FROM review_queue ORDER BY priority"));
    assert_eq!(
        column(&queue, "entry"),
        [
            "unknown a 1 5 normal",
            "unstable b 2 4",
            "uncertain c 1 2 normal",
            "unknown a 10 10 normal",
            "unknown a 11 11 lesion"
        ]
    );
}

#[test]
fn a_corrected_queue_becomes_the_next_release_without_inference() {
    let scratch = project();
    // A head this stiff is unsure of every frame.
    scratch.write("pipeline.toml", scratch.read("pipeline.toml").replace("\"head\"", "\"head\", l2 = 1e6"));
    assert_eq!(scratch.json(&["run"])["evaluations"]["e"]["metrics"]["lesion_segments"], 1);
    scratch.ok(&words("export review_queue --name e -o queue.csv"));
    let queue = scratch.read("queue.csv");
    assert_contains(&queue, &["v3,0,3,,Normal,Normal,", "v3,4,7,,Polyp,Polyp,"]);
    assert_contains(
        &scratch.error(&words("ingest images labels.csv queue.csv --name d")),
        &["--corrections"],
    );

    scratch.write("queue.csv", queue.replace("v3,0,3,,Normal,", "v3,0,1,,polyp ,"));
    let run = scratch.ok(&words("run --set datasets.d.corrections=queue.csv --format json"));
    assert!(!run.stderr.contains("inferring") && videos_inferred(&scratch) == VIDEOS, "{}", run.stderr);
    assert_eq!(stages(&run.json(), "reused"), ["train", "fit"]);
    assert_eq!(run.json()["evaluations"]["e"]["metrics"]["lesion_segments"], 2);
    let polyps = scratch
        .sql("SELECT frame_number FROM frames WHERE video_id = 'v3' AND labels = ['Polyp'] ORDER BY 1");
    assert_eq!(column(&polyps, "frame_number"), [0, 1, 4, 5, 6, 7]);
}

#[test]
fn corrections_reach_stills_and_guarded_names_and_refuse_what_is_not_there() {
    let scratch = Scratch::new();
    scratch.write("labels.csv", "video,frame,path,label\n=v,1,,Normal\n=v,2,,Polyp\n,,x.png,Polyp\n");
    let ingest = |rows: &str| {
        scratch.write("fixes.csv", format!("video_id,start_frame,end_frame,path,label\n{rows}"));
        scratch.run(&words("ingest labels.csv --corrections fixes.csv --name d"))
    };
    let warned = ingest("'=v,1,1,,Polyp + Ulcre\n'=v,2,2,,\n,,,x.png,normal\n").expect_code(0).stderr;
    assert_contains(&warned, &["row 2 brings the class `Ulcre`, which counts as a lesion"]);
    let labels = column(&scratch.sql("SELECT labels FROM frames ORDER BY frame_key"), "labels");
    assert_eq!(json!(labels), json!([["Polyp", "Ulcre"], [], ["Normal"]]));
    scratch.ok(&words("ingest labels.csv --corrections fixes.csv --name some --classes Normal,Polyp"));
    assert_eq!(
        scratch.sql("SELECT labels FROM frames WHERE dataset = 'some'"),
        json!([{"labels": ["Normal"]}])
    );
    assert_contains(&ingest("w,1,2,,Polyp\n").expect_code(2).stderr, &["fixes.csv, row 2", "video `w`"]);
}
