//! From a user's files of predictions to parts of whole videos. A cluster's executors read the files themselves where they can.

use std::sync::Arc;
use std::thread;

use anyhow::Result;
use endolake_frames::{Checks, ClassRoles, Reading, part_frames};
use endolake_ingest::shards::{Listing, Shard, ShardNotes};
use endolake_ingest::{PredictionInput, in_full, read_predictions};
use endolake_io::Location;
use endolake_lake::Scratch;
use endolake_metrics::parts::{NewPart, Task, Workspace};
use endolake_metrics::{Engine, Parts, Settings, UnscoredLesions, plan_ahead};
use serde::{Deserialize, Serialize};

/// What every task that reads needs to know.
#[derive(Clone, Serialize, Deserialize)]
struct Request {
    #[serde(with = "in_full")]
    input: PredictionInput,
    normal: Vec<String>,
    lesion: Vec<String>,
    is_multi_label: bool,
}

/// Of `settings`, only the classes' roles and `unscored` bear on the result.
pub fn read_parts(input: &PredictionInput, settings: &Settings, engine: &Engine) -> Result<(Parts, Reading)> {
    let takes_unscored_as_silent = settings.unscored == Some(UnscoredLesions::Missed);
    let (workspace, input) =
        (engine.workspace()?, &PredictionInput { takes_unscored_as_silent, ..input.clone() });
    let mut request = Request {
        input: input.clone(),
        normal: settings.normal.clone(),
        lesion: settings.lesion.clone(),
        is_multi_label: settings.multi_label,
    };
    let mut large = Listing::of(input).filter(|listing| listing.is_large(part_frames()));
    let is_in_bucket = input.files.iter().chain(&input.labels).all(Location::is_in_bucket);
    let mut is_remote = workspace.is_remote() && is_in_bucket;
    if workspace.is_remote() && !is_in_bucket && large.is_some() {
        let mut shared = input.clone();
        shared
            .files
            .iter_mut()
            .chain(&mut shared.labels)
            .try_for_each(|file| file.absolute().map(|absolute| *file = absolute))?;
        let listing = Listing::of(&shared);
        is_remote = listing.is_some() && workspace.run_one(ListFiles(shared.clone()))? == listing;
        if is_remote {
            (request.input, large) = (shared, listing);
        } else {
            tracing::info!(
                "This machine reads the files, since the executors do not have them by the same paths."
            );
        }
    }
    let reader = Reader { workspace, request, is_remote };
    if let Some(listing) = large {
        // A change also explains an error, so it is reported first.
        let read = thread::scope(|scope| {
            if !reader.workspace.is_remote() {
                scope.spawn(|| plan_ahead(settings));
            }
            reader.read_in_shards(&listing)
        });
        listing.check_unchanged(&reader.request.input)?;
        if let Some(read) = read? {
            return Ok(read);
        }
        tracing::info!(
            "The files are read whole, since a few videos at a time would not settle how to read them."
        );
    }
    let (parts, reading) = reader.run(vec![ReadWhole(reader.request.clone())])?.remove(0);
    Ok((Parts::new(reader.workspace, parts), reading))
}

struct Reader {
    workspace: Arc<Workspace>,
    request: Request,
    /// Whether the executors of a cluster have the files.
    is_remote: bool,
}

impl Reader {
    fn run<T: Task>(&self, tasks: Vec<T>) -> Result<Vec<T::Output>> {
        if self.is_remote { self.workspace.run(tasks) } else { self.workspace.run_here(tasks) }
    }

    /// `None` if the files have to be read whole.
    fn read_in_shards(&self, listing: &Listing) -> Result<Option<(Parts, Reading)>> {
        let plan =
            PlanShards { request: self.request.clone(), listing: listing.clone(), frames: part_frames() };
        let Some((shards, checks)) = self.run(vec![plan])?.remove(0) else { return Ok(None) };
        let read = self.run(shards.into_iter().map(|shard| ReadShard(self.request.clone(), shard)).collect());
        let is_in_doubt =
            read.as_ref().map_or(true, |read| read.iter().flatten().any(|(_, notes)| notes.is_in_doubt()));
        if is_in_doubt && listing.can_be_read_whole() {
            return Ok(None);
        }
        let Some((parts, notes)) = read?.into_iter().collect::<Option<(Vec<_>, Vec<_>)>>() else {
            return Ok(None);
        };
        Ok(ShardNotes::join(notes, checks, &self.request.input, self.request.roles())?.map(
            |(reading, checks)| {
                tracing::info!("The files were read in {} groups of whole videos.", parts.len());
                let mut parts = Parts::new(self.workspace.clone(), parts);
                parts.checks = checks;
                (parts, reading)
            },
        ))
    }
}

impl Request {
    fn roles(&self) -> ClassRoles<'_> {
        ClassRoles { normal: &self.normal, lesion: &self.lesion }
    }
}

/// Tells whether an executor sees the files that the client does.
#[derive(Serialize, Deserialize)]
pub struct ListFiles(#[serde(with = "in_full")] PredictionInput);

impl Task for ListFiles {
    const NAME: &str = "Listing the files";
    type Output = Option<Listing>;

    fn run(self, _: &Scratch) -> Result<Self::Output> {
        Ok(Listing::of(&self.0))
    }
}

#[derive(Serialize, Deserialize)]
pub struct PlanShards {
    request: Request,
    listing: Listing,
    frames: usize,
}

impl Task for PlanShards {
    const NAME: &str = "Finding the videos in the files";
    type Output = Option<(Vec<Shard>, Checks)>;

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        self.listing.shards(&self.request.input, self.frames, scratch)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadShard(Request, Shard);

impl Task for ReadShard {
    const NAME: &str = "Reading the videos";
    type Output = Option<(NewPart, ShardNotes)>;

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        let read = self.1.read(&self.0.input, self.0.roles(), self.0.is_multi_label, scratch)?;
        read.map(|(contents, notes)| Ok((NewPart::new(contents, scratch)?, notes))).transpose()
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReadWhole(Request);

impl Task for ReadWhole {
    const NAME: &str = "Reading the files";
    type Output = (Vec<NewPart>, Reading);

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        let (contents, reading) = read_predictions(&self.0.input, self.0.roles(), self.0.is_multi_label)?;
        Ok((NewPart::cut(contents, scratch)?, reading))
    }
}
