//! Following a check's advice settles it, and gives the result of the clean input.

use endolake_frames::Code;
use serde_json::{Value, json};

use super::{
    Frame, SENSITIVE, judged, labels, open_checks, open_codes, scores, scores_with_labels, study, table,
};
use crate::support::{Scratch, assert_contains, project_file, words};

const CLEAN: &str = "good.csv --labels labels.csv";

/// `eval` of `doubted` opens the check or is refused by it, with advice that names the first word of `flags`.
#[track_caller]
fn assert_advised(scratch: &Scratch, doubted: &str, code: &str, flags: &str) {
    let finished =
        scratch.run(&words(&format!("eval {doubted} --gate false_events<=999999 {SENSITIVE} --format json")));
    assert_ne!(finished.code, Some(0), "{doubted}");
    let said = match finished.code {
        Some(2) => finished.stderr,
        _ => json!(open_checks(&finished.json())).to_string(),
    };
    assert_contains(&said, &[code, words(flags)[0]]);
}

/// The metrics of an evaluation that raises no check.
#[track_caller]
fn unchecked(scratch: &Scratch, arguments: &str) -> Value {
    let result = scratch.json(&words(&format!("eval {arguments} --bootstrap 0")));
    assert_eq!(result["checks"], json!([]), "{arguments}");
    result["metrics"].clone()
}

#[track_caller]
fn assert_settled(scratch: &Scratch, doubted: &str, code: &str, flags: &str, clean: &str) {
    assert_advised(scratch, doubted, code, flags);
    let (settled, clean) = (unchecked(scratch, &format!("{doubted} {flags}")), unchecked(scratch, clean));
    for (name, value) in clean.as_object().unwrap().iter().filter(|(name, _)| !name.starts_with("unscored_"))
    {
        let is_close = value.as_f64().zip(settled[name].as_f64()).is_some_and(|(a, b)| (a - b).abs() < 1e-9);
        assert!(
            is_close || settled[name] == *value,
            "{doubted} {flags}: {name} is {}, not {value}",
            settled[name]
        );
    }
}

#[test]
fn classes_on_the_wrong_side() {
    let scratch = study();
    for (class, flags) in [
        ("Pylorus", "--lesion Polyp --lesion Ulcer"),
        ("Pylorus", "--normal Normal --normal Pylorus"),
        ("healthy", "--normal Normal --normal healthy"),
        ("Nromal", "--synonym Nromal=Normal"),
    ] {
        scratch.write("odd.csv", labels(|frame| Some(if frame.number < 9 { class } else { frame.label() })));
        assert_settled(&scratch, "good.csv --labels odd.csv", "roles", flags, CLEAN);
    }
}

#[test]
fn reversed_scores_and_shifted_labels() {
    let scratch = study();
    let reversed = |frame: Frame| 1.0 - frame.score(frame.is_lesion()).parse::<f64>().unwrap();
    scratch.write("reversed.csv", table("score", |frame| Some(format!("{:.2}", reversed(frame)))));
    assert_advised(&scratch, "reversed.csv --labels labels.csv", "scores", "--scores");
    let settled = unchecked(&scratch, "reversed.csv --labels labels.csv --scores normal");
    assert_eq!(["tp", "fp", "fn", "lesions_found"].map(|name| &settled[name]), [2080, 0, 0, 120]);

    let from_one = |line: &str| match line.split(',').collect::<Vec<_>>()[..] {
        [video, number, label] if video != "video_id" => {
            format!("{video},{},{label}\n", number.parse::<u32>().unwrap() + 1)
        }
        _ => format!("{line}\n"),
    };
    scratch.write("from_one.csv", scratch.read("labels.csv").lines().map(from_one).collect::<String>());
    assert_settled(&scratch, "good.csv --labels from_one.csv", "clock", "--label-offset -1", CLEAN);
}

#[test]
fn videos_and_frames_with_no_score() {
    let scratch = study();
    scratch.write("ten.csv", scores(|frame| (frame.video < 10).then_some(frame.is_lesion())));
    scratch.write("ten_labels.csv", labels(|frame| (frame.video < 10).then(|| frame.label())));
    scratch.write("ten.txt", (0..10).map(|video| format!("v{video}\r\n")).collect::<String>());
    let (flags, clean) = ("--only-videos ten.txt", "ten.csv --labels ten_labels.csv");
    assert_settled(&scratch, "ten.csv --labels labels.csv", "unscored-videos", flags, clean);
    assert_settled(&scratch, "good.csv --labels ten_labels.csv", "partial-videos", flags, clean);
    assert_contains(&scratch.error(&words(&format!("eval {CLEAN} --only-videos v99"))), &["`v99`"]);

    let is_skipped = |frame: Frame| (130..150).contains(&frame.number);
    scratch.write("holes.csv", scores(|frame| (!is_skipped(frame)).then_some(frame.is_lesion())));
    let silent =
        |frame: Frame| Some(if is_skipped(frame) { "0".to_owned() } else { frame.score(frame.is_lesion()) });
    scratch.write("silent.csv", table("p_lesion", silent));
    let (holes, silent) = ("holes.csv --labels labels.csv", "silent.csv --labels labels.csv");
    assert_settled(&scratch, holes, "unscored-frames", "--unscored missed", silent);
}

