//! A large dataset as shards of a few whole videos. A shard is assembled anew whenever it is needed, so that only one is
//! in memory at a time.

use std::collections::BTreeMap;

use anyhow::Result;
use endolake_frames::{Checks, Reading, part_frames};
use endolake_lake::Scratch;
use itertools::Itertools;

use super::assemble::{Assembled, Files, assemble};
use super::scope::Scope;
use super::sources::{Sources, follows_paths, large_tables};
use super::tables::{self, Tables};
use crate::by_video::{Share, Survey, Surveyor, TablesRead, join_tables};
use crate::formats::large::{ListedFile, list};
use crate::formats::{stem, without_video_extension};
use crate::meaning::roles::ColumnNames;
use crate::settings::SplitBy;

/// How many cells a survey reads at a time, for each frame of a shard.
const SURVEY_CELLS: usize = 4;

pub struct Shards {
    pub sources: Sources,
    /// In the order of their videos.
    pub scopes: Vec<Scope>,
    /// By location, for each large table.
    surveys: Vec<Option<Survey>>,
    scratch: Scratch,
    /// The files of all the tables.
    listed: Vec<ListedFile>,
    spellings: Vec<(String, usize)>,
}

impl Shards {
    /// Gives the sources back if they are small, or cannot be told apart by video.
    pub fn plan(mut sources: Sources) -> Result<Result<Self, Box<Sources>>> {
        let Sources { settings, media, checked, tables, .. } = &sources;
        let every = settings.every.unwrap_or(1) as usize;
        let name = |path| without_video_extension(stem(path)).to_owned();
        let mut frames: BTreeMap<_, _> = media
            .iter()
            .zip(checked)
            .filter(|(media, _)| media.is_video)
            .map(|(media, file)| (name(&media.path), file.frames.unwrap_or(0) as usize / every))
            .collect();
        let is_of_videos = media.iter().all(|media| media.is_video)
            && !settings.stills
            && settings.split.by != Some(SplitBy::Frame);
        let is_large = tables.is_none() || frames.values().sum::<usize>() > 2 * part_frames();
        let Some((large, mut checks)) = (is_of_videos && is_large).then(|| large_tables(settings)).flatten()
        else {
            return Ok(Err(sources.into()));
        };
        let listed = tables::locations(settings)
            .iter()
            .filter_map(|location| list(location, &settings.header).ok()?)
            .flat_map(|(files, _)| files)
            .collect();
        let (scratch, names) =
            (Scratch::on_this_machine(), ColumnNames::new(&settings.column, &settings.attribute)?);
        let surveyor = Surveyor {
            settings: tables::source_settings(settings, &names)?,
            scratch: &scratch,
            cells: SURVEY_CELLS * part_frames(),
        };
        let survey = |files: Option<Vec<ListedFile>>| {
            files.map_or(Ok(Some(None)), |files| surveyor.survey(&[files]).map(|survey| survey.map(Some)))
        };
        let Some(surveys) = large.into_iter().map(survey).collect::<Result<Option<Vec<_>>>>()? else {
            return Ok(Err(sources.into()));
        };
        for survey in surveys.iter().flatten() {
            checks.extend(survey.checks.clone());
            for (video, rows) in &survey.videos {
                let most = frames.entry(video.clone()).or_default();
                *most = rows.rows.max(*most);
            }
        }
        let scopes = scopes(frames);
        if scopes.len() < 2 {
            return Ok(Err(sources.into()));
        }
        checks.refuse()?;
        sources.checks.extend(checks);
        Ok(Ok(Self { sources, scopes, surveys, scratch, listed, spellings: Vec::new() }))
    }

    /// A first pass, which learns how the whole dataset spells its classes. It returns how the tables were read, or
    /// `None` if the dataset has to be read whole after all.
    pub fn learn(&mut self) -> Result<Option<(Reading, Checks)>> {
        let (mut spellings, mut read, mut videos) = (BTreeMap::new(), Vec::<TablesRead>::new(), Vec::new());
        let (mut checks, mut agreement) = (Checks::default(), None);
        for scope in &self.scopes {
            let own = self.tables(scope)?;
            let has_paths = follows_paths(&self.sources.settings, &own.tables);
            // The agreement of several readers is a figure of all the labels.
            let needs_all_labels = own.agreement.is_some() && self.surveys.iter().any(Option::is_some);
            if needs_all_labels || (has_paths && !tables::listed_images(&own.tables).is_empty()) {
                return Ok(None);
            }
            self.sources.follows_paths |= has_paths;
            read.push(own.read);
            checks.extend(own.checks);
            agreement = own.agreement;
            let shard = self.assemble_from(scope, own.tables)?;
            let keys = &shard.frames.table.keys;
            if (0..keys.len()).any(|row| keys.is_still(row)) {
                return Ok(None);
            }
            videos.extend(keys.video.sorted().values());
            shard
                .spellings
                .into_iter()
                .for_each(|(spelling, uses)| *spellings.entry(spelling).or_default() += uses);
        }
        self.spellings = spellings.into_iter().collect();
        let read = join_tables(read.iter()).filter(|_| videos.is_sorted_by(|a, b| a < b));
        Ok(read.map(|read| (Reading::new(read, agreement), checks)))
    }

    pub fn assemble(&self, scope: &Scope) -> Result<Assembled> {
        self.assemble_from(scope, self.tables(scope)?.tables)
    }

    /// A table that changed between two passes would give frames that their hash does not stand for.
    pub fn check_unchanged(&self) -> Result<()> {
        self.listed.iter().try_for_each(ListedFile::check_unchanged)
    }

    fn tables(&self, scope: &Scope) -> Result<Tables> {
        let share = |survey: &Survey| {
            Share::of(survey, survey.videos.keys().filter(|video| scope.has(Some(video))).cloned().collect())
        };
        let shares = self.surveys.iter().map(|survey| Some((share(survey.as_ref()?), &self.scratch)));
        tables::read(&self.sources.settings, &shares.collect_vec())
    }

    fn assemble_from(&self, scope: &Scope, tables: Vec<tables::MetadataTable>) -> Result<Assembled> {
        let Sources { settings, media: all, checked, .. } = &self.sources;
        let own = all.iter().zip(checked).filter(|(media, _)| scope.has(Some(stem(&media.path))));
        let (media, checked): (Vec<_>, Vec<_>) =
            own.map(|(media, file)| (media.clone(), file.clone())).unzip();
        assemble(
            settings,
            scope,
            Files { media: &media, checked: &checked, has_media: !all.is_empty() },
            tables,
            &self.spellings,
        )
    }
}

/// `frames` are by video.
fn scopes(frames: BTreeMap<String, usize>) -> Vec<Scope> {
    let (mut scopes, mut filled) = (vec![Scope::default()], 0);
    for (video, frames) in frames.into_iter().filter(|(_, frames)| *frames > 0) {
        if filled >= part_frames() {
            scopes.last_mut().into_iter().for_each(|scope| scope.end = Some(video.clone()));
            scopes.push(Scope { first: video, end: None });
            filled = 0;
        }
        filled += frames;
    }
    scopes
}
