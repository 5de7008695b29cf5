//! The groups that metrics are given for: all frames, each video, each class, each value of a column.

use std::collections::BTreeMap;

use endolake_frames::Dictionary;

use crate::judged::{BY_CLASS, JudgedFrames};
use crate::measure::MeasuredSegment;

#[derive(Default)]
pub struct Group {
    pub by: Option<String>,
    pub value: Option<String>,
    pub cells: Vec<usize>,
    pub segments: Vec<usize>,
}

impl Group {
    pub fn overall(frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Self {
        Self {
            cells: (0..frames.cells.cells.len()).collect(),
            segments: (0..segments.len()).collect(),
            ..Self::default()
        }
    }

    /// The groups of a column, in the order of their values.
    pub fn all_by(by: &str, frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Vec<Self> {
        let groups = match frames.attributes.iter().find(|attribute| attribute.name == by) {
            Some(attribute) => by_attribute(&attribute.column, frames, segments),
            None if by == BY_CLASS => by_class(frames, segments),
            None => by_video(frames, segments),
        };
        let named = |(value, group): (Option<&str>, Self)| Self {
            by: Some(by.to_owned()),
            value: value.map(str::to_owned),
            ..group
        };
        groups.into_iter().map(named).collect()
    }
}

type GroupsByValue<'a> = BTreeMap<Option<&'a str>, Group>;

fn by_video<'a>(frames: &'a JudgedFrames, segments: &[MeasuredSegment]) -> GroupsByValue<'a> {
    let mut groups = GroupsByValue::new();
    for (index, cell) in frames.cells.cells.iter().enumerate() {
        if let Some(video) = cell.video {
            groups.entry(Some(frames.timeline.video_id(video))).or_default().cells.push(index);
        }
    }
    for (index, segment) in segments.iter().enumerate() {
        groups.entry(Some(frames.timeline.video_id(segment.video))).or_default().segments.push(index);
    }
    groups
}

fn by_attribute<'a>(
    column: &'a Dictionary<String>,
    frames: &JudgedFrames,
    segments: &[MeasuredSegment],
) -> GroupsByValue<'a> {
    let mut groups = GroupsByValue::new();
    for (index, cell) in frames.cells.cells.iter().enumerate() {
        groups.entry(column.get(cell.row)).or_default().cells.push(index);
    }
    for (index, segment) in segments.iter().enumerate() {
        groups.entry(segment.most_frequent_value(column, frames)).or_default().segments.push(index);
    }
    groups
}

/// A lesion class is taken against all normal frames; a normal class stands alone.
fn by_class<'a>(frames: &'a JudgedFrames, segments: &[MeasuredSegment]) -> GroupsByValue<'a> {
    let cells = &frames.cells.cells;
    let mut groups = GroupsByValue::new();
    for (index, cell) in cells.iter().enumerate() {
        for class in frames.deciding_classes(cell.label) {
            groups.entry(Some(class)).or_default().cells.push(index);
        }
    }
    for group in groups.values_mut().filter(|group| cells[group.cells[0]].is_lesion) {
        group.cells.extend((0..cells.len()).filter(|&index| !cells[index].is_lesion));
    }
    for (index, segment) in segments.iter().enumerate() {
        groups.entry(Some(segment.class(frames))).or_default().segments.push(index);
    }
    groups
}
