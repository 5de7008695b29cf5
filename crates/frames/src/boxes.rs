//! The boxes on scored frames, as one column with a list for each frame.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, UInt64Type};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Rectangle;

const WORDS_PER_BOX: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BoxKind {
    True,
    /// A true region that COCO marks as `iscrowd`. The box metrics ignore the detections inside it.
    Crowd,
    Predicted,
    /// The point at which a classifier's heat map is highest.
    Peak,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FrameBox {
    pub kind: BoxKind,
    /// An index into [`BoxFacts::classes`].
    pub class: u32,
    pub rectangle: Rectangle,
    /// 0 unless it is predicted.
    pub confidence: f64,
    /// The place, from 1, of its image among COCO's ids, by which pycocotools orders equal confidences. Otherwise 0.
    pub tie_order: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Boxes {
    /// A box is packed into a few words, so that taking, slicing and spilling the column need no code of their own.
    lists: LargeListArray,
    pub facts: BoxFacts,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BoxFacts {
    pub classes: Vec<String>,
    /// That at which a detector's scores were judged. `None` while they take every box.
    pub min_iou: Option<f64>,
}

impl FrameBox {
    /// Of any kind but a prediction.
    pub fn new(kind: BoxKind, class: u32, rectangle: Rectangle) -> Self {
        Self { kind, class, rectangle, confidence: 0.0, tie_order: 0 }
    }

    pub fn is_true(&self) -> bool {
        matches!(self.kind, BoxKind::True | BoxKind::Crowd)
    }

    fn pack(&self) -> [u64; WORDS_PER_BOX] {
        let pair = |[low, high]: [u32; 2]| u64::from(high) << 32 | u64::from(low);
        let [left, top, right, bottom] = self.rectangle.sides.map(f64::to_bits);
        let size = pair(self.rectangle.picture.unwrap_or_default());
        let rest = pair([self.class << 2 | self.kind as u32, self.tie_order]);
        [left, top, right, bottom, self.confidence.to_bits(), size, rest]
    }

    fn unpack(&[left, top, right, bottom, confidence, size, rest]: &[u64; WORDS_PER_BOX]) -> Self {
        let picture = (size != 0).then_some([size as u32, (size >> 32) as u32]);
        Self {
            kind: [BoxKind::True, BoxKind::Crowd, BoxKind::Predicted, BoxKind::Peak][rest as usize % 4],
            class: rest as u32 >> 2,
            rectangle: Rectangle { sides: [left, top, right, bottom].map(f64::from_bits), picture },
            confidence: f64::from_bits(confidence),
            tie_order: (rest >> 32) as u32,
        }
    }
}

impl Boxes {
    /// Those on one frame.
    pub fn of(&self, row: usize) -> impl ExactSizeIterator<Item = FrameBox> + Clone + use<'_> {
        self.in_rows(row..row + 1)
    }

    pub fn in_rows(&self, rows: Range<usize>) -> impl ExactSizeIterator<Item = FrameBox> + Clone + use<'_> {
        let (offsets, words) = (self.lists.offsets(), self.lists.values().as_primitive::<UInt64Type>());
        let words = &words.values()[offsets[rows.start] as usize..offsets[rows.end] as usize];
        words.as_chunks().0.iter().map(FrameBox::unpack)
    }

    pub fn class_of(&self, of: &FrameBox) -> &str {
        &self.facts.classes[of.class as usize]
    }

    /// Whether a frame has boxes in pixels and in shares, and nothing gives the size of its picture.
    pub fn lacks_a_size(&self, row: usize) -> bool {
        let sizeless = self.of(row).find(|own| own.rectangle.picture.is_none());
        sizeless.is_some_and(|own| {
            self.of(row).any(|other| !own.rectangle.can_be_compared_with(&other.rectangle))
        })
    }

    /// It does not depend on how the classes are numbered. `None` for rows with no box.
    pub fn hash(&self, rows: Range<usize>) -> Option<String> {
        let (mut hasher, first) = (Sha256::new(), rows.start);
        self.in_rows(rows.clone()).next()?;
        for (row, own) in rows.flat_map(|row| self.of(row).map(move |own| (row, own))) {
            let class = self.class_of(&own);
            hasher.update(
                [row - first, class.len()].map(|number| (number as u64).to_le_bytes()).as_flattened(),
            );
            hasher.update(class);
            hasher.update(FrameBox { class: 0, ..own }.pack().map(u64::to_le_bytes).as_flattened());
        }
        Some(format!("{:x}", hasher.finalize()))
    }

    pub(crate) fn bytes(&self) -> usize {
        8 * (self.lists.len() + WORDS_PER_BOX * self.in_rows(0..self.lists.len()).len())
    }

    pub(crate) fn into_column(self) -> (ArrayRef, BoxFacts) {
        (Arc::new(self.lists), self.facts)
    }

    pub(crate) fn from_column(column: &dyn Array, facts: BoxFacts) -> Self {
        Self { lists: column.as_list().clone(), facts }
    }
}

/// Takes the boxes of one frame after another.
pub struct BoxesBuilder {
    classes: IndexSet<String>,
    words: Vec<u64>,
    offsets: Vec<i64>,
}

impl BoxesBuilder {
    pub fn with_capacity(boxes: usize) -> Self {
        Self { classes: IndexSet::new(), words: Vec::with_capacity(WORDS_PER_BOX * boxes), offsets: vec![0] }
    }

    /// The number of a class, for [`FrameBox::class`].
    pub fn class(&mut self, name: &str) -> u32 {
        self.classes.get_index_of(name).unwrap_or_else(|| self.classes.insert_full(name.to_owned()).0) as u32
    }

    pub fn push(&mut self, new: FrameBox) {
        self.words.extend(new.pack());
    }

    /// For a box whose class is numbered as in `source`.
    pub fn push_from(&mut self, source: &Boxes, new: FrameBox) {
        let class = self.class(source.class_of(&new));
        self.push(FrameBox { class, ..new });
    }

    pub fn end_frame(&mut self) {
        self.offsets.push(self.words.len() as i64);
    }

    pub fn frames(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn finish(self) -> Boxes {
        let (item, words) = (Field::new_list_field(DataType::UInt64, false), UInt64Array::from(self.words));
        Boxes {
            lists: LargeListArray::new(
                item.into(),
                OffsetBuffer::new(self.offsets.into()),
                Arc::new(words),
                None,
            ),
            facts: BoxFacts { classes: self.classes.into_iter().collect(), min_iou: None },
        }
    }

    /// With what `source` knew of its scores.
    pub fn finish_like(self, source: &Boxes) -> Boxes {
        let Boxes { lists, facts } = self.finish();
        Boxes { lists, facts: BoxFacts { classes: facts.classes, ..source.facts } }
    }
}
