//! Labels from several readers, put to a vote.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::UInt32Array;
use endolake_frames::{ABSENT, Agreement, Check, Code, LESION_ID, Readers};
use endolake_io::text::simplified;
use itertools::Itertools;

use super::class_names::ClassNames;
use super::frame_table::{FrameTable, TRACK};
use super::keys::{Keys, Order};
use super::label_cells::Ignored;

const USUAL_NAMES: [&str; 7] =
    ["reader", "annotator", "rater", "observer", "labeler", "labeller", "reviewer"];
const MOST_READERS: usize = 50;

#[derive(Clone, Copy)]
pub struct Ballot<'a> {
    pub rule: Option<Readers>,
    pub names: &'a ClassNames<'a>,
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

/// For each reader, the identities of the lesions that they see.
type Votes<'a> = BTreeMap<u32, BTreeSet<&'a String>>;

struct Opinion {
    labels: Vec<String>,
    lesions: Vec<String>,
}

/// `None` unless several readers have labelled one frame.
pub fn vote(rows: &FrameTable, ballot: Ballot) -> Option<Vote> {
    let silence_is_normal = ballot.unlabelled_is_normal || !rows.keys.last_frame.is_empty();
    let (column, readers) = find_readers(rows, silence_is_normal)?;
    let opinions = rows.labels.values().into_iter().map(|set| Opinion::of(set, ballot.names)).collect_vec();
    let opinion = |row: usize| opinions.get(rows.labels.codes()[row] as usize)?.as_ref();
    let mut agreement = Agreement::new(column, ballot.rule);
    let (mut disputed, mut kept) = (None, Vec::new());
    for of_unit in stretches(&rows.keys).chunk_by(|a, b| a.unit == b.unit) {
        let panel = of_unit.iter().flat_map(|stretch| &stretch.rows).map(|row| readers[*row]);
        let panel: BTreeSet<u32> = panel.filter(|_| silence_is_normal).collect();
        for Stretch { frames, rows: open, .. } in of_unit {
            let silent = panel.iter().filter(|reader| open.iter().all(|row| readers[*row] != **reader));
            let mut votes: Votes = silent.map(|reader| (*reader, BTreeSet::new())).collect();
            let given = open.iter().filter_map(|row| Some((*row, opinion(*row)?))).collect_vec();
            given.iter().for_each(|(row, one)| votes.entry(readers[*row]).or_default().extend(&one.lesions));
            let is_disputed = !votes.values().all_equal();
            agreement.add(marks(&votes), votes.len(), is_disputed, frames[1].abs_diff(frames[0]) + 1);
            disputed = disputed.or(is_disputed.then_some(open[open.len() - 1]));
            let mut standing = ballot.decide(&votes, &given);
            // Where every reader abstains, the label that says so stays.
            let own = || rows.labels.get(open[0]).into_iter().flatten().map(str::to_owned).collect();
            standing.extend(given.is_empty().then(|| (open[0], own())));
            kept.extend(standing.into_iter().map(|(row, labels)| (row as u32, *frames, labels)));
        }
    }

    let taken: UInt32Array = kept.iter().map(|(row, ..)| *row).collect();
    let mut voted = rows.take(&taken);
    // A class that is outvoted everywhere stays among the values, so that the user may still name it.
    let mut labels = voted.labels.to_builder();
    labels.codes.clear();
    kept.iter().for_each(|(.., set)| labels.push((!set.is_empty()).then_some(set)));
    voted.labels = labels.finish();
    voted.keys.frame = kept.iter().map(|(_, frames, _)| frames[0]).collect();
    voted.keys.last_frame.iter_mut().zip(&kept).for_each(|(last, (_, frames, _))| *last = frames[1]);
    voted.boxes.retain(|row, boxes| boxes.iter().all(|own| kept[*row as usize].2.contains(&own.class)));
    // Each reader numbers the lesions in their own way.
    voted.attributes.retain(|(name, _)| ![column, LESION_ID, TRACK].contains(&name.as_str()));
    let check = disputed.filter(|_| ballot.rule.is_none()).map(|row| {
        let seen = format!("{agreement}, such as {}, and one mark makes a lesion", rows.keys.describe(row));
        Check::block(Code::Readers, seen, "give --readers any, majority or all")
    });
    Some(Vote { rows: voted, taken, agreement, check })
}

impl Opinion {
    /// `None` for a reader who abstains.
    fn of(mut labels: Vec<String>, names: &ClassNames) -> Option<Self> {
        let ignored = names.ignored();
        labels.retain(|label| !Ignored(&ignored).has(label));
        let lesions = labels.iter().filter(|label| names.is_lesion(label)).map(|label| names.identity(label));
        (!labels.is_empty()).then_some(Self { lesions: lesions.collect(), labels })
    }
}

fn marks(votes: &Votes) -> usize {
    votes.values().filter(|lesions| !lesions.is_empty()).count()
}

