use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::servers::{Process, wait_until};
use super::{assert_usual_tables, project, tables};
use crate::pipeline::stages;
use crate::support::{Scratch, assert_contains, column, words};

fn file_of(scratch: &Scratch, table: &str) -> PathBuf {
    scratch.json(&["tables", table, "--files"])[0]["path"].as_str().unwrap().into()
}

fn flip_a_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn faults(scratch: &Scratch, options: &str) -> Vec<String> {
    let found = scratch.run(&words(&format!("verify --format json {options}"))).expect_code(1).json();
    let fault =
        |fault: &Value| format!("{} {}", fault["path"].as_str().unwrap(), fault["problem"].as_str().unwrap());
    found["faults"].as_array().unwrap().iter().map(fault).collect()
}

#[test]
fn verify_finds_damage_and_a_run_makes_it_good() {
    let scratch = project();
    let run = scratch.json(&["run"]);
    assert_eq!(scratch.json(&["verify"])["faults"], json!([]));

    flip_a_byte(&file_of(&scratch, "features"));
    fs::remove_file(file_of(&scratch, "segments")).unwrap();
    let found = faults(&scratch, "");
    assert_eq!(found.len(), 2, "{found:?}");
    assert_contains(
        &found.join("\n"),
        &["features.parquet has another checksum", "segments.parquet is missing"],
    );
    assert_contains(&scratch.error(&["report", "e"]), &["is missing", "verify --repair"]);

    assert_eq!(faults(&scratch, "--repair"), found);
    assert_contains(&scratch.ok(&["verify"]).stderr, &["not yet made again", "`d/m`"]);
    assert_contains(&scratch.ok(&["sql", "SELECT * FROM metrics"]).stderr, &["damaged evaluation `e@"]);
    let repaired = scratch.ok(&["run", "--format", "json"]);
    assert_contains(&repaired.stderr, &["inferring 8 frames"]);
    assert_eq!(stages(&repaired.json(), "computed"), ["infer", "evaluate"]);

    // The records themselves: a manifest that is changed, one that is lost, and a name that is cut short.
    let manifest = |step: usize| {
        scratch
            .path(&format!(".endolake/manifests/{}.json", run["steps"][step]["artifact"].as_str().unwrap()))
    };
    let name = fs::read_dir(scratch.path(".endolake/names/listing")).unwrap().next().unwrap().unwrap().path();
    fs::write(
        manifest(0),
        fs::read_to_string(manifest(0)).unwrap().replace("\"videos\": 4", "\"videos\": 5"),
    )
    .unwrap();
    fs::remove_file(manifest(1)).unwrap();
    fs::write(name.join("00000001.json"), "{").unwrap();
    assert_contains(&scratch.error(&["gc", "--delete"]), &["is damaged"]);
    assert_eq!(faults(&scratch, "--repair").len(), 3);
    assert_eq!(stages(&scratch.json(&["run"]), "computed"), ["ingest", "audit"]);

    assert!(!scratch.json(&["gc", "--delete"])["files"].as_array().unwrap().is_empty());
    assert_eq!(scratch.json(&["verify"])["awaiting_a_run"], json!([]));
    assert_usual_tables(&tables(&scratch, &[]));
}

#[test]
#[cfg(unix)]
fn gc_spares_a_running_job_and_other_peoples_files() {
    let scratch = project();
    scratch.ok(&["run", "--until", "datasets"]);
    let foreign = scratch.write(".endolake/data/notes/ours.csv", "not the lake's");
    // The job waits for this frame for ever.
    fs::remove_file(scratch.path("images/v3_3.png")).unwrap();
    scratch.pipe("images/v3_3.png");
    let mut job =
        Process::start(&mut scratch.command(&words("infer --dataset d --model net.safetensors --size 16")));
    job.wait_for("inferring");
    let lease = fs::read_dir(scratch.path(".endolake/jobs")).unwrap().next().unwrap().unwrap().path();
    let id = lease.file_stem().unwrap().to_str().unwrap();
    let uncommitted = scratch
        .write(&format!(".endolake/data/scores/{}/{id}-9-predictions.parquet#1", "0".repeat(24)), "half");
    assert_eq!(
        scratch.json(&["gc", "--delete"]),
        json!({"deleted": true, "bytes": 0, "running_jobs": 1, "files": []})
    );

    // The other three videos are stored, though they do not fill a batch. Then the job stands still.
    wait_until(|| (scratch.json(&["verify"])["artifacts"] == 9).then_some(()), || job.messages());
    job.kill();
    File::options()
        .write(true)
        .open(&lease)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(3700))
        .unwrap();
    assert_eq!(scratch.json(&["gc"])["files"].as_array().unwrap().len(), 2);
    assert!(uncommitted.exists() && lease.exists());
    scratch.ok(&["gc", "--delete"]);
    assert!(!uncommitted.exists() && !lease.exists() && foreign.exists());
    scratch.ok(&["verify"]);
}

