//! A dataset: its frames read, checked, split and stored.

mod assemble;
mod assembly;
mod balance;
mod corrections;
mod frames;
mod numbering;
mod pictured;
mod pictures;
mod remembered;
mod split;
mod tables;

use std::collections::{BTreeMap, HashMap};
use std::io::BufWriter;

use anyhow::{Result, bail, ensure};
use endolake_frames::{ABSENT, Check, Checks, ClassRoles, Code, Frame, Reading, kind};
use endolake_io::hash::content_hash;
use endolake_io::text;
use endolake_lake::{Artifact, Built, Lake, Recipe, check_name};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::assemble::{Assembled, ClassBox, assemble};
use self::assembly::{NO_LABELS, Reject};
use self::frames::DatasetFrames;
pub use self::frames::LeftOutLabel;

use self::remembered::Remembered;
use super::settings::{DatasetSettings, OnBadFrame};
use crate::meaning::frame_table::VIDEO_OF_STILL;

/// Of storing frames. A dataset's id hashes the frames themselves, so reading has a logic of its own.
const LOGIC: &str = "2";
const REJECTS_SHOWN: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DatasetSummary {
    /// Stills included.
    pub frames: usize,
    pub videos: usize,
    pub stills: usize,
    pub frames_with_pixels: usize,
    pub unlabelled: usize,
    pub rejects: usize,
    pub classes: BTreeMap<String, usize>,
    pub splits: BTreeMap<String, usize>,
    /// As the user listed them: empty means the names that start with "normal".
    pub normal: Vec<String>,
    /// As the user listed them: empty means every class that is not normal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lesion: Vec<String>,
    pub capture_rate: Option<f64>,
    pub allow_leakage: bool,
    /// How its tables were read when it was first stored. No part of its id, which a table saved another way must share.
    #[serde(skip_serializing_if = "Reading::is_empty")]
    pub reading: Reading,
    #[serde(flatten)]
    pub checks: Checks,
}

/// A row of `findings`.
#[derive(Serialize)]
struct Finding<'a> {
    frame_key: String,
    class: &'a str,
    x_min: Option<f64>,
    y_min: Option<f64>,
    x_max: Option<f64>,
    y_max: Option<f64>,
}

/// The video that a frame comes from. A still may have one, without a place in it.
pub fn video_of(frame: &Frame) -> Option<&str> {
    frame.video_id.as_ref().or_else(|| frame.attributes.get(VIDEO_OF_STILL)).map(String::as_str)
}

/// Reads a dataset and stores it under `name`. The caller shows the summary's checks.
pub fn ingest(lake: &Lake, name: &str, settings: &DatasetSettings) -> Result<Built> {
    check_name(name)?;
    settings.check()?;
    let reading = Remembered::of(name, settings)?;
    let trusted = reading.as_ref().filter(|_| !settings.recheck);
    if let Some(artifact) = trusted.map_or(Ok(None), |reading| reading.recall(lake, name))? {
        return Ok(Built { artifact, is_new: false });
    }
    let assembled = read(settings, Some((lake, name)))?;
    // An image that only a table names, and a video that ffmpeg refused, can change while no listing does.
    let reading = reading.filter(|_| !assembled.follows_paths && assembled.rejects.is_empty());
    let built = store(lake, name, settings, assembled)?;
    if let Some(reading) = reading {
        reading.remember(Remembered::of(name, settings)?, lake, name, &built.artifact)?;
    }
    Ok(built)
}

/// An evaluation's id includes the dataset's, which must not change with a file that is not scored. So checks and
/// rejects are not stored, and the checks are returned.
pub fn ingest_pictures(lake: &Lake, name: &str, settings: DatasetSettings) -> Result<(Artifact, Checks)> {
    let settings = DatasetSettings { is_for_predictions: true, ..settings };
    check_name(name)?;
    settings.check()?;
    let mut assembled = read(&settings, Some((lake, name)))?;
    assembled.rejects.clear();
    let checks = std::mem::take(&mut assembled.checks);
    Ok((store(lake, name, &settings, assembled)?.artifact, checks))
}

