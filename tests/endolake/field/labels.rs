use serde_json::json;

use super::*;
use crate::input::files::{gzip, png, rows, zip};
use crate::support::assert_contains;

const EVENTS: &str = r#"{"videos": [{"video_id": "clip", "events": [{"start": 0, "end": 2, "label": ["stomach"]},
{"start": 3, "end": 4, "label": ["polyp", "stomach"]}, {"start": 5, "end": 5, "label": []}]}]}"#;
const CVAT_VIDEO: &str = r#"<?xml version="1.0"?>
<annotations><version>1.1</version>
<meta><task><name>round two</name><size>6</size><start_frame>0</start_frame><stop_frame>5</stop_frame>
<labels><label><name>polyp</name></label></labels><source>clip.mp4</source></task></meta>
<track id="0" label="polyp"><box frame="3" outside="0"><attribute name="size">5</attribute></box>
<box frame="4" outside="0"/><box frame="5" outside="1"/></track></annotations>"#;

fn label_studio(file: &str, region: Value) -> Value {
    let cancelled = json!({"was_cancelled": true, "result": [{"value": {"ranges": [{"start": 1, "end": 6}], "timelinelabels": ["polyp"], "choices": ["polyp"]}}]});
    let result = Vec::from_iter((!region.is_null()).then(|| json!({"value": region})));
    json!({"id": 1, "data": {"file": format!("/data/upload/3/0a1b2c3d-{file}")}, "annotations": [cancelled, {"result": result}]})
}

/// The same labels in every format, each with the flags that it needs.
fn formats() -> Vec<(String, &'static str)> {
    let timeline = json!({"ranges": [{"start": 4, "end": 5}], "timelinelabels": ["polyp"]});
    let boxes = json!({"labels": ["polyp"], "sequence": [{"frame": 4, "enabled": true}, {"frame": 5, "enabled": false}]});
    let has_polyp = |frame: &usize| (3..5).contains(frame);
    let choices = (0..6).map(|frame| {
        label_studio(
            &format!("clip_{frame}.jpg"),
            json!(has_polyp(&frame).then(|| json!({"choices": ["polyp"]}))),
        )
    });
    let coco = json!({
        "images": Vec::from_iter((0..6).map(|id| json!({"id": id, "file_name": format!("clip_{id}.jpg")}))),
        "annotations": [{"image_id": 3, "category_id": 9}, {"image_id": 4, "category_id": 9}],
        "categories": [{"id": 9, "name": "polyp"}],
    });
    let images = |name: fn(usize) -> String, meta: &str| {
        let image = |frame, _, is_polyp| {
            format!(
                "<image name='{}'>{}</image>",
                name(frame),
                if is_polyp { "<tag label='polyp'/>" } else { "" }
            )
        };
        table(&format!("<annotations>{meta}"), image) + "</annotations>"
    };
    let cells = |normal: &str, polyp: &str| {
        table("video,frame,label", |frame, _, is_polyp| {
            format!("clip,{frame},\"{}\"", if is_polyp { polyp } else { normal })
        })
    };
    let times = |header: &str, row: &str| format!("video,{header},label\nclip,{row},polyp\n");
    vec![
        (EVENTS.to_owned(), ""),
        (cells("['stomach']", "['polyp', 'stomach']"), ""),
        (cells("[]", "['stomach' 'polyp']").replace("label", "labels"), ""),
        (cells("[1, 0]", "[1, 1]"), "--classes stomach,polyp"),
        (cells("stomach", "stomach; polyp"), "--label-separator ;"),
        (json!([label_studio("clip.mp4", timeline)]).to_string(), ""),
        (json!([label_studio("clip.mp4", boxes)]).to_string(), ""),
        (Value::from_iter(choices).to_string(), ""),
        (coco.to_string(), ""),
        (CVAT_VIDEO.to_owned(), ""),
        (images(|frame| format!("clip_{frame}.jpg"), ""), ""),
        (
            images(
                |frame| format!("frame_00000{frame}"),
                "<meta><task><source>clip.avi</source></task></meta>",
            ),
            "",
        ),
        (times("start_s,end_s", "1.5,2.5"), "--fps 2 --unlabelled normal"),
        (times("start_s,end_s", "1.000000e-01,1.670000e-01"), "--fps 30 --unlabelled normal"),
        (times("Start time,End time", "00:00:00.100,00:00:00.167"), "--fps 30 --unlabelled normal"),
        (times("start,end", "1:00,1:39"), "--fps 0.05 --unlabelled normal"),
    ]
}

