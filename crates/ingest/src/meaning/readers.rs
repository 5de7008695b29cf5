//! Labels from several readers, put to a vote.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::UInt32Array;
use endolake_frames::{ABSENT, Agreement, Check, Code, DictionaryBuilder, LESION_ID, Readers};
use endolake_io::text::simplified;
use itertools::Itertools;

use super::class_names::ClassNames;
use super::frame_table::{FrameTable, TRACK};
use super::keys::Keys;
use super::label_cells::Ignored;

const USUAL_NAMES: [&str; 7] =
    ["reader", "annotator", "rater", "observer", "labeler", "labeller", "reviewer"];
const MOST_READERS: usize = 50;

#[derive(Clone, Copy)]
pub struct Ballot<'a> {
    pub rule: Option<Readers>,
    pub names: &'a ClassNames<'a>,
    pub ignored: Ignored<'a>,
    /// Whether a reader who has labelled a video calls its other frames normal. With intervals that is always so.
    pub unlabelled_is_normal: bool,
}

pub struct Vote {
    pub rows: FrameTable,
    /// For each of those, the row that it came from.
    pub taken: UInt32Array,
    pub agreement: Agreement,
    pub check: Option<Check>,
}

/// Frames of one video, or a still, of which the same rows speak.
struct Stretch {
    /// Numbers the videos and stills.
    unit: usize,
    frames: [i64; 2],
    rows: Vec<usize>,
}

/// `None` unless several readers have labelled one frame.
pub fn vote(
    rows: &FrameTable,
    Ballot { rule, names, ignored, unlabelled_is_normal }: Ballot,
) -> Option<Vote> {
    let (column, readers) = find_readers(rows)?;
    let (stretches, sets, keys) = (stretches(&rows.keys), rows.labels.values(), &rows.keys);
    let is_lesion = |label: &&String| !ignored.has(label) && names.is_lesion(label);
    let lesions = sets
        .iter()
        .map(|set| BTreeSet::from_iter(set.iter().filter(is_lesion).map(|label| names.identity(label))))
        .collect_vec();
    let has_opinion = sets.iter().map(|set| set.iter().any(|label| !ignored.has(label))).collect_vec();
    let set_of = |row: usize| {
        Some(rows.labels.codes()[row] as usize).filter(|set| has_opinion.get(*set) == Some(&true))
    };

    let (mut agreement, mut disputed) = (Agreement::new(rule), None);
    let (mut taken, mut frames, mut labels) =
        (Vec::new(), Vec::new(), DictionaryBuilder::<Vec<String>>::default());
    for of_unit in stretches.chunk_by(|a, b| a.unit == b.unit) {
        let panel: BTreeSet<u32> =
            of_unit.iter().flat_map(|stretch| &stretch.rows).map(|row| readers[*row]).collect();
        for stretch in of_unit {
            let (first, is_silent) =
                (stretch.rows[0], |reader: &&u32| stretch.rows.iter().all(|row| readers[*row] != **reader));
            let silent = panel
                .iter()
                .filter(|_| unlabelled_is_normal || !keys.last_frame.is_empty())
                .filter(is_silent);
            let mut votes: BTreeMap<u32, BTreeSet<&String>> =
                silent.map(|reader| (*reader, BTreeSet::new())).collect();
            for (row, set) in stretch.rows.iter().filter_map(|row| Some((*row, set_of(*row)?))) {
                votes.entry(readers[row]).or_default().extend(&lesions[set]);
            }
            let (marked, is_disputed) =
                (votes.values().filter(|classes| !classes.is_empty()).count(), !votes.values().all_equal());
            agreement.add(
                marked,
                votes.len(),
                is_disputed,
                stretch.frames[1].abs_diff(stretch.frames[0]) + 1,
            );
            disputed =
                disputed.or(is_disputed.then(|| keys.describe(*stretch.rows.last().unwrap_or(&first))));

            let carries = |count: usize| rule.unwrap_or(Readers::Any).carries(count, votes.len());
            let counts = votes.values().flatten().copied().counts();
            // Readers who agree on a lesion and not on its class keep all their classes.
            let is_unsettled = carries(marked) && !counts.values().any(|count| carries(*count));
            let stands = |label: &&String| match counts.get(&names.identity(label)) {
                Some(count) => carries(*count) || is_unsettled,
                None => !ignored.has(label) && (!carries(marked) || names.is_context(label)),
            };
            let kept = stretch.rows.iter().filter_map(|row| {
                Some((*row, sets[set_of(*row)?].iter().filter(stands).cloned().collect_vec()))
            });
            let mut kept = kept.filter(|(_, set)| !set.is_empty()).collect_vec();
            if kept.is_empty() {
                let own = sets.get(rows.labels.codes()[first] as usize).cloned().unwrap_or_default();
                kept.push((first, if marked > 0 { vec![names.roles.plain_normal()] } else { own }));
            }
            for (row, set) in kept {
                taken.push(row as u32);
                frames.push(stretch.frames);
                labels.push(Some(&set).filter(|set| !set.is_empty()));
            }
        }
    }

    let taken = UInt32Array::from(taken);
    let mut voted = rows.take(&taken);
    voted.labels = labels.finish();
    voted.keys.frame = frames.iter().map(|[first, _]| *first).collect();
    voted.keys.last_frame.iter_mut().zip(&frames).for_each(|(last, frames)| *last = frames[1]);
    voted.boxes.retain(|row, boxes| {
        boxes.retain(|(class, _)| {
            voted.labels.get(*row as usize).is_some_and(|set| set.contains(&class.as_str()))
        });
        !boxes.is_empty()
    });
    // Each reader numbers the lesions in their own way.
    voted.attributes.retain(|(name, _)| ![column, LESION_ID, TRACK].contains(&name.as_str()));
    let check = disputed.filter(|_| rule.is_none()).map(|example| {
        let seen = format!("{agreement}, such as {example}, and one reader's mark makes a lesion");
        Check::block(Code::Readers, seen, "give --readers any, majority or all")
    });
    Some(Vote { rows: voted, taken, agreement, check })
}

