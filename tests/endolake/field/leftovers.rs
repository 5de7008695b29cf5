//! Left-over columns whose values, in any language, show that they would change the result.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

/// Forty frames. The lesions are 5 to 14 and 25 to 29, and the alerts 5 to 16.
fn long_table(header: &str, cells: impl Fn(usize, bool, bool) -> String) -> String {
    let line = |frame: usize| {
        let is_lesion = (5..15).contains(&frame) || (25..30).contains(&frame);
        format!("clip,{frame},{}\n", cells(frame, is_lesion, (5..17).contains(&frame)))
    };
    format!("video,frame,{header}\n{}", (0..40).map(line).join(""))
}

const LONG: [u64; 4] = [10, 2, 5, 23];

fn score(alerts: bool) -> f64 {
    if alerts { 0.9 } else { 0.1 }
}

#[test]
fn the_truth_is_noticed_however_it_is_spelled() {
    for (normal, lesions) in
        [("nein", ["ja", "ja"]), ("N", ["Y", "Y"]), ("0", ["1", "2"]), ("-1", ["1", "1"])]
    {
        let scratch = folder(&[(
            "p.csv",
            &long_table("score,label,qzx", |frame, is_lesion, alerts| {
                let truth = if is_lesion { lesions[frame / 20] } else { normal };
                format!("{},{},{truth}", score(alerts), class(alerts))
            }),
        )]);
        assert_contains(&refusal(&scratch, "p.csv"), &["model's own class", "--column label=qzx"]);
        assert_eq!(counts(&eval(&scratch, &format!("p.csv --column label=qzx --normal={normal}"))), LONG);
    }
}

#[test]
fn a_second_column_of_labels_is_asked_about_and_a_narrower_class_is_not() {
    let labels = |cells: fn(usize, bool) -> [bool; 2]| {
        long_table("label,qzx", |frame, is_lesion, _| cells(frame, is_lesion).map(u8::from).iter().join(","))
    };
    let scratch = folder(&[
        ("p.csv", &long_table("score", |_, _, alerts| score(alerts).to_string())),
        ("second.csv", &labels(|frame, is_lesion| [is_lesion && frame < 20, is_lesion])),
        ("narrower.csv", &labels(|frame, is_lesion| [is_lesion, is_lesion && frame < 20])),
        ("unrelated.csv", &labels(|frame, is_lesion| [is_lesion, frame % 3 == 0])),
        (
            "smoothed.csv",
            &long_table("score,label,qzx", |frame, is_lesion, alerts| {
                format!("{},{},{is_lesion}", score(alerts), alerts && frame != 16)
            }),
        ),
    ]);
    for (files, flags) in [
        ("p.csv --labels second.csv", "--column label=qzx"),
        ("p.csv --labels second.csv", "--column label=label --column label=qzx --readers any"),
        ("smoothed.csv", "--column label=qzx"),
    ] {
        assert_contains(&refusal(&scratch, files), &["whole truth", "--column label=qzx"]);
        assert_eq!(counts(&eval(&scratch, &format!("{files} {flags}"))), LONG);
    }
    for file in ["narrower", "unrelated"] {
        assert_eq!(counts(&eval(&scratch, &format!("p.csv --labels {file}.csv"))), LONG);
    }
}

#[test]
fn an_interval_is_not_cut_down_to_its_first_frame() {
    let scratch = folder(&[("p.csv", &long_table("score", |_, _, alerts| score(alerts).to_string()))]);
    let files = "p.csv --labels l.csv --unlabelled normal";
    for name in ["end_frame", "last_frame", "qzx"] {
        let rows = "clip,5,8,Polyp\nclip,9,14,Polyp\nclip,25,29,Polyp\n";
        scratch.write("l.csv", format!("video,frame,{name},label\n{rows}"));
        let flag = format!("--column end_frame={name}");
        assert_contains(&refusal(&scratch, files), &[&flag]);
        assert_eq!(counts(&eval(&scratch, &format!("{files} {flag}"))), LONG);
    }
    scratch.write("l.csv", "video,frame,length,label\nclip,5,10,Polyp\nclip,25,5,Polyp\n");
    assert_contains(&refusal(&scratch, files), &["`length`", "add a column of last frames"]);
}

