//! Finds a dataset's files, and reads its tables unless they are large.

use anyhow::Result;
use endolake_frames::{Checks, part_frames};
use endolake_lake::Lake;

use super::numbering;
use super::tables::{self, MetadataTable, Tables};
use crate::formats::large::{ListedFile, cells, list};
use crate::media::listing::{self, SourceFile};
use crate::media::{self, Media};
use crate::settings::DatasetSettings;

/// In cells for each frame of a shard.
const LARGE_TABLE: usize = 8;

pub struct Sources {
    /// With absolute locations, and with the metadata that lay among the images.
    pub settings: DatasetSettings,
    pub media: Vec<Media>,
    pub checked: Vec<SourceFile>,
    /// `None` if some are large.
    pub tables: Option<Tables>,
    pub checks: Checks,
    /// Whether images were looked for at the paths in its tables.
    pub follows_paths: bool,
}

impl Sources {
    pub fn find(
        settings: &DatasetSettings,
        lake: Option<(&Lake, &str)>,
        reads_large_tables: bool,
    ) -> Result<Self> {
        let mut settings = settings.clone();
        for location in settings.locations_mut() {
            *location = location.absolute()?;
        }
        let read = |settings: &DatasetSettings| {
            let is_left = !reads_large_tables
                && large_tables(settings).is_some_and(|(large, _)| large.iter().any(Option::is_some));
            (!is_left).then(|| tables::read(settings, &[])).transpose()
        };
        // Tables are read first where possible, so that a slip in one shows before an archive is unpacked.
        let named = (!settings.metadata.is_empty()).then(|| read(&settings)).transpose()?;
        let media::Found { mut media, metadata, mut checks, .. } = media::find(&settings)?;
        if named.is_none() {
            settings.metadata = metadata;
        }
        let tables = named.map_or_else(|| read(&settings), Ok)?;
        let with_paths = tables.as_ref().filter(|read| follows_paths(&settings, &read.tables));
        media.extend(with_paths.iter().flat_map(|read| tables::listed_images(&read.tables)));
        let checked = listing::inspect(&media, lake, settings.recheck)?;
        checks.extend(numbering::checks(&media, &checked, settings.count_frames)?);
        Ok(Self { follows_paths: with_paths.is_some(), settings, media, checked, tables, checks })
    }
}

pub fn follows_paths(settings: &DatasetSettings, tables: &[MetadataTable]) -> bool {
    settings.images.is_empty()
        && tables.iter().any(|table| table.rows.keys.has_paths() && !table.location.is_in_bucket())
}

/// By location, the files of each large table, with the checks on their folders. `None` if a table can be read only once.
pub fn large_tables(settings: &DatasetSettings) -> Option<(Vec<Option<Vec<ListedFile>>>, Checks)> {
    let (mut large, mut checks) = (Vec::new(), Checks::default());
    for location in tables::locations(settings) {
        let listed = Some(list(&location, &settings.header).ok()??)
            .filter(|(files, _)| cells(files) > LARGE_TABLE * part_frames());
        let (files, more) = listed.unzip();
        checks.extend(more.into_iter().flatten());
        large.push(files);
    }
    Some((large, checks))
}
