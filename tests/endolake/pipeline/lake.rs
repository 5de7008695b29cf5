use std::process::Stdio;

use serde_json::{Value, json};

use super::project;
use crate::support::{Scratch, assert_contains, finish, project_file, python};

fn small_lake() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "labels.csv",
        "video_id,frame,label\n=1+1,1,Normal\n=1+1,2,Polyp\n\"o'brien, \"\"b\"\"\",1,Normal\n",
    );
    scratch.ok(&["ingest", "labels.csv", "--name", "it's"]);
    scratch
}

#[test]
fn sql_is_read_only_and_names_its_mistakes() {
    let scratch = small_lake();
    for statement in [
        "COPY frames TO 'out.csv'",
        "DROP TABLE frames",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'labels.csv'",
    ] {
        assert_contains(&scratch.error(&["sql", statement]), &["read-only"]);
    }
    assert!(!scratch.path("out.csv").exists());
    assert_contains(&scratch.error(&["sql", "SELECT * FROM frame"]), &["Did you mean `frames`"]);
    assert_contains(&scratch.error(&["sql", "SELECT video FROM frames"]), &["video_id"]);
    assert_contains(&Scratch::new().error(&["sql", "SELECT 1"]), &["no lake"]);
    assert_eq!(scratch.sql("SELECT * FROM segments"), json!([]));
    assert_contains(&scratch.ok(&["sql", "DESCRIBE frames"]).stdout, &["frame_key"]);
    assert_contains(&scratch.ok(&["tables", "frames"]).stdout, &["One row for each", "frame_key"]);
}

#[test]
fn text_stays_text_in_every_format() {
    let scratch = small_lake();
    scratch.write(
        "query.sql",
        "\u{feff}SELECT dataset, video_id, -count(*) AS n FROM frames GROUP BY 1, 2 ORDER BY 2;\r\n",
    );
    let printed = |format: &str| scratch.ok(&["sql", "-f", "query.sql", "--format", format]).stdout;
    assert_eq!(printed("csv"), "dataset,video_id,n\nit's,'=1+1,-2\nit's,\"o'brien, \"\"b\"\"\",-1\n");
    assert_eq!(
        serde_json::from_str::<Value>(&printed("json")).unwrap()[0],
        json!({"dataset": "it's", "video_id": "=1+1", "n": -2})
    );
}

#[test]
fn a_name_keeps_its_history() {
    let scratch = small_lake();
    scratch.write("labels.csv", "video_id,frame,label\nv,1,Normal\n");
    scratch.ok(&["ingest", "labels.csv", "--name", "it's"]);
    scratch.ok(&["ingest", "labels.csv", "--name", "it's"]);
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM frames"), json!([{"n": 1}]));
    let history = scratch.sql("SELECT name_version, count(*) AS n FROM frames_history GROUP BY 1 ORDER BY 1");
    assert_eq!(history, json!([{"name_version": 1, "n": 3}, {"name_version": 2, "n": 1}]));
    assert_contains(&scratch.error(&["ingest", "labels.csv", "--name", "../up"]), &["cannot contain"]);
}

#[test]
fn a_newer_lake_is_refused() {
    let scratch = small_lake();
    scratch.write(".endolake/lake.json", r#"{"format_version": 999}"#);
    assert_contains(&scratch.error(&["sql", "SELECT 1"]), &["999", "upgrade"]);
    assert_contains(&scratch.error(&["ingest", "labels.csv", "--name", "d"]), &["999", "upgrade"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let scratch = small_lake();
    for format in ["table", "csv", "json"] {
        let mut command =
            scratch.command(&["sql", "SELECT * FROM generate_series(1, 30000)", "--format", format]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()),
            (Some(0), ""),
            "{format}"
        );
    }
}

#[test]
#[ignore = "needs Python with DuckDB and Polars"]
fn duckdb_and_polars_read_the_same_rows() {
    let scratch = project();
    scratch.ok(&["run"]);
    scratch.write("views.sql", scratch.ok(&["tables", "--duckdb"]).stdout);
    let files = scratch.json(&["tables", "--files"]);
    scratch.write("files.json", files.to_string());
    let mut tables: Vec<_> =
        files.as_array().unwrap().iter().map(|file| file["table"].as_str().unwrap()).collect();
    tables.dedup();
    for table in ["frames", "features", "predictions", "evaluated_frames", "segments", "metrics"] {
        assert!(tables.contains(&table), "{table} is not among {tables:?}");
    }
    for table in &tables {
        scratch
            .write(&format!("rows/{table}.json"), scratch.sql(&format!("SELECT * FROM {table}")).to_string());
    }
    let checked = finish(
        python().arg(project_file("tests/endolake/pipeline/same_rows.py")).current_dir(scratch.path("")),
    );
    assert_eq!(checked.expect_code(0).stdout.lines().count(), tables.len());
}

#[test]
#[ignore = "needs Python with DuckDB and Polars"]
fn the_manuals_notebook_example_runs() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "video,frame,label,score\nv,1,0,0.1\nv,2,1,0.9\nv,3,0,0.2\n");
    scratch.ok(&["eval", "p.csv", "--name", "o'brien"]);
    let manual = std::fs::read_to_string(project_file("docs/sql.md")).unwrap();
    let example = manual.split("```python").nth(1).unwrap().split("```").next().unwrap();
    let path = std::path::Path::new(crate::support::PROGRAM).parent().unwrap();
    let printed = finish(python().args(["-c", example]).env("PATH", path).current_dir(scratch.path("")))
        .expect_code(0)
        .stdout;
    assert_eq!(
        printed.lines().filter(|line| line.contains("o'brien") && line.contains(" 3 ")).count(),
        2,
        "{printed}"
    );
}
