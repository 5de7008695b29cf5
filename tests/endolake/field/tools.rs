//! What an annotation tool's export declares is used, or checked.

use serde_json::json;

use super::*;
use crate::input::files::zip;
use crate::support::assert_contains;

const OF_CLIP: &str = "<source>clip.mp4</source><start_frame>0</start_frame><stop_frame>19</stop_frame>";

/// `tracks` have a class, their first frame, and the first in which they are outside.
fn cvat(kind: &str, meta: &str, tracks: &[(&str, i64, i64)]) -> String {
    let track = |(label, first, end): &(&str, i64, i64)| {
        format!(
            "<track label='{label}'><box frame='{first}' outside='0'/><box frame='{end}' outside='1'/></track>"
        )
    };
    format!(
        "<annotations><meta><{kind}>{meta}</{kind}></meta>{}</annotations>",
        tracks.iter().map(track).join("")
    )
}

fn with_clip() -> Scratch {
    folder(&[("clip.csv", &scores_of(&["clip"], 20, 4..8))])
}

#[test]
fn a_class_that_is_declared_and_never_occurs_is_accounted_for() {
    let scratch = with_clip();
    let declaring = |kind: &str| {
        let labels = format!("<labels><label><name>Ulcer</name><type>{kind}</type></label></labels>");
        scratch.write("l.xml", cvat("task", &format!("{OF_CLIP}{labels}"), &[("Polyp", 4, 8)]));
        "clip.csv --labels l.xml"
    };
    assert_contains(&refusal(&scratch, declaring("tag")), &["`Ulcer`", "CVAT for images"]);
    assert_eq!(open_checks(&eval(&scratch, declaring("any"))), ["unmatched-labels"]);
    let result = eval(&scratch, declaring("rectangle"));
    assert_eq!((counts(&result), open_checks(&result)), ([4, 0, 0, 16], vec![]));
    assert_contains(&warnings(&result), &["declares `Ulcer`, which no frame has"]);
}

#[test]
fn tracks_are_lesions_and_lone_shapes_join_their_neighbours() {
    let scratch = with_clip();
    for (tracks, expected) in [
        (&[("Polyp", 4, 8), ("Polyp", 8, 12)][..], [1, 2]),
        (&[("Polyp", 4, 8), ("Polyp", 8, 12), ("stomach", 0, 19)], [1, 2]),
        (&[("Polyp", 7, 8), ("Polyp", 8, 9), ("Polyp", 9, 10)], [1, 1]),
        (&[("Polyp", 2, 12), ("Polyp", 9, 11), ("Polyp", 14, 16), ("Polyp", 16, 18)], [1, 3]),
    ] {
        scratch.write("l.xml", cvat("task", OF_CLIP, tracks));
        let result = eval(&scratch, "clip.csv --labels l.xml --lesion Polyp");
        assert_eq!((lesions(&result), open_checks(&result)), (expected, vec![]), "{tracks:?}");
    }
}

#[test]
fn the_exports_of_jobs_are_named_by_their_folders_or_zips() {
    let scratch = folder(&[("p.csv", &scores_of(&["a1", "b2"], 20, 4..8))]);
    for (video, first) in [("a1", 4), ("b2", 10)] {
        let job = cvat("job", "<size>20</size>", &[("Polyp", first, first + 4)]);
        scratch.write(&format!("zips/{video}.zip"), zip(&[("annotations.xml", job.clone().into())]));
        scratch.write(&format!("folders/{video}/annotations.xml"), &job);
        scratch.write(&format!("long/job_{video}_2026.xml"), job);
    }
    assert_contains(&refusal(&scratch, "p.csv --labels long"), &["--video-pattern"]);
    for labels in ["folders", "zips", "long --video-pattern job_(..)"] {
        assert_eq!(counts(&eval(&scratch, &format!("p.csv --labels {labels}"))), [4, 4, 4, 28], "{labels}");
    }
}

