//! Damage in a lake gives an error until it is made good, and never an older or a changed result.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::{FOUND, MISSED, files_in, with_predictions};
use crate::production::servers::{executor, scheduler};
use crate::report::embedded_data;
use crate::report::view::View;
use crate::support::{Scratch, assert_contains, column, words};

const GATED: &str = "eval p.csv --name e --gate recall>=1";

/// The name `e` led to a model that passed, and now leads to one that failed.
fn after_a_pass_and_a_failure() -> Scratch {
    let scratch = with_predictions();
    scratch.ok(&words(GATED));
    scratch.write("p.csv", MISSED);
    scratch.run(&words(GATED)).expect_code(1);
    scratch
}

fn latest_name(scratch: &Scratch, kind: &str) -> PathBuf {
    files_in(scratch, &format!(".endolake/names/{kind}")).into_iter().max().unwrap()
}

fn repair(scratch: &Scratch) {
    scratch.run(&words("verify --repair")).expect_code(1);
}

fn reported_verdict(scratch: &Scratch) -> serde_json::Value {
    scratch.ok(&words("report e"));
    embedded_data(&scratch.read("report.html"))["verdict"].clone()
}

#[test]
fn a_repaired_name_does_not_lead_to_the_version_before() {
    let scratch = after_a_pass_and_a_failure();
    let first =
        scratch.sql("SELECT artifact_id FROM metrics_history ORDER BY name_version")[0]["artifact_id"]
            .clone();
    fs::write(latest_name(&scratch, "evaluation"), "{").unwrap();
    repair(&scratch);

    for line in ["report e --gate recall>=1", "compare e e"] {
        assert_contains(&scratch.error(&words(line)), &["evaluation `e`", "was damaged"]);
    }
    let queried = scratch.ok(&["sql", "SELECT * FROM metrics", "--format", "json"]);
    assert_eq!(queried.json(), json!([]));
    assert_contains(&queried.stderr, &["damaged evaluation `e@"]);
    assert_eq!(scratch.json(&["verify"])["awaiting_a_run"], json!(["e"]));
    scratch.ok(&["report", &format!("e@{}", first.as_str().unwrap())]);

    scratch.run(&words(GATED)).expect_code(1);
    assert_eq!(reported_verdict(&scratch), "fail");
    assert_eq!(scratch.json(&["verify"])["awaiting_a_run"], json!([]));
}

#[test]
fn an_earlier_pass_does_not_stand_in_for_a_damaged_verdict() {
    for damages_the_name in [true, false] {
        let scratch = with_predictions();
        scratch.ok(&words(GATED));
        let stricter = words("report e --gate tp>=2");
        scratch.run(&stricter).expect_code(1);
        let name = latest_name(&scratch, "verdict");
        let pointer: serde_json::Value = serde_json::from_slice(&fs::read(&name).unwrap()).unwrap();
        let manifest =
            scratch.path(&format!(".endolake/manifests/{}.json", pointer["artifact"].as_str().unwrap()));
        fs::write(if damages_the_name { name } else { manifest }, "{").unwrap();
        repair(&scratch);

        assert_contains(&scratch.error(&words("report e")), &["latest verdict of `e` was damaged"]);
        scratch.run(&stricter).expect_code(1);
        assert_eq!(reported_verdict(&scratch), "fail");
    }
}

#[test]
fn a_damaged_fit_or_reference_is_not_dropped_in_silence() {
    let scratch = crate::production::project();
    scratch.ok(&words("run --until models"));
    let eval = "eval --dataset d --model m --gate recall>=0.01 --accept leakage";
    scratch.ok(&words("infer --dataset d --model m"));
    // It is the name's only version.
    fs::write(latest_name(&scratch, "fit"), "{").unwrap();
    repair(&scratch);
    assert_contains(&scratch.error(&words(eval)), &["latest fit of `m` was damaged"]);
    scratch.ok(&words("run --until models"));

    scratch.write("own.csv", "path,score\nv3_0.png,0.9\nv3_7.png,0.1\n");
    assert_contains(
        &scratch.error(&words("infer --dataset d --model m --reference own.csv")),
        &["scores differ"],
    );
    fs::write(latest_name(&scratch, "reference"), "{").unwrap();
    repair(&scratch);
    let judged = scratch.run(&words(eval)).expect_code(1);
    assert_contains(&(judged.stdout + &judged.stderr), &["`reference` was damaged", "unverified-model"]);
}

