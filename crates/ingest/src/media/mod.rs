//! Finds images and videos in folders, buckets and archives.

pub mod listing;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use endolake_frames::{Check, Checks, Code, usual_split};
use endolake_io::archive::Reuse;
use endolake_io::file_types::{ARCHIVES, IMAGES, METADATA, OTHER_IMAGES, VIDEOS, has_extension};
use endolake_io::{Entry, Location, Stamp, archive, limits, text};

use crate::meaning::class_names::composed;
use crate::settings::DatasetSettings;

/// An image or a video.
#[derive(Clone)]
pub struct Media {
    /// From the folder or archive that the user named.
    pub path: String,
    /// How many of the path's first folders are shared by all the images found with it.
    pub shared_folders: usize,
    pub is_video: bool,
    pub source: Source,
    pub stamp: Stamp,
}

/// A file, or a member of an archive.
#[derive(Clone)]
pub struct Source {
    pub location: Location,
    pub member: Option<String>,
}

impl Source {
    /// Whether reading it is a request. An archive is read from the cache.
    pub fn is_remote(&self) -> bool {
        self.location.is_in_bucket() && self.member.is_none()
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        match &self.member {
            Some(member) => archive::open(&self.location)?.read(member),
            None => self.location.read(limits::IMAGE_BYTES),
        }
    }

    /// A file on disk, for ffmpeg.
    pub fn file(&self) -> Result<PathBuf> {
        match &self.member {
            Some(member) => archive::open(&self.location)?.file(member),
            None => self.location.local_copy(),
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.member {
            Some(member) => write!(out, "{member} in {}", self.location),
            None => self.location.fmt(out),
        }
    }
}

#[derive(Default)]
pub struct Found {
    pub media: Vec<Media>,
    /// A `metadata.csv` that lies with the files.
    pub metadata: Vec<Location>,
    pub checks: Checks,
    recheck: bool,
}

pub fn find(settings: &DatasetSettings) -> Result<Found> {
    let mut roots: Vec<&Location> = Vec::new();
    for root in settings.images.iter().chain(&settings.videos) {
        if !roots.contains(&root) {
            roots.push(root);
        }
    }
    let mut found = Found { recheck: settings.recheck, ..Found::default() };
    for root in &roots {
        let (wants_images, wants_videos) = (settings.images.contains(root), settings.videos.contains(root));
        let mut media = found.add_root(root, wants_images, roots.len() > 1)?;
        media.retain(|media| if media.is_video { wants_videos } else { wants_images });
        let wanted = [(wants_images, "JPEG or PNG image"), (wants_videos, "video")];
        let wanted: Vec<&str> =
            wanted.iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, kind)| *kind).collect();
        ensure!(!media.is_empty(), "{root} holds no {}", wanted.join(" or "));
        let shared = shared_folders(&media);
        media.iter_mut().for_each(|media| media.shared_folders = shared);
        found.media.append(&mut media);
    }
    Ok(found)
}

impl Found {
    /// With several roots, a folder's own name starts its paths: it may be a class or a split.
    fn add_root(&mut self, root: &Location, wants_images: bool, has_siblings: bool) -> Result<Vec<Media>> {
        let name = root.file_name();
        let Some(entries) = root.list()? else {
            let location = root.without_secrets()?;
            let entry = Entry { path: name.clone(), stamp: location.stamp()?, location };
            if has_extension(&name, IMAGES)
                || !(has_extension(&name, ARCHIVES) || wants_images)
                || has_extension(&name, VIDEOS)
            {
                return Ok(vec![Media::of_file(entry, !has_extension(&name, IMAGES))]);
            }
            let mut media = self.add_archive(&entry)?;
            // What an archive wraps around its class folders is not part of their paths.
            let wrappers = shared_folders(&media);
            let has_classes =
                media.iter().any(|media| !media.is_video && media.path.matches('/').count() > wrappers);
            for media in media.iter_mut().filter(|media| !media.is_video) {
                let folders = media.path.split('/').take(wrappers.saturating_sub(usize::from(!has_classes)));
                let start: usize =
                    folders.take_while(|name| usual_split(name).is_none()).map(|name| name.len() + 1).sum();
                media.path.drain(..start);
            }
            return Ok(media);
        };

        let (mut media, mut unread) = (Vec::new(), BTreeSet::new());
        for mut entry in entries {
            if entry.path.eq_ignore_ascii_case(METADATA) {
                self.metadata.push(entry.location.clone());
            }
            if has_siblings {
                entry.path = format!("{name}/{}", entry.path);
            }
            if has_extension(&entry.path, ARCHIVES) {
                media.extend(self.add_archive(&entry)?);
            } else if has_extension(&entry.path, IMAGES) || has_extension(&entry.path, VIDEOS) {
                let is_video = has_extension(&entry.path, VIDEOS);
                media.push(Media::of_file(entry, is_video));
            } else if wants_images && has_extension(&entry.path, OTHER_IMAGES) {
                unread.insert(entry.path);
            }
        }
        self.warn_of_unread(root, &unread);
        Ok(media)
    }

    fn add_archive(&mut self, entry: &Entry) -> Result<Vec<Media>> {
        let reuse = if self.recheck { Reuse::Nothing } else { Reuse::Unpacked };
        let archive = archive::open_current(&entry.location, reuse)?;
        let folder = entry.path.rfind('/').map_or("", |slash| &entry.path[..=slash]);
        let (mut media, mut unread) = (Vec::new(), BTreeSet::new());
        for (name, member) in &archive.members {
            if has_extension(name, OTHER_IMAGES) {
                unread.insert(name.clone());
            } else if member.path.to_lowercase().ends_with(METADATA) {
                self.metadata.push(Location::Local(archive.file(name)?));
            } else {
                media.push(Media {
                    path: composed(&format!("{folder}{}", member.path)).into_owned(),
                    shared_folders: 0,
                    is_video: has_extension(name, VIDEOS),
                    source: Source { location: entry.location.clone(), member: Some(name.clone()) },
                    stamp: entry.stamp.clone(),
                });
            }
        }
        self.warn_of_unread(&entry.location, &unread);
        Ok(media)
    }

    fn warn_of_unread(&mut self, root: &Location, unread: &BTreeSet<String>) {
        if let Some(example) = unread.first() {
            let count = text::count(unread.len(), "image");
            self.checks.push(Check::block(
                Code::UnmatchedLabels,
                format!("{root}: {count} left out for being neither JPEG nor PNG, such as `{example}`"),
                "convert them, or move them away",
            ));
        }
    }
}

impl Media {
    pub fn of_file(entry: Entry, is_video: bool) -> Self {
        let source = Source { location: entry.location, member: None };
        Self {
            path: composed(&entry.path).into_owned(),
            shared_folders: 0,
            is_video,
            source,
            stamp: entry.stamp,
        }
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.path.split('/').take(self.path.matches('/').count())
    }

    fn check_size(&self) -> Result<()> {
        let is_whole_image = !self.is_video && self.source.member.is_none();
        Ok(limits::check_size(if is_whole_image { self.stamp.size } else { 0 }, limits::IMAGE_BYTES)?)
    }
}

fn shared_folders(media: &[Media]) -> usize {
    let images = || media.iter().filter(|media| !media.is_video);
    let Some(first) = images().next() else { return 0 };
    let shared = |other: &Media| first.folders().zip(other.folders()).take_while(|(a, b)| a == b).count();
    images().map(shared).min().unwrap_or(0)
}
