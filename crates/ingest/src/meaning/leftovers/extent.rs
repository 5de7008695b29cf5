//! Left-over columns that would cancel a row, or change the frames that it holds.

use endolake_frames::{Check, Code};
use itertools::Itertools;

use super::evidence::{by_hand, flags_in, has_word, is_harmless, refusal, value_of_each};
use crate::formats::{Cells, Table, parse_number};
use crate::meaning::keys::Keys;
use crate::meaning::roles::{Role, Roles};

const CANCELLED: &str = "absent cancel delet discard exclud ignor outside reject";

/// Some tables of labels also list what is not there, and say so in a column.
pub fn check_presence(table: &Table, roles: &Roles) -> Option<Check> {
    roles.others().filter(|_| roles.has(Role::Label)).find_map(|column| {
        let (name, file, cells) = (&table.headers[column], &table.origin.name, &table.columns[column]);
        let has = |wanted: bool| flags_in(&cells.dictionary()).is_some_and(|flags| flags.contains(&wanted));
        if has_word(name, "confidence presen positive exist visible value") && has(false) {
            let seen = format!("{file}: a 0 in `{name}` may say that the row's class is absent");
            return Some(refusal(seen, name, &["label"]));
        }
        let is_verdict = |cell: &String| !cell.contains(' ') && has_word(cell, CANCELLED);
        let mark = match has_word(name, "status state decision verdict") {
            true => cells.dictionary().values().into_iter().find(is_verdict)?,
            false => (has_word(name, CANCELLED) && has(true)).then(|| "1".to_owned())?,
        };
        Some(by_hand(format!("{file}: `{mark}` in `{name}` may cancel its row"), "remove those rows", name))
    })
}

/// For rows that are single frames. Where they lie apart, they may be only the starts of intervals.
pub fn check_ends(table: &Table, roles: &Roles, keys: &Keys) -> Option<Check> {
    let videos = keys.video.codes();
    let followed = || (1..keys.len()).filter(|row| videos[row - 1] == videos[*row]).map(|row| row - 1);
    let mut suspects = roles.others().filter(|column| !is_harmless(&table.headers[*column])).peekable();
    suspects.peek().filter(|_| roles.has(Role::Frame) && keys.video.has_values())?;
    let (steps, gaps) =
        (followed().count(), followed().filter(|row| keys.frame[row + 1].abs_diff(keys.frame[*row]) > 1));
    if 2 * gaps.count() < steps {
        return None;
    }
    let are_marks = roles.has(Role::Label) && ![Role::Score, Role::Class].iter().any(|role| roles.has(*role));
    suspects.find_map(|column| {
        let (name, cells) = (&table.headers[column], &table.columns[column]);
        let ends = cells.integers();
        let is_named = has_word(name, "end last stop until") && !has_word(name, "endo");
        let is_inside = |row: &usize| (keys.frame[*row]..=keys.frame[row + 1]).contains(&ends[*row]);
        let lengths = || ends.iter().zip(&keys.frame).map(|(end, start)| end.saturating_sub(*start));
        let are_ends = lengths().all(|length| length >= 0)
            && 2 * followed().filter(is_inside).count() >= steps
            && (is_named || (steps >= 2 && !lengths().all_equal()));
        let seen = format!("each row is one frame, though `{name}` may say how long it lasts");
        if are_ends {
            return Some(refusal(seen, name, &["end_frame"]));
        }
        let is_amount = cells.text(0).split(':').all(|part| parse_number(part).is_some());
        let is_of_videos = || steps > 0 && value_of_each(videos, &cells.dictionary()).is_some();
        let change = "add a column of last frames, and name it with --column end_frame=NAME";
        (are_marks && is_amount && (is_named || has_word(name, "length duration")) && !is_of_videos())
            .then(|| by_hand(seen, change, name))
    })
}

/// For intervals that were given in frames. Python's slices leave their ends out.
pub fn check_open_ends(table: &Table, roles: &Roles) -> Option<Check> {
    let numbers = |role| Some(table.columns[roles.get(role)?].integers());
    let (starts, ends) = (numbers(Role::StartFrame)?, numbers(Role::EndFrame)?);
    let lengths = ends.iter().zip(&starts).map(|(end, start)| end.saturating_sub(*start)).collect_vec();
    // A column that numbers the rows would equal lengths of 1, 2, 3 by chance.
    let are_telling = lengths.iter().tuple_windows().any(|(a, b)| a.saturating_add(1) != *b);
    let is_length = |column: &usize| are_telling && table.columns[*column].integers() == lengths;
    let changes = |role, row: usize| {
        roles.get(role).is_some_and(|at| table.columns[at].text(row - 1) != table.columns[at].text(row))
    };
    let steps = (1..table.len()).filter(|row| !changes(Role::Video, *row)).collect_vec();
    let touches =
        |row: &usize| starts[*row] == ends[row - 1] && lengths[*row] > 0 && changes(Role::Label, *row);
    let seen = match roles.others().find(is_length) {
        Some(column) => format!("`{}` counts each interval without its end", table.headers[column]),
        None if steps.len() > 1 && steps.iter().all(touches) => {
            "each interval ends where the next starts".into()
        }
        None => return None,
    };
    let advice = "both ends count here, so take 1 from each end, or give --accept clock if they are right";
    Some(Check::block(Code::Clock, format!("{}: {seen}", table.origin.name), advice))
}
