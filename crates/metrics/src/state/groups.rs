//! One part's share of the groups that metrics are given for: all frames, each video, each class, each value of a column.

use std::collections::BTreeMap;
use std::ops::Range;

use endolake_frames::ClassRole;
use itertools::Itertools;

use crate::judged::JudgedFrames;
use crate::measure::{FalseAlarm, Lesion, Measurements};
use crate::study::{BY_CLASS, BY_CONTEXT};

#[derive(Default)]
pub struct Group {
    pub by: Option<String>,
    pub value: Option<String>,
    pub cells: Vec<usize>,
    /// Indices into the unlabelled cells.
    pub unlabelled: Vec<usize>,
    pub segments: Vec<usize>,
    pub events: Vec<usize>,
    pub lesions: Vec<Lesion>,
    /// `None` where they are those of its segments.
    pub false_alarms: Option<Vec<FalseAlarm>>,
    /// Its videos, if it has every labelled frame of each.
    pub whole_videos: Option<Vec<usize>>,
    /// A lesion class is taken against all normal frames, whose false alarms stay with their own class.
    pub borrows_normal_frames: bool,
}

type GroupsByValue<'a> = BTreeMap<Option<&'a str>, Group>;

/// The groups that something on these rows belongs to.
type Naming<'a, 'n> = &'a dyn Fn(Vec<Range<usize>>) -> Vec<Option<&'n str>>;

impl Group {
    pub fn overall(frames: &JudgedFrames, measurements: &Measurements) -> Self {
        let cells = &frames.cells.cells;
        Self {
            cells: (0..cells.len()).collect(),
            unlabelled: (0..frames.cells.unlabelled.len()).collect(),
            segments: (0..measurements.segments.len()).collect(),
            events: (0..measurements.events.len()).collect(),
            lesions: measurements.lesions.clone(),
            whole_videos: Some(cells.iter().filter_map(|cell| cell.video).dedup().collect()),
            ..Self::default()
        }
    }

    /// The groups of a column, in the order of their values.
    pub fn all_by(by: &str, frames: &JudgedFrames, measurements: &Measurements) -> Vec<Self> {
        let groups = match frames.columns.iter().find(|(name, _)| *name == by) {
            Some((_, column)) => {
                let value = |rows| {
                    frames.most_frequent(rows, column.codes(), |code| column.value(code)).first().copied()
                };
                let mut groups = by_own_frames(frames, measurements, &|rows| vec![value(rows)], true);
                add_unlabelled(&mut groups, frames, |row| column.get(row));
                groups
            }
            None if by == BY_CLASS => by_class(frames, measurements),
            None if by == BY_CONTEXT => by_context(frames, measurements),
            None => by_video(frames, measurements),
        };
        let cells = &frames.cells.cells;
        let cells_of_video = cells.iter().filter_map(|cell| cell.video).counts();
        let named = |(value, group): (Option<&str>, Self)| {
            let videos = group.cells.iter().filter_map(|&cell| cells[cell].video).counts();
            let is_whole =
                by != BY_CLASS && videos.iter().all(|(video, count)| cells_of_video[video] == *count);
            let whole_videos = is_whole.then(|| videos.into_keys().sorted().collect());
            Self { by: Some(by.to_owned()), value: value.map(str::to_owned), whole_videos, ..group }
        };
        groups.into_iter().map(named).collect()
    }

    /// An alert for any class finds a class's lesions, so its events and true runs cannot be matched.
    pub fn matches_events(&self) -> bool {
        self.by.as_deref() != Some(BY_CLASS)
    }
}

fn by_video<'a>(frames: &'a JudgedFrames, measurements: &Measurements) -> GroupsByValue<'a> {
    let name = |video| Some(frames.timeline.video_id(video));
    let mut groups = GroupsByValue::new();
    for (index, cell) in frames.cells.cells.iter().enumerate() {
        if let Some(video) = cell.video {
            groups.entry(name(video)).or_default().cells.push(index);
        }
    }
    for (index, segment) in measurements.segments.iter().enumerate() {
        groups.entry(name(segment.video)).or_default().segments.push(index);
    }
    for (index, event) in measurements.events.iter().enumerate() {
        groups.entry(name(event.video)).or_default().events.push(index);
    }
    for lesion in &measurements.lesions {
        groups.entry(name(lesion.video)).or_default().lesions.push(lesion.clone());
    }
    add_unlabelled(&mut groups, frames, |row| frames.scored.video.get(row));
    groups
}

