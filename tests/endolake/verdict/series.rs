//! A series of releases cannot be waived, ratcheted down, stuck, or compared with itself.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{judged, open_codes};
use crate::production::unpacked;
use crate::support::{Scratch, assert_contains, column, words};

const PIPELINE: &str = r#"
version = 1
[evaluations.nightly]
releases = "runs/*.csv"
labels = "labels.csv"
min_segment = 4
bootstrap = 0
gates = ["lesion_sensitivity>=0.9", "delta.false_events_per_video<=1"]
"#;

/// Five videos, whose first four frames are a polyp.
fn table(column: &str, frames: usize, cell: impl Fn(usize) -> &'static str) -> String {
    let rows = (0..5).flat_map(|video| (0..frames).map(move |frame| (video, frame)));
    let rows = rows.map(|(video, frame)| format!("v{video},{frame},{}\n", cell(frame)));
    format!("video_id,frame_number,{column}\n{}", rows.collect::<String>())
}

fn scores(frames: usize, false_events: usize) -> String {
    let is_false_alarm = |frame: usize| frame.is_multiple_of(3) && (6..6 + 3 * false_events).contains(&frame);
    table("p_lesion", frames, |frame| if frame < 4 || is_false_alarm(frame) { "0.9" } else { "0.1" })
}

struct Series {
    scratch: Scratch,
    minutes: u64,
}

impl Series {
    fn new(more_keys: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("pipeline.toml", PIPELINE.to_owned() + more_keys);
        scratch.write("labels.csv", table("label", 60, |frame| if frame < 4 { "Polyp" } else { "Normal" }));
        Self { scratch, minutes: 0 }
    }

    /// With `v1`, which has no false event, as its start.
    fn started(more_keys: &str) -> Self {
        let mut series = Self::new(more_keys);
        series.release("v1", 0);
        judged(&series.scratch, "run --accept no-baseline", "pass");
        series
    }

    /// Each file is a minute younger than the one before.
    fn save(&mut self, name: &str, csv: &str) {
        self.minutes += 1;
        let file =
            File::options().write(true).open(self.scratch.write(&format!("runs/{name}.csv"), csv)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + 60 * self.minutes))
            .unwrap();
    }

    fn release(&mut self, name: &str, false_events: usize) {
        self.save(name, &scores(60, false_events));
    }

    #[track_caller]
    fn run(&self, expected: &str) -> Value {
        judged(&self.scratch, "run", expected)
    }
}

/// As in `v2 fail v1`: each release, its verdict and its baseline.
fn history(scratch: &Scratch) -> Vec<Value> {
    let line = "replace(concat_ws(' ', evaluation, verdict, split_part(baseline, '@', 1)), 'nightly,', '')";
    column(&scratch.sql(&format!("SELECT trim({line}) AS line FROM history ORDER BY sequence")), "line")
}

#[test]
fn a_first_release_has_no_baseline_until_one_is_named_or_accepted() {
    let mut series = Series::new("");
    series.release("v1", 15);
    for _ in 0..2 {
        assert_eq!(open_codes(&series.run("undecided")["evaluations"]["nightly,v1"]), ["no-baseline"]);
    }
    let screen = series.scratch.run(&["run"]).stdout;
    assert_contains(
        &screen.lines().rev().take(2).collect::<String>(),
        &["nightly,v1", "undecided", "no-baseline"],
    );
    judged(&series.scratch, "run --accept no-baseline", "pass");
    series.run("pass");

    let mut named = Series::new("baseline = 'v1'");
    named.release("v1", 2);
    named.run("pass");
    for (name, false_events, verdict) in [("v2", 0, "pass"), ("v3", 3, "pass"), ("v4", 4, "fail")] {
        named.release(name, false_events);
        named.run(verdict);
    }
    assert_eq!(history(&named.scratch), ["v1 pass", "v2 pass v1", "v3 pass v1", "v4 fail v1"]);
    assert_contains(&named.scratch.error(&words("run --set evaluations.nightly.baseline=v7")), &["`v7`"]);
}

#[test]
fn a_named_baseline_is_no_later_arrival_than_its_candidates_and_lends_them_its_open_checks() {
    let mut series = Series::new("baseline = 'v1'");
    series.release("v2", 5);
    series.release("v1", 0);
    series.run("fail");
    series.run("fail");

    let mut series = Series::new("baseline = 'v1'");
    series.save("v1", &table("p_lesion", 60, |frame| if frame < 4 { "0.1" } else { "0.9" }));
    series.run("fail");
    series.release("v2", 0);
    assert_eq!(open_codes(&series.run("undecided")["evaluations"]["nightly,v2"]), ["scores"]);
}