fn store(lake: &Lake, name: &str, settings: &DatasetSettings, assembled: Assembled) -> Result<Built> {
    let Assembled { mut frames, further_splits, boxes, rejects, checks, reading, .. } = assembled;
    let mut summary = DatasetSummary {
        rejects: rejects.len(),
        normal: settings.normal.clone(),
        lesion: settings.lesion.clone(),
        capture_rate: settings.capture_rate,
        allow_leakage: settings.allow_leakage,
        checks,
        ..DatasetSummary::default()
    };
    split::assign(&mut frames, &further_splits, &settings.split, &mut summary.checks)?;
    frames.sort();
    // After the split, so that a corrected label moves no video out of the test set.
    corrections::apply(&mut frames, settings, &mut summary.checks)?;
    summary.count(&frames);
    let lists_classes = !settings.normal.is_empty() || !settings.lesion.is_empty();
    if lists_classes && !summary.classes.is_empty() && settings.classes.is_empty() {
        settings.roles().check_against(&Vec::from_iter(summary.classes.keys().cloned()))?;
    }

    let mut hasher = BufWriter::new(Sha256::new());
    let counts = DatasetSummary { checks: Checks::default(), ..summary.clone() };
    serde_json::to_writer(&mut hasher, &(&frames, &boxes, &rejects, counts, summary.checks.identity()))?;
    frames.left_out_labels().try_for_each(|label| serde_json::to_writer(&mut hasher, &label))?;
    let hash = content_hash(hasher.into_inner().map_err(std::io::Error::from)?);
    summary.reading = reading;
    let split = serde_json::json!({ "split": settings.split.without_files() });
    let recipe = Recipe::new(kind::DATASET, LOGIC).input("content", hash).settings(&split)?;
    let built = lake.build(recipe, |draft| {
        draft.write_rows("frames", frames.iter())?;
        draft.write_rows("findings", findings(&frames, &boxes))?;
        draft.write_rows("rejects", &rejects)?;
        draft.write_rows("left_out_labels", frames.left_out_labels())?;
        Ok(summary)
    })?;
    lake.set_name(name, &built.artifact)?;
    Ok(built)
}

/// The frames with the splits that their files give them, and checks. A frame comes once for each of its splits.
pub fn read_unsplit(settings: &DatasetSettings) -> Result<(Vec<Frame>, Checks, Reading)> {
    let Assembled { frames, further_splits, mut checks, reading, .. } = read(settings, None)?;
    checks.retain(|check| check.seen != NO_LABELS);
    let further =
        further_splits.into_iter().map(|(row, split)| Frame { split: Some(split), ..frames.frame(row) });
    Ok((frames.iter().chain(further).collect(), checks, reading))
}

fn read(settings: &DatasetSettings, lake: Option<(&Lake, &str)>) -> Result<Assembled> {
    let mut assembled = assemble(settings, lake)?;
    let Assembled { frames, rejects, checks, .. } = &mut assembled;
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
        ensure!(!frames.rows.is_empty(), "no frame is left, since {count} cannot be read:{lines}");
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
    ensure!(!frames.rows.is_empty(), "the dataset has no frames");
    frames.check_keys_are_distinct()?;
    frames.share_patients();
    Ok(assembled)
}

/// A row for each box, and for each class of a frame that has no box.
fn findings<'a>(
    frames: &'a DatasetFrames,
    boxes: &[(String, ClassBox)],
) -> impl Iterator<Item = Finding<'a>> {
    let mut boxes_of_frame: HashMap<&str, Vec<&ClassBox>> = HashMap::new();
    for (frame_key, class_box) in boxes {
        boxes_of_frame.entry(frame_key).or_default().push(class_box);
    }
    frames.rows.iter().flat_map(move |&row| {
        let (frame_key, mut findings) = (frames.table.keys.key(row), Vec::new());
        for class in frames.labels(row) {
            let boxes =
                boxes_of_frame.get(&*frame_key).into_iter().flatten().filter(|(boxed, _)| boxed == class);
            let mut sides: Vec<_> = boxes.map(|(_, sides)| sides.map(Some)).collect();
            sides.resize(sides.len().max(1), [None; 4]);
            for [x_min, y_min, x_max, y_max] in sides {
                findings.push(Finding { frame_key: frame_key.clone(), class, x_min, y_min, x_max, y_max });
            }
        }
        findings
    })
}

impl DatasetSummary {
    pub fn roles(&self) -> ClassRoles<'_> {
        ClassRoles { normal: &self.normal, lesion: &self.lesion }
    }

    fn count(&mut self, frames: &DatasetFrames) {
        let (keys, labels) = (&frames.table.keys, frames.table.labels.codes());
        let count =
            |is_counted: &dyn Fn(usize) -> bool| frames.rows.iter().filter(|row| is_counted(**row)).count();
        let runs = frames.rows.chunk_by(|a, b| keys.video.codes()[*a] == keys.video.codes()[*b]);
        self.frames = frames.rows.len();
        self.videos = runs.filter(|rows| !keys.is_still(rows[0])).count();
        self.stills = count(&|row| keys.is_still(row));
        self.frames_with_pixels = count(&|row| frames.file(row).is_some());
        self.unlabelled = count(&|row| labels[row] == ABSENT);
        self.classes = frames.class_counts();
        self.splits = frames.split_counts();
    }

    /// "59 frames (3 videos, 0 stills), 3 classes; test 12, train 47"
    pub fn describe(&self) -> String {
        let splits = self
            .splits
            .iter()
            .map(|(split, count)| format!("{split} {}", indicatif::HumanCount(*count as u64)));
        let pixels = match self.frames_with_pixels {
            0 => ", no pixels".to_owned(),
            some if some < self.frames => format!(", pixels for {}", indicatif::HumanCount(some as u64)),
            _ => String::new(),
        };
        format!(
            "{} ({}, {}), {}{pixels}; {}",
            text::count(self.frames, "frame"),
            text::count(self.videos, "video"),
            text::count(self.stills, "still"),
            text::count(self.classes.len(), "class"),
            splits.collect::<Vec<_>>().join(", ")
        )
    }
}