/// A column that is named so, or else a column or the file, if rows mostly repeat each other's labels under its values.
fn find_readers(rows: &FrameTable) -> Option<(&str, Vec<u32>)> {
    let is_named = |name: &str| rows.reader.as_deref() == Some(name) || is_usual_name(name);
    let columns = rows.attributes.iter().filter(|(name, column)| {
        let may_be = rows.leftovers.contains(name)
            && rows.reader.is_none()
            && (is_named(name) || column.value_count() <= MOST_READERS);
        column.value_count() > 1 && (may_be || rows.reader.as_ref() == Some(name))
    });
    let columns = columns.sorted_by_key(|(name, _)| !is_named(name)).collect_vec();
    if !rows.labels.has_values() || (columns.is_empty() && rows.origins.len() < 2) {
        return None;
    }
    let pairs: Vec<(usize, usize)> = match rows.keys.last_frame.is_empty() {
        true => rows.keys.order()?.pairs().collect(),
        false => stretches(&rows.keys)
            .iter()
            .flat_map(|one| one.rows[1..].iter().map(|row| (one.rows[0], *row)))
            .collect(),
    };
    let files =
        rows.origins.iter().zip(0..).flat_map(|(origin, file)| std::iter::repeat_n(file, origin.rows));
    let files =
        (!pairs.is_empty()).then(|| ("", files.collect_vec())).filter(|(_, files)| files.len() == rows.len());
    let labels = rows.labels.codes();
    columns.into_iter().map(|(name, column)| (name.as_str(), column.codes().to_vec())).chain(files).find(
        |(name, readers)| {
            let of_two = || {
                pairs.iter().filter(|(a, b)| {
                    readers[*a] != readers[*b] && ![readers[*a], readers[*b]].contains(&ABSENT)
                })
            };
            let alike = of_two().filter(|(a, b)| labels[*a] == labels[*b]).count();
            if is_named(name) {
                of_two().next().is_some()
            } else {
                2 * alike >= pairs.len() && 4 * alike >= rows.len()
            }
        },
    )
}

pub fn is_usual_name(header: &str) -> bool {
    USUAL_NAMES.contains(&simplified(header).trim_end_matches("id").trim_end_matches("name"))
}

fn stretches(keys: &Keys) -> Vec<Stretch> {
    let unit = |row: usize| {
        (
            keys.video.codes()[row],
            if keys.is_still(row) { keys.path(row) } else { "" },
            keys.is_keyless(row).then_some(row),
        )
    };
    let sorted = (0..keys.len()).sorted_by_key(|row| (unit(*row), keys.frame[*row])).collect_vec();
    let mut stretches = Vec::new();
    for (index, rows) in sorted.chunk_by(|a, b| unit(*a) == unit(*b)).enumerate() {
        let edges = rows
            .iter()
            .flat_map(|row| [keys.frame[*row], keys.last(*row).saturating_add(1)])
            .sorted()
            .dedup();
        let (mut open, mut later) = (Vec::new(), rows.iter().copied().peekable());
        for (first, end) in edges.tuple_windows() {
            open.retain(|row| keys.last(*row) >= first);
            open.extend(later.peeking_take_while(|row| keys.frame[*row] == first));
            stretches.extend((!open.is_empty()).then(|| Stretch {
                unit: index,
                frames: [first, end - 1],
                rows: open.clone(),
            }));
        }
    }
    stretches
}
