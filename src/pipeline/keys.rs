//! TOML tables into settings, with errors that name the key and the nearest valid one.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use endolake_io::{Location, text};
use endolake_metrics::Selection;
use regex::Regex;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

/// serde tells of a misspelt word only in the text of its error.
static UNKNOWN_WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^unknown (field|variant) `(.*?)`, (?:expected|there are no)(.*)")
        .expect("the pattern is valid")
});

/// A table whose keys are taken one at a time, before the rest are read as one struct.
pub struct Keys {
    /// The table's dotted key in the file.
    place: String,
    table: Table,
    taken: Vec<&'static str>,
}

impl Keys {
    pub fn new(place: String, table: Table) -> Self {
        Self { place, table, taken: Vec::new() }
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.taken.push(key);
        self.table.remove(key).map(|value| read(&dotted(&self.place, key), value, &[])).transpose()
    }

    /// Takes several keys, which are read as one struct.
    pub fn take_together<T: DeserializeOwned>(&mut self, keys: &[&'static str]) -> Result<T> {
        self.taken.extend(keys);
        let part: Table = keys.iter().filter_map(|key| self.table.remove_entry(*key)).collect();
        read(&self.place, part.into(), &[])
    }

    /// A relative path starts at `folder`.
    pub fn take_path(&mut self, key: &'static str, folder: &Location) -> Result<Option<Location>> {
        let mut path: Option<Location> = self.take(key)?;
        path.iter_mut().for_each(|path| path.resolve(folder));
        Ok(path)
    }

    pub fn take_selection(&mut self, folder: &Location) -> Result<Selection> {
        if let Some(one @ Value::String(_)) = self.table.get_mut("only_videos") {
            *one = Value::Array(vec![one.clone()]);
        }
        let mut selection: Selection = self.take_together(&Selection::KEYS)?;
        selection.read_lists(folder).map(|()| selection)
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// The keys of a table in this one.
    pub fn inner(&self, key: &str, table: Table) -> Self {
        Self::new(dotted(&self.place, key), table)
    }

    /// The error for a key that must be there.
    pub fn missing(&self, key: &str) -> anyhow::Error {
        anyhow!("`{}` needs the key `{key}`", self.place)
    }

    pub fn rest<T: DeserializeOwned>(self) -> Result<T> {
        read(&self.place, self.table.into(), &self.taken)
    }
}

fn dotted(parent: &str, key: &str) -> String {
    [parent, key].join(".").trim_matches('.').to_owned()
}

fn read<T: DeserializeOwned>(place: &str, value: Value, taken: &[&str]) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let key = dotted(place, &error.path().to_string());
        let message = error.inner().message().trim();
        let Some(unknown) = UNKNOWN_WORD.captures(message) else {
            return anyhow!("`{key}`: {message}");
        };
        let (word, mut valid) = (&unknown[2], unknown[3].split('`').skip(1).step_by(2).collect::<Vec<_>>());
        if &unknown[1] == "variant" {
            return anyhow!("`{key}` cannot be `{word}`. {}", text::suggest(word, valid));
        }
        if error.path().iter().count() <= 1 {
            valid.extend(taken);
        }
        let key = if key.ends_with(word) { key } else { dotted(&key, word) };
        anyhow!("unknown key `{key}`. {}", text::suggest(word, valid))
    })
}