/// Frames with no label add to the burden of a group. The group's labelled frames may all lie in other parts.
fn add_unlabelled<'a>(
    groups: &mut GroupsByValue<'a>,
    frames: &JudgedFrames,
    value_of: impl Fn(usize) -> Option<&'a str>,
) {
    for (index, cell) in frames.cells.unlabelled.iter().enumerate() {
        groups.entry(value_of(cell.row)).or_default().unlabelled.push(index);
    }
}

/// A segment, an event, a false alarm and a lesion each go whole to the groups that their own frames name.
fn by_own_frames<'a>(
    frames: &JudgedFrames,
    measurements: &Measurements,
    names: Naming<'_, 'a>,
    with_lesions: bool,
) -> GroupsByValue<'a> {
    let mut groups = GroupsByValue::new();
    let mut add = |rows: &[Range<usize>], add: &dyn Fn(&mut Group)| {
        for name in names(rows.to_vec()) {
            add(groups
                .entry(name)
                .or_insert_with(|| Group { false_alarms: Some(Vec::new()), ..Group::default() }));
        }
    };
    for (index, cell) in frames.cells.cells.iter().enumerate() {
        let row = cell.row..cell.row + 1;
        add(&[row], &|group| group.cells.push(index));
    }
    for (index, segment) in measurements.segments.iter().enumerate() {
        add(std::slice::from_ref(&segment.rows), &|group| group.segments.push(index));
    }
    for (index, event) in measurements.events.iter().enumerate() {
        add(std::slice::from_ref(&event.rows), &|group| group.events.push(index));
        for alarm in event.false_alarms(frames) {
            add(std::slice::from_ref(&alarm.rows), &|group| {
                group.false_alarms.get_or_insert_default().push(alarm.clone())
            });
        }
    }
    for lesion in measurements.lesions.iter().filter(|_| with_lesions) {
        add(&lesion.deciding_rows(frames), &|group| group.lesions.push(lesion.clone()));
    }
    groups
}

/// A frame may have several labels of context, such as an organ and a landmark. So a tie goes to each.
fn by_context<'a>(frames: &'a JudgedFrames, measurements: &Measurements) -> GroupsByValue<'a> {
    let labels = &frames.scored.labels;
    let is_context = |class: &&str| frames.settings.roles().of(class) == ClassRole::Context;
    let context_of_label: Vec<Vec<&str>> = (0..labels.value_count() as u32)
        .map(|label| labels.value(label).into_iter().flatten().filter(is_context).collect())
        .collect();
    let names = |rows| {
        let names = frames
            .most_frequent(rows, labels.codes(), |label| context_of_label[label as usize].iter().copied());
        if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() }
    };
    by_own_frames(frames, measurements, &names, true)
}

/// A lesion class has lesions of its own, even where they touch another class's.
fn by_class<'a>(frames: &'a JudgedFrames, measurements: &Measurements) -> GroupsByValue<'a> {
    let cells = &frames.cells.cells;
    let mut groups = by_own_frames(frames, measurements, &|rows| vec![Some(frames.class_of(rows))], false);
    groups.values_mut().for_each(|group| group.cells.clear());
    for (index, cell) in cells.iter().enumerate() {
        for class in frames.deciding_classes(cell.label) {
            groups.entry(Some(class)).or_default().cells.push(index);
        }
    }
    for (class, lesions) in frames.study.labelled_lesions.iter().zip(&measurements.lesions_by_class) {
        let group = groups.entry(Some(class)).or_default();
        group.lesions.clone_from(lesions);
        group.cells.extend((0..cells.len()).filter(|&index| !cells[index].is_lesion));
        group.borrows_normal_frames = true;
    }
    groups
}
