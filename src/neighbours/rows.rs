//! Reads the stored features of some rows of a model's predictions.

use anyhow::{Result, ensure};
use endolake_frames::coalesce_ranges;
use endolake_lake::{Artifact, Lake};
use endolake_ood::Matrix;

use crate::infer::feature_values;

/// Rows that lie closer than this are read together, with those between them.
const NEAR_ROWS: u64 = 1024;

/// Gives `visit` the features of `rows`, which rise, a batch at a time, with the place of its first among them.
pub fn for_each_batch(
    lake: &Lake,
    predictions: &Artifact,
    rows: &[u64],
    mut visit: impl FnMut(usize, Matrix) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    for near in coalesce_ranges(rows.iter().map(|&row| row..row + NEAR_ROWS)) {
        let mut start = near.start;
        for batch in
            lake.read_batches_in(predictions, "features", &["features"], start..near.end - NEAR_ROWS + 1)
        {
            let batch = batch?;
            let (values, end) = (feature_values(&batch), start + batch.num_rows() as u64);
            let (width, count) =
                (values.len() / batch.num_rows(), rows[done..].partition_point(|row| *row < end));
            let wanted =
                rows[done..][..count].iter().map(|row| &values[(row - start) as usize * width..][..width]);
            if count > 0 {
                visit(done, Matrix::new(Vec::from_iter(wanted).concat(), width)?)?;
            }
            (start, done) = (end, done + count);
        }
    }
    ensure!(done == rows.len(), "the stored features are not those of this dataset");
    Ok(())
}

/// The features of `rows`, which may come in any order, one after another.
pub fn read(lake: &Lake, predictions: &Artifact, rows: &[u64]) -> Result<Vec<Vec<f32>>> {
    let mut places = Vec::from_iter(0..rows.len());
    places.sort_by_key(|&place| rows[place]);
    let mut features = vec![Vec::new(); rows.len()];
    for_each_batch(
        lake,
        predictions,
        &Vec::from_iter(places.iter().map(|&place| rows[place])),
        |first, batch| {
            batch.rows().zip(&places[first..]).for_each(|(row, &place)| features[place] = row.to_vec());
            Ok(())
        },
    )?;
    Ok(features)
}
