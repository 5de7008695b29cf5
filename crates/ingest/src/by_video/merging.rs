//! Makes one account of what several shards say of the same files.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use endolake_frames::{Check, Checks, TableReading};
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;

/// What two checks of one fault differ in: counts, rows and names.
static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:video|such as) `[^`]*`|\d[\d,. …-]*|s\b").expect("the pattern is valid")
});

/// How one shard read its tables: each with its file, and with whether other shards have other rows of that.
pub type TablesRead = Vec<(String, TableReading, bool)>;

/// `None` if two shards read one file in different ways.
pub fn join_tables<'a>(shards: impl Iterator<Item = &'a TablesRead> + Clone) -> Option<Vec<TableReading>> {
    let layouts_of = |tables: &'a TablesRead| {
        let layouts = tables.iter().map(|(file, table, _)| (file, format!("{:?}", table.columns)));
        layouts.into_grouping_map().collect::<BTreeSet<_>>()
    };
    let mut tables = IndexMap::<_, TableReading>::new();
    for (file, table, is_parted) in shards.clone().flatten() {
        let more_rows = if *is_parted { table.rows } else { 0 };
        let layout = table.columns.iter().map(|column| &column.role).collect_vec();
        tables.entry((file, layout)).and_modify(|known| known.rows += more_rows).or_insert(table.clone());
    }
    shards
        .flat_map(layouts_of)
        .unique()
        .map(|(file, _)| file)
        .all_unique()
        .then(|| tables.into_values().collect())
}

/// A fault that many shards show is named once, by its first case.
pub fn once_each(checks: Checks) -> Checks {
    let mut by_kind = IndexMap::<_, (Check, usize)>::new();
    // Each shard repeats the checks of a small table, which it reads whole.
    for check in checks.into_iter().unique_by(Check::text) {
        let kind = (
            check.code.name(),
            check.level as u8,
            check.scope as u8,
            PARTICULARS.replace_all(&check.seen, "").into_owned(),
        );
        by_kind.entry(kind).or_insert((check, 0)).1 += 1;
    }
    let named = |(check, cases): (Check, usize)| match cases {
        1 => check,
        _ => Check { seen: format!("{} (the first of {cases} such cases)", check.seen), ..check },
    };
    by_kind.into_values().map(named).collect()
}
