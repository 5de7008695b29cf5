//! Entries by name, and references to them.

use anyhow::{Context, Result};
use endolake_io::text;

/// In the order of the file.
pub type Named<T> = Vec<(String, T)>;

pub fn find<'a, T>(entries: &'a Named<T>, name: &str) -> Option<&'a T> {
    entries.iter().find(|(other, _)| other == name).map(|(_, entry)| entry)
}

pub(super) fn refer<'a, T>(noun: &str, name: &str, entries: &'a Named<T>) -> Result<&'a T> {
    let names = entries.iter().map(|(name, _)| name);
    find(entries, name)
        .with_context(|| format!("the file has no {noun} `{name}`. {}", text::suggest(name, names)))
}
