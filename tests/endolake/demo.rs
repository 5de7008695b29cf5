//! The demo, and the manual's queries on the lake that it leaves.

use std::fs;

use serde_json::json;

use crate::report::embedded_data;
use crate::support::{Scratch, assert_contains, project_file};

#[test]
fn the_demo_runs_every_stage_and_answers_the_manuals_queries() {
    let scratch = Scratch::new();
    let demo = scratch.ok(&["demo"]);
    assert_contains(&demo.stderr, &["synthetic data"]);
    assert!(!demo.stderr.contains("warning"), "{}", demo.stderr);
    assert_contains(&demo.stdout, &["auroc", "Stability", "Burden", "Calibration"]);
    let report = demo.stderr.lines().last().unwrap().strip_prefix("Report: ").unwrap();
    let data = embedded_data(&fs::read_to_string(report).unwrap());
    for part in ["gates", "lists", "training", "ood", "audits", "provenance"] {
        assert!(!data[part].as_array().unwrap().is_empty(), "the report has no {part}");
    }
    assert!(!data["pictures"]["of_videos"].as_object().unwrap().is_empty());

    let again = scratch.json(&["run", "endolake-demo/pipeline.toml"]);
    assert!(
        again["steps"].as_array().unwrap().iter().all(|step| step["status"] == "reused"),
        "{}",
        again["steps"]
    );

    assert_eq!(again["verdict"], "pass");
    assert!(again["evaluations"].as_object().unwrap().values().all(|result| result["checks"] == json!([])));

    let manual = fs::read_to_string(project_file("docs/sql.md")).unwrap();
    let queries: Vec<&str> =
        manual.split("```sql").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(queries.len() >= 10);
    for query in queries {
        assert!(!scratch.sql(query).as_array().unwrap().is_empty(), "no rows from {query}");
    }
}

#[test]
fn every_command_has_examples_and_completions() {
    let scratch = Scratch::new();
    let help = scratch.ok(&["--help"]).stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.contains(&"eval"), "{help}");
    let completions = scratch.ok(&["completions", "bash"]).stdout;
    for command in commands {
        assert_contains(
            &scratch.ok(&[command, "--help"]).stdout,
            &["Example", &format!("endolake {command}")],
        );
        assert_contains(&completions, &[command]);
    }
}
