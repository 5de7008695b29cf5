//! Metrics of the user's own, as the settings hold them: a name and a query each.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use endolake_io::Location;
use endolake_io::encoding::into_text;

use crate::definitions::{Better, DEFINITIONS, Definition, definition};
use crate::settings::Settings;

const LARGEST_QUERY_BYTES: u64 = 1 << 20;

impl Settings {
    /// Reads the query of a metric from its file.
    pub fn add_metric(&mut self, name: &str, file: &Location) -> Result<()> {
        let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
        ensure!(
            name.starts_with(|first: char| first.is_ascii_lowercase()) && name.chars().all(is_plain),
            "the name of a metric is like `long_lesions_found`, in lower case, and not `{name}`"
        );
        ensure!(definition(name).is_none(), "there is a metric `{name}` already; give yours another name");
        let query =
            into_text(file.read(LARGEST_QUERY_BYTES)?).with_context(|| format!("cannot read {file}"))?;
        better(&query).with_context(|| format!("in {file}"))?;
        ensure!(self.metrics.insert(name.to_owned(), query).is_none(), "the metric `{name}` is given twice");
        Ok(())
    }

    /// In the order of an evaluation's estimates: the catalog's, the user's own, and the means over findings.
    pub fn definitions(&self) -> Cow<'static, [Definition]> {
        if self.metrics.is_empty() {
            return Cow::Borrowed(&DEFINITIONS);
        }
        let own = self.metrics.iter().enumerate();
        let own = own.map(|(index, (name, query))| {
            Definition::own(name, better(query).unwrap_or(Better::Neither), index)
        });
        let (plain, means) =
            DEFINITIONS.split_at(DEFINITIONS.partition_point(|definition| !definition.is_macro()));
        plain.iter().cloned().chain(own).chain(means.iter().cloned()).collect()
    }
}

/// From a line `-- better: higher` or `-- better: lower`.
fn better(query: &str) -> Result<Better> {
    let query = query.to_lowercase();
    let comments = query.lines().filter_map(|line| line.trim().strip_prefix("--"));
    match comments.filter_map(|comment| comment.trim().strip_prefix("better:")).next().map(str::trim) {
        None => Ok(Better::Neither),
        Some("higher") => Ok(Better::Higher),
        Some("lower") => Ok(Better::Lower),
        Some(other) => bail!("`-- better:` takes `higher` or `lower`, not `{other}`"),
    }
}
