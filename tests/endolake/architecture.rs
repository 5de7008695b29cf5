//! The rules of `docs/architecture.md`.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use itertools::Itertools;
use regex::Regex;
use walkdir::WalkDir;

use self::imports::{FileGraph, file_graph};
use crate::support::{Scratch, project_file};

type Graph = BTreeMap<String, BTreeSet<String>>;

/// All that `start` leads to.
fn reached<'a>(graph: &'a Graph, start: &str) -> BTreeSet<&'a str> {
    let (mut reached, mut waiting) = (BTreeSet::new(), Vec::from_iter(&graph[start]));
    while let Some(node) = waiting.pop() {
        if reached.insert(node.as_str()) {
            waiting.extend(graph.get(node).into_iter().flatten());
        }
    }
    reached
}

/// A line for each use that lies on a cycle.
fn cycles(files: &FileGraph) -> Vec<String> {
    let graph = files.iter().map(|(file, used)| (file.clone(), used.keys().cloned().collect())).collect();
    let uses = files.iter().flat_map(|(file, used)| used.iter().map(move |used| (file, used)));
    uses.filter(|(file, (other, _))| reached(&graph, other).contains(file.as_str()))
        .map(|(file, (other, items))| format!("{file} uses {} of {other}", items.iter().join(", ")))
        .collect()
}

#[test]
fn no_crate_builds_with_what_it_must_not_know() {
    // The lock file lists the dependencies of our tests too.
    let lock: toml::Table = fs::read_to_string(project_file("Cargo.lock")).unwrap().parse().unwrap();
    let name = |entry: &toml::Value| entry.as_str().unwrap().split(' ').next().unwrap().to_owned();
    let mut graph = Graph::new();
    for package in lock["package"].as_array().unwrap() {
        let dependencies = package.get("dependencies").and_then(toml::Value::as_array).into_iter().flatten();
        graph.entry(name(&package["name"])).or_default().extend(dependencies.map(name));
    }
    assert!(reached(&graph, "endolake").is_superset(&["datafusion", "candle-core", "polars-io"].into()));
    for (package, forbidden) in [
        ("io", "datafusion candle-core endolake-lake"),
        ("lake", "datafusion candle-core endolake-frames"),
        ("ingest", "datafusion candle-core"),
        ("nn", "datafusion arrow endolake-io"),
        ("ood", "datafusion arrow"),
        ("metrics", "candle-core endolake-ingest ballista-core"),
        ("cluster", "candle-core"),
    ] {
        let reached = reached(&graph, &format!("endolake-{package}"));
        for name in forbidden.split(' ') {
            assert!(!reached.contains(name), "{package} depends on {name}");
        }
    }
}

#[test]
fn no_top_level_module_depends_on_itself_or_on_the_command_line() {
    let path = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let mut graph = Graph::new();
    for file in WalkDir::new(project_file("src")).into_iter().map(Result::unwrap) {
        if file.path().extension().is_some_and(|extension| extension == "rs") {
            let top = file.path().strip_prefix(project_file("src")).unwrap().iter().next().unwrap();
            let module = top.to_str().unwrap().trim_end_matches(".rs").to_owned();
            let source = fs::read_to_string(file.path()).unwrap();
            let words = path.find_iter(&source).flat_map(|found| {
                found.as_str().split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            });
            graph
                .entry(module.clone())
                .or_default()
                .extend(words.filter(|word| *word != module).map(str::to_owned));
        }
    }
    assert!(reached(&graph, "cli").contains("model"));
    for module in graph.keys() {
        let reached = reached(&graph, module);
        assert!(
            !reached.contains(module.as_str()) && !reached.contains("cli"),
            "{module}: {:?}",
            graph[module]
        );
    }
}

#[test]
fn no_crate_has_a_cycle_among_its_files() {
    let crates = fs::read_dir(project_file("crates")).unwrap().map(|entry| entry.unwrap().path().join("src"));
    let graphs =
        crates.sorted().chain([project_file("src").into()]).map(|src| (file_graph(&src), src)).collect_vec();
    assert!(graphs.last().unwrap().0["cli/gc.rs"]["cli/context.rs"].contains("Context"));
    let mut found = Vec::new();
    for (graph, src) in &graphs {
        found.extend(cycles(graph).iter().map(|line| format!("{}/{line}", src.display())));
    }
    assert!(
        found.is_empty(),
        "these lie on cycles; move what files share into one below them:\n{}",
        found.join("\n")
    );
}

#[test]
fn a_cycle_is_found_however_its_path_is_written() {
    let cycles_with = |leaf: &str| {
        let scratch = Scratch::new();
        scratch.write(
            "src/lib.rs",
            "mod tree;\nmod wood;\npub use tree::{Tree as Oak, *};\npub use wood::Wood;\n",
        );
        scratch.write("src/tree/mod.rs", "mod leaf;\npub struct Tree;\npub fn grow() { leaf::sprout() }\n");
        scratch.write("src/wood.rs", "pub struct Wood;\n");
        scratch.write("src/tree/leaf.rs", format!("pub fn sprout() {{}}\n{leaf}\n"));
        cycles(&file_graph(&scratch.path("src")))
    };
    for (leaf, items) in [
        ("use crate::Oak;", "Tree"),
        ("use crate::{wood::{self, Wood}, tree::{Tree as _}};", "Tree"),
        ("use crate::tree::{self as parent};\nfn f() { parent::grow() }", "grow"),
        ("use super::*;\nfn f() { grow() }", "*, grow"),
        ("fn f() { println!(\"// {}\", ('\"', crate::grow())) }", "grow"),
        ("#[serde(default = \"super::grow\")]\nstruct S;", "grow"),
        ("mod inner {\n    fn f() { super::super::grow() }\n}", "grow"),
    ] {
        let back = format!("tree/leaf.rs uses {items} of tree/mod.rs");
        assert_eq!(cycles_with(leaf), [&back, "tree/mod.rs uses sprout of tree/leaf.rs"], "{leaf}");
    }
    for leaf in [
        "use crate::Wood;",
        "pub use super::grow;",
        "// See super::grow.\nconst HINT: &str = r#\"call \" super::grow\"#;",
        "#[cfg(test)]\nmod tests {\n    use crate::Oak;\n}",
    ] {
        assert_eq!(cycles_with(leaf), [""; 0], "{leaf}");
    }
}

#[test]
fn each_floor_of_ingest_knows_only_the_one_below() {
    let graph = file_graph(project_file("crates/ingest/src").as_ref());
    assert!(graph["meaning/roles.rs"]["formats/table.rs"].contains("Table"));
    // The table, and what a caller says to get one. The other files of `formats` are each one format's.
    let plain =
        ["bad_rows", "cells", "lists", "paths", "table", "wanted"].map(|file| format!("formats/{file}.rs"));
    let ways_in = ["formats/file.rs", "formats/folder.rs", "formats/large.rs"];
    for (file, used) in graph.iter().flat_map(|(file, used)| used.keys().map(move |used| (file, used))) {
        let is_allowed = match file.split('/').next().unwrap() {
            "formats" => used.starts_with("formats/"),
            "meaning" => used.starts_with("meaning/") || plain.contains(used),
            _ => !used.starts_with("formats/") || plain.contains(used) || ways_in.contains(&used.as_str()),
        };
        assert!(is_allowed, "{file} uses {used}");
    }
}
