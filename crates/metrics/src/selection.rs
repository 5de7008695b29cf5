//! Which frames are judged: one split, and perhaps only some videos.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{MissingLabel, MissingLabels, SPLIT, Scored, TEST, split_name};
use endolake_io::encoding::into_text;
use endolake_io::file_types::{VIDEOS, has_extension};
use endolake_io::{Location, text};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::checks;
use crate::parts::{Change, Contents, Excluded, Parts};

/// In place of a split's name.
pub const EVERY_SPLIT: &str = "all";
const LARGEST_LIST_BYTES: u64 = 64 << 20;
const LIST_HEADERS: [&str; 2] = ["video", "videoid"];

#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// The split to take, or `all` [default: `test` to judge and `validation` to fit, where the frames have splits]
    #[arg(long)]
    pub split: Option<String>,
    /// Take only these videos: a name, or a file with one name a line. May be repeated
    #[arg(long, value_name = "NAME|FILE")]
    pub only_videos: Vec<String>,
}

impl Selection {
    /// Its keys in a pipeline file.
    pub const KEYS: [&str; 2] = ["split", "only_videos"];

    /// Puts the names in each file of `only_videos` in the file's place. Paths start at `folder`.
    pub fn read_lists(&mut self, folder: &Location) -> Result<()> {
        for item in std::mem::take(&mut self.only_videos) {
            let mut file = Location::parse(&item);
            file.resolve(folder);
            let is_list =
                !matches!(&file, Location::Local(path) if !path.is_file()) && !has_extension(&item, VIDEOS);
            if !is_list {
                self.only_videos.push(item);
                continue;
            }
            let list =
                into_text(file.read(LARGEST_LIST_BYTES)?).with_context(|| format!("cannot read {file}"))?;
            let mut names = list
                .split(['\r', '\n'])
                .map(|line| line.trim().trim_matches('"'))
                .filter(|name| !name.is_empty())
                .peekable();
            names.next_if(|first| LIST_HEADERS.contains(&&*text::simplified(first)));
            ensure!(names.peek().is_some(), "{file} names no video");
            self.only_videos.extend(names.map(str::to_owned));
        }
        Ok(())
    }

    /// The one of `splits` to take, or `None` for every frame. `usual` is taken unless another is named.
    pub fn split_among(&self, splits: &BTreeSet<&str>, usual: &str) -> Result<Option<String>> {
        let Some(split) = self.split.as_deref().map(split_name) else {
            ensure!(
                splits.contains(usual) || !splits.contains(TEST),
                "the frames have the split `{TEST}`, and none named `{usual}`; choose one of {} with --split, or give --split {EVERY_SPLIT}",
                text::list(splits)
            );
            return Ok(splits.contains(usual).then(|| usual.to_owned()));
        };
        match &*split {
            name if splits.contains(name) => Ok(Some(split)),
            EVERY_SPLIT => Ok(None),
            _ => bail!("there is no split `{split}`. {}", text::suggest(&split, splits)),
        }
    }

    /// Keeps the chosen frames and labels.
    pub fn apply(&self, mut parts: Parts, usual_split: &str) -> Result<Parts> {
        let splits = parts.overview.sources_by_split.keys().map(String::as_str).collect();
        if let Some(split) = self.split_among(&splits, usual_split)? {
            let leak = checks::shared_with_learning(&parts.overview, &split).filter(|_| usual_split == TEST);
            let (frames, outputs) = (parts.overview.frames, parts.change(KeepSplit(split.clone()))?);
            let (unsplit, videos): (Vec<_>, Vec<_>) = outputs.1.into_iter().unzip();
            parts = outputs.0;
            parts.exclude(format!("not in the split `{split}`"), videos.into_iter().sum(), frames);
            ensure!(
                parts.overview.frames > 0,
                "no frame of the split `{split}` has a score; choose another with --split, or give --split {EVERY_SPLIT}"
            );
            if let unsplit @ 1.. = unsplit.into_iter().sum() {
                let frames = text::count(unsplit, "labelled frame");
                parts
                    .checks
                    .note(format!("no split is given for {frames}, which the split `{split}` leaves out"));
            }
            parts.checks.extend(leak);
        }
        self.keep_videos(parts)
    }

