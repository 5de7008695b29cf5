//! Intervals in seconds or as time stamps, turned into frames.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::Int64Array;
use endolake_frames::{Check, Code};
use endolake_io::text::simplified;

use super::roles::{Role, Roles};
use crate::formats::{Cells, NO_INTEGER, Purpose, Table, parse_number};

/// How a header may end, and the seconds in that unit. ELAN writes `ss.msec` for seconds with a fraction.
const UNITS: [(&[&str], f64); 3] = [
    (&["ssmsec", "hhmmssms", "hhmmss", "mmss"], 1.0),
    (&["milliseconds", "millis", "msec", "msecs", "ms"], 0.001),
    (&["minutes", "mins", "min"], 60.0),
];
const SECONDS: [&str; 5] = ["", "s", "sec", "secs", "seconds"];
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
/// Returns whether the table had times.
pub fn to_frames(table: &mut Table, roles: &mut Roles, clock: Clock, purpose: Purpose) -> Result<bool> {
    let Some([start, end]) = columns(table, roles, clock, purpose)? else { return Ok(false) };
    let fps = clock.fps.with_context(|| {
        format!(
            "{} has intervals of time; give --fps, the frames in a second of that clock: the video file's rate for times \
             that were read in a player",
            table.origin.name
        )
    })?;
    for column in roles.named(&["fps", "framerate"], &table.headers) {
        let other = table.columns[column].numbers().into_iter().find(|own| (own - fps).abs() > 0.005);
        table.checks.extend(other.map(|own| {
            let seen =
                format!("{}: `{}` is {own}, and --fps is {fps}", table.origin.name, table.headers[column]);
            Check::block(Code::Clock, seen, "correct --fps, or give frames where the videos' rates differ")
        }));
    }
    let [mut starts, mut ends] = [start, end].map(|column| {
        let unit = unit(&table.headers[column]);
        let in_seconds = |text: &str| Some(seconds(text)? * if text.contains(':') { 1.0 } else { unit });
        (0..table.len()).map(|row| in_seconds(&table.columns[column].text(row))).collect::<Vec<_>>()
    });
    let problem = "is no time; write seconds, or [hours:]minutes:seconds";
    table.check_cells(start, |row| starts[row].is_none(), problem)?;
    table.check_cells(end, |row| ends[row].is_none(), problem)?;
    table.check_cells(end, |row| ends[row] < starts[row], "is before the interval's start")?;
    // pandas saves a duration to a workbook as a fraction of a day, which has more digits than anyone would type.
    let times = || starts.iter().chain(&ends).flatten();
    let is_whole = |number: f64| (number - number.round()).abs() < 1e-4;
    if times().all(|time| *time < 1.0) && times().any(|time| !is_whole(time * 1e8) && !is_whole(time * fps)) {
        starts.iter_mut().chain(&mut ends).flatten().for_each(|time| *time *= 86_400.0);
        table.checks.note(format!("{}: the times are read as fractions of a day", table.origin.name));
    }
    if table.file.ends_with(".xlsx")
        && (0..table.len()).any(|row| table.columns[start].text(row).split(':').count() == 2)
    {
        table.checks.note(format!(
            "{}: a time that is shown like 1:30 is read as minutes and seconds",
            table.origin.name
        ));
    }
    let is_instant = |(start, end): (&Option<f64>, &Option<f64>)| {
        start.zip(*end).is_some_and(|(start, end)| 0.0 < end && end < 1.0 && (end - start) * fps < 0.5)
    };
    ensure!(
        !starts.iter().zip(&ends).all(is_instant),
        "{}: every interval is within the first second and shorter than a frame. pandas saves durations to a workbook as \
         fractions of a day; write seconds",
        table.origin.name
    );
    let frames =
        starts.into_iter().flatten().zip(ends.into_iter().flatten()).map(|(start, end)| {
            overlapped(start, end, fps).map(|frame| frame.saturating_add(clock.first_frame))
        });
    set_intervals(table, [start, end], frames.collect());
    roles.set(start, Role::StartFrame);
    roles.set(end, Role::EndFrame);
    Ok(true)
}

