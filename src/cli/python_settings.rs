//! Writes `python/endolake/_settings.py` from the commands' flags, and holds that file to them.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::num::NonZeroUsize;

use clap::{Arg, ArgAction, Command, CommandFactory};
use endolake_io::Location;
use itertools::Itertools;

/// Each command, its class in Python, and the flags that its function takes as parameters of its own.
const COMMANDS: &[(&str, &str, &[&str])] = &[
    ("eval", "EvaluateSettings", &["labels"]),
    ("inspect", "InspectSettings", &["labels"]),
    ("fit", "FitSettings", &["labels"]),
    ("compare", "CompareSettings", &["rank-by"]),
    ("plan", "PlanSettings", &[]),
    ("stress", "StressSettings", &["dataset", "model"]),
    ("ood", "OodSettings", &["head"]),
    ("run", "RunSettings", &[]),
    ("ingest", "IngestSettings", &["name"]),
    ("sql", "SqlSettings", &["arrow", "file", "lake", "param", "table"]),
];
/// The package sets these itself.
const OF_THE_PACKAGE: [&str; 4] = ["also", "format", "help", "log"];

const HEADING: &str = r#""""The keywords of each function.

Generated from the program's flags by `src/cli/python_settings.rs`. Do not edit it, but run:

    ENDOLAKE_RECORD_SETTINGS=1 cargo test --workspace --lib python_settings
"""

# fmt: off
# ruff: noqa: E501

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict
"#;

fn value_name(flag: &Arg) -> &str {
    flag.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str())
}

fn keyword(flag: &Arg) -> String {
    flag.get_long().unwrap().replace('-', "_")
}

fn repeats(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

/// `--threshold` takes `P` or `CLASS=P`.
fn takes_pairs(flag: &Arg) -> bool {
    repeats(flag) && (value_name(flag).contains('=') || keyword(flag) == "threshold")
}

fn is_comma_separated(flag: &Arg) -> bool {
    value_name(flag).contains(',')
}

/// A second keyword for a flag that repeats: the name of its field, as `gates`, or the plural of one that takes pairs.
fn plural(flag: &Arg) -> Option<String> {
    let (own, field) = (keyword(flag), flag.get_id().as_str());
    match &*own {
        _ if repeats(flag) && field != own && field.starts_with(&own) => Some(field.to_owned()),
        "set" | "split_rename" => None,
        _ => (takes_pairs(flag) || own == "attribute").then(|| format!("{own}s")),
    }
}

fn type_of_one_value(flag: &Arg) -> String {
    let choices = flag.get_possible_values();
    if !choices.is_empty() {
        return format!(
            "Literal[{}]",
            choices.iter().map(|choice| format!("{:?}", choice.get_name())).join(", ")
        );
    }
    macro_rules! parses {
        ($($kind:ty),+) => { $(flag.get_value_parser().type_id() == TypeId::of::<$kind>())||+ };
    }
    let name = value_name(flag);
    let kind = match name {
        _ if parses!(u8, u16, u32, u64, usize, i32, i64, NonZeroUsize) => "int",
        _ if parses!(f32, f64) => "float",
        _ if parses!(Location) || name.contains("FILE") => "str | PathLike[str]",
        "LAKE" | "MODEL" => "str | PathLike[str]",
        "CLASS" | "LABEL" | "SPLIT" => "str | int",
        "P" => "str | float",
        "N|all" | "all|head|N" => "str | int",
        "CODE" | "GOAL" | "RULE" | "URL" => "str",
        _ if parses!(String) => "str",
        _ => "str | float",
    };
    kind.to_owned()
}

fn python_type(flag: &Arg) -> String {
    let one = if value_name(flag).contains('=') { "str".to_owned() } else { type_of_one_value(flag) };
    match () {
        () if !flag.get_action().takes_values() => "bool".to_owned(),
        () if is_comma_separated(flag) => "str | Iterable[str | float]".to_owned(),
        () if takes_pairs(flag) => format!("{one} | Iterable[{one}] | Mapping[Any, Any]"),
        () if repeats(flag) => format!("{one} | Iterable[{one}]"),
        () => one,
    }
}

fn docstring(flag: &Arg) -> String {
    let defaults = flag.get_default_values().iter().map(|value| value.to_string_lossy()).join(",");
    let has_default = flag.get_action().takes_values() && !defaults.is_empty();
    let usage = format!(
        "--{} {}",
        flag.get_long().unwrap(),
        if flag.get_action().takes_values() { value_name(flag) } else { "" }
    );
    let text = format!(
        "`{}`: {}{}",
        usage.trim_end(),
        flag.get_help().map(ToString::to_string).unwrap_or_default(),
        if has_default { format!(" [default: {defaults}]") } else { String::new() }
    );
    format!(r#""""{}""""#, text.replace('\\', r"\\").replace('"', "\\\""))
}

fn module(program: &Command) -> String {
    let (mut text, mut all) = (HEADING.to_owned(), Vec::new());
    let mut classes = String::new();
    for (name, class, parameters) in COMMANDS {
        let command = program.find_subcommand(name).unwrap();
        classes += &format!(
            "\n\nclass {class}(TypedDict, total=False):\n    \"\"\"The flags of `endolake {name}`.\"\"\"\n\n"
        );
        for flag in command.get_arguments() {
            let Some(long) = flag.get_long().filter(|long| !OF_THE_PACKAGE.contains(long)) else { continue };
            all.push(flag);
            for keyword in
                [keyword(flag)].into_iter().chain(plural(flag)).filter(|_| !parameters.contains(&long))
            {
                classes += &format!("    {keyword}: {} | None\n    {}\n", python_type(flag), docstring(flag));
            }
        }
    }
    let singulars: BTreeMap<_, _> =
        all.iter().filter_map(|flag| Some((plural(flag)?, keyword(flag)))).collect();
    let clash = all.iter().map(|flag| keyword(flag)).find(|keyword| singulars.contains_key(keyword));
    assert_eq!(clash, None, "a flag is named as the plural of another");
    let those = |is_wanted: fn(&Arg) -> bool| -> BTreeSet<_> {
        all.iter().filter(|flag| is_wanted(flag)).map(|flag| keyword(flag)).collect()
    };
    text += &format!(
        "\n# A flag that repeats is singular, where a keyword may be plural.\nSINGULARS = {singulars:?}\n"
    );
    text += &format!(
        "TAKE_PAIRS = {:?}\nCOMMA_SEPARATED = {:?}\n",
        those(takes_pairs),
        those(is_comma_separated)
    );
    text + &classes
}

#[test]
fn the_python_package_has_the_flags_of_the_program() {
    let mut program = super::Cli::command();
    // This hands the common flags down to each command.
    program.build();
    let (path, expected) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/python/endolake/_settings.py"), module(&program));
    if std::env::var_os("ENDOLAKE_RECORD_SETTINGS").is_some() {
        fs::write(path, &expected).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == expected,
        "{path} is stale; run `ENDOLAKE_RECORD_SETTINGS=1 cargo test --workspace --lib python_settings`"
    );
}
