//! Splits and corrects a dataset's frames, and writes them into the lake a shard at a time.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufWriter, Write};

use anyhow::Result;
use endolake_frames::{Checks, FindingRow, Rectangle, kind};
use endolake_io::hash::content_hash;
use endolake_lake::{Built, Lake, Recipe};
use sha2::{Digest, Sha256};

use super::assemble::{Assembled, ClassBox};
use super::corrections;
use super::frames::DatasetFrames;
use super::reading::{Dataset, Frames};
use super::split::Splits;
use super::summary::DatasetSummary;
use crate::by_video::once_each;
use crate::settings::DatasetSettings;

/// Of storing frames. A dataset's id hashes the frames themselves, so reading has a logic of its own.
const LOGIC: &str = "2";

/// The shards in their final form, of which the latest stays in memory.
struct Finished<'a> {
    frames: Frames,
    settings: &'a DatasetSettings,
    splits: Splits,
    classes: BTreeSet<String>,
    latest: Option<Assembled>,
}

impl Finished<'_> {
    /// A shard's checks are those of its corrections.
    fn for_each(&mut self, mut visit: impl FnMut(&Assembled) -> Result<()>) -> Result<()> {
        for scope in self.frames.scopes() {
            let shard = match self.latest.take().filter(|_| scope.is_whole()) {
                Some(whole) => whole,
                None => {
                    let mut shard = Assembled { checks: Checks::default(), ..self.frames.take(&scope)? };
                    self.splits.apply(&mut shard.frames, &self.settings.split);
                    shard.frames.sort();
                    // After the split, so that a corrected label moves no video out of the test set.
                    corrections::apply(
                        &mut shard.frames,
                        self.settings,
                        &scope,
                        &self.classes,
                        &mut shard.checks,
                    )?;
                    shard
                }
            };
            visit(self.latest.insert(shard))?;
        }
        match &self.frames {
            Frames::InShards(shards) => shards.check_unchanged(),
            Frames::Whole(_) => Ok(()),
        }
    }
}

pub fn store(lake: &Lake, name: &str, settings: &DatasetSettings, dataset: Dataset) -> Result<Built> {
    let Dataset { frames, census, classes, rejects, mut checks, reading, .. } = dataset;
    let splits = census.decide(&settings.split, &reading, &mut checks)?;
    let folds = splits.folds;
    let is_in_shards = matches!(frames, Frames::InShards(_));
    let mut shards = Finished { frames, settings, splits, classes, latest: None };
    let mut summary = DatasetSummary {
        rejects: rejects.len(),
        normal: settings.normal.clone(),
        lesion: settings.lesion.clone(),
        capture_rate: settings.capture_rate,
        allow_leakage: settings.allow_leakage,
        folds,
        ..DatasetSummary::default()
    };

    // The hash is that of one JSON array, of the frames and then the rest, however the frames fall into shards.
    let (mut hasher, mut separator) = (BufWriter::new(Sha256::new()), "");
    let (mut boxes, mut of_corrections, mut has_left_out) = (Vec::new(), Checks::default(), false);
    hasher.write_all(b"[[")?;
    shards.for_each(|shard| {
        summary.add(&shard.frames);
        boxes.extend_from_slice(&shard.boxes);
        of_corrections.extend(shard.checks.clone());
        has_left_out |= !shard.frames.left_out.is_empty();
        shard.frames.iter().try_for_each(|frame| {
            hasher.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
            Ok(serde_json::to_writer(&mut hasher, &frame)?)
        })
    })?;
    checks.extend(if is_in_shards { once_each(of_corrections) } else { of_corrections });
    let lists_classes = !settings.normal.is_empty() || !settings.lesion.is_empty();
    if lists_classes && !summary.classes.is_empty() && settings.classes.is_empty() {
        settings.roles().check_against(&Vec::from_iter(summary.classes.keys().cloned()))?;
    }
    let rest = serde_json::to_string(&(boxes, &rejects, &summary, checks.identity()))?;
    write!(hasher, "],{}", &rest[1..])?;
    if has_left_out {
        shards.for_each(|shard| {
            Ok(shard
                .frames
                .left_out_labels()
                .try_for_each(|label| serde_json::to_writer(&mut hasher, &label))?)
        })?;
    }
    let hash = content_hash(hasher.into_inner().map_err(std::io::Error::from)?);

    let split = serde_json::json!({ "split": settings.split.without_files() });
    let recipe = Recipe::new(kind::DATASET, LOGIC).input("content", hash).settings(&split)?;
    let built = lake.build(recipe, |draft| {
        shards.for_each(|Assembled { frames, boxes, .. }| {
            draft.write_rows("frames", frames.iter())?;
            draft.write_rows("findings", findings(frames, boxes))?;
            draft.write_rows("left_out_labels", frames.left_out_labels())
        })?;
        draft.write_rows("rejects", &rejects)?;
        Ok(DatasetSummary { reading, checks, ..summary })
    })?;
    lake.set_name(name, &built.artifact)?;
    Ok(built)
}

/// A row for each box, and for each class of a frame that has no box.
fn findings(frames: &DatasetFrames, boxes: &[(String, ClassBox)]) -> impl Iterator<Item = FindingRow> {
    let mut boxes_of_frame: HashMap<&str, Vec<&ClassBox>> = HashMap::new();
    for (frame_key, class_box) in boxes {
        boxes_of_frame.entry(frame_key).or_default().push(class_box);
    }
    frames.rows.iter().flat_map(move |&row| {
        let (frame_key, mut findings) = (frames.table.keys.key(row), Vec::new());
        for class in frames.labels(row) {
            let mut boxes =
                boxes_of_frame.get(&*frame_key).into_iter().flatten().filter(|own| own.0 == class).peekable();
            findings.extend(boxes.peek().is_none().then(|| FindingRow::new(&frame_key, class, None, false)));
            findings.extend(boxes.map(|&&ClassBox(_, sides, (picture, is_crowd))| {
                FindingRow::new(&frame_key, class, Some(Rectangle { sides, picture }), is_crowd)
            }));
        }
        findings
    })
}
