//! Left-over columns that look like a patient or a split. Unnoticed, they narrow the intervals or hide a leak.

use endolake_frames::{Check, Code, Dictionary, TEST, usual_split};
use endolake_io::text::shell_word;
use itertools::Itertools;

use super::evidence::{are_ids, flags_in, has_word, is_harmless, is_of_patients, refusal, value_of_each};
use crate::meaning::frame_table::{FrameTable, VIDEO_OF_STILL};

/// These have ids as patients do.
const OF_STAFF: &str = "doctor endoscopist operator physician";

/// For rows that have all their attributes.
pub fn check_groups(rows: &FrameTable) -> Option<Check> {
    let mut columns = rows.left_over().filter(|(_, column)| (2..rows.len()).contains(&column.value_count()));
    columns.find_map(|(name, column)| {
        let splits: Option<Vec<&str>> = column.values().iter().map(|value| usual_split(value)).collect();
        match splits.is_some_and(|splits| splits.contains(&TEST)) && !rows.splits.has_values() {
            true => Some(refusal(format!("`{name}` holds splits, which would be mixed"), name, &["split"])),
            false if is_flag_of_a_split(name, column) && !rows.splits.has_values() => {
                let seen = format!("`{name}` tells two splits apart, of which --split must choose one");
                Some(refusal(seen, name, &["split"]))
            }
            false if rows.patient.has_values() || is_harmless(name) || has_word(name, OF_STAFF) => None,
            false => check_patients(rows, name, column),
        }
    })
}

fn is_flag_of_a_split(name: &str, column: &Dictionary<String>) -> bool {
    let words =
        name.split(|letter: char| !letter.is_alphabetic()).filter(|word| !["is", "in", "set"].contains(word));
    words.exactly_one().is_ok_and(|word| usual_split(word).is_some()) && flags_in(column).is_some()
}

fn check_patients(rows: &FrameTable, name: &str, column: &Dictionary<String>) -> Option<Check> {
    let videos = rows.named(VIDEO_OF_STILL).filter(|_| !rows.keys.video.has_values());
    let videos = videos.unwrap_or(&rows.keys.video);
    let of_units = value_of_each(videos.codes(), column)?;
    let ids = of_units.iter().unique().filter_map(|code| column.value(*code)).map_into().collect_vec();
    // Sites are few and large, where patients are many and small.
    let are_small = !videos.has_values() || ids.len() >= 8 || of_units.len() <= 4 * ids.len();
    let is_shared_id =
        (2..of_units.len()).contains(&ids.len()) && (is_of_patients(name) || (are_ids(&ids) && are_small));
    let (units, roles) = if videos.has_values() { ("videos", 1) } else { ("stills", 2) };
    let seen =
        format!("{units} that share a `{name}`, such as `{}`, would count as independent", ids.first()?);
    is_shared_id.then(|| refusal(seen, name, &["patient", "video"][..roles]))
}

/// Finds the folds that tell the labels with no score from those that have one.
pub fn note_on_folds(scored: &FrameTable, unscored: &FrameTable) -> Option<Check> {
    unscored.left_over().filter(|(name, _)| has_word(name, "split fold")).find_map(|(name, others)| {
        let (own, others) = (scored.named(name)?.sorted().values(), others.sorted().values());
        let ([fold], false) = (&own[..], others.is_empty() || others.contains(own.first()?)) else {
            return None;
        };
        let seen = format!("only the labels whose `{name}` is `{fold}` have scores");
        let [column, fold] = [&format!("split={name}"), fold].map(|word| shell_word(word));
        Some(Check::note(Code::Columns, format!("{seen}; --column {column} --split {fold} judges those")))
    })
}