#[test]
fn every_format_of_labels_gives_the_same_verdict_however_it_is_saved() {
    let scratch = folder(&[]);
    for (text, flags) in formats() {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.clone().into_bytes(), utf16, gzip(windows.as_bytes())] {
            scratch.write("saved", bytes);
            println!("{text}");
            assert_eq!(
                counts(&eval(&scratch, &format!("scores.csv --labels saved --lesion polyp {flags}"))),
                USUAL
            );
        }
    }
    scratch.write(
        "task.zip",
        zip(&[("annotations.xml", CVAT_VIDEO.into()), ("images/frame_000000.png", png(0))]),
    );
    assert_eq!(counts(&eval(&scratch, "scores.csv --labels task.zip")), USUAL);
}

#[test]
fn what_is_ambiguous_about_intervals_is_asked_for() {
    let scratch = folder(&[
        ("bare.csv", "video,start,end,label\nclip,3,4,polyp\n"),
        ("times.csv", "video,start_time,end_time,label\nclip,0:01,0:02,polyp\nclip,0:03,0:61,polyp\n"),
        ("early.csv", "video,start_time,end_time,label\nclip,-0:01,0:02,polyp\n"),
        ("project.xml", &CVAT_VIDEO.replace("</task>", "</task><task/>")),
    ]);
    let frames = "--column start_frame=start --column end_frame=end";
    assert_contains(&refusal(&scratch, "scores.csv --labels bare.csv"), &[frames, "start_time=start"]);
    assert_eq!(
        counts(&eval(&scratch, &format!("scores.csv --labels bare.csv {frames} --unlabelled normal"))),
        USUAL
    );
    assert_contains(&refusal(&scratch, "scores.csv --labels times.csv"), &["--fps"]);
    assert_contains(&refusal(&scratch, "scores.csv --labels times.csv --fps 2"), &["row 3", "`0:61`"]);
    assert_contains(&refusal(&scratch, "scores.csv --labels early.csv --fps 2"), &["`-0:01` is no time"]);
    assert_contains(&refusal(&scratch, "scores.csv --labels project.xml"), &["export each task"]);
}

#[test]
fn an_interval_without_a_class_is_pointed_out() {
    let whole = "video,start_frame,end_frame,label\nclip,3,4,polyp\n";
    let scratch = folder(&[("whole.csv", whole), ("gaps.csv", &format!("{whole}clip,0,0,\nclip,5,5,?\n"))]);
    let said =
        |labels: &str| warnings(&eval(&scratch, &format!("scores.csv --lesion polyp --labels {labels}")));
    for flags in ["", "--unlabelled normal"] {
        assert_contains(&said(format!("gaps.csv {flags}").trim()), &["row 3", "without a class (2 in all)"]);
    }
    assert!(!said("whole.csv --unlabelled normal").contains("without a class"));
}

#[test]
fn galars_layout_needs_only_its_lesions_named() {
    let scratch = Scratch::new();
    let mut scores = "path,score\n".to_owned();
    for (video, marks, video_scores) in
        [(1, ["0,0", "1,0", "0,0"], [0.1, 0.9, 0.6]), (2, ["0,0", "0,1", "0,1"], [0.2, 0.8, 0.4])]
    {
        let mut labels = "index,section,ileocecal valve,blood,polyp,frame\n".to_owned();
        for (index, (marks, score)) in marks.into_iter().zip(video_scores).enumerate() {
            let image = format!("{video}/frame_{:06}.PNG", 100 + 5 * index);
            scratch.write(&format!("Images/{image}"), png(10 * video + index as u64));
            labels += &format!("{index},colon,1,{marks},{}\n", 100 + 5 * index);
            scores += &format!("{image},{score}\n");
        }
        scratch.write(&format!("Labels/{video}.csv"), labels);
    }
    scratch.write("scores.csv", scores);
    assert_eq!(
        counts(&eval(&scratch, "scores.csv --labels Labels --lesion blood --lesion polyp")),
        [2, 1, 1, 2]
    );
    assert_eq!(counts(&eval(&scratch, "scores.csv --labels Labels --normal ileocecal_valve")), [2, 1, 1, 2]);
    let summary = scratch
        .json(&words("ingest Images Labels --name galar --lesion blood --lesion polyp --split-all test"));
    assert_eq!(summary["classes"], json!({"blood": 1, "ileocecal valve": 6, "polyp": 2}));
    assert_eq!((&summary["frames_with_pixels"], &summary["warnings"]), (&json!(6), &json!([])));
    assert_eq!(rows(&scratch, "SELECT frame_key FROM frames WHERE array_has(labels, 'blood')"), ["1_105"]);
}

