//! How a user's tables were read. It is stored with results, whose first line it is.

use std::fmt;

use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::agreement::Agreement;

/// More columns of one role than this are only counted.
const MOST_NAMED: usize = 4;
const MOST_LAYOUTS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub tables: Vec<TableReading>,
    /// `None` unless several readers have labelled one frame.
    pub readers: Option<Agreement>,
}

/// Files that were all read in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableReading {
    /// The name of the first.
    pub file: String,
    pub files: usize,
    pub rows: usize,
    /// `None` for UTF-8, and for a file that is not text.
    pub encoding: Option<String>,
    pub columns: Vec<ColumnReading>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnReading {
    pub name: String,
    /// `None` for a column that is left over.
    pub role: Option<String>,
}

impl Reading {
    pub fn new(files: impl IntoIterator<Item = TableReading>, readers: Option<Agreement>) -> Self {
        let mut tables = Vec::<TableReading>::new();
        for file in files {
            match tables
                .iter_mut()
                .find(|other| other.columns == file.columns && other.encoding == file.encoding)
            {
                Some(other) => (other.files, other.rows) = (other.files + 1, other.rows + file.rows),
                None => tables.push(file),
            }
        }
        let is_of_readers = |column: &&mut ColumnReading| {
            readers.as_ref().is_some_and(|readers| readers.column == column.name)
        };
        for column in tables.iter_mut().flat_map(|table| &mut table.columns).filter(is_of_readers) {
            column.role = Some("reader".to_owned());
        }
        Self { tables, readers }
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    /// `None` where no table was read, as for a folder of images.
    pub fn line(&self) -> Option<String> {
        // Files in another encoding come first, so that none goes unnamed.
        let is_long = self.tables.len() > MOST_LAYOUTS;
        let shown =
            self.tables.iter().sorted_by_key(|table| is_long && table.encoding.is_none()).take(MOST_LAYOUTS);
        let more = is_long.then(|| text::count(self.tables.len() - MOST_LAYOUTS, "more layout"));
        let tables = shown.map(TableReading::to_string).chain(more).join(" and ");
        let readers = self.readers.as_ref().map(|agreement| format!("; {agreement}")).unwrap_or_default();
        (!self.is_empty()).then(|| format!("Read {tables}{readers}."))
    }
}

impl TableReading {
    pub fn names(&self) -> String {
        if self.files > 1 {
            format!("{} and {} like it", self.file, self.files - 1)
        } else {
            self.file.clone()
        }
    }
}

/// As in `scores.csv (video=video_id, frame, score=p_lesion; left over: site)`.
impl fmt::Display for TableReading {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let named = |role: Option<&str>, separator: &str| {
            let names = self
                .columns
                .iter()
                .filter(|column| column.role.as_deref() == role)
                .map(|column| &column.name)
                .collect_vec();
            if names.len() > MOST_NAMED {
                text::count(names.len(), "column")
            } else {
                names.iter().join(separator)
            }
        };
        let roles = self.columns.iter().filter_map(|column| column.role.as_deref()).unique();
        let with_names = |role: &str| match named(Some(role), "+") {
            names if names == role => names,
            names => format!("{role}={names}"),
        };
        let left_over = Some(named(None, ", "))
            .filter(|names| !names.is_empty())
            .map(|names| format!("left over: {names}"));
        let parts =
            self.encoding.clone().into_iter().chain([roles.map(with_names).join(", ")]).chain(left_over);
        write!(out, "{} ({})", self.names(), parts.filter(|part| !part.is_empty()).join("; "))
    }
}
