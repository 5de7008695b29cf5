//! The rules of `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex::Regex;
use walkdir::WalkDir;

use crate::support::project_file;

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
