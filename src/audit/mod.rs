//! Leakage between splits, and labels that cannot all be right.

mod finding;
mod similar;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, ensure};
use endolake_frames::{Check, Checks, ClassRole, ClassRoles, Code, Frame, Reading, kind, split_name};
use endolake_ingest::{DatasetSettings, DatasetSummary, read_unsplit, video_of};
use endolake_io::{Location, text};
use endolake_lake::{Artifact, Built, Lake, Recipe, split_reference};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::finding::{AuditFinding, FindingKind};
use self::finding::{in_splits, rank};

const LOGIC: &str = "2";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditSummary {
    /// Frames by split.
    pub splits: BTreeMap<String, usize>,
    pub shared_videos: Vec<String>,
    pub shared_patients: Vec<String>,
    /// By split, the frames that are also in an earlier one: train, then validation, then test.
    pub identical: BTreeMap<String, usize>,
    /// Likewise for frames that look the same, the identical ones among them.
    pub near_duplicates: BTreeMap<String, usize>,
    pub missing_classes: BTreeMap<String, Vec<String>>,
    pub conflicting_labels: usize,
    pub images_compared: usize,
}

/// Audits a stored dataset, and stores the findings under `name`.
pub fn run(lake: &Lake, name: &str, dataset: &Artifact) -> Result<Built> {
    let built = build(lake, dataset)?;
    lake.set_name(name, &built.artifact)?;
    Ok(built)
}

/// Audits `NAME`, or an older version as `NAME@ID`, which moves no name.
pub fn of_stored(lake: &Lake, reference: &str) -> Result<(AuditSummary, Vec<AuditFinding>)> {
    let dataset = lake.resolve(kind::DATASET, reference)?;
    let built = match split_reference(reference) {
        (name, None) => run(lake, name, &dataset)?,
        _ => build(lake, &dataset)?,
    };
    Ok((built.artifact.details()?, lake.read_rows(&built.artifact, "audit_findings")?))
}

fn build(lake: &Lake, dataset: &Artifact) -> Result<Built> {
    lake.build(Recipe::new(kind::AUDIT, LOGIC).input("dataset", &dataset.id), |draft| {
        let ingested: DatasetSummary = dataset.details()?;
        let (summary, findings) = audit(&lake.read_rows(dataset, "frames")?, ingested.roles())?;
        draft.write_rows("audit_findings", &findings)?;
        Ok(summary)
    })
}

/// Audits tables or folders as they are, each with its split or with splits of its own. Also returns the checks of reading them.
pub fn of_files(
    files: Vec<(Option<&str>, Location)>,
    settings: &DatasetSettings,
) -> Result<(AuditSummary, Vec<AuditFinding>, Checks, Reading)> {
    let (mut tables, mut folders) = (settings.clone(), Vec::new());
    for (split, location) in files {
        let mut alone = settings.clone();
        alone.add_path(None, location.clone())?;
        match split {
            Some(split) if !alone.images.is_empty() || !alone.videos.is_empty() => {
                folders.push((split, alone))
            }
            _ => tables.add_path(split, location)?,
        }
    }
    let (mut frames, mut checks, reading) =
        if tables == *settings { Default::default() } else { read_unsplit(&tables)? };
    for (split, folder) in folders {
        let (more, more_checks, _) = read_unsplit(&folder)?;
        checks.extend(more_checks);
        // Stills of one name in two folders are two images.
        frames.extend(more.into_iter().map(|frame| Frame {
            frame_key: if frame.video_id.is_none() {
                format!("{split}/{}", frame.frame_key)
            } else {
                frame.frame_key
            },
            split: Some(split_name(split)),
            ..frame
        }));
    }
    let (summary, findings) = audit(&frames, settings.roles())?;
    ensure!(
        summary.splits.len() > 1,
        "an audit of files needs two splits or more, and these have {}. Write SPLIT=FILE for each, or give a `split` column",
        text::list(summary.splits.keys())
    );
    Ok((summary, findings, checks, reading))
}

fn audit(frames: &[Frame], roles: ClassRoles) -> Result<(AuditSummary, Vec<AuditFinding>)> {
    let mut summary = AuditSummary::default();
    for split in frames.iter().filter_map(|frame| frame.split.as_ref()) {
        *summary.splits.entry(split.clone()).or_default() += 1;
    }
    let mut findings = shared(frames, FindingKind::SharedVideo, video_of);
    findings.extend(shared(frames, FindingKind::SharedPatient, |frame| frame.patient_id.as_deref()));
    let identical = identical(frames);
    let (near_duplicates, images_compared) = similar::near_duplicates(frames, &identical)?;
    summary.images_compared = images_compared;
    findings.extend(identical.into_iter().chain(near_duplicates));
    findings.extend(missing_classes(frames));
    findings.extend(conflicting_labels(frames, roles));

    for AuditFinding { kind, subject, split, .. } in &findings {
        let split = || split.clone().unwrap_or_default();
        match kind {
            FindingKind::SharedVideo => summary.shared_videos.push(subject.clone()),
            FindingKind::SharedPatient => summary.shared_patients.push(subject.clone()),
            FindingKind::Identical | FindingKind::NearDuplicate => {
                *summary.near_duplicates.entry(split()).or_default() += 1;
                if *kind == FindingKind::Identical {
                    *summary.identical.entry(split()).or_default() += 1;
                }
            }
            FindingKind::MissingClass => {
                summary.missing_classes.entry(split()).or_default().push(subject.clone())
            }
            FindingKind::ConflictingLabels => summary.conflicting_labels += 1,
        }
    }
    summary.shared_videos.dedup();
    summary.shared_patients.dedup();
    Ok((summary, findings))
}