impl Ballot<'_> {
    /// The rows that keep a label, each with those labels.
    fn decide(self, votes: &Votes, given: &[(usize, &Opinion)]) -> Vec<(usize, Vec<String>)> {
        let carries = |count: &usize| self.rule.unwrap_or(Readers::Any).carries(*count, votes.len());
        let (is_lesion, counts) = (carries(&marks(votes)), votes.values().flatten().copied().counts());
        let stands = |label: &&String| match counts.get(&self.names.identity(label)) {
            // Readers who agree on a lesion and not on its class keep all their classes.
            Some(count) => carries(count) || (is_lesion && !counts.values().any(carries)),
            None => !is_lesion || self.names.is_context(label),
        };
        let standing = |one: &Opinion| one.labels.iter().filter(stands).cloned().collect_vec();
        let mut kept = given.iter().map(|(row, one)| (*row, standing(one))).collect_vec();
        kept.retain(|(_, labels)| !labels.is_empty());
        let outvoted = given.first().filter(|_| kept.is_empty());
        kept.extend(outvoted.map(|(row, _)| (*row, vec![self.names.roles.plain_normal()])));
        kept
    }
}

/// A column that is named so. Or else a column, or the file, under whose values the rows mostly repeat each other.
fn find_readers(rows: &FrameTable, silence_is_normal: bool) -> Option<(&str, Vec<u32>)> {
    let is_named = |name: &str| rows.reader.as_deref().map_or(is_usual_name(name), |chosen| chosen == name);
    let chosen = rows.attributes.iter().filter(|(name, _)| rows.reader.as_ref() == Some(name));
    let mut columns = chosen.chain(rows.left_over()).sorted_by_key(|(name, _)| !is_named(name)).collect_vec();
    columns.retain(|(name, column)| is_named(name) || (2..=MOST_READERS).contains(&column.value_count()));
    if !rows.labels.has_values() || (columns.is_empty() && rows.origins.len() < 2) {
        return None;
    }
    let with_first = |Stretch { rows, .. }| Vec::from_iter(rows[1..].iter().map(|row| (rows[0], *row)));
    let pairs: Vec<(usize, usize)> = match rows.keys.last_frame.is_empty() {
        true => rows.keys.order().iter().flat_map(Order::pairs).collect(),
        false => stretches(&rows.keys).into_iter().flat_map(with_first).collect(),
    };
    let are_readers = |(name, readers): &(&str, Vec<u32>)| {
        let of_two = pairs.iter().filter(|(a, b)| readers.get(*a) != readers.get(*b));
        let mut of_two = of_two.filter(|(a, b)| readers[*a].max(readers[*b]) != ABSENT);
        let alike =
            of_two.clone().filter(|(a, b)| rows.labels.codes()[*a] == rows.labels.codes()[*b]).count();
        let videos = || rows.keys.video.codes().iter().zip(readers).dedup().unique().map(|(video, _)| *video);
        let share_a_video = || silence_is_normal && !videos().filter(|video| *video != ABSENT).all_unique();
        (is_named(name) && (of_two.next().is_some() || share_a_video()))
            || (2 * alike >= pairs.len() && 4 * alike >= rows.len())
    };
    let files = rows.origins.iter().zip(0..).flat_map(|(origin, file)| vec![file; origin.rows]);
    let columns = columns.into_iter().map(|(name, column)| (name.as_str(), column.codes().to_vec()));
    columns.chain((!pairs.is_empty()).then(|| ("", files.collect()))).find(are_readers)
}

pub fn is_usual_name(header: &str) -> bool {
    USUAL_NAMES.contains(&simplified(header).trim_end_matches("id").trim_end_matches("name"))
}

fn stretches(keys: &Keys) -> Vec<Stretch> {
    let path = |row: usize| if keys.is_still(row) { keys.path(row) } else { "" };
    let unit = |row: usize| (keys.video.codes()[row], path(row), keys.is_keyless(row).then_some(row));
    let sorted = (0..keys.len()).sorted_by_key(|row| (unit(*row), keys.frame[*row])).collect_vec();
    let mut stretches = Vec::new();
    for (index, rows) in sorted.chunk_by(|a, b| unit(*a) == unit(*b)).enumerate() {
        let edges = rows.iter().flat_map(|row| [keys.frame[*row], keys.last(*row).saturating_add(1)]);
        let (mut open, mut later) = (Vec::new(), rows.iter().copied().peekable());
        for (first, end) in edges.sorted().dedup().tuple_windows() {
            open.retain(|row| keys.last(*row) >= first);
            open.extend(later.peeking_take_while(|row| keys.frame[*row] == first));
            stretches.push(Stretch { unit: index, frames: [first, end - 1], rows: open.clone() });
        }
    }
    stretches.retain(|stretch| !stretch.rows.is_empty());
    stretches
}