#[test]
fn labels_that_cover_too_little() {
    let scratch = study();
    scratch.write(
        "lesions.csv",
        labels(|frame| (frame.is_lesion() || frame.number == 0).then(|| frame.label())),
    );
    assert_settled(&scratch, "good.csv --labels lesions.csv", "partial-videos", "--unlabelled normal", CLEAN);

    let sampled = |frame: Frame| (frame.number % 10 == 7).then_some(frame.is_lesion());
    scratch.write("own.csv", scores_with_labels(sampled));
    scratch.write("sampled.csv", scores(sampled));
    assert_settled(
        &scratch,
        "own.csv",
        "unknown-coverage",
        "--labels labels.csv",
        "sampled.csv --labels labels.csv",
    );

    scratch.write("holes.csv", labels(|frame| (frame.number != 120).then(|| frame.label())));
    assert_advised(&scratch, "good.csv --labels holes.csv", "split-lesions", "--lesion-gap");
    let joined = unchecked(&scratch, "good.csv --labels holes.csv --lesion-gap 1");
    assert_eq!([&joined["lesions"], &joined["lesions_found"]], [120, 120]);
}

#[test]
fn folders_that_are_videos() {
    let scratch = Scratch::new();
    let rows = |name: fn(usize, usize) -> String| {
        let frames = (0..6).flat_map(|video| (0..9).map(move |frame| (video, frame)));
        let row = |(video, frame)| {
            format!("{},{},0.{}\n", name(video, 9 * video + frame), u8::from(frame > 4), frame + 1)
        };
        "path,label,score\n".to_owned() + &frames.map(row).collect::<String>()
    };
    scratch.write("folders.csv", rows(|video, frame| format!("case{video}/frame_{frame}.png")));
    scratch.write("names.csv", rows(|video, frame| format!("case{video}_{frame}.png")));
    let pattern = r"--name-pattern (?<video>case\d)/frame_(?<frame>\d+)";
    assert_settled(&scratch, "folders.csv", "columns", pattern, "names.csv");
}

#[test]
fn readers_who_disagree() {
    let scratch = Scratch::new();
    let annotation = |last: usize, is_truth: bool| {
        let ranges = json!({"ranges": [{"start": 3, "end": last}], "timelinelabels": ["polyp"]});
        json!({"ground_truth": is_truth, "result": [{"value": ranges}]})
    };
    let export = |annotations: &[Value]| {
        json!([{"id": 1, "data": {"video": "clip.mp4"}, "annotations": annotations}]).to_string()
    };
    scratch.write(
        "p.csv",
        "video,frame,score\nclip,0,0.1\nclip,1,0.2\nclip,2,0.9\nclip,3,0.8\nclip,4,0.1\nclip,5,0.2\n",
    );
    let line = format!("eval p.csv --labels l.json {SENSITIVE}");
    scratch.write("l.json", export(&[annotation(4, false), annotation(5, false)]));
    assert_eq!(open_codes(&judged(&scratch, &line, "undecided")), ["readers"]);
    scratch.write("l.json", export(&[annotation(4, true), annotation(5, false)]));
    let settled = judged(&scratch, &line, "pass");
    scratch.write("l.json", export(&[annotation(4, false)]));
    assert_eq!(settled["metrics"], judged(&scratch, &line, "pass")["metrics"]);
}

#[test]
fn accepting_closes_one_check_and_shows_in_every_output() {
    let scratch = study();
    scratch.write("ten.csv", scores(|frame| (frame.video < 10).then_some(frame.is_lesion())));
    let line = format!("eval ten.csv --labels labels.csv {SENSITIVE} --accept");
    judged(&scratch, &format!("{line} leakage"), "undecided");
    let accepted = judged(&scratch, &format!("{line} unscored-videos"), "pass");
    assert_eq!(accepted["checks"][0]["accepted"], true);
    for format in ["table", "markdown"] {
        let screen = scratch.ok(&words(&format!("{line} unscored-videos --format {format}"))).stdout;
        assert_contains(&screen, &["Accepted checks", "unscored-videos", " accepted"]);
    }
    assert_contains(&scratch.error(&words(&format!("{line} unscored-video"))), &["`unscored-videos`"]);
}

#[test]
fn every_code_has_a_section_in_the_manual() {
    let manual = std::fs::read_to_string(project_file("docs/verdict.md")).unwrap();
    let sections: Vec<_> =
        manual.lines().filter_map(|line| line.strip_prefix("### `")?.strip_suffix('`')).collect();
    assert_eq!(sections, Code::all().map(Code::name));
}
