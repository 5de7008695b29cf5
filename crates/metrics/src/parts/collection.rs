//! All the scored frames of an evaluation, as parts of whole videos, and the ways to go through them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};
use endolake_frames::{Checks, Dictionary, MissingLabels, Scored, is_class_column, part_frames};
use endolake_lake::{Key, Scratch};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::overview::Overview;
use super::part::{Contents, Part};
use super::workspace::{Engine, Task, Workspace, side_by_side};
use crate::settings::FOLD;

#[derive(Clone)]
pub struct Parts {
    pub workspace: Arc<Workspace>,
    /// A part may have no rows, and only labels or counts.
    parts: Vec<Part>,
    /// For each part, its counts of videos and of frames.
    sizes: Vec<[usize; 2]>,
    pub overview: Overview,
    /// Those that were raised on the way to these frames.
    pub checks: Checks,
    pub excluded: Vec<Excluded>,
}

/// What the user's choice of frames left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excluded {
    /// As in `not in the split test`.
    pub why: String,
    /// With a score, or with only labels.
    pub videos: usize,
    pub scored_frames: usize,
}

/// A part as the task that made it returns it.
#[derive(Serialize, Deserialize)]
pub struct NewPart {
    part: Part,
    pub overview: Overview,
    pub checks: Checks,
}

/// A change to each part on its own, which can be sent to another machine.
pub trait Change: Clone + Serialize + DeserializeOwned + Send {
    const NAME: &str;
    type Output: Serialize + DeserializeOwned + Send;

    fn apply(&self, contents: Contents) -> Result<(Contents, Self::Output)>;

    fn edits(&self) -> Edits {
        Edits::Nothing
    }
}

/// What a change may do to a part besides adding or removing rows. A column that it leaves alone is not spilled again.
#[derive(Clone, Copy, PartialEq)]
pub enum Edits {
    Nothing,
    LabelsAndAttributes,
    Scores,
}

/// A question to each part on its own, which can be sent to another machine.
pub trait Question: Clone + Serialize + DeserializeOwned + Send {
    const NAME: &str;
    type Answer: Serialize + DeserializeOwned + Send;

    fn ask(&self, scored: &Scored) -> Self::Answer;
}

/// The task of a [`Change`].
#[derive(Serialize, Deserialize)]
pub struct Changing<C>(C, Part);

/// The task of a [`Question`].
#[derive(Serialize, Deserialize)]
pub struct Asking<Q>(Q, Part);

impl<C: Change> Task for Changing<C> {
    const NAME: &str = C::NAME;
    type Output = (NewPart, C::Output);

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        changed(self.1, self.0.edits(), scratch, |contents| self.0.apply(contents))
    }
}

impl<Q: Question> Task for Asking<Q> {
    const NAME: &str = Q::NAME;
    type Output = Q::Answer;

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        Ok(self.0.ask(&self.1.load(scratch)?.0))
    }
}

fn changed<T>(
    part: Part,
    edits: Edits,
    scratch: &Scratch,
    change: impl FnOnce(Contents) -> Result<(Contents, T)>,
) -> Result<(NewPart, T)> {
    let mut shared = part.spilled_columns(|name| {
        edits == Edits::Nothing || (edits == Edits::LabelsAndAttributes && is_class_column(name))
    });
    let contents = part.into_contents(scratch)?;
    let rows = contents.0.len();
    let ((scored, missing), output) = change(contents)?;
    // The frames of videos keep their order, so as many rows as before are the same rows.
    if scored.len() != rows || !scored.still_keys.is_empty() {
        shared.clear();
    }
    Ok((NewPart::sharing((scored, missing), &shared, scratch)?, output))
}

impl NewPart {
    pub fn new(contents: Contents, scratch: &Scratch) -> Result<Self> {
        Self::sharing(contents, &[], scratch)
    }

    fn sharing((mut scored, missing): Contents, shared: &[(String, Key)], scratch: &Scratch) -> Result<Self> {
        let (overview, checks) = (Overview::of(&scored, &missing), mem::take(&mut scored.checks));
        Ok(Self { part: Part::new((scored, missing), shared, scratch)?, overview, checks })
    }

