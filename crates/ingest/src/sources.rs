//! Opens a user's files, and hands their tables to the floor that gives them a meaning.

use anyhow::Result;
use endolake_io::Location;

use crate::formats::{self, Table, Wanted};
use crate::meaning::headers::drop_unnamed;
use crate::meaning::roles::ColumnNames;
use crate::meaning::source::{self, Source, SourceSettings};

pub fn read(locations: &[Location], settings: SourceSettings) -> Result<Vec<Source>> {
    from_tables(all_tables(locations, settings)?, settings)
}

/// By location.
pub fn all_tables(locations: &[Location], settings: SourceSettings) -> Result<Vec<Vec<Table>>> {
    let read_all =
        || locations.iter().map(|location| tables(location, settings.names, settings.wanted)).collect();
    Location::read_together(locations, read_all)
}

/// `tables` are by location.
pub fn from_tables(tables: Vec<Vec<Table>>, settings: SourceSettings) -> Result<Vec<Source>> {
    let placed = tables
        .into_iter()
        .enumerate()
        .flat_map(|(place, tables)| tables.into_iter().map(move |table| (place, table)));
    source::from_tables(placed.collect(), settings)
}

pub fn tables(location: &Location, names: &ColumnNames, wanted: Wanted) -> Result<Vec<Table>> {
    let mut tables = formats::read(location, wanted)?;
    tables.iter_mut().for_each(|table| drop_unnamed(table, names, wanted.purpose));
    Ok(tables)
}
