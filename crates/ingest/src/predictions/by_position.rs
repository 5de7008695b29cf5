//! Tables whose rows have no keys, as arrays are saved: their place says which frame they are.

use anyhow::{Result, ensure};
use arrow::array::ArrayRef;
use endolake_io::text;
use itertools::Itertools;

use crate::formats::{Cells, stem, without_video_extension};
use crate::meaning::frame_table::{FrameTable, can_group_by};
use crate::meaning::keys::Keys;
use crate::meaning::leftovers::holds_images;
use crate::meaning::source::Source;

/// Of several files, each is a video whose frames count from 0.
pub fn number_each_file(sources: &mut [Source]) -> Result<()> {
    let are_several = sources.len() > 1;
    for source in
        sources.iter_mut().filter(|source| are_several && !source.roles.has_key() && source.video.is_some())
    {
        source.number_rows((0..source.table.len() as i64).collect())?;
    }
    Ok(())
}

/// A file that is named as a video of the labels has a row for each of its labelled frames, or for all from frame 0.
pub fn number_as_labelled(sources: &mut [Source], labels: &Keys) -> Result<()> {
    let mut unkeyed = sources.iter_mut().filter(|source| !source.roles.has_key()).peekable();
    if unkeyed.peek().is_none() {
        return Ok(());
    }
    let rows_by_video = (0..labels.len())
        .filter_map(|row| Some((without_video_extension(labels.video.get(row)?), row)))
        .into_group_map();
    for source in unkeyed {
        let Some(rows) = source.video.as_deref().and_then(|video| rows_by_video.get(video)) else { continue };
        let (count, last) = (source.table.len(), rows.iter().map(|row| labels.last(*row)).max().unwrap_or(0));
        let listed = rows.iter().map(|row| labels.frame[*row]).sorted().dedup().collect_vec();
        let is_one_for_each = labels.last_frame.is_empty() && listed.len() == count;
        ensure!(
            is_one_for_each || last < count as i64,
            "{} has {}, and the labels of its video run to frame {last}; add a column of frame numbers",
            source.table.origin.name,
            text::count(count, "row")
        );
        source.number_rows(if is_one_for_each { listed } else { (0..count as i64).collect() })?;
    }
    Ok(())
}

/// A column of both files that has too many values to become an attribute, as an id has in a long table.
pub struct SharedColumn {
    name: String,
    sides: [ArrayRef; 2],
}

/// Taken before the files' columns are freed, and only where their rows may be joined by position.
pub fn long_shared_columns(predictions: &[Source], labels: &[Source]) -> Vec<SharedColumn> {
    let ([predictions], [labels]) = (predictions, labels) else { return Vec::new() };
    if predictions.roles.has_key() && labels.roles.has_key() {
        return Vec::new();
    }
    let shared = predictions.roles.others().filter_map(|own| {
        let name = &predictions.table.headers[own];
        let theirs = labels.roles.others().find(|theirs| labels.table.headers[*theirs] == *name)?;
        let sides = [predictions.table.columns[own].clone(), labels.table.columns[theirs].clone()];
        let is_long = |side: &ArrayRef| !side.data_type().is_nested() && !can_group_by(side);
        sides.iter().all(is_long).then(|| SharedColumn { name: name.clone(), sides })
    });
    shared.collect()
}

/// Where rows would join by position, the names of their images must agree, whatever their columns are called.
pub fn check_images(predictions: &[Source], labels: &[Source]) -> Result<()> {
    let ([predictions], [labels]) = (predictions, labels) else { return Ok(()) };
    let Some(keyless) = [predictions, labels].into_iter().find(|source| !source.roles.has_key()) else {
        return Ok(());
    };
    let images = |source: &Source| source.table.columns.iter().position(holds_images);
    let (Some(own), Some(theirs), Some(unnamed)) = (images(predictions), images(labels), images(keyless))
    else {
        return Ok(());
    };
    let [own, theirs] = [&predictions.table.columns[own], &labels.table.columns[theirs]];
    ensure!(
        own.len() == theirs.len()
            && (0..own.len()).all(|row| stem(&own.text(row)) == stem(&theirs.text(row))),
        "predictions and labels would join row for row, but they name their images in different orders; give --column {}",
        text::shell_word(&format!("path={}", keyless.table.headers[unnamed]))
    );
    Ok(())
}

/// Gives rows that have no keys those of the labels, row for row. Returns whether it has.
pub fn pair(
    rows: &mut FrameTable,
    labels: &FrameTable,
    sources: [&[Source]; 2],
    shared: Vec<SharedColumn>,
) -> Result<bool> {
    let is_keyless = |keys: &Keys| (0..keys.len()).all(|row| keys.is_keyless(row));
    if !is_keyless(&rows.keys) && !is_keyless(&labels.keys) {
        return Ok(false);
    }
    let may_have_moved = |source: &&Source| !source.roles.has_key() || source.table.has_skipped_rows();
    sources.into_iter().flatten().filter(may_have_moved).try_for_each(Source::check_order)?;
    ensure!(
        rows.len() == labels.len() && labels.keys.last_frame.is_empty(),
        "no label matches a prediction: one side has no paths or frame numbers, so they join row for row, which needs \
         as many on each side, with no interval; there are {} and {}. \
         --column names a column of keys",
        text::count(rows.len(), "prediction"),
        text::count(labels.len(), "label row")
    );
    check_attributes(rows, labels)?;
    for SharedColumn { name, sides } in shared.iter().filter(|shared| *shared.sides[0] != *shared.sides[1]) {
        check_same_order(name, sides.each_ref().map(|side| (0..side.len()).map(|row| side.text(row))))?;
    }
    if is_keyless(&rows.keys) {
        rows.keys = labels.keys.clone();
    }
    Ok(true)
}

fn check_attributes(predictions: &FrameTable, labels: &FrameTable) -> Result<()> {
    let attributes = predictions.attributes.iter().filter_map(|(name, own)| {
        Some((name.as_str(), own, &labels.attributes.iter().find(|(other, _)| other == name)?.1))
    });
    for (name, own, theirs) in attributes.chain([("patient", &predictions.patient, &labels.patient)]) {
        check_same_order(
            name,
            [own, theirs].map(|column| (0..column.codes().len()).map(|row| column.get(row))),
        )?;
    }
    Ok(())
}

/// A column that both sides have, such as an id, may show that one of them was sorted or shuffled.
fn check_same_order(name: &str, [own, theirs]: [impl Iterator<Item: Ord> + Clone; 2]) -> Result<()> {
    ensure!(
        own.clone().eq(theirs.clone()) || own.sorted().ne(theirs.sorted()),
        "predictions and labels would join row for row, but their column `{name}` shows that they are in \
         different orders; sort them alike, or name a column of keys with --column"
    );
    Ok(())
}

/// `predictions.csv` and `labels.csv` with frames alone are of one video. A name with a digit may be a video's own.
pub fn share_lone_video(predictions: &mut [Source], labels: &mut [Source]) {
    let ([predictions], [labels]) = (predictions, labels) else { return };
    let is_generic =
        |source: &Source| source.video.as_ref().is_some_and(|name| !name.contains(char::is_numeric));
    let (named, unnamed) = if is_generic(labels) { (predictions, labels) } else { (labels, predictions) };
    if let (Some(video), true) = (named.only_video(), is_generic(unnamed)) {
        unnamed.rename_video(&video);
    }
}
