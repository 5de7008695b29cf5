//! Scored frames with all that the settings decide about each: its truth, its alert and its cell.

mod alerts;
mod attributes;
mod batches;
mod cells;
mod multiclass;
mod timeline;

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use endolake_frames::Scored;
use endolake_frames::classes::{is_normal, normal_mask};

pub use self::alerts::{AlertRule, smooth};
use self::attributes::Attribute;
pub use self::attributes::{BY_CLASS, BY_VIDEO};
pub use self::batches::{batch_ranges, schema};
pub use self::cells::Cells;
#[cfg(test)]
pub use self::cells::{Cell, CellRun};
use self::multiclass::Multiclass;
pub use self::timeline::{Timeline, most_common_step};
use crate::settings::Settings;

pub struct JudgedFrames<'a> {
    pub scored: &'a Scored,
    /// As used, with every default spelled out.
    pub settings: Settings,
    pub timeline: Timeline<'a>,
    pub alerts: Vec<bool>,
    /// The columns in `settings.by`.
    pub attributes: Vec<Attribute>,
    pub cells: Cells,
    pub multiclass: Option<Multiclass<'a>>,
    deciding_classes: Vec<Vec<String>>,
}

impl<'a> JudgedFrames<'a> {
    pub fn new(scored: &'a Scored, settings: &Settings) -> Result<Self> {
        let mut settings = settings.as_used()?;
        check_scores(scored, &settings)?;
        settings.by = attributes::resolve_names(scored, &settings.by)?;
        let attributes = attributes::attributes(scored, &settings.by)?;
        let timeline = Timeline::new(scored, settings.max_gap);
        let (alerts, cells) = rayon::join(
            || alerts::alerts(scored, &timeline, &settings.rule(), settings.abstain),
            || Cells::new(scored, &timeline, &settings.normal, &attributes),
        );
        let multiclass = Multiclass::new(scored, &cells);
        let without_normal_classes = |classes: Vec<String>| {
            let (normal, lesions): (Vec<_>, Vec<_>) =
                classes.into_iter().partition(|class| is_normal(class, &settings.normal));
            if lesions.is_empty() { normal } else { lesions }
        };
        let deciding_classes = scored.labels.values().into_iter().map(without_normal_classes).collect();
        Ok(Self { scored, settings, timeline, alerts, attributes, cells, multiclass, deciding_classes })
    }

    pub fn has_labels(&self) -> bool {
        !self.cells.cells.is_empty()
    }

    pub fn labelled_among(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + use<'_> {
        let truths = &self.cells.truths[..];
        rows.filter(move |&row| truths[row].is_some())
    }

    /// The classes that decide a label's truth: its lesions, or all of its classes when it has no lesion.
    pub fn deciding_classes(&self, label: u32) -> impl Iterator<Item = &str> {
        self.deciding_classes[label as usize].iter().map(String::as_str)
    }
}

pub fn check_scores(scored: &Scored, settings: &Settings) -> Result<()> {
    ensure!(!scored.p_lesion.is_empty(), "there are no scored frames to evaluate");
    if let Some(row) = scored.p_lesion.iter().position(|p| !(0.0..=1.0).contains(p)) {
        bail!(
            "frame `{}` has the score {}, which is no probability",
            scored.frame_key(row),
            scored.p_lesion[row]
        );
    }
    ensure!(
        settings.abstain.is_none() || scored.is_ood.is_some(),
        "`abstain` needs frames flagged as out of distribution: a column `is_ood`, or a model with a fitted detector"
    );
    Ok(())
}

/// Refuses labels of which none is normal, which is most often a matter of spelling.
pub fn check_classes(scored: &Scored, normal: &[String]) -> Result<()> {
    let mut classes: BTreeSet<String> = scored.labels.values().into_iter().flatten().collect();
    if !classes.is_empty() {
        classes.extend(scored.class_scores.iter().flat_map(|scores| scores.classes.clone()));
        normal_mask(&Vec::from_iter(classes), normal)?;
    }
    Ok(())
}
