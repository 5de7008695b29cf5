//! Hashes and checks each file once. What is known is reused while a file's size and version are unchanged.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use endolake_frames::kind;
use endolake_io::hash::{hash_bytes, sha256};
use endolake_io::progress::Progress;
use endolake_io::runtime::with_many_requests;
use endolake_io::video::{self, Survey};
use endolake_io::{PinnedFile, Stamp, describe_error};
use endolake_lake::{Lake, Recipe};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Media;

const TABLE: &str = "source_files";
const LOGIC: &str = "3";

/// A row of `source_files`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceFile {
    source: String,
    source_member: Option<String>,
    bytes: u64,
    version: String,
    pub content_hash: Option<String>,
    pub frames: Option<i64>,
    pub problem: Option<String>,
    ffmpeg: Option<String>,
    gaps: Option<String>,
    pub remark: Option<String>,
}

/// One result for each of `media`. With a lake, results are kept there under the dataset's name.
pub fn inspect(media: &[Media], lake: Option<(&Lake, &str)>, recheck: bool) -> Result<Vec<SourceFile>> {
    let remembering = lake.filter(|_| !media.is_empty() && !recheck);
    let known = remembering.map_or(Ok(Vec::new()), |(lake, name)| known_files(lake, name))?;
    let known: HashMap<_, _> = known.iter().map(|file| (file.identity(), file)).collect();
    let mut files: Vec<SourceFile> = media.iter().map(SourceFile::new).collect();
    let mut pending = Vec::new();
    for (file, media) in files.iter_mut().zip(media) {
        // A video's problem may lie with the ffmpeg of that day, so it has none recorded.
        match known.get(&file.identity()).filter(|known| !media.is_video || known.ffmpeg.is_some()) {
            Some(known) => *file = SourceFile::clone(known),
            None => pending.push((file, media)),
        }
    }

    let (videos, images): (Vec<_>, Vec<_>) = pending.into_iter().partition(|(_, media)| media.is_video);
    for (pending, label, unit) in
        [(images, "checking images", "images"), (videos, "checking videos", "videos")]
    {
        let progress = Progress::new(label, pending.len() as u64, unit);
        let is_remote = pending.first().is_some_and(|(_, media)| !media.is_video && media.source.is_remote());
        let inspected =
            pending.into_par_iter().map(|(file, media)| file.inspect(media).map(|()| progress.advance(1)));
        with_many_requests(is_remote, || inspected.collect::<Result<()>>())?;
    }

    if let Some((lake, name)) = lake.filter(|_| !files.is_empty()) {
        let recipe = Recipe::new(kind::LISTING, LOGIC).input("files", sha256(serde_json::to_vec(&files)?));
        lake.set_name(name, &lake.build(recipe, |draft| draft.write_rows(TABLE, &files))?.artifact)?;
    }
    Ok(files)
}

/// What is known under this name, or else under that of another release or grid point of the same dataset.
fn known_files(lake: &Lake, name: &str) -> Result<Vec<SourceFile>> {
    let mut listing = lake.latest(kind::LISTING, name)?;
    if let (None, Some((dataset, _))) = (&listing, name.split_once(',')) {
        let others = lake.current(kind::LISTING)?.into_iter();
        let others = others.filter(|other| other.name.split(',').next() == Some(dataset));
        let newest = others.max_by(|a, b| a.named_at.cmp(&b.named_at));
        listing = newest.map_or(Ok(None), |newest| lake.stored(&newest.artifact))?;
    }
    listing
        .filter(|listing| listing.recipe.logic == LOGIC)
        .map_or(Ok(Vec::new()), |listing| lake.read_rows(&listing, TABLE))
}

impl SourceFile {
    fn new(media: &Media) -> Self {
        Self {
            source: media.source.location.to_string(),
            source_member: media.source.member.clone(),
            bytes: media.stamp.size,
            version: media.stamp.version.clone(),
            ..Self::default()
        }
    }

    fn identity(&self) -> (String, Option<String>, u64, String) {
        (self.source.clone(), self.source_member.clone(), self.bytes, self.version.clone())
    }

    /// Bad content is the file's problem. Failing to fetch it is an error, since the next attempt may succeed.
    fn inspect(&mut self, media: &Media) -> Result<()> {
        let usable = || {
            if media.stamp == Stamp::default() { bail!("the file is missing") } else { media.check_size() }
        };
        let checked = match usable() {
            Err(problem) => Err(problem),
            Ok(()) if media.is_video => {
                let (ffmpeg, file) = (video::ffmpeg_version()?, PinnedFile::new(media.source.file()?));
                let cannot_read = || format!("cannot read {}", media.source);
                let (hash, survey) =
                    (video::hash_file(&file).with_context(cannot_read)?, video::survey(&file));
                file.check().with_context(cannot_read)?;
                survey.map(|Survey { frames, gaps, remark }| {
                    self.gaps = (!gaps.is_empty()).then(|| serde_json::json!(gaps).to_string());
                    (self.frames, self.ffmpeg, self.remark) = (Some(frames), Some(ffmpeg), remark);
                    hash
                })
            }
            Ok(()) => {
                let bytes = media.source.read()?;
                endolake_image::decode(&bytes).map(|_| hash_bytes(&bytes))
            }
        };
        match checked {
            Ok(hash) => self.content_hash = Some(hash),
            Err(problem) => self.problem = Some(describe_error(&problem)),
        }
        Ok(())
    }

    /// For each run of dropped frames, the index of the frame before it and its length.
    pub fn gaps(&self) -> Result<Vec<[i64; 2]>> {
        Ok(self.gaps.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }
}
