//! Draws an evaluation's boxes, and on request its model's heat map, on the pictures that people look at.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use endolake_frames::{BoxKind, Frame, Rectangle, SHARES};
use endolake_image::{Rgb, resize};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::{StoredBox, boxes_on, repeats_of};
use itertools::Itertools;

use crate::dataset::true_boxes;
use crate::heat_maps::HeatMapper;
use crate::infer::Compute;
use crate::model::Model;

// `boxLegend` in `report/page/filmstrip.js` names these. Tissue has neither.
const TRUE_COLOUR: [u8; 3] = [0, 255, 0];
const MODEL_COLOUR: [u8; 3] = [0, 170, 255];

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Drawing {
    /// True boxes in green, and a detector's in blue
    #[default]
    Boxes,
    /// The true boxes, and where a model in the lake looks
    HeatMaps,
    Nothing,
}

pub struct Overlay {
    drawing: Drawing,
    evaluation: Artifact,
    mapper: Option<Mutex<HeatMapper>>,
    /// By frame key.
    outlines: HashMap<String, Vec<Outline>>,
}

struct Outline {
    rectangle: Rectangle,
    colour: [u8; 3],
    is_dashed: bool,
}

impl Overlay {
    /// It draws no box until [`Self::load`] has named the frames.
    pub fn new(lake: &Lake, evaluation: &Artifact, drawing: Drawing) -> Result<Self> {
        let evaluation = repeats_of(lake, evaluation)?.remove(0);
        let mapper = || {
            let model = evaluation
                .recipe
                .inputs
                .get("model")
                .context("heat maps need an evaluation of one model in the lake")?;
            HeatMapper::new(lake, &Model::open(lake.artifact(model)?)?, &Compute::default()).map(Mutex::new)
        };
        let mapper = (drawing == Drawing::HeatMaps).then(mapper).transpose()?;
        Ok(Self { drawing, evaluation, mapper, outlines: HashMap::new() })
    }

    pub fn can_draw_heat_maps(evaluation: &Artifact) -> bool {
        evaluation.recipe.inputs.contains_key("model")
    }

    pub fn has_boxes(&self, lake: &Lake) -> Result<bool> {
        let Some(dataset) = self.evaluation.recipe.inputs.get("dataset") else {
            return Ok(self.evaluation.files_of("boxes").any(|file| file.rows > Some(0)));
        };
        let dataset = lake.artifact(dataset)?;
        lake.read_batches(&dataset, "findings", &["x_min"]).process_results(|mut batches| {
            batches.any(|batch| batch["x_min"].null_count() < batch.num_rows())
        })
    }

    /// Whether a picture takes the network many passes.
    pub fn is_slow(&self) -> bool {
        self.mapper.as_ref().is_some_and(|mapper| mapper.lock().is_ok_and(|mapper| mapper.is_by_occlusion()))
    }

    /// Reads the boxes of these frames, in place of those that it had.
    pub fn load<'a>(&mut self, lake: &Lake, keys: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let keys: HashSet<&str> = keys.into_iter().collect();
        self.outlines = match self.evaluation.recipe.inputs.get("dataset") {
            _ if self.drawing == Drawing::Nothing => HashMap::new(),
            Some(dataset) => {
                let of_frames =
                    true_boxes(lake, &lake.artifact(dataset)?, |key| keys.contains(key))?.into_iter();
                let outline = |rectangle| Outline { rectangle, colour: TRUE_COLOUR, is_dashed: false };
                of_frames
                    .map(|(key, rows)| {
                        (key, rows.iter().filter_map(|row| row.rectangle()).map(outline).collect())
                    })
                    .collect()
            }
            None => {
                let of_frames = boxes_on(lake, &self.evaluation, &keys)?
                    .into_iter()
                    .into_group_map_by(|own| own.frame_key.clone());
                of_frames.into_iter().map(|(key, boxes)| (key, outlines(&boxes))).collect()
            }
        };
        Ok(())
    }

    /// In its own proportions, with no side longer than `longest_side`. Lines are drawn last, so that they stay sharp.
    pub fn draw(&self, frame: &Frame, image: Rgb, longest_side: usize) -> Result<Rgb> {
        let heat_of = |mapper: &Mutex<HeatMapper>| {
            anyhow::Ok(
                mapper.lock().unwrap_or_else(PoisonError::into_inner).of(image.clone())?.of_any_lesion(),
            )
        };
        let (heat, size) = (self.mapper.as_ref().map(heat_of).transpose()?, [image.width, image.height]);
        let longest = image.width.max(image.height);
        let [width, height] = size.map(|side| (side * longest_side.min(longest) / longest).max(1));
        let mut image = resize(image, width, height)?;
        if let Some(heat) = heat {
            image.spotlight(heat.scaled());
            image.draw_cross(heat.peak(), MODEL_COLOUR);
        }
        for Outline { rectangle, colour, is_dashed } in
            self.outlines.get(&frame.frame_key).into_iter().flatten()
        {
            image.draw_box(
                rectangle.or_on(Some(size.map(|side| side as u32))).sides_on(Some(SHARES)),
                *colour,
                *is_dashed,
            );
        }
        Ok(image)
    }
}

/// Of one frame: the true boxes, and over them those that reach the threshold. If none does, the surest is dashed.
fn outlines(boxes: &[StoredBox]) -> Vec<Outline> {
    let outline = |stored: &StoredBox, colour, is_dashed| Outline {
        rectangle: stored.own.rectangle,
        colour,
        is_dashed,
    };
    let predicted = boxes.iter().filter(|stored| stored.own.kind == BoxKind::Predicted);
    let mut shown = predicted
        .clone()
        .filter(|stored| stored.reaches_threshold)
        .map(|stored| outline(stored, MODEL_COLOUR, false))
        .peekable();
    let surest = predicted
        .max_by(|a, b| a.own.confidence.total_cmp(&b.own.confidence))
        .filter(|_| shown.peek().is_none());
    let truths =
        boxes.iter().filter(|stored| stored.own.is_true()).map(|stored| outline(stored, TRUE_COLOUR, false));
    truths.chain(shown).chain(surest.map(|stored| outline(stored, MODEL_COLOUR, true))).collect()
}