    pub fn keep_videos(&self, parts: Parts) -> Result<Parts> {
        if self.only_videos.is_empty() {
            return Ok(parts);
        }
        let frames = parts.overview.frames;
        let (mut parts, known) = parts.change(KeepVideos(self.only_videos.iter().cloned().collect()))?;
        let known: BTreeSet<String> = known.into_iter().flatten().collect();
        if let Some(name) = self.only_videos.iter().find(|name| !known.contains(name.as_str())) {
            bail!(
                "`only_videos` has `{name}`, which is no file, and no video of the frames that are taken. {}",
                text::suggest(name, &known)
            );
        }
        ensure!(parts.overview.frames > 0, "none of `only_videos` has a score");
        parts.exclude(
            "not among `only_videos`".to_owned(),
            known.len() - self.only_videos.iter().unique().count(),
            frames,
        );
        Ok(parts)
    }
}

impl Parts {
    fn exclude(&mut self, why: String, videos: usize, frames_before: usize) {
        let scored_frames = frames_before - self.overview.frames;
        self.excluded.extend((videos + scored_frames > 0).then_some(Excluded { why, videos, scored_frames }));
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeepVideos(HashSet<String>);

impl Change for KeepVideos {
    const NAME: &str = "Choosing the videos";
    /// The videos that the part had, with a score or with only labels.
    type Output = BTreeSet<String>;

    fn apply(&self, (scored, mut missing): Contents) -> Result<(Contents, Self::Output)> {
        let known = known_videos(&scored, &missing);
        let is_wanted = |video: Option<&str>| video.is_some_and(|video| self.0.contains(video));
        missing.labels.retain(|label| is_wanted(video_of(label)));
        let rows = (0..scored.len()).filter(|&row| is_wanted(scored.source_video(row))).collect_vec();
        Ok(((scored.take(&rows), missing), known))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeepSplit(String);

impl Change for KeepSplit {
    const NAME: &str = "Choosing the split";
    /// The labelled frames that are left out because they have no split, and the videos that are left out whole.
    type Output = (usize, usize);

    fn apply(&self, (scored, mut missing): Contents) -> Result<(Contents, Self::Output)> {
        let before = known_videos(&scored, &missing).len();
        let (scored, unsplit) = keep_split(scored, &mut missing, &self.0);
        let gone = before - known_videos(&scored, &missing).len();
        Ok(((scored, missing), (unsplit, gone)))
    }
}

fn known_videos(scored: &Scored, missing: &MissingLabels) -> BTreeSet<String> {
    let of_stills = (scored.video_frames()..scored.len()).filter_map(|row| scored.source_video(row));
    let of_rows = scored.videos().map(|(video, _)| video).chain(of_stills);
    of_rows.chain(missing.labels.iter().filter_map(video_of)).dedup().map(str::to_owned).collect()
}

fn video_of(label: &MissingLabel) -> Option<&str> {
    label.about.video_id.as_deref().or(label.attribute("video_id"))
}

/// A frame or a label with no split of its own goes with its video.
fn keep_split(scored: Scored, missing: &mut MissingLabels, split: &str) -> (Scored, usize) {
    let is_chosen = |splits: &str| splits.split('+').any(|other| other == split);
    let (codes, chosen) = match scored.attribute(SPLIT) {
        Some(column) => {
            (column.codes(), column.values().iter().map(|splits| is_chosen(splits)).collect_vec())
        }
        None => (&[][..], Vec::new()),
    };
    let of_row = |row: usize| chosen.get(*codes.get(row)? as usize).copied();
    let (mut inside, mut outside) = (HashSet::new(), HashSet::new());
    let of_rows = scored
        .videos()
        .flat_map(|(video, rows)| rows.filter_map(of_row).dedup().map(move |is_in| (video, is_in)));
    let of_labels = missing
        .labels
        .iter()
        .filter_map(|label| Some((label.about.video_id.as_deref()?, is_chosen(label.attribute(SPLIT)?))));
    for (video, is_in) in of_rows.chain(of_labels).dedup() {
        if is_in { &mut inside } else { &mut outside }.insert(video.to_owned());
    }

    // A label of which no split is known stays, since it may be of this one.
    let may_be_inside = |video: &String| inside.contains(video) || !outside.contains(video);
    missing.labels.retain(|label| {
        label
            .attribute(SPLIT)
            .map_or_else(|| label.about.video_id.as_ref().is_none_or(may_be_inside), is_chosen)
    });
    // The frames of a video that other splits share are not this split's to miss.
    missing.class_of_the_rest.retain(|video, _| !outside.contains(video));

    let is_kept = |row: &usize| {
        of_row(*row).unwrap_or_else(|| scored.video.get(*row).is_some_and(|video| inside.contains(video)))
    };
    let (rows, others): (Vec<_>, Vec<_>) = (0..scored.len()).partition(is_kept);
    let unsplit =
        others.iter().filter(|&&row| of_row(row).is_none() && scored.labels.get(row).is_some()).count();
    (if others.is_empty() { scored } else { scored.take(&rows) }, unsplit)
}
