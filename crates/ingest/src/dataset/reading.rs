//! Reads a dataset, whole or in shards, and learns what has to be known of all its frames before any is stored.

use std::collections::BTreeSet;
use std::mem;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{Check, Checks, Code, Reading};
use endolake_io::text;
use endolake_lake::Lake;

use super::assemble::{Assembled, Files, assemble};
use super::assembly::{Reject, Strangers};
use super::scope::Scope;
use super::shards::Shards;
use super::sources::Sources;
use super::split::Census;
use super::tables::{self, Tables};
use crate::by_video::once_each;
use crate::meaning::leftovers::GroupSample;
use crate::settings::{DatasetSettings, OnBadFrame};

const REJECTS_SHOWN: usize = 10;

pub struct Dataset {
    pub frames: Frames,
    pub census: Census,
    /// Those that its frames have.
    pub classes: BTreeSet<String>,
    pub rejects: Vec<Reject>,
    pub checks: Checks,
    pub reading: Reading,
    /// Whether images were looked for at the paths in its tables.
    pub follows_paths: bool,
}

pub enum Frames {
    Whole(Option<Box<Assembled>>),
    InShards(Box<Shards>),
}

impl Frames {
    pub fn scopes(&self) -> Vec<Scope> {
        match self {
            Self::Whole(_) => vec![Scope::default()],
            Self::InShards(shards) => shards.scopes.clone(),
        }
    }

    /// A whole dataset can be taken once, and a shard any number of times.
    pub fn take(&mut self, scope: &Scope) -> Result<Assembled> {
        let mut assembled = match self {
            Self::Whole(whole) => *whole.take().context("the frames were taken twice")?,
            Self::InShards(shards) => shards.assemble(scope)?,
        };
        assembled.frames.share_patients();
        Ok(assembled)
    }
}

pub fn read(settings: &DatasetSettings, lake: Option<(&Lake, &str)>) -> Result<Dataset> {
    let mut dataset = match Shards::plan(Sources::find(settings, lake, false)?)? {
        Ok(mut shards) => match shards.learn()? {
            Some((reading, mut checks)) => {
                checks.extend(mem::take(&mut shards.sources.checks));
                Dataset::new(shards.sources.follows_paths, reading, checks, Frames::InShards(shards.into()))
            }
            None => Dataset::whole(Sources::find(settings, lake, true)?)?,
        },
        Err(sources) if sources.tables.is_some() => Dataset::whole(*sources)?,
        Err(_) => Dataset::whole(Sources::find(settings, lake, true)?)?,
    };
    dataset.survey(settings)?;
    dataset.check(settings)?;
    Ok(dataset)
}

impl Dataset {
    fn new(follows_paths: bool, reading: Reading, checks: Checks, frames: Frames) -> Self {
        Self {
            frames,
            census: Census::default(),
            classes: BTreeSet::new(),
            rejects: Vec::new(),
            checks,
            reading,
            follows_paths,
        }
    }

    fn whole(
        Sources { settings, media, checked, tables, checks: of_files, follows_paths }: Sources,
    ) -> Result<Self> {
        let Tables { tables, read, agreement, mut checks } =
            tables.map_or_else(|| tables::read(&settings, &[]), Ok)?;
        checks.extend(of_files);
        let files = Files { media: &media, checked: &checked, has_media: !media.is_empty() };
        let assembled = assemble(&settings, &Scope::default(), files, tables, &[])?;
        let reading = Reading::new(read.into_iter().map(|(_, table, _)| table), agreement);
        Ok(Self::new(follows_paths, reading, checks, Frames::Whole(Some(assembled.into()))))
    }

    /// Goes through all the frames once.
    fn survey(&mut self, settings: &DatasetSettings) -> Result<()> {
        let (mut strangers, mut groups, mut present) = (Strangers::default(), Vec::new(), BTreeSet::new());
        for scope in self.frames.scopes() {
            let mut shard = self.frames.take(&scope)?;
            shard.frames.check_keys_are_distinct()?;
            self.census.add(&shard.frames, &shard.further_splits, &settings.split);
            self.classes.extend(shard.frames.class_counts().into_keys());
            self.rejects.append(&mut shard.rejects);
            self.checks.append(&mut shard.checks);
            strangers.add(mem::take(&mut shard.strangers));
            groups.push(mem::take(&mut shard.groups));
            present.append(&mut shard.present);
            if let Frames::Whole(whole) = &mut self.frames {
                *whole = Some(shard.into());
            }
        }
        if let Frames::InShards(_) = self.frames {
            self.checks = once_each(mem::take(&mut self.checks));
            self.checks.extend(GroupSample::check(groups.iter()));
        }
        self.checks.extend(strangers.check());
        let names = settings.class_names();
        for class in &settings.classes {
            let is_present = present.iter().any(|other| names.identity(other) == names.identity(class));
            ensure!(
                is_present,
                "`classes` lists `{class}`, but no frame has that label. {}",
                text::suggest(class, &present)
            );
        }
        Ok(())
    }

    fn check(&mut self, settings: &DatasetSettings) -> Result<()> {
        let Self { census: Census { frames: frame_count, .. }, rejects, checks, .. } = self;
        if !settings.is_for_predictions {
            checks.refuse()?;
        }
        if !rejects.is_empty() {
            let count = text::count(rejects.len(), "file");
            let line = |reject: &Reject| format!("\n  {}: {}", reject.path, reject.reason);
            let mut lines: String = rejects.iter().take(REJECTS_SHOWN).map(line).collect();
            if rejects.len() > REJECTS_SHOWN {
                lines += &format!("\n  and {} more", rejects.len() - REJECTS_SHOWN);
            }
            ensure!(*frame_count > 0, "no frame is left, since {count} cannot be read:{lines}");
            if settings.on_bad_frame == OnBadFrame::Fail {
                bail!(
                    "{count} cannot be read:{lines}\nTo go on without them, give --on-bad-frame skip, or on_bad_frame = \"skip\" in a pipeline file"
                );
            }
            let table = if settings.is_for_predictions { "source_files" } else { "rejects" };
            checks.push(Check::block(
                Code::UnmatchedLabels,
                format!("skipped {count} that cannot be read, such as `{}`", rejects[0].path),
                format!("mend or remove those in the table `{table}`"),
            ));
        }
        ensure!(*frame_count > 0, "the dataset has no frames");
        Ok(())
    }
}
