//! A dataset: its frames read, checked, split and stored.

mod assemble;
mod balance;
mod corrections;
mod pictured;
mod reading;
mod split;
mod tables;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::BufWriter;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::assemble::{Assembled, ClassBox, NO_LABELS, Reject, assemble};
use self::reading::Reading;
use super::media::content_hash;
use super::rows::VIDEO_OF_STILL;
use super::settings::{DatasetSettings, OnBadFrame};
use crate::classes::normal_mask;
use crate::frames::Frame;
use crate::lake::{Built, Kind, Lake, Recipe, check_name};
use crate::text;

const LOGIC: &str = "1";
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
    pub capture_rate: Option<f64>,
    pub allow_leakage: bool,
    pub warnings: Vec<String>,
}

/// A row of `findings`.
#[derive(Serialize)]
struct Finding<'a> {
    frame_key: &'a str,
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

/// Reads a dataset and stores it under `name`. The caller shows the summary's warnings.
pub fn ingest(lake: &Lake, name: &str, settings: &DatasetSettings) -> Result<Built> {
    check_name(name)?;
    settings.check()?;
    let reading = Reading::of(name, settings, LOGIC)?;
    if let Some(artifact) = reading.as_ref().map_or(Ok(None), |reading| reading.recall(lake, name))? {
        return Ok(Built { artifact, is_new: false });
    }
    let Assembled { mut frames, further_splits, boxes, rejects, warnings, follows_paths } =
        read(settings, Some((lake, name)))?;
    let mut summary = DatasetSummary {
        rejects: rejects.len(),
        normal: settings.normal.clone(),
        capture_rate: settings.capture_rate,
        allow_leakage: settings.allow_leakage,
        warnings,
        ..DatasetSummary::default()
    };
    split::assign(&mut frames, &further_splits, &settings.split, &mut summary.warnings)?;
    frames.sort_by_cached_key(|frame| {
        (frame.unit(), frame.frame_number, frame.video_id.is_none().then(|| frame.frame_key.clone()))
    });
    // After the split, so that a corrected label moves no video out of the test set.
    corrections::apply(&mut frames, settings, &mut summary.warnings)?;
    summary.count(&frames);
    if !settings.normal.is_empty() && !summary.classes.is_empty() && settings.classes.is_empty() {
        normal_mask(&summary.classes.keys().cloned().collect::<Vec<_>>(), &settings.normal)?;
    }
    let findings = findings(&frames, &boxes);

    let mut hasher = BufWriter::new(Sha256::new());
    serde_json::to_writer(&mut hasher, &(&frames, &boxes, &rejects, &summary))?;
    let hash = content_hash(hasher.into_inner().map_err(std::io::Error::from)?);
    let split = serde_json::json!({ "split": settings.split.without_files() });
    let recipe = Recipe::new(Kind::Dataset, LOGIC).input("content", hash).settings(&split)?;
    let built = lake.build(recipe, |draft| {
        draft.write_rows("frames", &frames)?;
        draft.write_rows("findings", &findings)?;
        draft.write_rows("rejects", &rejects)?;
        Ok(summary)
    })?;
    lake.set_name(name, &built.artifact)?;
    // An image that only a table names, and a video that ffmpeg refused, can change while no listing does.
    if let Some(reading) = reading.filter(|_| !follows_paths && rejects.is_empty()) {
        reading.remember(Reading::of(name, settings, LOGIC)?, lake, name, &built.artifact)?;
    }
    Ok(built)
}

/// The frames with the splits that their files give them, and warnings. A frame comes once for each of its splits.
pub fn read_unsplit(settings: &DatasetSettings) -> Result<(Vec<Frame>, Vec<String>)> {
    let Assembled { mut frames, further_splits, mut warnings, .. } = read(settings, None)?;
    warnings.retain(|warning| warning != NO_LABELS);
    for (frame, split) in further_splits {
        frames.push(Frame { split: Some(split), ..frames[frame].clone() });
    }
    Ok((frames, warnings))
}