#[test]
fn intervals_that_leave_their_ends_out_open_the_clock() {
    let scratch = folder(&[
        ("counted.csv", "video,start_frame,end_frame,label,n\nclip,0,3,Normal,3\nclip,3,5,Polyp,2\n"),
        (
            "touching.csv",
            "video,start_frame,end_frame,label\nclip,0,3,Normal\nclip,3,5,Polyp\nclip,5,6,Normal\n",
        ),
        (
            "closed.csv",
            "video,start_frame,end_frame,label,n\nclip,0,2,Normal,3\nclip,3,4,Polyp,2\nclip,5,5,Normal,1\n",
        ),
    ]);
    for file in ["counted", "touching"] {
        let result = eval(&scratch, &format!("scores.csv --labels {file}.csv"));
        assert!(open_checks(&result).contains(&"clock"));
        assert_contains(&warnings(&result), &["take 1 from each end"]);
    }
    let result = eval(&scratch, "scores.csv --labels closed.csv");
    assert_eq!((counts(&result), warnings(&result)), (USUAL, String::new()));
}

#[test]
fn a_rate_in_the_table_must_be_that_of_the_flag() {
    let scratch = folder(&[("l.csv", "video,start_s,end_s,label,fps\nclip,1.5,2.5,Polyp,2\n")]);
    let files = "scores.csv --labels l.csv --unlabelled normal";
    let result = eval(&scratch, &format!("{files} --fps 2"));
    assert_eq!((counts(&result), open_checks(&result)), (USUAL, vec![]));
    assert_eq!(open_checks(&eval(&scratch, &format!("{files} --fps 2.2"))), ["clock"]);
}

#[test]
fn a_column_that_cancels_rows_or_tells_a_split_is_refused() {
    let marks = |name: &str, [kept, cancelled]: [&str; 2]| {
        format!(
            "video,frame,label,{name}\nclip,3,Polyp,{kept}\nclip,4,Polyp,{kept}\nclip,5,Polyp,{cancelled}\n"
        )
    };
    let scratch = folder(&[
        ("outside.csv", &marks("outside", ["0", "1"])),
        ("status.csv", &marks("status", ["confirmed", "rejected"])),
        (
            "both.csv",
            &table("score,label,is_test", |frame, p, is_polyp| format!("{p},{is_polyp},{}", frame / 3)),
        ),
    ]);
    for file in ["outside", "status"] {
        let message = refusal(&scratch, &format!("scores.csv --labels {file}.csv --unlabelled normal"));
        assert_contains(&message, &[&format!("in `{file}` may cancel its row")]);
    }
    assert_contains(&refusal(&scratch, "both.csv"), &["--split", "--column split=is_test"]);
    assert_eq!(counts(&eval(&scratch, "both.csv --column split=is_test --split 1")), [2, 0, 0, 1]);
}

#[test]
fn an_unnamed_index_of_videos_and_frames_is_not_dropped() {
    let rows = ["a", "b"]
        .into_iter()
        .cartesian_product(0..4)
        .map(|(video, frame)| (video, frame, score(video == "a" && frame > 1), u8::from(frame > 1)));
    let (index, data): (Vec<_>, Vec<_>) =
        rows.clone().map(|(video, frame, p, label)| ((video, frame), (p, label))).unzip();
    let by_index = rows.clone().map(|(video, frame, p, label)| {
        (format!("('{video}', {frame})"), json!({"score": p, "label": label}))
    });
    let lines = rows.map(|(video, frame, p, label)| format!("{video},{frame},{p},{label}\n")).join("");
    let scratch = Scratch::new();
    for text in [
        json!({"columns": ["score", "label"], "index": index, "data": data}).to_string(),
        Value::Object(by_index.collect()).to_string(),
        format!(",,score,label\n{lines}"),
    ] {
        scratch.write("p", &text);
        assert_contains(&refusal(&scratch, "p"), &["--column video=level_0"]);
        assert_contains(&refusal(&scratch, "p --column video=level_0"), &["--column frame=level_1"]);
        assert_eq!(lesions(&eval(&scratch, "p --column video=level_0 --column frame=level_1")), [1, 2]);
    }
}