#[test]
fn an_ignored_frame_is_in_no_metric_and_hides_no_lesion() {
    let flags = table("video,frame,label", |frame, _, is_polyp| {
        format!("clip,{frame},{}", if frame == 2 { -1 } else { is_polyp.into() })
    });
    let intervals = "video,start_frame,end_frame,label\nclip,2,3,unsure\nclip,3,4,Polyp\n";
    let scratch = folder(&[("flags.csv", &flags), ("intervals.csv", intervals)]);
    for arguments in ["flags.csv --ignore -1", "intervals.csv --ignore Unsure --unlabelled normal"] {
        assert_eq!(
            counts(&eval(&scratch, &format!("scores.csv --labels {arguments}"))),
            [2, 0, 0, 3],
            "{arguments}"
        );
    }
    let refused = refusal(&scratch, "scores.csv --labels intervals.csv --unlabelled normal");
    assert_contains(&refused, &["`unsure` counts as a lesion", "--ignore=unsure"]);
    let summary = scratch.json(&words("ingest flags.csv --name d --ignore -1 --unlabelled normal"));
    assert_eq!(
        (&summary["classes"], &summary["unlabelled"]),
        (&json!({"lesion": 2, "normal": 3}), &json!(1))
    );
}

#[test]
fn numbers_in_labels_are_classes_only_where_that_is_clear() {
    let with_labels = |header: &str, label: fn(usize, bool) -> &'static str| {
        table(&format!("{header},probs"), |frame, p, is_polyp| {
            format!("\"{}\",\"[{p}, 0, {}]\"", label(frame, is_polyp), 1.0 - p)
        })
    };
    let flag: fn(usize, bool) -> &'static str = |_, is_polyp| if is_polyp { "1" } else { "0" };
    let scratch = folder(&[
        ("flags.csv", &with_labels("is_lesion", flag)),
        ("vague.csv", &with_labels("label", flag)),
        ("named.csv", &with_labels("label", |frame, _| ["2", "2", "1", "0", "0", "2"][frame])),
        (
            "masked.csv",
            &with_labels("label", |frame, is_polyp| {
                ["[0, 0, 0]", "[1, 0, 0]", "[0, -1, 0]"][usize::from(is_polyp) + 2 * usize::from(frame == 2)]
            }),
        ),
        ("soft.csv", &with_labels("label", |_, _| "[0.9, 0.05, 0.05]")),
        ("shapes.json", &json!([label_studio("clip_1.jpg", json!({"x": 1}))]).to_string()),
        ("days.csv", "video,start_time,end_time,label\nclip,0.0000174,0.0000289,polyp\n"),
    ]);
    let classes = "--classes Polyp,Blurry,Normal";
    assert_eq!(counts(&eval(&scratch, &format!("flags.csv {classes}"))), USUAL);
    assert_contains(&warnings(&eval(&scratch, &format!("vague.csv {classes}"))), &["`is_lesion`"]);
    for arguments in ["named.csv --ignore Blurry", "masked.csv --multi-label --ignore -1"] {
        assert_eq!(counts(&eval(&scratch, &format!("{arguments} {classes}"))), [2, 0, 0, 3], "{arguments}");
    }
    assert_contains(&refusal(&scratch, "masked.csv --multi-label --normal 0"), &["--classes"]);
    assert_contains(&refusal(&scratch, "soft.csv"), &["soft label"]);
    assert_contains(&refusal(&scratch, "scores.csv --labels shapes.json"), &["has no label"]);
    assert_contains(&refusal(&scratch, "scores.csv --labels days.csv --fps 2"), &["fractions of a day"]);
}