/// Renumbers the frames that a tool counted at another rate than the video's.
pub fn to_video_rate(table: &mut Table, roles: &Roles, clock: Clock) -> Result<()> {
    let columns = [Role::Video, Role::StartFrame, Role::EndFrame].map(|role| roles.get(role));
    let (Some(fps), [Some(video), Some(start), Some(end)]) = (clock.fps, columns) else { return Ok(()) };
    let mut rates = HashMap::new();
    for length in &mut table.declared.lengths {
        let Some(rate) = length.rate.take() else { continue };
        length.frames = (length.frames as f64 * fps / rate).round() as i64;
        length.step = (fps / rate).ceil() as i64;
        rates.insert(length.video.clone().unwrap_or_default(), rate);
    }
    if !rates.is_empty() {
        let [firsts, lasts] = [start, end].map(|column| table.columns[column].integers());
        let renumbered = |row: usize| match rates.get(&*table.columns[video].text(row)) {
            Some(rate) => overlapped(firsts[row] as f64 / rate, (lasts[row] as f64 + 1.0) / rate, fps),
            None => [firsts[row], lasts[row]],
        };
        let mut intervals: Vec<[i64; 2]> = (0..table.len()).map(renumbered).collect();
        let spare = part_tracks(table, roles, &mut intervals);
        set_intervals(table, [start, end], intervals);
        table.remove_rows(&spare)?;
    }
    Ok(())
}

/// At another rate, neighbouring rows of a track share frames, which would each get several boxes. The earlier row keeps
/// such a frame. Returns the rows that are left with none.
fn part_tracks(table: &Table, roles: &Roles, intervals: &mut [[i64; 2]]) -> Vec<usize> {
    let (Some(track), Some(label)) = (roles.get(Role::Track), roles.get(Role::Label)) else {
        return Vec::new();
    };
    let (mut taken, mut spare) = (HashMap::<_, [i64; 2]>::new(), Vec::new());
    for (row, [first, last]) in
        intervals.iter_mut().enumerate().filter(|(row, _)| !table.columns[track].text(*row).is_empty())
    {
        let key = [track, label].map(|column| table.columns[column].text(row));
        match taken.get(&key).filter(|[from, to]| (*from..=*to).contains(first)) {
            Some([_, to]) if *last <= *to => spare.push(row),
            Some(&[from, to]) => {
                *first = to + 1;
                taken.insert(key, [from, *last]);
            }
            None => _ = taken.insert(key, [*first, *last]),
        }
    }
    spare
}

fn overlapped(start: f64, end: f64, fps: f64) -> [i64; 2] {
    let first = ((start + ROUNDING_SECONDS) * fps).floor();
    [first as i64, (((end - ROUNDING_SECONDS) * fps).ceil() - 1.0).max(first) as i64]
}

fn set_intervals(table: &mut Table, columns: [usize; 2], intervals: Vec<[i64; 2]>) {
    for (side, column) in columns.into_iter().enumerate() {
        let frames = intervals.iter().map(|ends| Some(ends[side]).filter(|frame| *frame != NO_INTEGER));
        table.columns[column] = Arc::new(Int64Array::from_iter(frames));
    }
}

fn unit(header: &str) -> f64 {
    let name = simplified(header);
    UNITS
        .iter()
        .find(|(words, _)| words.iter().any(|word| name.ends_with(word)))
        .map_or(1.0, |(_, seconds)| *seconds)
}

fn columns(table: &Table, roles: &Roles, clock: Clock, purpose: Purpose) -> Result<Option<[usize; 2]>> {
    let is_keyed = [Role::Frame, Role::StartFrame, Role::Path].iter().any(|role| roles.has(*role));
    // A table of whole videos, or of scores, may say when each examination began and ended.
    let prediction = roles.prediction(&table.headers);
    let has_more_columns = roles.others().filter(|column| Some(*column) != prediction).count() > 2;
    let may_have_scores = purpose == Purpose::Predictions && (roles.has(Role::Score) || has_more_columns);
    let has_classes =
        ((roles.has(Role::Label) || prediction.is_some()) && !may_have_scores) || clock.fps.is_some();
    let is_time = |rest: &str| {
        let unit = ["timestamp", "time"].iter().find_map(|word| rest.strip_prefix(word)).unwrap_or(rest);
        !rest.is_empty() && (SECONDS.contains(&unit) || UNITS.iter().any(|(words, _)| words.contains(&unit)))
    };
    let find = |role, words: [&str; 2], is_rest: &dyn Fn(&str) -> bool| {
        let is_named = |column: &usize| {
            let name = simplified(&table.headers[*column]);
            words.iter().any(|word| name.strip_prefix(word).is_some_and(is_rest))
        };
        roles.get(role).or(roles.others().find(is_named).filter(|_| !is_keyed && has_classes))
    };
    let both = |is_rest| {
        [find(Role::StartTime, ["start", "begin"], is_rest), find(Role::EndTime, ["end", "stop"], is_rest)]
    };
    let name = &table.origin.name;
    match (both(&is_time), both(&str::is_empty)) {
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
