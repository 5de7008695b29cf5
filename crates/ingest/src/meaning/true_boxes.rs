//! The boxes in a table of labels.

use std::collections::BTreeMap;

use anyhow::Result;
use endolake_frames::{Dictionary, Rectangle};

use super::class_names::{ClassNames, parse_flag};
use super::roles::{Role, Roles};
use crate::formats::Table;

#[derive(Clone, PartialEq)]
pub struct TrueBox {
    /// As its table spells it.
    pub class: String,
    pub rectangle: Rectangle,
    pub is_crowd: bool,
}

/// A row's box, and whether it is a crowd.
pub type Outline = (usize, Rectangle, bool);

pub fn outlines(table: &mut Table, roles: &Roles) -> Result<Vec<Outline>> {
    let Some(columns) = roles.boxes(table) else { return Ok(Vec::new()) };
    let rectangles = columns.read(table, roles.get(Role::Path))?.into_iter().enumerate();
    Ok(rectangles
        .filter_map(|(row, rectangle)| Some((row, rectangle?, columns.is_crowd(table, row))))
        .collect())
}

/// By row. A row with several classes gives its box to each.
pub fn with_classes(outlines: Vec<Outline>, labels: &Dictionary<Vec<String>>) -> BTreeMap<u32, Vec<TrueBox>> {
    let of_row = |(row, rectangle, is_crowd): Outline| {
        let boxes = labels.get(row)?.into_iter().map(|class| TrueBox {
            class: class.to_owned(),
            rectangle,
            is_crowd,
        });
        Some((row as u32, boxes.collect()))
    };
    outlines.into_iter().filter_map(of_row).collect()
}

impl TrueBox {
    /// Its class among its frame's `labels`, once those have one spelling. `None` if the frame has lost that label.
    pub fn class_among<'a>(&self, labels: &[&'a str], names: &ClassNames) -> Option<&'a str> {
        let is_meant =
            |class: &&&str| **class == self.class || names.identity(class) == names.identity(&self.class);
        // Labels of 1 and 0 have become "lesion" and "normal", which sort in that order.
        let of_flag = || if parse_flag(names.meaning(&self.class))? { labels.first() } else { labels.last() };
        labels.iter().find(is_meant).or_else(of_flag).copied()
    }
}
