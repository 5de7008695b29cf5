//! One headline, wherever it is drawn.

use std::fs;

use serde_json::json;

use super::synthetic_rows;
use crate::support::{Scratch, assert_close, assert_contains, column, project_file, words};

#[test]
fn the_terminal_markdown_json_and_the_page_have_one_headline() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "video_id,frame_number,label,Normal,Polyp,Ulcer\nv,0,Normal,0.1,0.9,0\nv,1,Normal,1,0,0\nv,2,Polyp,0.1,0.9,0\nv,3,Normal,1,0,0\nv,4,Ulcer,1,0,0\n");
    let line = "eval p.csv --gate lesions_found>=1";
    let headline = scratch.json(&words(&format!("{line} --report r.html")))["headline"].clone();
    let sentences =
        ["1 of 2 lesions found, in 1 labelled video", "Ulcer (0 of 1 lesion)", "PASS: 1 of 1 gate passed"];
    assert_eq!([&headline["lead"], &headline["remarks"][0]["text"], &headline["verdict"]], sentences);
    let titles = column(&headline["figures"], "title");
    assert_eq!(
        titles[..3],
        ["Share of lesions found", "Share of patients with a lesion found", "False events a video"]
    );
    let screens =
        ["table", "markdown"].map(|format| scratch.ok(&words(&format!("{line} --format {format}"))).stdout);
    for drawn in screens.into_iter().chain([scratch.read("r.html")]) {
        assert_contains(&drawn, &sentences);
        assert_contains(&drawn, &Vec::from_iter(titles.iter().map(|title| title.as_str().unwrap())));
    }
}

#[test]
fn the_manuals_commands_give_the_headline_from_the_files_of_sql() {
    let scratch = Scratch::new();
    let (header, rows) = synthetic_rows(8, 600, 3);
    scratch.write("p.csv", header.to_owned() + &rows.concat());
    let result = scratch.json(&words("eval p.csv --name e --threshold 0.3 --tolerance 2 --lesion-gap 3"));
    let manual = fs::read_to_string(project_file("docs/sql.md")).unwrap();
    let (_, section) = manual.split_once("### The headline").unwrap();
    let query = section.split_once("<<'END'").unwrap().1.split_once("\nEND").unwrap().0;
    let of_sql = scratch.json(&["sql", query, "--param", "evaluation=e"]);
    for figure in result["headline"]["figures"].as_array().unwrap() {
        let value = figure["value"].as_f64().unwrap();
        assert!(value > 0.0, "{figure}");
        assert_close(&of_sql[0][figure["metric"].as_str().unwrap()], value, 1e-12);
    }
}

#[test]
fn an_organ_is_no_finding_unless_it_is_asked_for() {
    let scratch = Scratch::new();
    scratch.write(
        "p.csv",
        "video_id,frame_number,label,polyp,ulcer,colon\nv,0,colon,0.1,0.1,0.1\nv,1,colon + polyp,0.9,0.1,0.1\n",
    );
    let stored = |flags: &str| {
        scratch
            .ok(&words(&format!("eval p.csv --multi-label --lesion polyp --lesion ulcer --name e {flags}")));
        column(
            &scratch.sql("SELECT DISTINCT finding FROM lesions WHERE finding IS NOT NULL ORDER BY 1"),
            "finding",
        )
    };
    assert_eq!(stored(""), [json!("polyp")]);
    assert_eq!(stored("--by finding"), ["colon", "polyp"]);
}
