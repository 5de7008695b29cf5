//! The cases of `tests/sql`, run through the program.

use std::path::Path;
use std::{fs, io};

use serde_json::{Map, Value};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::support::{Scratch, column, finish, project_file, words};

struct Program<'a> {
    scratch: &'a Scratch,
    flags: &'a [&'a str],
}

impl DB for Program<'_> {
    type Error = io::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, case: &str) -> io::Result<DBOutput<DefaultColumnType>> {
        let (flags, query) =
            if case.starts_with('-') { case.split_once('\n').unwrap_or((case, "")) } else { ("", case) };
        let mut command = self.scratch.command(&["sql", "--format", "json", "--lake"]);
        command.arg(self.scratch.path(".endolake")).args(self.flags).args(words(flags));
        let finished =
            finish(command.args(Some(query).filter(|query| !query.is_empty())).current_dir(project_file("")));
        if finished.code != Some(0) {
            assert_eq!(finished.code, Some(2), "{}", finished.stderr);
            return Err(io::Error::other(finished.stderr));
        }
        let rows: Vec<Map<String, Value>> = serde_json::from_str(&finished.stdout)?;
        Ok(DBOutput::Rows {
            types: Vec::new(),
            rows: rows.iter().map(|row| row.values().map(cell).collect()).collect(),
        })
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) => text.clone(),
        Value::Number(number) => ((number.as_f64().unwrap() * 1000.0).round() / 1000.0 + 0.0).to_string(),
        other => other.to_string(),
    }
}

fn store_evaluations(scratch: &Scratch) {
    let [frames, classes, sampled, intervals] = ["frames", "classes", "sampled", "intervals"]
        .map(|name| project_file(&format!("tests/sql/{name}.csv")));
    scratch.ok(&["eval", &frames, "--name", "demo", "--min-segment", "3", "--capture-rate", "2"]);
    scratch.ok(&["eval", &classes, "--name", "classes"]);
    scratch.ok(&["eval", &sampled, "--labels", &intervals, "--name", "sampled"]);
}

pub fn run_cases(scratch: &Scratch, flags: &[&str]) {
    store_evaluations(scratch);
    for name in ["files", "queries"] {
        let mut runner = Runner::new(|| async { Ok(Program { scratch, flags }) });
        runner
            .run_file(project_file(&format!("tests/sql/{name}.slt")))
            .unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn queries_give_the_answers_that_were_worked_out_by_hand() {
    run_cases(&Scratch::new(), &[]);
}

#[test]
fn every_file_of_sql_has_a_case() {
    let cases = fs::read_to_string(project_file("tests/sql/files.slt")).unwrap();
    for file in fs::read_dir(project_file("sql")).unwrap() {
        let path = Path::new("sql").join(file.unwrap().file_name());
        assert!(cases.contains(&format!("-f {} ", path.display())), "{path:?}");
    }
}

#[test]
fn an_older_version_of_an_evaluation_is_queried_by_its_id() {
    let scratch = Scratch::new();
    store_evaluations(&scratch);
    let older = format!("demo@{}", scratch.json(&["log", "demo"])[0]["id"].as_str().unwrap());
    scratch.ok(&["eval", &project_file("tests/sql/frames.csv"), "--name", "demo", "--threshold", "1"]);
    let alerts = |name: &str| {
        column(
            &scratch.json(&[
                "sql",
                "-f",
                &project_file("sql/segments.sql"),
                "--param",
                &format!("evaluation={name}"),
            ]),
            "alerts",
        )
    };
    assert_eq!(alerts(&older), [1, 0, 2, 2, 1]);
    assert_eq!(alerts("demo"), [0; 5]);
    assert_eq!(scratch.sql(&format!("SELECT sum(alerts) AS n FROM recut('{older}', 0.5, 1)"))[0]["n"], 6);
}

#[test]
fn a_table_shows_a_very_long_cell_whole() {
    let scratch = Scratch::new();
    store_evaluations(&scratch);
    let shown =
        scratch.ok(&["sql", "SELECT repeat('x', 70000) AS a, repeat('y', 70000) AS b, 1 AS n"]).stdout;
    assert_eq!([shown.matches('x').count(), shown.matches('y').count()], [70000; 2]);
}
