//! Sets each judged frame beside a sample of the labelled ones, for its `feature_cluster` and `similar_lesion_share`.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use endolake_frames::{ClassRoles, Descriptor, Descriptors, Frame, kind};
use endolake_ingest::video_of;
use endolake_io::hash::{sha256, short_hash};
use endolake_lake::{Artifact, Key, Lake, Recipe, Scratch, SharedDraft, StoredFile};
use endolake_metrics::parts::Task;
use endolake_metrics::{Engine, SIMILAR_FRAMES, TABLES};
use endolake_ood::{Bank, Matrix};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::rows;
use crate::infer::{Neighbourhoods, ROWS_OF_A_BLOCK};

const LOGIC: &str = "1";
/// Up to half of them are lesions, which a plain sample of whole videos would hardly hold.
const SAMPLE_FRAMES: usize = 4096;
pub const CLUSTERS: usize = 16;
const FEWEST_CLUSTERED_FRAMES: usize = 200;

/// The frames to describe, as an executor finds them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    pub lake: String,
    pub dataset: String,
    pub predictions: String,
    pub split: Option<String>,
    pub normal: Vec<String>,
    pub lesion: Vec<String>,
    /// The number of the first cluster.
    pub first_cluster: usize,
}

impl Subject {
    /// The result outlasts a new head, fit or alert rule, since it reads only features and labels.
    pub fn describe(self, lake: &Lake, predictions: &Artifact, engine: &Engine) -> Result<Neighbourhoods> {
        let Self { dataset, split, normal, lesion, first_cluster, .. } = &self;
        let recipe = Recipe::new(kind::NEIGHBOURS, LOGIC)
            .input("dataset", dataset)
            .input("features", sha256(predictions.files_of("features").map(|file| &file.sha256).join("")))
            .settings(
                &json!({"split": split, "normal": normal, "lesion": lesion, "first_cluster": first_cluster}),
            )?;
        let built = lake.build(recipe, |draft| {
            let workspace = engine.workspace()?;
            let (sample, blocks) = workspace.run_one(DrawSample(self.clone()))?;
            let task = |(number, frames)| DescribeBlock {
                subject: self.clone(),
                sample: sample.clone(),
                number,
                frames,
                draft: draft.share(),
            };
            let files = workspace.run((0..).zip(blocks).map(task).collect())?;
            draft.adopt(files.concat());
            Ok(())
        })?;
        Ok(Neighbourhoods(built.artifact))
    }

    fn open(&self) -> Result<(Lake, Artifact, Artifact)> {
        let lake = Lake::open(&self.lake, &TABLES)?;
        let (dataset, predictions) = (lake.artifact(&self.dataset)?, lake.artifact(&self.predictions)?);
        Ok((lake, dataset, predictions))
    }
}

/// Some of the labelled frames of every split, in an order that is as good as random.
#[derive(Serialize, Deserialize)]
struct Sample {
    features: Vec<Vec<f32>>,
    is_lesion: Vec<bool>,
    sources: Vec<u64>,
    /// Those of the clusters, one after another. Empty if there are too few frames.
    centres: Vec<f32>,
}

/// Stands for the patient, else the video, else the still. Its frames share their labels' faults, so they do not vouch
/// for each other.
fn source_of(frame: &Frame) -> u64 {
    short_hash(frame.patient_id.as_deref().or(video_of(frame)).unwrap_or(&frame.frame_key))
}

#[derive(Serialize, Deserialize)]
pub struct DrawSample(Subject);

