//! Left-over columns that look like the truth.

use std::cell::LazyCell;

use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, KVASIR, is_among};
use endolake_frames::{Check, Dictionary, Scored, Truths};
use itertools::Itertools;

use super::evidence::{has_word, is_harmless, refusal, value_of_each};
use crate::meaning::class_names::{ClassNames, parse_flag};
use crate::meaning::label_cells::label_sets;

/// More values than this, none of them a known class, are no labels.
const MOST_UNKNOWN_CLASSES: usize = 20;

/// How a column writes what may be classes.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    KnownClasses,
    Flags,
    /// Other words or numbers, such as `ja` and `nein`.
    Unknown,
}

/// `leftovers` are attributes, each with whether only the files of labels have it.
pub fn check_truth(scored: &Scored, leftovers: &[(String, bool)], names: &ClassNames) -> Option<Check> {
    let labels = Truths::of(scored, names.roles);
    let is_the_models = |truths: &Truths| truths.are_the_decisions() || truths.are_parted_by_the_score();
    let (are_the_models, known) = (LazyCell::new(|| is_the_models(&labels)), known_classes(scored));
    leftovers.iter().filter(|(name, _)| !has_word(name, "pred alert")).find_map(|(name, is_of_labels)| {
        let column = scored.attribute(name).filter(|column| column.value_count() <= 1000)?;
        let spelling = spelling_of(name, column, &known, names)?;
        let is_named = is_named_as_truth(name);
        let sets = match spelling {
            Spelling::Unknown if !is_named && !*are_the_models => return None,
            Spelling::Unknown => as_flags(&as_labels(column, names), &labels)?,
            _ => as_labels(column, names),
        };
        let other = Truths::of_column(scored, &sets, |class| names.is_lesion(class));
        let counts @ [[_, added], [dropped, _]] = labels.against(&other);
        let differs = || match spelling {
            Spelling::KnownClasses => added + dropped > 0,
            // A one-hot column, or a wider class, follows from the label.
            _ => !other.follow_from(&labels),
        };
        // What is the same throughout each video, such as its site, goes with the labels by chance.
        let varies = || value_of_each(scored.video.codes(), column).is_none() || !scored.video.has_values();
        let is_telling = || is_named || (go_together(counts) && varies());
        let is_a_class = || is_among(name, &known) && names.is_lesion(name);
        let seen = if labels.are_the_decisions() || (*are_the_models && !is_the_models(&other)) {
            let is_likely = match spelling {
                Spelling::KnownClasses => differs() || !other.follow_from(&labels),
                Spelling::Flags => (!is_harmless(name) || is_telling()) && differs(),
                Spelling::Unknown => (is_telling() || (holds_class_numbers(column) && varies())) && differs(),
            };
            is_likely.then_some("the labels always equal the model's own class")?
        } else {
            // A column that only leaves lesions out is mostly a narrower class.
            let is_likely = spelling == Spelling::KnownClasses
                || is_named
                || (added > 0 && (is_telling() || is_a_class()));
            let is_rival = || *is_of_labels || is_named || 2.0 * labels.error_rate() < other.error_rate();
            (is_likely && differs() && is_rival() && !is_the_models(&other))
                .then_some("the labels may not be the whole truth")?
        };
        let check = refusal(format!("{seen}, and `{name}` holds other classes"), name, &["label"]);
        let of_readers = ". For several readers, give --column label=NAME for each";
        Some(Check {
            advice: check.advice.map(|own| own + if *is_of_labels { of_readers } else { "" }),
            ..check
        })
    })
}

pub fn is_named_as_truth(name: &str) -> bool {
    has_word(name, "actual consensus corrected expert gold gt referen true truth")
        && !has_word(name, "pos neg")
}

fn known_classes(scored: &Scored) -> Vec<String> {
    let mut known = scored.labels.values().concat();
    known.extend(scored.class_scores.iter().flat_map(|scores| scores.classes.clone()));
    known.extend(KVASIR.iter().map(|(class, _)| *class).chain([BINARY_NORMAL, BINARY_LESION]).map_into());
    known
}

fn as_labels(column: &Dictionary<String>, names: &ClassNames) -> Dictionary<Vec<String>> {
    label_sets(column, &[]).map(|set| Some(set.iter().map(|class| names.meaning(class).into()).collect()))
}

/// `None` for a column that holds no labels.
fn spelling_of(
    name: &str,
    column: &Dictionary<String>,
    known: &[String],
    names: &ClassNames,
) -> Option<Spelling> {
    let has_known = |set: &Vec<String>| set.iter().any(|class| is_among(class, known));
    let is_mostly_known = || {
        let sets = as_labels(column, names);
        let (values, counts) = (sets.values(), sets.counts());
        let of_known = values.iter().zip(&counts).filter(|(set, _)| has_known(set));
        2 * of_known.map(|(_, count)| count).sum::<usize>() > counts.iter().sum()
    };
    // Most columns are settled by their few different cells, with no pass over the rows.
    let cells = Dictionary::new(&column.values(), (0..column.value_count() as u32).collect());
    let values = as_labels(&cells, names).values();
    if values.iter().any(has_known) && !has_word(name, "comment note quality") && is_mostly_known() {
        return Some(Spelling::KnownClasses);
    }
    match values.len() {
        _ if is_harmless(name) && !has_word(name, "label class read rate annot observ review") => None,
        2 if values.iter().flatten().all(|cell| parse_flag(cell).is_some()) => Some(Spelling::Flags),
        2..=MOST_UNKNOWN_CLASSES => Some(Spelling::Unknown),
        _ => None,
    }
}

/// Takes for normal the value that is commonest where the labels are normal.
fn as_flags(sets: &Dictionary<Vec<String>>, labels: &Truths) -> Option<Dictionary<Vec<String>>> {
    let of_normal_rows = labels.rows().filter(|(_, is_lesion)| !is_lesion).map(|(row, _)| sets.codes()[row]);
    let (code, _) = of_normal_rows.counts().into_iter().max_by_key(|(code, count)| (*count, *code))?;
    let normal = sets.values().get(code as usize)?.clone();
    Some(sets.map(|set| Some(vec![(*set != normal).to_string()])))
}

/// Small numbers from 0, or from a -1 that stands for normal or for no label.
fn holds_class_numbers(column: &Dictionary<String>) -> bool {
    let numbers: Option<Vec<i64>> = column.values().iter().map(|value| value.parse().ok()).collect();
    matches!(numbers.into_iter().flatten().minmax().into_option(), Some((-1..=0, 1..=4)))
}

/// Whether two truths agree well, and far more than by chance: their phi coefficient, and its chi-squared at p = 0.002.
fn go_together(counts: [[usize; 2]; 2]) -> bool {
    let [[neither, theirs], [ours, both]] = counts.map(|row| row.map(|count| count as f64));
    let spread = (neither + theirs) * (ours + both) * (neither + ours) * (theirs + both);
    let phi = (neither * both - theirs * ours) / spread.sqrt();
    phi >= 0.4 && (neither + theirs + ours + both) * phi * phi >= 9.5
}
