//! Which files of a folder are its tables. Spark and Delta leave others there that are no part of the data.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use endolake_frames::{Check, Checks, Code};
use endolake_io::file_types::{OTHER_TABLES, PARQUET, TEXT_TABLES, has_extension};
use endolake_io::{Entry, Location, limits};
use percent_encoding::percent_decode_str;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::picture_files::PictureFiles;
use super::table::Table;

const DELTA_LOG: &str = "_delta_log/";
const AS_PARQUET: &str = "write the table as plain Parquet, and give that";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub location: Location,
    /// The columns that the file leaves out, each with its one value.
    pub partitions: Vec<(String, String)>,
}

impl Part {
    /// Gives one of its tables what only the file's path says.
    pub(super) fn name(&self, mut table: Table) -> Table {
        let location = &self.location;
        table.origin.name = format!("{location}{}", table.origin.name);
        table.checks = table.checks.prefixed(&format!("{}: ", table.origin.name));
        // Spark numbers its files.
        if *location != Location::Stdin && !location.file_name().starts_with("part-") {
            table.file = location.to_string().replace('\\', "/");
        }
        for (name, value) in &self.partitions {
            if !table.headers.contains(name) {
                table.push_constant(name, value);
            }
        }
        table
    }
}

pub fn parts(entries: &[Entry], checks: &mut Checks) -> Result<Vec<Part>> {
    let has = |part: &str| entries.iter().any(|entry| entry.path.contains(part));
    if entries.iter().any(|entry| entry.path.starts_with(DELTA_LOG)) {
        return delta_parts(entries);
    }
    ensure!(!has(DELTA_LOG), "it holds a Delta table further down; give that table's own folder");
    ensure!(
        !entries
            .iter()
            .any(|entry| entry.path.starts_with("metadata/") && entry.path.ends_with(".metadata.json")),
        "it is an Iceberg table, whose files may hold rows that are gone; {AS_PARQUET}"
    );
    if has("_temporary/") && !has("_SUCCESS") {
        checks.push(Check::block(
            Code::UnmatchedLabels,
            "`_temporary` is not read, and the job that writes this folder may not have finished",
            "wait for the job, or remove that folder",
        ));
    }
    let is_hidden = |name: &str| name.starts_with('_') && !name.contains('=') && !is_of_roboflow(name);
    let with = |extensions: &[&str]| {
        let is_table = |entry: &&Entry| {
            has_extension(&entry.path, extensions)
                && !entry.path.split('/').any(is_hidden)
                && !entry.path.starts_with("README.")
        };
        let part =
            |entry: &Entry| Part { location: entry.location.clone(), partitions: partitions(&entry.path) };
        Some(entries.iter().filter(is_table).map(part).collect::<Vec<_>>()).filter(|parts| !parts.is_empty())
    };
    let tables = with(PARQUET).or_else(|| with(&[TEXT_TABLES, OTHER_TABLES].concat()));
    tables.or_else(|| with(&["zip"])).context("the folder holds no table")
}

/// Roboflow puts one of these tables into the folder of each split.
pub fn is_of_roboflow(file_name: &str) -> bool {
    ["_classes.csv", "_annotations.csv", "_annotations.coco.json"].contains(&file_name)
}

/// As Ultralytics lays out a dataset: YOLO's files in a folder `labels`, beside the `images`.
pub fn has_yolo_labels(entries: &[Entry]) -> bool {
    let is_in = |folder: &str| entries.iter().any(|entry| entry.path.split('/').any(|part| part == folder));
    is_in("images") && is_in("labels") && PictureFiles::among(entries).is_some()
}

/// Files that were read one after the other are one version only if none came, went or changed in between.
pub fn check_unchanged(folder: &Location, before: &[Entry]) -> Result<()> {
    let versions = |entries: &[Entry]| {
        let tables: HashSet<_> =
            parts(entries, &mut Checks::default())?.into_iter().map(|part| part.location).collect();
        let of_tables = entries.iter().filter(|entry| tables.contains(&entry.location));
        anyhow::Ok(Vec::from_iter(of_tables.map(|entry| (entry.path.clone(), entry.stamp.clone()))))
    };
    ensure!(
        versions(&folder.list()?.unwrap_or_default()).ok() == Some(versions(before)?),
        "its tables changed while they were read; run again once they are whole"
    );
    Ok(())
}

/// Folders named `column=value` stand for a column.
fn partitions(path: &str) -> Vec<(String, String)> {
    let pairs = path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
    pairs
        .map(|(name, value)| (decoded(name), decoded(value).replace("__HIVE_DEFAULT_PARTITION__", "")))
        .collect()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// A line of Delta's log.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<DataFile>,
    remove: Option<DataFile>,
    meta_data: Option<MetaData>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataFile {
    path: String,
    partition_values: Option<BTreeMap<String, Option<String>>>,
    deletion_vector: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct MetaData {
    #[serde(default)]
    configuration: BTreeMap<String, String>,
}

/// The files that the log has added and not removed.
fn delta_parts(entries: &[Entry]) -> Result<Vec<Part>> {
    let version =
        |entry: &Entry| entry.path.strip_prefix(DELTA_LOG)?.strip_suffix(".json")?.parse::<u64>().ok();
    let commits: Vec<&Entry> = entries.iter().filter(|entry| version(entry).is_some()).collect();
    ensure!(
        !commits.is_empty()
            && commits.iter().zip(0..).all(|(commit, expected)| version(commit) == Some(expected)),
        "it is a Delta table whose log no longer runs from version 0; {AS_PARQUET}"
    );
    let mut live = BTreeMap::new();
    for commit in commits {
        let bytes = commit.location.read(limits::WORKBOOK_BYTES)?;
        let actions: Result<Vec<Action>, _> =
            serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
        let actions = actions.with_context(|| format!("`{}` is damaged", commit.path))?;
        // One commit may remove a file and add it again, in either order.
        actions
            .iter()
            .filter_map(|action| action.remove.as_ref())
            .for_each(|file| _ = live.remove(&decoded(&file.path)));
        for Action { add, meta_data, .. } in actions {
            let mapping =
                meta_data.and_then(|mut data| data.configuration.remove("delta.columnMapping.mode"));
            ensure!(
                mapping.is_none_or(|mode| mode == "none"),
                "it is a Delta table with column mapping; {AS_PARQUET}"
            );
            live.extend(add.map(|file| (decoded(&file.path), file)));
        }
    }
    let part = |(path, file): (String, DataFile)| {
        ensure!(file.deletion_vector.is_none(), "it is a Delta table with deletion vectors; {AS_PARQUET}");
        let found = entries.binary_search_by(|entry| entry.path.cmp(&path)).ok();
        let found =
            found.with_context(|| format!("its Delta log lists `{path}`, which is not in the folder"))?;
        let values = file.partition_values.into_iter().flatten();
        let partitions = values.map(|(name, value)| (name, value.unwrap_or_default())).collect();
        Ok(Part { location: entries[found].location.clone(), partitions })
    };
    live.into_iter().map(part).collect()
}