    /// Cuts frames into parts. A label with no score goes with its video, or else into the last part, as the stills do.
    pub fn cut((mut scored, mut missing): Contents, scratch: &Scratch) -> Result<Vec<Self>> {
        let (mut ranges, mut start, mut part_of_video) = (Vec::<Range<usize>>::new(), 0, HashMap::new());
        for (video, rows) in scored.videos() {
            part_of_video.insert(video.to_owned(), ranges.len());
            let boxes = scored.boxes.as_ref().map_or(0, |boxes| boxes.in_rows(start..rows.end).len());
            if rows.end - start + boxes >= part_frames() && rows.end < scored.len() {
                ranges.push(mem::replace(&mut start, rows.end)..rows.end);
            }
        }
        if ranges.is_empty() {
            return Ok(vec![Self::new((scored, missing), scratch)?]);
        }
        ranges.push(start..scored.len());
        let mut labels = vec![Vec::new(); ranges.len()];
        for label in mem::take(&mut missing.labels) {
            let part = label.about.video_id.as_ref().and_then(|video| part_of_video.get(video));
            labels[part.copied().unwrap_or(ranges.len() - 1)].push(label);
        }
        let totals = [&mut scored.unscored.frames, &mut scored.unscored.videos].map(mem::take);
        let (batch, metadata) = scored.into_batch();
        side_by_side(ranges.into_iter().zip(labels).collect(), |(rows, labels)| {
            let mut scored = Scored::from_rows(&batch, &metadata, rows.clone());
            [scored.unscored.frames, scored.unscored.videos] = if rows.start == 0 { totals } else { [0; 2] };
            Self::new((scored, MissingLabels { labels, ..missing.clone() }), scratch)
        })
    }
}

impl Parts {
    pub fn new(workspace: Arc<Workspace>, new_parts: impl IntoIterator<Item = NewPart>) -> Self {
        let empty = Self {
            workspace,
            parts: Vec::new(),
            sizes: Vec::new(),
            overview: Overview::default(),
            checks: Checks::default(),
            excluded: Vec::new(),
        };
        empty.replaced_by(new_parts)
    }

    /// Frames that are in memory already, to be judged on this machine.
    pub fn of(scored: Scored, missing: MissingLabels) -> Result<Self> {
        let workspace = Engine::Local.workspace()?;
        Ok(Self::new(workspace.clone(), NewPart::cut((scored, missing), &workspace.scratch)?))
    }

    /// The frames of several folds as one, each with its fold's name as an attribute.
    pub fn pool(folds: Vec<(String, Self)>, engine: &Engine) -> Result<Self> {
        if let Some(video) = folds
            .iter()
            .flat_map(|(_, fold)| &fold.overview.videos)
            .map(|video| &video.name)
            .duplicates()
            .next()
        {
            bail!(
                "the video `{video}` has frames in several folds, so its lesions would be cut up; make folds of whole videos"
            );
        }
        let (workspace, mut parts, mut stills, mut checks) =
            (engine.workspace()?, Vec::new(), Vec::new(), Checks::default());
        for (name, fold) in folds {
            checks.extend(fold.checks);
            for part in fold.parts {
                let (mut scored, missing) = part.into_contents(&fold.workspace.scratch)?;
                scored.attributes.retain(|(other, _)| other != FOLD);
                scored.attributes.push((FOLD.to_owned(), Dictionary::repeated(name.clone(), scored.len())));
                if !scored.still_keys.is_empty() {
                    let (videos, all) = (scored.video_frames(), scored.len());
                    stills.push(scored.clone().take(&Vec::from_iter(videos..all)));
                    scored = scored.take(&Vec::from_iter(0..videos));
                }
                parts.push(NewPart::new((scored, missing), &workspace.scratch)?);
            }
        }
        let stills = (!stills.is_empty())
            .then(|| NewPart::new((Scored::of_stills(stills), MissingLabels::default()), &workspace.scratch));
        parts.extend(stills.transpose()?);
        Ok(Self { checks, ..Self::new(workspace, parts) })
    }

