//! Intervals in seconds or as time stamps, turned into frames.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::Int64Array;
use endolake_io::text::simplified;

use crate::roles::{Purpose, Role, Roles};
use crate::table::{Cells, Table, parse_number};

const UNITS: [&str; 7] = ["time", "timestamp", "s", "sec", "secs", "seconds", "times"];
/// A time that is printed to the millisecond still finds its frame.
const ROUNDING_SECONDS: f64 = 0.000_501;

/// The clock on which a table gives its times.
#[derive(Clone, Copy)]
pub struct Clock {
    pub fps: Option<f64>,
    /// The number of the frame at time 0.
    pub first_frame: i64,
}

/// Frame `n` lasts from `n / fps` to `(n + 1) / fps`. An interval holds each frame that it overlaps.
pub fn to_frames(table: &mut Table, roles: &mut Roles, clock: Clock, purpose: Purpose) -> Result<()> {
    let Some([start, end]) = columns(table, roles, clock, purpose)? else { return Ok(()) };
    let fps = clock.fps.with_context(|| {
        format!(
            "{} has intervals of time; give --fps, the frames in a second of that clock: the video file's rate for times \
             that were read in a player",
            table.origin.name
        )
    })?;
    let [starts, ends] = [start, end].map(|column| {
        (0..table.len()).map(|row| seconds(&table.columns[column].text(row))).collect::<Vec<_>>()
    });
    let problem = "is no time; write seconds, or [hours:]minutes:seconds";
    table.check_cells(start, |row| starts[row].is_none(), problem)?;
    table.check_cells(end, |row| ends[row].is_none(), problem)?;
    table.check_cells(end, |row| ends[row] < starts[row], "is before the interval's start")?;
    let is_instant = |(start, end): (&Option<f64>, &Option<f64>)| {
        start.zip(*end).is_some_and(|(start, end)| 0.0 < end && end < 1.0 && (end - start) * fps < 0.5)
    };
    ensure!(
        !starts.iter().zip(&ends).all(is_instant),
        "{}: every interval is within the first second and shorter than a frame. pandas saves durations to a workbook as \
         fractions of a day; write seconds",
        table.origin.name
    );
    let frames = starts.into_iter().flatten().zip(ends.into_iter().flatten()).map(|(start, end)| {
        let first = ((start + ROUNDING_SECONDS) * fps).floor();
        let last = (((end - ROUNDING_SECONDS) * fps).ceil() - 1.0).max(first);
        let number = |index: f64| (index as i64).saturating_add(clock.first_frame);
        (number(first), number(last))
    });
    let (firsts, lasts): (Vec<i64>, Vec<i64>) = frames.unzip();
    for (column, role, frames) in [(start, Role::StartFrame, firsts), (end, Role::EndFrame, lasts)] {
        table.columns[column] = Arc::new(Int64Array::from(frames));
        roles.set(column, role);
    }
    Ok(())
}

fn columns(table: &Table, roles: &Roles, clock: Clock, purpose: Purpose) -> Result<Option<[usize; 2]>> {
    let is_keyed = [Role::Frame, Role::StartFrame, Role::Path].iter().any(|role| roles.has(*role));
    // A table of whole videos, or of scores, may say when each examination began and ended.
    let prediction = roles.prediction(&table.headers);
    let has_more_columns = roles.others().filter(|column| Some(*column) != prediction).count() > 2;
    let may_have_scores = purpose == Purpose::Predictions && (roles.has(Role::Score) || has_more_columns);
    let has_classes =
        ((roles.has(Role::Label) || prediction.is_some()) && !may_have_scores) || clock.fps.is_some();
    let find = |role, words: [&str; 2], units: &[&str]| {
        let is_named = |column: &usize| {
            let name = simplified(&table.headers[*column]);
            words.iter().any(|word| name.strip_prefix(word).is_some_and(|unit| units.contains(&unit)))
        };
        roles.get(role).or(roles.others().find(is_named).filter(|_| !is_keyed && has_classes))
    };
    let both = |units: &[&str]| {
        [find(Role::StartTime, ["start", "begin"], units), find(Role::EndTime, ["end", "stop"], units)]
    };
    let name = &table.origin.name;
    match (both(&UNITS), both(&[""])) {
        ([Some(start), Some(end)], _) => Ok(Some([start, end])),
        (_, [Some(start), Some(end)])
            if table.columns[start].text(0).contains(':') || roles.has(Role::StartTime) =>
        {
            Ok(Some([start, end]))
        }
        (_, [Some(start), Some(end)]) => {
            let (start, end) = (&table.headers[start], &table.headers[end]);
            bail!(
                "{name}: `{start}` and `{end}` may be frames or seconds; give --column start_frame={start} --column end_frame={end}, \
                 or --column start_time={start} --column end_time={end}"
            )
        }
        _ if roles.has(Role::StartTime) || roles.has(Role::EndTime) => {
            bail!("{name} needs both a `start_time` and an `end_time`")
        }
        _ => Ok(None),
    }
}

/// Also as pandas and Arrow print a duration: `0 days 00:01:02` and `PT62S`.
fn seconds(text: &str) -> Option<f64> {
    let text = if text == "P0D" { "0" } else { text };
    let text = text.trim_start_matches("0 days ").trim_start_matches("PT").trim_end_matches(['s', 'S', ' ']);
    let parts: Vec<f64> = text.split(':').map(parse_number).collect::<Option<_>>()?;
    let is_sound = parts.len() <= 3
        && !text.contains('%')
        && parts.iter().all(|part| part.is_finite() && part.is_sign_positive())
        && parts[1..].iter().all(|part| *part < 60.0);
    is_sound.then(|| parts.iter().fold(0.0, |total, part| total * 60.0 + part))
}