fn read(settings: &DatasetSettings, lake: Option<(&Lake, &str)>) -> Result<Assembled> {
    let mut assembled = assemble(settings, lake)?;
    let Assembled { frames, rejects, warnings, .. } = &mut assembled;
    if !rejects.is_empty() {
        let count = text::count(rejects.len(), "file");
        let line = |reject: &Reject| format!("\n  {}: {}", reject.path, reject.reason);
        let mut lines: String = rejects.iter().take(REJECTS_SHOWN).map(line).collect();
        if rejects.len() > REJECTS_SHOWN {
            lines += &format!("\n  and {} more", rejects.len() - REJECTS_SHOWN);
        }
        ensure!(!frames.is_empty(), "no frame is left, since {count} cannot be read:{lines}");
        if settings.on_bad_frame == OnBadFrame::Fail {
            bail!(
                "{count} cannot be read:{lines}\nTo go on without them, give --on-bad-frame skip, or on_bad_frame = \"skip\" in a pipeline file"
            );
        }
        warnings.push(format!(
            "skipped {count} that cannot be read, such as `{}`; see the table `rejects`",
            rejects[0].path
        ));
    }
    ensure!(!frames.is_empty(), "the dataset has no frames");
    let still_keys: HashSet<&str> =
        frames.iter().filter(|frame| frame.video_id.is_none()).map(|frame| &*frame.frame_key).collect();
    if let Some(frame) =
        frames.iter().find(|frame| frame.video_id.is_some() && still_keys.contains(&*frame.frame_key))
    {
        bail!("`{}` is both the path of a still and a frame of a video; rename the still", frame.frame_key);
    }
    share_patients(frames);
    Ok(assembled)
}

/// A frame without a patient has that of its video.
fn share_patients(frames: &mut [Frame]) {
    let mut patients: HashMap<String, String> = HashMap::new();
    for (video, patient) in frames.iter().filter_map(|frame| video_of(frame).zip(frame.patient_id.as_ref())) {
        if !patients.contains_key(video) {
            patients.insert(video.to_owned(), patient.clone());
        }
    }
    for frame in frames.iter_mut().filter(|frame| frame.patient_id.is_none()) {
        frame.patient_id = video_of(frame).and_then(|video| patients.get(video)).cloned();
    }
}

fn findings<'a>(frames: &'a [Frame], boxes: &'a [(String, ClassBox)]) -> Vec<Finding<'a>> {
    let mut sides_of: HashMap<(&str, &str), Vec<Option<[f64; 4]>>> = HashMap::new();
    for (frame_key, (class, sides)) in boxes {
        sides_of.entry((frame_key, class)).or_default().push(Some(*sides));
    }
    let mut findings = Vec::new();
    for Frame { frame_key, labels, .. } in frames {
        for class in labels {
            for sides in sides_of.get(&(frame_key, class)).map_or(&[None][..], Vec::as_slice) {
                let [x_min, y_min, x_max, y_max] = sides.map_or([None; 4], |sides| sides.map(Some));
                findings.push(Finding { frame_key, class, x_min, y_min, x_max, y_max });
            }
        }
    }
    findings
}

impl DatasetSummary {
    fn count(&mut self, frames: &[Frame]) {
        let count = |is_counted: fn(&Frame) -> bool| frames.iter().filter(|frame| is_counted(frame)).count();
        self.frames = frames.len();
        self.videos =
            frames.iter().filter_map(|frame| frame.video_id.as_ref()).collect::<BTreeSet<_>>().len();
        self.stills = count(|frame| frame.video_id.is_none());
        self.frames_with_pixels = count(|frame| frame.content_hash.is_some());
        self.unlabelled = count(|frame| frame.labels.is_empty());
        for frame in frames {
            frame.labels.iter().for_each(|class| *self.classes.entry(class.clone()).or_default() += 1);
            frame.split.iter().for_each(|split| *self.splits.entry(split.clone()).or_default() += 1);
        }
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