#[test]
fn the_run_fails_for_as_long_as_the_last_arrival_does_however_it_sorts() {
    let mut series = Series::started("");
    series.release("v2-rc2", 0);
    series.release("v2", 5);
    series.run("fail");
    series.run("fail");

    let mut series = Series::started("keep_latest = 1");
    series.release("v2", 0);
    series.run("pass");
    series.release("hotfix", 5);
    series.run("fail");
    series.run("fail");
    assert_eq!(history(&series.scratch), ["v1 pass", "v2 pass v1", "hotfix fail v2"]);
    series.release("v3", 0);
    series.run("pass");
}

#[test]
fn small_losses_do_not_add_up() {
    for (keys, passes) in [("", 1), ("baseline = 'last-passed'", 9)] {
        let mut series = Series::started(keys);
        (2..=10).for_each(|number| series.release(&format!("v{number}"), number - 1));
        series.scratch.run(&["run"]);
        let verdicts =
            column(&series.scratch.sql("SELECT verdict FROM history ORDER BY sequence"), "verdict");
        assert_eq!(verdicts[1..], [vec!["pass"; passes], vec!["fail"; 9 - passes]].concat(), "{keys}");
    }
}

#[test]
fn a_release_that_is_saved_again_is_never_its_own_baseline() {
    let mut series = Series::started("");
    series.release("v2", 1);
    series.run("pass");
    series.release("v2", 2);
    series.run("fail");
    assert_eq!(history(&series.scratch), ["v1 pass", "v2 pass v1", "v2 fail v1"]);

    // Nor does the start's waiver pass to other scores under its name.
    let mut series = Series::started("");
    series.release("v1", 9);
    series.run("undecided");
}

#[test]
fn a_lost_baseline_waives_no_gate() {
    let mut series = Series::started("");
    fs::remove_file(series.scratch.path("runs/v1.csv")).unwrap();
    let files = series.scratch.json(&words("tables evaluated_frames --files"));
    fs::write(files[0]["path"].as_str().unwrap(), "damaged").unwrap();
    series.scratch.run(&words("verify --repair")).expect_code(1);
    series.release("v2", 9);
    let run = series.run("undecided");
    assert_eq!(open_codes(&run["evaluations"]["nightly,v2"]), ["no-baseline"]);
    judged(&series.scratch, "run --accept no-baseline", "pass");
    series.run("pass");
    series.release("v3", 9);
    series.run("pass");
}

#[test]
fn new_settings_or_labels_do_not_leave_a_series_stuck() {
    let mut series = Series::new("");
    let gates = PIPELINE
        .replace("delta.false_events_per_video<=1", "delta.lesion_segments<=0\", \"delta.tji_mean<=0");
    // Its second lesion is three frames long, and flickers.
    let flickers = table("p_lesion", 60, |frame| if matches!(frame, 0..4 | 20 | 22) { "0.9" } else { "0.1" });
    let labels = |last: usize| {
        table(
            "label",
            60,
            move |frame| if frame < 4 || (20..=last).contains(&frame) { "Polyp" } else { "Normal" },
        )
    };
    series.scratch.write("pipeline.toml", &gates);
    series.scratch.write("labels.csv", labels(22));
    series.save("v1", &flickers);
    judged(&series.scratch, "run --accept no-baseline", "pass");
    // So only the lake has the baseline.
    fs::remove_file(series.scratch.path("runs/v1.csv")).unwrap();

    series.scratch.write("pipeline.toml", gates.replace("min_segment = 4", "min_segment = 2"));
    series.save("v2", &flickers);
    series.run("pass");
    series.scratch.write("labels.csv", labels(23));
    series.save("v3", &flickers);
    series.run("pass");
}

#[test]
fn a_release_that_cannot_be_read_does_not_stop_the_others() {
    let mut series = Series::started("");
    series.save("v2", "video_id,frame_number,p_lesion\nv0,0,high\n");
    series.release("v3", 0);
    assert_contains(&series.scratch.ok(&words("run --dry-run")).stdout, &["nightly,v3"]);
    let first = series.scratch.run(&["run"]);
    assert_contains(&first.stdout, &["nightly,v2", "unreadable", "`high`"]);
    assert_eq!(first.code, Some(1));
    assert_eq!(history(&series.scratch), ["v1 pass", "v3 pass v1"]);
}

#[test]
fn a_series_that_was_stored_before_there_were_verdicts_goes_on() {
    let scratch = unpacked("lake-1-series");
    assert_eq!(column(&scratch.sql("SELECT passed FROM history ORDER BY sequence"), "passed"), [true, false]);
    judged(&scratch, "run", "fail");
    for (name, false_events, verdict) in [("v3", 1, "pass"), ("v4", 2, "fail")] {
        scratch.write(&format!("runs/{name}.csv"), scores(20, false_events));
        judged(&scratch, "run", verdict);
    }
    let history = history(&scratch);
    assert_eq!(history[..2], ["v1 pass", "v2 fail v1"]);
    assert_eq!(history[history.len() - 2..], ["v3 pass v1", "v4 fail v3"]);
}
