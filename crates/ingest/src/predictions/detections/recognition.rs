//! Tells a detector's tables from a classifier's, and gives their images and classes the names that the labels use.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow::array::{Int64Array, LargeStringArray};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL};
use endolake_io::text::simplified;
use itertools::Itertools;

use super::rows::TIE_ORDER;
use crate::formats::{Cells, parse_integer, parse_number};
use crate::meaning::box_classes;
use crate::meaning::class_names::ClassNames;
use crate::meaning::roles::{self, Role};
use crate::meaning::source::Source;

const CONFIDENCE_NAMES: [&str; 3] = ["confidence", "conf", "scores"];

/// Returns whether the predictions are a detector's. `classes` are the user's names for its numbers.
pub fn prepare(
    predictions: &mut [Source],
    labels: &mut [Source],
    classes: &[String],
    names: &ClassNames,
) -> Result<bool> {
    let (of_detector, others): (Vec<_>, Vec<_>) =
        predictions.iter().partition(|source| is_of_detector(source, !labels.is_empty()));
    let Some(first) = of_detector.first() else {
        let of_yolo = labels.iter_mut().filter(|source| source.table.declared.numbers_classes);
        return box_classes::name(of_yolo, &[], names).map(|()| false);
    };
    if let Some(other) = others.first() {
        bail!("{} has a detector's boxes, and {} has none", first.table.origin.name, other.table.origin.name);
    }
    for source in predictions.iter_mut() {
        assign_roles(source)?;
        name_images(source, labels)?;
    }
    for source in labels.iter_mut() {
        source.table.declared.images = Vec::new();
        label_bare_boxes(source);
    }
    box_classes::name(predictions.iter_mut().chain(labels), classes, names)?;
    Ok(true)
}

fn confidence_column(Source { roles, table, .. }: &Source) -> Option<usize> {
    roles.get(Role::Score).or_else(|| roles.named(&CONFIDENCE_NAMES, &table.headers).next())
}

/// A classifier's scores may have been merged with labels that have boxes. Its rows with no box then have scores too.
fn is_of_detector(source @ Source { roles, table, .. }: &Source, has_labels_apart: bool) -> bool {
    let (Some(boxes), Some(confidence)) = (roles.boxes(table), confidence_column(source)) else {
        return false;
    };
    let is_scored =
        |row: usize| parse_number(&table.columns[confidence].text(row)).is_some_and(|score| score > 0.0);
    (has_labels_apart || !roles.has(Role::Label) || !roles.has(Role::Score))
        && !(0..table.len()).any(|row| !boxes.has_box(table, row) && is_scored(row))
}

fn assign_roles(source: &mut Source) -> Result<()> {
    let confidence = confidence_column(source);
    let Source { roles, table, .. } = source;
    ensure!(
        roles.has(Role::Path) || (roles.has(Role::Video) && roles.has(Role::Frame)),
        roles::missing(table, Role::Path, ", and no video and frame columns, to say where its boxes are")
    );
    ensure!(
        !roles.boxes(table).is_some_and(|boxes| boxes.has_twin(table, &roles.others().collect_vec())),
        "{} has two boxes on each row; keep the detector's, and give the true ones as --labels",
        table.origin.name
    );
    confidence.into_iter().for_each(|column| roles.set(column, Role::Score));
    let class = roles.class_of_boxes(&table.headers).or(roles.get(Role::Label));
    let of_frames = [Role::Label, Role::LesionId, Role::Unknown, Role::OodScore];
    roles.claim(&of_frames.into_iter().flat_map(|role| roles.all(role)).collect_vec(), "not used");
    class.into_iter().for_each(|column| roles.set(column, Role::Prediction));
    Ok(())
}

/// COCO's results name an image by its id in the truth. A further column then holds the place of that id among all.
fn name_images(Source { roles, table, .. }: &mut Source, labels: &[Source]) -> Result<()> {
    let images = labels.iter().flat_map(|source| &source.table.declared.images).unique().collect_vec();
    let has_ids = |column: &usize| simplified(&table.headers[*column]) == "imageid" && !images.is_empty();
    let Some(column) = roles.get(Role::Path).filter(has_ids) else { return Ok(()) };
    if let Some(id) = images.iter().map(|(id, _)| id).duplicates().next() {
        bail!("the truth has two images with the id {id}; give the one file that the results were made for");
    }
    let in_order = images.into_iter().sorted_by_cached_key(|(id, _)| (parse_integer(id), id.clone()));
    let known: HashMap<_, _> =
        in_order.zip(1_u32..).map(|((id, path), place)| (id.as_str(), (path, place))).collect();
    let ids = table.columns[column].dictionary();
    let found = ids.values().iter().map(|id| known.get(id.as_str()).copied()).collect_vec();
    // Ultralytics writes a file's name for its id, which joins as a path does.
    let is_lacking = ids
        .values()
        .iter()
        .zip(&found)
        .map(|(id, found)| found.is_none() && parse_integer(id).is_some())
        .collect_vec();
    let problem = "is an image id that the truth lacks; give the truth that the results were made for";
    if let Some(row) = ids.codes().iter().position(|code| is_lacking.get(*code as usize) == Some(&true)) {
        return Err(table.error(row, column, problem));
    }
    let place =
        |code: &u32| found.get(*code as usize).copied().flatten().map_or(0, |(_, place)| place.into());
    table.push_column(
        "place of the image id",
        Arc::new(Int64Array::from_iter_values(ids.codes().iter().map(place))),
    );
    roles.claim(&[table.headers.len() - 1], TIE_ORDER);
    let paths = ids.map(|id| Some(known.get(id.as_str()).map_or(id, |(path, _)| *path).clone()));
    table.columns[column] = Arc::new(paths.array().clone());
    Ok(())
}

/// True boxes with no class are lesions.
fn label_bare_boxes(Source { roles, table, .. }: &mut Source) {
    if let Some(boxes) = roles.boxes(table).filter(|_| !roles.has(Role::Label)) {
        let label = |row| if boxes.has_box(table, row) { BINARY_LESION } else { BINARY_NORMAL };
        let labels = LargeStringArray::from_iter_values((0..table.len()).map(label));
        table.push_column("label", Arc::new(labels));
        roles.set(table.headers.len() - 1, Role::Label);
    }
}
