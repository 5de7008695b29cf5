//! One part's share of the groups that metrics are given for: all frames, and those split by one column after another.

use std::collections::BTreeMap;
use std::ops::Range;
use std::slice;

use endolake_frames::ClassRole;
use itertools::Itertools;

use crate::judged::JudgedFrames;
use crate::measure::{FalseAlarm, Lesion, Measurements};
use crate::study::{Column, Grouping, join_values};

#[derive(Clone, Default)]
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
    /// The labels chose it, and any alert finds its lesions. So its events are neither matched nor held against a patient.
    pub is_chosen_by_truth: bool,
}

type GroupsByValue = BTreeMap<Option<String>, Group>;

/// The groups that something on these rows belongs to.
type Naming<'a, 'n> = &'a dyn Fn(&[Range<usize>]) -> Vec<Option<&'n str>>;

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

    pub fn all_by(grouping: &Grouping, frames: &JudgedFrames, measurements: &Measurements) -> Vec<Self> {
        let mut groups = vec![(vec![None; grouping.columns.len()], Self::overall(frames, measurements))];
        // A class has lesions of its own, which the other columns then split.
        for (place, column) in
            grouping.columns.iter().enumerate().sorted_by_key(|(_, column)| **column != Column::Class)
        {
            let split = |(values, group): (Vec<_>, Self)| {
                group.split(column, frames, measurements).into_iter().map(move |(value, part)| {
                    let mut values = values.clone();
                    values[place] = value;
                    (values, part)
                })
            };
            groups = groups.into_iter().flat_map(split).collect();
        }
        let cells = &frames.cells.cells;
        let cells_of_video = cells.iter().filter_map(|cell| cell.video).counts();
        let named = |(values, group): (Vec<_>, Self)| {
            let videos = group.cells.iter().filter_map(|&cell| cells[cell].video).counts();
            let is_whole = !group.is_chosen_by_truth
                && videos.iter().all(|(video, count)| cells_of_video[video] == *count);
            let whole_videos = is_whole.then(|| videos.into_keys().sorted().collect());
            Self { by: Some(grouping.name.clone()), value: join_values(&values), whole_videos, ..group }
        };
        groups.into_iter().map(named).collect()
    }

    fn split(mut self, column: &Column, frames: &JudgedFrames, measurements: &Measurements) -> GroupsByValue {
        match column {
            Column::Finding => {
                let class = frames.problem.class().or(frames.study.roles.lesion.first().map(String::as_str));
                [(class.map(str::to_owned), self)].into()
            }
            Column::Video => {
                let of_lesion = |lesion: &Lesion| vec![Some(frames.timeline.video_id(lesion.video))];
                let names = |rows: &[Range<usize>]| {
                    frames.scored.video.get(rows[0].start).map(Some).into_iter().collect()
                };
                self.by_own_frames(frames, measurements, &names, &of_lesion, &|row| {
                    frames.scored.video.get(row).map(Some)
                })
            }
            Column::Length(bins) => {
                let by_length =
                    self.lesions.into_iter().into_group_map_by(|lesion| Some(bins.label(lesion.length())));
                by_length
                    .into_iter()
                    .map(|(value, lesions)| {
                        (value, Self { lesions, is_chosen_by_truth: true, ..Self::default() })
                    })
                    .collect()
            }
            Column::Values(wanted) => {
                let (_, column) =
                    frames.columns.iter().find(|(name, _)| *name == wanted.name).expect("the study lists it");
                let names = |rows: &[Range<usize>]| {
                    vec![
                        frames
                            .most_frequent(rows.to_vec(), column.codes(), |code| column.value(code))
                            .first()
                            .copied(),
                    ]
                };
                self.list_false_alarms(frames, measurements);
                let of_lesion = |lesion: &Lesion| names(&lesion.deciding_rows(frames));
                self.by_own_frames(frames, measurements, &names, &of_lesion, &|row| Some(column.get(row)))
            }
            Column::Context => self.by_context(frames, measurements),
            Column::Class => self.by_class(frames, measurements),
        }
    }

    /// For a split that may cut across segments.
    fn list_false_alarms(&mut self, frames: &JudgedFrames, measurements: &Measurements) {
        let of_events = self.events.iter().flat_map(|&event| measurements.events[event].false_alarms(frames));
        self.false_alarms.get_or_insert_with(|| of_events.collect());
    }

    /// A segment, an event, a false alarm and a lesion each go whole to the groups that their own frames name.
    /// Frames with no label add to the burden of the group that `of_unlabelled` names, if it names one.
    fn by_own_frames<'a>(
        &self,
        frames: &JudgedFrames,
        measurements: &Measurements,
        names: Naming<'_, 'a>,
        of_lesion: &dyn Fn(&Lesion) -> Vec<Option<&'a str>>,
        of_unlabelled: &dyn Fn(usize) -> Option<Option<&'a str>>,
    ) -> GroupsByValue {
        let Self { borrows_normal_frames, is_chosen_by_truth, .. } = *self;
        let false_alarms = self.false_alarms.as_ref().map(|_| Vec::new());
        let empty = Self { false_alarms, borrows_normal_frames, is_chosen_by_truth, ..Self::default() };
        let mut groups = BTreeMap::new();
        let mut add = |names: Vec<Option<&'a str>>, add: &dyn Fn(&mut Self)| {
            names.into_iter().for_each(|name| add(groups.entry(name).or_insert_with(|| empty.clone())));
        };
        let of = |rows: &Range<usize>| names(slice::from_ref(rows));
        for &index in &self.cells {
            let row = frames.cells.cells[index].row;
            add(of(&(row..row + 1)), &|group| group.cells.push(index));
        }
        for &index in &self.unlabelled {
            add(Vec::from_iter(of_unlabelled(frames.cells.unlabelled[index].row)), &|group| {
                group.unlabelled.push(index)
            });
        }
        for &index in &self.segments {
            add(of(&measurements.segments[index].rows), &|group| group.segments.push(index));
        }
        for &index in &self.events {
            add(of(&measurements.events[index].rows), &|group| group.events.push(index));
        }
        for alarm in self.false_alarms.iter().flatten() {
            add(of(&alarm.rows), &|group| group.false_alarms.get_or_insert_default().push(alarm.clone()));
        }
        for lesion in &self.lesions {
            add(of_lesion(lesion), &|group| group.lesions.push(lesion.clone()));
        }
        groups.into_iter().map(|(name, group)| (name.map(str::to_owned), group)).collect()
    }

    /// A frame may have several labels of context, such as an organ and a landmark. So a tie goes to each.
    fn by_context(mut self, frames: &JudgedFrames, measurements: &Measurements) -> GroupsByValue {
        let labels = &frames.scored.labels;
        let is_context = |class: &&str| frames.settings.roles().of(class) == ClassRole::Context;
        let context_of_label: Vec<Vec<&str>> = (0..labels.value_count() as u32)
            .map(|label| labels.value(label).into_iter().flatten().filter(is_context).collect())
            .collect();
        let names = |rows: &[Range<usize>]| {
            let names = frames.most_frequent(rows.to_vec(), labels.codes(), |label| {
                context_of_label[label as usize].iter().copied()
            });
            if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() }
        };
        self.list_false_alarms(frames, measurements);
        self.by_own_frames(
            frames,
            measurements,
            &names,
            &|lesion| names(&lesion.deciding_rows(frames)),
            &|_| None,
        )
    }

    /// Of all frames. A lesion class has lesions of its own, even where they touch another class's.
    fn by_class(mut self, frames: &JudgedFrames, measurements: &Measurements) -> GroupsByValue {
        self.list_false_alarms(frames, measurements);
        self.cells.clear();
        let names = |rows: &[Range<usize>]| vec![Some(frames.class_of(rows.to_vec()))];
        let (cells, mut groups) = (
            &frames.cells.cells,
            self.by_own_frames(frames, measurements, &names, &|_| Vec::new(), &|_| None),
        );
        for (index, cell) in cells.iter().enumerate() {
            for class in frames.deciding_classes(cell.label) {
                groups.entry(Some(class.to_owned())).or_default().cells.push(index);
            }
        }
        for (class, lesions) in frames.study.labelled_lesions.iter().zip(&measurements.lesions_by_class) {
            let group = groups.entry(Some(class.clone())).or_default();
            group.lesions.clone_from(lesions);
            group.cells.extend((0..cells.len()).filter(|&index| !cells[index].is_lesion));
            group.borrows_normal_frames = true;
        }
        groups.values_mut().for_each(|group| group.is_chosen_by_truth = true);
        groups
    }
}
