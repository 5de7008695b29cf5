//! The groups that metrics are given for: all frames, each video, each class, each value of a column.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::measured::Measured;
use super::segments::most_frequent;
use crate::classes::is_normal;
use crate::scored::{Coded, Scored};
use crate::text;

pub const BY_VIDEO: &str = "video_id";
pub const BY_CLASS: &str = "class";
const BY_PATIENT: &str = "patient_id";
const BY_OOD: &str = "is_ood";
const MOST_VALUES: usize = 10_000;

/// A column to group by, other than the video and the class.
pub struct Attribute<'a> {
    pub name: String,
    pub column: Cow<'a, Coded<String>>,
}

#[derive(Default)]
pub struct Group {
    pub by: Option<String>,
    pub value: Option<String>,
    pub cells: Vec<usize>,
    pub segments: Vec<usize>,
}

/// The names in `by` as the columns spell them, each once.
pub fn resolve_names(scored: &Scored, by: &[String]) -> Result<Vec<String>> {
    let mut known = vec![BY_VIDEO, BY_CLASS];
    known.extend(scored.attributes.iter().map(|(name, _)| name.as_str()));
    known.extend((!scored.patient.values.is_empty()).then_some(BY_PATIENT));
    known.extend(scored.is_ood.as_ref().map(|_| BY_OOD));

    let mut resolved = Vec::new();
    for name in by {
        let lower_case = name.trim().to_lowercase();
        let usual_name = match lower_case.as_str() {
            "video" => BY_VIDEO,
            "label" | "finding_class" => BY_CLASS,
            "patient" => BY_PATIENT,
            "fold" => "split",
            other => other,
        };
        let matching = |wanted: &str| known.iter().find(|known| known.to_lowercase() == wanted);
        let exact = known.iter().find(|known| **known == name.as_str());
        let Some(found) = exact.or(matching(&lower_case)).or(matching(usual_name)) else {
            bail!("there is no column `{name}` to group by. {}", text::suggest(name, &known));
        };
        if !resolved.contains(&found.to_string()) {
            resolved.push(found.to_string());
        }
    }
    Ok(resolved)
}

/// The columns behind names from [`resolve_names`].
pub fn attributes<'a>(scored: &'a Scored, by: &[String]) -> Result<Vec<Attribute<'a>>> {
    let mut attributes = Vec::new();
    for name in by.iter().filter(|name| ![BY_VIDEO, BY_CLASS].contains(&name.as_str())) {
        let own = scored.attributes.iter().find(|(own, _)| own == name);
        let column = match (own, &scored.is_ood) {
            (Some((_, column)), _) => Cow::Borrowed(column),
            (None, Some(is_ood)) if name == BY_OOD => Cow::Owned(Coded {
                values: vec!["false".to_owned(), "true".to_owned()],
                codes: is_ood.iter().map(|&is_ood| u32::from(is_ood)).collect(),
            }),
            _ => Cow::Borrowed(&scored.patient),
        };
        ensure!(
            column.values.len() <= MOST_VALUES.max(scored.video.values.len()),
            "the column `{name}` has {}, too many to group by; the most is {MOST_VALUES}, or one a video",
            text::count(column.values.len(), "value")
        );
        attributes.push(Attribute { name: name.clone(), column });
    }
    Ok(attributes)
}

impl Measured<'_> {
    pub fn overall(&self) -> Group {
        Group {
            cells: (0..self.cells.cells.len()).collect(),
            segments: (0..self.segments.len()).collect(),
            ..Group::default()
        }
    }

    /// The groups of a column, in the order of their values.
    pub fn groups(&self, by: &str) -> Vec<Group> {
        let groups = match self.attributes.iter().find(|attribute| attribute.name == by) {
            Some(attribute) => self.by_attribute(&attribute.column),
            None if by == BY_CLASS => self.by_class(),
            None => self.by_video(),
        };
        let named = groups.into_iter().map(|(value, group)| Group {
            by: Some(by.to_owned()),
            value: value.map(str::to_owned),
            ..group
        });
        named.collect()
    }

    fn by_video(&self) -> BTreeMap<Option<&str>, Group> {
        let mut groups = BTreeMap::<_, Group>::new();
        for (index, cell) in self.cells.cells.iter().enumerate() {
            if let Some(video) = cell.video {
                groups.entry(Some(self.timeline.video_id(video))).or_default().cells.push(index);
            }
        }
        for (index, segment) in self.segments.iter().enumerate() {
            groups.entry(Some(self.timeline.video_id(segment.video))).or_default().segments.push(index);
        }
        groups
    }

    fn by_attribute<'b>(&self, column: &'b Coded<String>) -> BTreeMap<Option<&'b str>, Group> {
        let value = |code: u32| column.values.get(code as usize).map(String::as_str);
        let mut groups = BTreeMap::<_, Group>::new();
        for (index, cell) in self.cells.cells.iter().enumerate() {
            groups.entry(value(column.codes[cell.row])).or_default().cells.push(index);
        }
        for (index, segment) in self.segments.iter().enumerate() {
            let most_frequent = most_frequent(self.rows_of(segment), &column.codes, value);
            groups.entry(most_frequent).or_default().segments.push(index);
        }
        groups
    }

    /// A lesion class is taken against all normal frames; a normal class stands alone.
    fn by_class(&self) -> BTreeMap<Option<&str>, Group> {
        let cells = &self.cells.cells;
        let mut groups = BTreeMap::<_, Group>::new();
        for (index, cell) in cells.iter().enumerate() {
            for class in self.classes_of(cell.label, cell.is_lesion) {
                groups.entry(Some(class)).or_default().cells.push(index);
            }
        }
        for group in groups.values_mut().filter(|group| cells[group.cells[0]].is_lesion) {
            group.cells.extend((0..cells.len()).filter(|&index| !cells[index].is_lesion));
        }
        for (index, segment) in self.segments.iter().enumerate() {
            groups.entry(Some(self.class_of(segment))).or_default().segments.push(index);
        }
        groups
    }

    /// The classes of a label that are lesions, or that are not.
    pub fn classes_of(&self, label: usize, is_lesion: bool) -> impl Iterator<Item = &str> {
        let classes = self.scored.labels.values[label].iter().map(String::as_str);
        classes.filter(move |class| is_normal(class, &self.settings.normal) != is_lesion)
    }
}