impl Task for DrawSample {
    const NAME: &str = "Drawing a sample of the features";
    /// The sample, and where each block lies in the table `frames`.
    type Output = (Key, Vec<Range<u64>>);

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        let (lake, dataset, predictions) = self.0.open()?;
        let roles = ClassRoles { normal: &self.0.normal, lesion: &self.0.lesion };
        // The normal frames and the lesion frames with the lowest hashes, each with its row of features and its source.
        let (mut drawn, mut starts, mut row, mut end) = ([const { BTreeMap::new() }; 2], Vec::new(), 0, 0);
        for frame in lake.rows::<Frame>(&dataset, "frames") {
            let frame = frame?;
            end += 1;
            if !frame.has_pixels() {
                continue;
            }
            starts.extend((row % ROWS_OF_A_BLOCK == 0).then_some(end - 1));
            if !frame.labels.is_empty() {
                let alike = &mut drawn[usize::from(roles.has_lesion(&frame.labels))];
                alike.insert(short_hash(&frame.frame_key), (row, source_of(&frame)));
                (alike.len() > SAMPLE_FRAMES).then(|| alike.pop_last());
            }
            row += 1;
        }
        let [normal, lesion] = [false, true].map(|is_lesion| {
            let room = SAMPLE_FRAMES - drawn[usize::from(!is_lesion)].len().min(SAMPLE_FRAMES / 2);
            drawn[usize::from(is_lesion)]
                .iter()
                .take(room)
                .map(move |(_, &(row, source))| (row, source, is_lesion))
        });
        let (rows, sources, is_lesion): (Vec<_>, _, _) = normal.interleave(lesion).collect();
        let features = rows::read(&lake, &predictions, &rows)?;
        let mut centres = Vec::new();
        if features.len() >= FEWEST_CLUSTERED_FRAMES {
            centres = Bank::new(&Matrix::new(features.concat(), features[0].len())?)
                .centres(CLUSTERS)
                .values()
                .to_vec();
        }
        let key = Key::random();
        scratch.put_value(&key, &Sample { features, is_lesion, sources, centres })?;
        Ok((key, starts.into_iter().chain([end]).tuple_windows().map(|(start, end)| start..end).collect()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct DescribeBlock {
    subject: Subject,
    sample: Key,
    number: u64,
    frames: Range<u64>,
    draft: SharedDraft,
}

impl Task for DescribeBlock {
    const NAME: &str = "Finding similar frames";
    type Output = Vec<StoredFile>;

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        let ((lake, dataset, predictions), Subject { split, first_cluster, .. }) =
            (self.subject.open()?, &self.subject);
        let (sample, first_row) = (scratch.get_value::<Sample>(&self.sample)?, self.number * ROWS_OF_A_BLOCK);
        // The rows to describe, and the source of each that has a label.
        let (mut wanted, mut sources, mut length) = (Vec::new(), Vec::new(), 0);
        for frame in
            lake.rows_in::<Frame>(&dataset, "frames", self.frames.clone()).filter_ok(Frame::has_pixels)
        {
            let frame = frame?;
            if split.is_none() || frame.split == *split {
                wanted.push(first_row + length as u64);
                sources.push((!frame.labels.is_empty()).then(|| source_of(&frame)));
            }
            length += 1;
        }
        let [mut clusters, mut shares] = [(); 2].map(|()| vec![f32::NAN; length]);
        if let Some(width) = sample.features.first().map(Vec::len) {
            let bank = Bank::new(&Matrix::new(sample.features.concat(), width)?);
            let centres = Some(Matrix::new(sample.centres, width)?).filter(|centres| !centres.is_empty());
            let centres = centres.as_ref().map(Bank::new);
            rows::for_each_batch(&lake, &predictions, &wanted, |first, features| {
                let place = |query: usize| (wanted[first + query] - first_row) as usize;
                for (query, cluster) in
                    centres.iter().flat_map(|centres| centres.assign(&features)).enumerate()
                {
                    clusters[place(query)] = (first_cluster + cluster) as f32;
                }
                let labelled = (0..features.len())
                    .filter_map(|query| Some((query, sources[first + query]?)))
                    .collect_vec();
                let queries = Matrix::new(
                    labelled.iter().map(|(query, _)| features.row(*query)).collect_vec().concat(),
                    width,
                )?;
                let found = bank.nearest(&queries, SIMILAR_FRAMES, &|query, row| {
                    labelled[query].1 != sample.sources[row]
                });
                for ((query, _), nearest) in
                    labelled.iter().zip(found).filter(|(_, nearest)| nearest.len() == SIMILAR_FRAMES)
                {
                    let lesions = nearest.iter().filter(|neighbour| sample.is_lesion[neighbour.row]).count();
                    shares[place(*query)] = lesions as f32 / SIMILAR_FRAMES as f32;
                }
                Ok(())
            })?;
        }
        let columns = Descriptors::from([
            (Descriptor::FeatureCluster, clusters),
            (Descriptor::SimilarLesionShare, shares),
        ]);
        Ok(self.draft.write(&TABLES, |draft| Neighbourhoods::write_block(draft, self.number, &columns))?.1)
    }
}