#[test]
fn only_the_frames_that_cvat_showed_have_a_label() {
    let scratch = with_clip();
    let stepped = OF_CLIP.replace("19", "15") + "<frame_filter>step=5</frame_filter>";
    scratch.write("step.xml", cvat("task", &stepped, &[("Polyp", 5, 15)]));
    let result = eval(&scratch, "clip.csv --labels step.xml");
    assert_eq!((counts(&result), lesions(&result), open_checks(&result)), ([1, 0, 1, 2], [1, 1], vec![]));

    scratch.write("short.xml", cvat("task", &OF_CLIP.replace("19", "15"), &[("Polyp", 4, 8)]));
    assert_contains(
        &warnings(&eval(&scratch, "clip.csv --labels short.xml")),
        &["counts 16 frames in `clip`, which has 20"],
    );
    scratch.write(
        "images.xml",
        cvat("task", "<name>clip</name><size>20</size><mode>annotation</mode>", &[("Polyp", 4, 8)]),
    );
    assert_contains(
        &refusal(&scratch, "clip.csv --labels images.xml"),
        &["places in the task", "CVAT for images"],
    );
}

#[test]
fn one_name_in_two_subsets_is_two_images() {
    let images =
        [("Test", "a", ""), ("Test", "b", "<tag label='polyp'/>"), ("Train", "a", "<tag label='polyp'/>")];
    let images =
        images.map(|(subset, name, tag)| format!("<image name='{name}.jpg' subset='{subset}'>{tag}</image>"));
    let scratch = folder(&[
        ("p.csv", "path,score\nimages/Test/a.jpg,.1\nimages/Test/b.jpg,.9\n"),
        ("l.xml", &format!("<annotations>{}</annotations>", images.concat())),
    ]);
    let result = eval(&scratch, "p.csv --labels l.xml");
    assert_eq!((counts(&result), open_checks(&result)), ([1, 0, 0, 1], vec![]));
}

#[test]
fn coco_is_read_from_its_zip_and_with_the_paths_of_windows() {
    let image = |id: i64| json!({"id": id, "file_name": format!("images\\0000000{id}-clip_{id}.jpg")});
    let coco = json!({
        "images": Vec::from_iter((0..6).map(image)),
        "annotations": [{"image_id": 3, "category_id": 1}, {"image_id": 4, "category_id": 1}],
        "categories": [{"id": 0, "name": "findings"}, {"id": 1, "name": "polyp", "supercategory": "findings"}],
    })
    .to_string();
    let scratch = folder(&[("coco.json", &coco)]);
    let members =
        ["annotations/train.json", "annotations/test.json"].map(|name| (name, coco.clone().into_bytes()));
    scratch.write("one.zip", zip(&members[..1]));
    scratch.write("two.zip", zip(&members));
    for labels in ["coco.json", "one.zip"] {
        let result = eval(&scratch, &format!("scores.csv --labels {labels}"));
        assert_eq!((counts(&result), warnings(&result).contains("declares")), (USUAL, false));
    }
    assert_contains(&refusal(&scratch, "scores.csv --labels two.zip"), &["train.json", "unpack"]);
}

#[test]
fn label_studios_own_rate_is_not_taken_for_the_videos() {
    // From 0.5 to 1 second, which is frames 5 to 9 at ten a second.
    let sequence = json!([{"frame": 13, "enabled": true}, {"frame": 24, "enabled": false, "time": 1.0}]);
    let marked = json!({"result": [{"value": {"framesCount": 48, "duration": 2.0, "labels": ["Polyp"], "sequence": sequence}}]});
    let export =
        |annotations: Value| json!([{"data": {"video": "clip.mp4"}, "annotations": annotations}]).to_string();
    let scratch = with_clip();
    scratch.write("one.json", export(json!([marked])));
    scratch.write("two.json", export(json!([marked, {"result": []}])));
    scratch.write("bad.json", export(json!([marked])).replace("13", "\"13\""));
    assert_contains(&warnings(&eval(&scratch, "clip.csv --labels one.json")), &["24.00 a second", "--fps"]);
    let result = eval(&scratch, "clip.csv --labels one.json --fps 10");
    assert_eq!((counts(&result), open_checks(&result)), ([3, 1, 2, 14], vec![]));
    assert_eq!(open_checks(&eval(&scratch, "clip.csv --labels two.json --fps 10")), ["readers"]);
    assert_eq!(counts(&eval(&scratch, "clip.csv --labels two.json --fps 10 --readers all")), [0, 4, 0, 16]);
    assert_contains(&refusal(&scratch, "clip.csv --labels bad.json"), &["sequence[0].frame"]);
}
