//! Finds the releases of a model, a dataset or predictions, by a glob or a prefix.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use endolake_io::Location;
use regex::Regex;
use toml::{Table, Value};

use crate::model::is_weights_file;

pub const SECTIONS: [&str; 3] = ["datasets", "models", "evaluations"];
const TABLE_ENDINGS: [&str; 9] = ["csv", "tsv", "txt", "xlsx", "parquet", "json", "jsonl", "npy", "npz"];
const PLACEHOLDER: &str = "{release}";
const WILDCARDS: [char; 2] = ['*', '?'];
const SOURCE_KEYS: [&str; 3] = ["metadata", "images", "videos"];

const PRE_RELEASES: [&str; 4] = ["-rc", "-alpha", "-beta", "-dev"];

type NameOrder = Vec<(usize, Vec<u8>)>;

pub struct Release {
    /// The parts of its path that the wildcards chose.
    pub name: String,
    /// Whether it is among those of `keep_latest`.
    pub is_recent: bool,
    /// Up to the last wildcard, which is what the placeholder stands for.
    root: Location,
    matched: Location,
}

/// Takes the keys `releases` and `keep_latest` from an entry. They are in the order of their names.
pub fn take(section: &str, entry: &mut Table, folder: &Location) -> Result<Option<Vec<Release>>> {
    let kept = entry.remove("keep_latest").map(|count| count.as_integer().filter(|count| *count > 0));
    let kept = kept.map(|count| count.context("`keep_latest` is a count of 1 or more")).transpose()?;
    let Some(pattern) = entry.remove("releases") else {
        ensure!(kept.is_none(), "`keep_latest` needs `releases`");
        return Ok(None);
    };
    let pattern =
        pattern.as_str().context("`releases` is a glob or a prefix, such as \"models/*.safetensors\"")?;
    let is_table: fn(&str) -> bool =
        |name| name.rsplit_once('.').is_some_and(|(_, ending)| TABLE_ENDINGS.contains(&ending));
    let mut releases =
        find(pattern, folder, if section == "evaluations" { is_table } else { is_weights_file })?;
    ensure!(!releases.is_empty(), "nothing matches `releases`, which is {}", Location::parse(pattern));
    releases.sort_by_cached_key(|release| natural_order(&release.name));
    releases
        .iter_mut()
        .rev()
        .skip(kept.map_or(usize::MAX, |kept| kept as usize))
        .for_each(|release| release.is_recent = false);
    Ok(Some(releases))
}

/// The name of a release that `is_file` loses its ending.
fn find(pattern: &str, folder: &Location, is_file: fn(&str) -> bool) -> Result<Vec<Release>> {
    let pattern = if pattern.contains(WILDCARDS) {
        pattern.to_owned()
    } else {
        format!("{}/*", pattern.trim_end_matches('/'))
    };
    let fixed = pattern[..pattern.find(WILDCARDS).unwrap_or(0)].rfind('/').map_or(0, |slash| slash + 1);
    let mut start = Location::parse(&pattern[..fixed]);
    start.resolve(folder);
    let mut releases =
        vec![Release { name: String::new(), is_recent: true, root: start.clone(), matched: start }];
    for part in pattern[fixed..].split('/').filter(|part| !part.is_empty()) {
        let glob =
            Regex::new(&format!("(?s)^{}$", regex::escape(part).replace(r"\*", ".*").replace(r"\?", ".")))?;
        for Release { name, root, matched: parent, .. } in std::mem::take(&mut releases) {
            for child in parent.children()?.into_iter().filter(|child| glob.is_match(child)) {
                let matched = parent.join(&child);
                releases.push(if part.contains(WILDCARDS) {
                    let stem =
                        child.rsplit_once('.').filter(|_| is_file(&child)).map_or(&*child, |(stem, _)| stem);
                    let name = if name.is_empty() { stem.to_owned() } else { format!("{name}-{stem}") };
                    Release { name, is_recent: true, root: matched.clone(), matched }
                } else {
                    Release { name: name.clone(), is_recent: true, root: root.clone(), matched }
                });
            }
        }
    }
    Ok(releases)
}

/// Numbers count by their value, so that v10 follows v9, and v2 follows v2-rc1.
fn natural_order(name: &str) -> (NameOrder, bool, NameOrder) {
    let early = PRE_RELEASES.iter().filter_map(|mark| name.find(mark)).min();
    let (release, rest) = name.split_at(early.unwrap_or(name.len()));
    (by_value(release), rest.is_empty(), by_value(rest))
}

fn by_value(name: &str) -> NameOrder {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let key = |part: &[u8]| match part[0].is_ascii_digit() {
        true => {
            let digits: Vec<u8> = part.iter().copied().skip_while(|digit| *digit == b'0').collect();
            (digits.len(), digits)
        }
        false => (usize::MAX, part.to_vec()),
    };
    parts.map(key).collect()
}

impl Release {
    /// When it arrived. One that cannot be examined counts as new, so that reading it reports the cause.
    pub fn modified(&self) -> SystemTime {
        self.matched.modified().unwrap_or_else(|_| SystemTime::now())
    }

    /// Makes a copy of an entry stand for this release.
    pub fn fill(&self, section: &str, entry: &mut Table) -> Result<()> {
        let root = self.root.to_string();
        let is_filled =
            entry.iter_mut().fold(false, |is_filled, (_, value)| replace(value, &root) | is_filled);
        ensure!(
            section != "evaluations" || !entry.contains_key("model"),
            "an evaluation's own `releases` are of `predictions`; those of a model stand with the model"
        );
        let file_key = if section == "models" { "weights" } else { "predictions" };
        if section != "datasets" && !entry.contains_key(file_key) {
            entry.insert(file_key.to_owned(), self.matched.to_string().into());
        } else if section == "datasets" && !SOURCE_KEYS.iter().any(|key| entry.contains_key(*key)) {
            entry.extend(["images", "videos"].map(|key| (key.to_owned(), root.as_str().into())));
        } else {
            ensure!(
                is_filled,
                "with `releases`, a path must start with {PLACEHOLDER}, as in \"{PLACEHOLDER}/labels.csv\""
            );
        }
        Ok(())
    }
}

fn replace(value: &mut Value, root: &str) -> bool {
    match value {
        Value::String(text) if text.contains(PLACEHOLDER) => {
            *text = text.replace(PLACEHOLDER, root);
            true
        }
        Value::Array(values) => values.iter_mut().fold(false, |any, value| replace(value, root) | any),
        Value::Table(table) => table.iter_mut().fold(false, |any, (_, value)| replace(value, root) | any),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn releases_are_ordered_as_people_number_them() {
        let ordered = ["2026-02-09", "2026-10-01", "v1.9", "v1.10", "v2-rc2", "v2-rc10", "v2", "v2b", "v10"];
        let mut names = ordered;
        names.reverse();
        names.sort_by_key(|name| super::natural_order(name));
        assert_eq!(names, ordered);
    }
}
