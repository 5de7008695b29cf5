//! Left-over columns that look like a patient or a split. Unnoticed, they narrow the intervals or hide a leak.

use std::collections::BTreeMap;

use endolake_frames::{Check, Code, Dictionary, TEST, usual_split};
use endolake_io::text::shell_word;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::evidence::{are_ids, flags_in, has_word, is_harmless, is_of_patients, refusal, value_of_each};
use crate::meaning::frame_table::{FrameTable, VIDEO_OF_STILL};
use crate::meaning::keys::Keys;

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

/// Enough of a shard's rows for [`check_groups`], which has to see all the videos at once.
#[derive(Default, Serialize, Deserialize)]
pub struct GroupSample {
    /// Each with its video, and its values by left-over column.
    rows: Vec<(Option<String>, BTreeMap<String, String>)>,
    has_splits: bool,
    has_patients: bool,
}

impl GroupSample {
    /// Of each video: the two ends, and the first rows of the first values of each column.
    pub fn of(table: &FrameTable) -> Self {
        const VALUES: usize = 4;
        let (mut rows, mut start) = (Vec::new(), 0);
        for video in
            table.keys.video.codes().chunk_by(|a, b| a == b).filter(|_| table.left_over().next().is_some())
        {
            let own = start..start + video.len();
            let firsts = table.left_over().flat_map(|(_, column)| {
                own.clone()
                    .dedup_by(|a, b| column.get(*a) == column.get(*b))
                    .unique_by(|row| column.get(*row))
                    .take(VALUES)
            });
            rows.extend(firsts.chain([own.end - 1]).sorted().dedup());
            start = own.end;
        }
        let values = |row| {
            table
                .left_over()
                .filter_map(|(name, column)| Some((name.clone(), column.get(row)?.to_owned())))
                .collect()
        };
        Self {
            rows: rows
                .into_iter()
                .map(|row| (table.keys.video.get(row).map(str::to_owned), values(row)))
                .collect(),
            has_splits: table.splits.has_values(),
            has_patients: table.patient.has_values(),
        }
    }

    pub fn check<'a>(mut shards: impl Iterator<Item = &'a Self> + Clone) -> Option<Check> {
        let rows = shards.clone().flat_map(|shard| &shard.rows).collect_vec();
        let video = rows.iter().map(|(video, _)| video.as_deref()).collect();
        let mut table = FrameTable::new(Keys { video, frame: vec![0; rows.len()], ..Keys::default() });
        table.leftovers = rows.iter().flat_map(|(_, values)| values.keys().cloned()).collect();
        let column = |name: &String| {
            (name.clone(), rows.iter().map(|(_, values)| values.get(name).map(String::as_str)).collect())
        };
        table.attributes = table.leftovers.iter().map(column).collect();
        if shards.clone().any(|shard| shard.has_splits) {
            table.splits = Dictionary::repeated(Vec::new(), rows.len());
        }
        if shards.any(|shard| shard.has_patients) {
            table.patient = Dictionary::repeated(String::new(), rows.len());
        }
        check_groups(&table)
    }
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