#[test]
fn a_newer_lake_is_left_untouched_by_every_command() {
    let scratch = project();
    scratch.write(".endolake/lake.json", r#"{"format_version": 2, "more": []}"#);
    scratch.write("p.csv", "label,score\n1,0.9\n");
    for line in
        ["run", "gc --delete", "verify --repair", "log", "export frames -o f.csv", "eval p.csv --name e"]
    {
        assert_contains(&scratch.error(&words(line)), &["format version 2", "upgrade"]);
    }
    assert_eq!(fs::read_dir(scratch.path(".endolake")).unwrap().count(), 1);
}

#[test]
fn log_export_and_json_logs_tell_what_a_run_made() {
    let scratch = project();
    let logged = scratch.ok(&words("run --log json")).stderr;
    let lines: Vec<Value> = logged.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["stage"] == "evaluate"
            && line["status"] == "computed"
            && line["time"].is_string())
    );

    let error: Value = serde_json::from_str(&scratch.error(&words("log typo --log json"))).unwrap();
    assert_eq!(error["level"], "error");

    assert_eq!(column(&scratch.json(&["log", "-n", "2"]), "name"), ["e", "d/m"]);
    let mut lineage = column(&scratch.json(&["log", "e"]), "name");
    lineage.dedup();
    assert_eq!(lineage, ["e", "d", "m", "d/m", "net"]);

    scratch.ok(&words("export segments --name e -o out/segments.csv"));
    assert_eq!(scratch.read("out/segments.csv").lines().count(), 3);
    scratch.ok(&["export", "SELECT * FROM evaluated_frames", "-o", "frames.parquet"]);
    let again = scratch.json(&words("eval frames.parquet --column label=is_lesion"));
    assert_eq!((&again["metrics"]["frames"], &again["metrics"]["auroc"]), (&json!(8), &json!(1.0)));
    assert_contains(&scratch.error(&words("export segments --name ee -o s.csv")), &["Did you mean `e`"]);
    assert_contains(
        &scratch.error(&words("export predictions --name e -o s.csv")),
        &["nothing in `predictions`"],
    );
    let first = scratch.sql("SELECT artifact_id FROM segments_history")[0]["artifact_id"].clone();
    scratch.ok(&words("run --set evaluations.e.threshold=0"));
    scratch.ok(&words(&format!("export segments --name e@{} -o old.csv", &first.as_str().unwrap()[..8])));
    assert_eq!(scratch.read("old.csv").matches(first.as_str().unwrap()).count(), 2);
    assert_contains(&scratch.error(&words("export segments -o s.xlsx")), &[".parquet"]);
    // A query that fails midway leaves the older file.
    scratch.error(&["export", "SELECT CAST(frame_key AS INT) FROM frames", "-o", "out/segments.csv"]);
    assert_eq!(scratch.read("out/segments.csv").lines().count(), 3);
}

#[test]
fn a_check_is_a_warning_in_a_json_log() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "label,score,split\n0,0.1,train\n1,0.9,train\n");
    let line: Value = serde_json::from_str(&scratch.ok(&words("eval p.csv --log json")).stderr).unwrap();
    assert_eq!(line["level"], "warning");
    assert_contains(line["message"].as_str().unwrap(), &["[leakage]"]);
}