    fn replaced_by(self, new_parts: impl IntoIterator<Item = NewPart>) -> Self {
        let mut all = Self { parts: Vec::new(), sizes: Vec::new(), overview: Overview::default(), ..self };
        for NewPart { part, overview, checks } in new_parts {
            all.parts.push(part);
            all.sizes.push([overview.videos.len(), overview.frames]);
            all.overview.add(overview);
            all.checks.extend(checks);
        }
        all
    }

    /// The parts that have rows, each with its place among the overview's videos, and its count of stills.
    pub fn with_rows(&self) -> impl Iterator<Item = (&Part, Range<usize>, usize)> {
        let placed = self.parts.iter().zip(&self.sizes).scan(0, |start, (part, [videos, frames])| {
            let videos = mem::replace(start, *start + videos)..*start;
            let video_frames: usize =
                self.overview.videos[videos.clone()].iter().map(|video| video.frames).sum();
            Some((*frames > 0).then(|| (part, videos, frames - video_frames)))
        });
        placed.flatten()
    }

    pub fn change<C: Change>(mut self, change: C) -> Result<(Self, Vec<C::Output>)> {
        let tasks = self.parts.drain(..).map(|part| Changing(change.clone(), part)).collect();
        let (parts, outputs): (Vec<_>, _) = self.workspace.run(tasks)?.into_iter().unzip();
        Ok((self.replaced_by(parts), outputs))
    }

    /// For a change that needs what only this machine has.
    pub fn change_here(
        mut self,
        edits: Edits,
        change: impl Fn(Contents) -> Result<Contents> + Sync,
    ) -> Result<Self> {
        let changed = side_by_side(mem::take(&mut self.parts), |part| {
            changed(part, edits, &self.workspace.scratch, |contents| Ok((change(contents)?, ())))
        })?;
        Ok(self.replaced_by(changed.into_iter().map(|(part, ())| part)))
    }

    pub fn ask<Q: Question>(&self, question: Q) -> Result<Vec<Q::Answer>> {
        self.workspace
            .run(self.with_rows().map(|(part, ..)| Asking(question.clone(), part.clone())).collect())
    }

    /// Reads each part that has rows, on this machine.
    pub fn visit<T: Send>(&self, read: impl Fn(&Scored) -> Result<T> + Sync) -> Result<Vec<T>> {
        side_by_side(self.with_rows().collect(), |(part, ..)| read(&part.load(&self.workspace.scratch)?.0))
    }

    /// Reads the parts of two sides whose parts hold the same videos. Unless `wants_classes`, scores by class may be missing.
    pub fn visit_pairs<T: Send>(
        sides: [&Self; 2],
        wants_classes: bool,
        read: impl Fn([&Scored; 2]) -> T + Sync,
    ) -> Result<Vec<T>> {
        side_by_side((0..sides[0].parts.len()).collect(), |index| {
            let [first, second] = sides.map(|side| side.load(index, wants_classes));
            Ok(read([&first?.0, &second?.0]))
        })
    }

    /// Changes the rows or labels of each part, given the keys and labels of the other side's part with the same videos.
    pub fn change_beside(
        mut self,
        other: &Self,
        change: impl Fn(Scored, &Scored) -> Result<Scored> + Sync,
    ) -> Result<Self> {
        let parts = self.parts.drain(..).enumerate().collect_vec();
        let changed = side_by_side(parts, |(index, part)| {
            changed(part, Edits::LabelsAndAttributes, &self.workspace.scratch, |(scored, missing)| {
                Ok(((change(scored, &other.load(index, false)?.0)?, missing), ()))
            })
        })?;
        Ok(self.replaced_by(changed.into_iter().map(|(part, ())| part)))
    }

    fn load(&self, index: usize, wants_classes: bool) -> Result<Cow<'_, Contents>> {
        let (part, scratch) = (&self.parts[index], &self.workspace.scratch);
        if wants_classes { part.load(scratch) } else { part.load_keys(scratch) }
    }
}