#[test]
fn a_damaged_history_does_not_move_the_baseline_back() {
    let scratch = with_predictions();
    let entry = "predictions = 'p.csv'\nbaseline = 'last-passed'\ngates = ['delta.recall>=-0.1']";
    scratch.write("pipeline.toml", format!("version = 1\n[evaluations.e]\n{entry}"));
    let run = |found: usize, flags: &str| {
        let row = |frame| format!("v,{frame},1,{}\n", if frame < found { 0.9 } else { 0.1 });
        scratch.write(
            "p.csv",
            format!("video,frame,label,score\n{}v,4,0,0.1", (0..4).map(row).collect::<String>()),
        );
        scratch.run(&words(&format!("run --format json {flags}"))).json()["verdict"].clone()
    };
    assert_eq!([run(1, "--accept no-baseline"), run(4, "")], ["pass", "pass"]);
    fs::write(latest_name(&scratch, "history"), "{").unwrap();
    repair(&scratch);
    // It is better than the first release, and worse than the one in use.
    assert_eq!([run(2, ""), run(2, "")], ["undecided", "undecided"]);
    assert_eq!([run(2, "--accept no-baseline"), run(3, "")], ["pass", "pass"]);
}

#[test]
fn a_settled_releases_damaged_verdict_is_shown_as_such_and_stored_again() {
    let scratch = with_predictions();
    scratch.write(
        "pipeline.toml",
        "version = 1\n[evaluations.e]\nreleases = 'releases/*.csv'\ngates = ['recall>=1']",
    );
    for (release, scores) in [("v1", MISSED), ("v2", FOUND)] {
        scratch.write(&format!("releases/{release}.csv"), scores);
        scratch.run(&["run"]);
    }
    fs::write(files_in(&scratch, ".endolake/names/verdict").into_iter().min().unwrap(), "{").unwrap();
    repair(&scratch);
    let view = View::start(&scratch, "");
    let verdicts = || {
        column(&embedded_data(str::from_utf8(&view.get("/").1).unwrap())["index"]["evaluations"], "verdict")
    };
    assert_eq!(verdicts(), ["damaged", "pass"]);
    scratch.ok(&["run"]);
    assert_eq!(verdicts(), ["fail", "pass"]);
}

#[test]
fn repair_mends_a_damaged_or_lost_marker() {
    let scratch = after_a_pass_and_a_failure();
    let (marker, before) = (scratch.path(".endolake/lake.json"), scratch.sql("SELECT * FROM metrics"));
    for content in [Some(""), Some("{\"format_ver"), None] {
        content.map_or_else(|| fs::remove_file(&marker), |content| fs::write(&marker, content)).unwrap();
        assert_contains(&scratch.error(&["log"]), &["lake.json", "verify --repair"]);
        assert_eq!(
            scratch.run(&words("verify --format json")).expect_code(1).json()["faults"][0]["path"],
            "lake.json"
        );
        repair(&scratch);
        scratch.ok(&["verify"]);
        assert_eq!(scratch.sql("SELECT * FROM metrics"), before);
    }
    assert_contains(&scratch.error(&words("verify --repair --lake tmp")), &["no lake"]);
}

#[test]
fn a_changed_table_of_any_size_is_an_error_for_every_reader() {
    let mut large = FOUND.to_owned();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (3..300_000).for_each(|frame| writeln!(large, "v,{frame},0,{}", random.random_range(0.0..0.4)).unwrap());
    for (predictions, is_large) in [(FOUND, false), (&large, true)] {
        let scratch = with_predictions();
        scratch.write("p.csv", predictions);
        scratch.ok(&words("eval p.csv --name e --bootstrap 0"));
        let file = scratch.json(&words("tables evaluated_frames --files"))[0]["path"].clone();
        let mut bytes = fs::read(file.as_str().unwrap()).unwrap();
        assert_eq!(bytes.len() > 2 << 20, is_large);
        // The note on the program that wrote it. No Parquet reader minds a change there.
        let note = bytes.windows(10).rposition(|window| window == b"parquet-rs").unwrap();
        bytes[note] = b'P';
        fs::write(file.as_str().unwrap(), bytes).unwrap();

        let (_scheduler, url) = scheduler(&scratch);
        let _executor = executor(&scratch, &url);
        let query = "SELECT avg(p_lesion) FROM evaluated_frames";
        for arguments in [
            &["sql", query][..],
            &["sql", query, "--cluster", &url],
            &words("export evaluated_frames -o f.csv"),
            &words("report e"),
        ] {
            assert_contains(
                &scratch.error(arguments),
                &["evaluated_frames.parquet", "is damaged", "verify --repair"],
            );
        }
    }
}
