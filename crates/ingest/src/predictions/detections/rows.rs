//! Reads a detector's tables. Neighbouring rows of one frame share its key, which is read once.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{Float64Array, UInt32Array};
use arrow::compute::partition;
use endolake_frames::classes::{BINARY_LESION, sigmoid};
use endolake_frames::{ABSENT, Dictionary, Rectangle};
use endolake_io::text::simplified;
use itertools::Itertools;

use crate::formats::{BadRows, Cells, Table};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::PathRule;
use crate::meaning::leftovers;
use crate::meaning::roles::{Role, Roles};
use crate::meaning::scores::{ScoreKind, float32, read_scores};

/// What the column with [`endolake_frames::FrameBox::tie_order`] is claimed as.
pub const TIE_ORDER: &str = "tie order";

#[derive(Default)]
pub struct BoxRows {
    /// These three are by row. A row with no box only says that its frame was seen.
    pub rectangles: Vec<Option<Rectangle>>,
    pub confidences: Vec<f64>,
    pub classes: Dictionary<String>,
    pub runs: Vec<Run>,
    pub were_float32: bool,
}

/// Neighbouring rows of one frame.
pub struct Run {
    pub rows: Range<usize>,
    pub tie_order: u32,
}

impl BoxRows {
    /// The frame table has a row for each run.
    pub fn read(
        table: &mut Table,
        roles: &Roles,
        rule: &PathRule,
        kind: Option<ScoreKind>,
    ) -> Result<(Self, FrameTable)> {
        let (columns, score) =
            roles.boxes(table).zip(roles.get(Role::Score)).context("the table has no boxes")?;
        let rectangles = columns.read(table, roles.get(Role::Path))?;
        let mut confidences = confidences(table, score, &rectangles, kind)?;
        let classes = match roles.get(Role::Prediction) {
            Some(column) => {
                let classes = table.columns[column].dictionary();
                let lacks_class = |row: usize| rectangles[row].is_some() && classes.codes()[row] == ABSENT;
                table.check_cells(column, lacks_class, "leaves a box without a class")?;
                classes
            }
            None => Dictionary::repeated(BINARY_LESION.to_owned(), table.len()),
        };
        let keys = [Role::Video, Role::Frame, Role::Path].into_iter().filter_map(|role| roles.get(role));
        let rows = partition(&keys.map(|column| table.columns[column].clone()).collect_vec())?.ranges();
        let mut of_runs = table.clone();
        of_runs.keep_rows(&UInt32Array::from_iter_values(rows.iter().map(|rows| rows.start as u32)))?;
        let tie_orders = roles.get(Role::Claimed(TIE_ORDER)).map(|column| of_runs.columns[column].integers());
        let frames =
            read_keys(&mut of_runs, roles, rule).map_err(|error| match error.downcast::<BadRows>() {
                Ok(bad) => {
                    BadRows { rows: bad.rows.iter().flat_map(|run| rows[*run].clone()).collect(), ..bad }
                        .into()
                }
                Err(error) => error,
            })?;
        table.checks = of_runs.checks;
        let run =
            |(index, rows)| Run { rows, tie_order: tie_orders.as_ref().map_or(0, |all| all[index] as u32) };
        let (runs, were_float32) =
            (rows.into_iter().enumerate().map(run).collect(), float32::restore(&mut confidences));
        Ok((Self { rectangles, confidences, classes, runs, were_float32 }, frames))
    }

    pub fn concat(mut parts: Vec<Self>) -> Self {
        let classes = Dictionary::concat(parts.iter().map(|part| part.classes.clone()).collect());
        let mut all = Self { classes, ..parts.remove(0) };
        for part in parts {
            let first = all.rectangles.len();
            let moved = |run: Run| Run { rows: first + run.rows.start..first + run.rows.end, ..run };
            all.runs.extend(part.runs.into_iter().map(moved));
            all.rectangles.extend(part.rectangles);
            all.confidences.extend(part.confidences);
            all.were_float32 |= part.were_float32;
        }
        all
    }
}

fn read_keys(table: &mut Table, roles: &Roles, rule: &PathRule) -> Result<FrameTable> {
    let key = roles.get(Role::Path).or(roles.get(Role::Frame)).unwrap_or_default();
    let whole = table.clone();
    let frames = leftovers::read_rows(table, roles, rule)?;
    whole.check_cells(key, |row| frames.keys.is_keyless(row), "does not say which frame the box is on")?;
    Ok(frames)
}

fn confidences(
    table: &mut Table,
    column: usize,
    rectangles: &[Option<Rectangle>],
    kind: Option<ScoreKind>,
) -> Result<Vec<f64>> {
    ensure!(
        !matches!(kind, Some(ScoreKind::Normal | ScoreKind::NormalLogit)),
        "{} has boxes, whose scores are confidences or logits",
        table.origin.name
    );
    if rectangles.contains(&None) {
        let given = table.columns[column].numbers().into_iter().zip(rectangles);
        let filled = given.map(|(score, rectangle)| rectangle.map_or(0.0, |_| score));
        table.columns[column] = Arc::new(Float64Array::from_iter_values(filled));
    }
    let are_logits =
        kind.map_or(simplified(&table.headers[column]) == "logit", |kind| kind == ScoreKind::Logit);
    let scores = read_scores(table, column, are_logits)?;
    Ok(if are_logits { scores.into_iter().map(sigmoid).collect() } else { scores })
}