fn shared(frames: &[Frame], kind: FindingKind, owner: fn(&Frame) -> Option<&str>) -> Vec<AuditFinding> {
    let mut splits_of: BTreeMap<&str, BTreeSet<(usize, &str)>> = BTreeMap::new();
    for (owner, split) in in_splits(frames).filter_map(|(frame, split)| Some((owner(frame)?, split))) {
        splits_of.entry(owner).or_default().insert(rank(split));
    }
    let mut findings = Vec::new();
    for (owner, mut splits) in splits_of {
        let first = splits.pop_first().map(|(_, split)| split.to_owned());
        let finding = |(_, split)| AuditFinding {
            other_split: first.clone(),
            ..AuditFinding::new(kind, owner, Some(split))
        };
        findings.extend(splits.into_iter().map(finding));
    }
    findings
}

/// Equal for two rows that are one image.
fn image_of(frame: &Frame) -> &str {
    frame.content_hash.as_deref().unwrap_or(&frame.frame_key)
}

fn identical(frames: &[Frame]) -> Vec<AuditFinding> {
    let mut earliest: HashMap<&str, (&Frame, &str)> = HashMap::new();
    for (frame, split) in in_splits(frames) {
        let first = earliest.entry(image_of(frame)).or_insert((frame, split));
        if rank(split) < rank(first.1) {
            *first = (frame, split);
        }
    }
    let finding = |(frame, split): (&Frame, &str)| {
        let (first, first_split) = earliest[image_of(frame)];
        (first_split != split).then(|| AuditFinding::of_pair(FindingKind::Identical, frame, first, 0.0))
    };
    in_splits(frames).filter_map(finding).collect()
}

fn missing_classes(frames: &[Frame]) -> Vec<AuditFinding> {
    let mut classes_of: BTreeMap<&str, BTreeSet<&String>> = BTreeMap::new();
    in_splits(frames).for_each(|(frame, split)| classes_of.entry(split).or_default().extend(&frame.labels));
    let all: BTreeSet<&String> = classes_of.values().flatten().copied().collect();
    let missing = classes_of
        .iter()
        .flat_map(|(split, classes)| all.difference(classes).map(move |class| (*split, class)));
    missing.map(|(split, class)| AuditFinding::new(FindingKind::MissingClass, class, Some(split))).collect()
}

/// A frame that is both normal and a lesion, or an image whose copy has other labels.
fn conflicting_labels(frames: &[Frame], roles: ClassRoles) -> Vec<AuditFinding> {
    let (mut first_of, mut findings, mut seen) = (HashMap::new(), Vec::new(), HashSet::new());
    // A frame that files put into two splits comes twice.
    for frame in frames
        .iter()
        .filter(|frame| !frame.labels.is_empty() && seen.insert((&frame.frame_key, &frame.labels)))
    {
        let first: &Frame = first_of.entry(image_of(frame)).or_insert(frame);
        if first.labels != frame.labels {
            findings.push(AuditFinding::of_pair(FindingKind::ConflictingLabels, frame, first, 0.0));
        } else if [ClassRole::Normal, ClassRole::Lesion]
            .iter()
            .all(|role| frame.labels.iter().any(|class| roles.of(class) == *role))
        {
            findings.push(AuditFinding::new(
                FindingKind::ConflictingLabels,
                &frame.frame_key,
                frame.split.as_deref(),
            ));
        }
    }
    findings
}

impl AuditSummary {
    /// Whether a video or a patient is in more than one split, which stops a pipeline.
    pub fn leaks(&self) -> bool {
        !self.shared_videos.is_empty() || !self.shared_patients.is_empty()
    }

    /// Whether anything at all is in two splits.
    pub fn fails(&self) -> bool {
        self.leaks() || !self.near_duplicates.is_empty()
    }

    pub fn to_json(&self, findings: &[AuditFinding]) -> Value {
        let mut json = json!(self);
        json["passed"] = (!self.fails()).into();
        json["findings"] = json!(findings);
        json
    }

    /// The notes on shared videos and patients. They also stay with a model that learns from the dataset.
    pub fn leak_notes(&self) -> Checks {
        let shared = [(&self.shared_videos, "video"), (&self.shared_patients, "patient")];
        let note = |(owners, noun): (&Vec<String>, &str)| {
            let count = text::count(owners.len(), noun);
            Check::note(
                Code::Leakage,
                format!("leakage: {count} in more than one split: {}", text::list(owners)),
            )
        };
        shared.into_iter().filter(|(owners, _)| !owners.is_empty()).map(note).collect()
    }

    /// A note for each kind of finding.
    pub fn notes(&self) -> Checks {
        let mut notes = self.leak_notes();
        for (split, frames) in &self.near_duplicates {
            let identical =
                self.identical.get(split).map(|count| format!(" ({count} identical)")).unwrap_or_default();
            let total = text::count(self.splits.get(split).copied().unwrap_or(0), "frame");
            let seen = format!(
                "leakage: {frames} of {total} in `{split}` have a near-duplicate in another split{identical}"
            );
            notes.push(Check::note(Code::Leakage, seen));
        }
        for (split, classes) in &self.missing_classes {
            notes.note(format!("`{split}` has no frame of {}", text::list(classes)));
        }
        if self.conflicting_labels > 0 {
            notes.note(format!("the labels conflict on {}", text::count(self.conflicting_labels, "frame")));
        }
        notes
    }
}