#[test]
fn percentages_and_logarithms_do_not_pass_as_logits() {
    for (scores, advice) in
        [(["90", "10.5"], "divide them by 100"), (["-0.1", "-2.3"], "take their exponentials")]
    {
        let cells = |_, is_lesion, alerts: bool| format!("{},{is_lesion}", scores[usize::from(!alerts)]);
        let scratch = folder(&[("p.csv", &long_table("score,label", cells))]);
        assert_contains(&refusal(&scratch, "p.csv"), &[advice]);
        let result = eval(&scratch, "p.csv --scores logit");
        assert_eq!(open_checks(&result), ["scores"]);
        assert_contains(&warnings(&result), &[advice]);
    }
}

#[test]
fn labels_of_lesions_alone_pass_no_gate_on_precision() {
    let scratch = folder(&[("l.csv", "video,start_frame,end_frame,label\nclip,3,4,Polyp\n")]);
    let files = "scores.csv --labels l.csv";
    assert_contains(&refusal(&scratch, files), &["give --unlabelled normal"]);
    let verdict = |flags: &str| {
        scratch.run(&words(&format!("eval {files} --format json {flags}"))).json()["verdict"].clone()
    };
    assert_eq!(verdict("--lesion Polyp --gate precision>=0.9"), "undecided");
    assert_eq!(verdict("--unlabelled normal --gate precision>=0.9"), "fail");
    assert_eq!(verdict("--lesion Polyp --gate recall>=0.9"), "pass");
}

#[test]
fn the_tables_of_matlab_are_read() {
    let text = table("scores_1,scores_2,label", |frame, p, is_polyp| {
        format!("{:.1},{p},{}", 1.0 - p, if frame == 0 { "<undefined>" } else { class(is_polyp) })
    });
    let scratch = folder(&[("p.csv", &text)]);
    assert_eq!(counts(&eval(&scratch, "p.csv --classes Normal,Polyp")), [2, 1, 0, 2]);
}

#[test]
fn what_describes_the_equipment_is_not_refused() {
    let text = table("video,frame,prediction,label,qzx,zxq,firmware", |row, p, is_polyp| {
        let (size, seconds) = (["336x336", "512x512"][row / 4], [0.021, 0.013, 0.017][row % 3]);
        format!("v{},{},{},{is_polyp},{size},{seconds},v{}", row / 2, row % 2, p > 0.5, row / 4)
    });
    assert_eq!(counts(&eval(&folder(&[("p.csv", &text)]), "p.csv")), USUAL);
}

#[test]
fn a_repeated_frame_names_what_tells_its_rows_apart() {
    let scratch = folder(&[("p.csv", "video,frame,model,score\nclip,0,a,0.1\nclip,0,b,0.2\n")]);
    assert_contains(&refusal(&scratch, "p.csv --labels labels.csv"), &["also differ in `model`"]);
}

#[test]
fn the_flags_of_inspect_are_ones_that_eval_takes() {
    let labels = table("video,frame,label,p_lesion", |frame, _, is_polyp| {
        format!("clip,{frame},{},0.5", if is_polyp { 1 } else { -1 })
    });
    let scratch = folder(&[("l.csv", &labels), ("p.csv", &SCORES.replace("p_lesion", "score"))]);
    let inspection = scratch.json(&words("inspect p.csv --labels l.csv --normal=-1"));
    assert_contains(inspection["reading"].as_str().unwrap(), &["not used=p_lesion"]);
    let flags = inspection["flags"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap()).join(" ");
    assert_eq!(counts(&eval(&scratch, &format!("p.csv --labels l.csv {flags}"))), USUAL);
}
