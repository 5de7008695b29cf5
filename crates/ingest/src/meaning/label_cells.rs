//! What a cell of labels says: a class, a list of classes, or a 0 or 1 for each class.

use endolake_frames::classes::{BINARY_NORMAL, LABEL_SEPARATOR};
use endolake_frames::{ClassRoles, Dictionary};
use itertools::Itertools;

use super::class_names::{identity, is_missing, parse_flag};
use crate::formats::{lists, parse_number};

/// `class_names` are those of the items of a list, if the file has them.
pub fn label_sets(cells: &Dictionary<String>, class_names: &[String]) -> Dictionary<Vec<String>> {
    let values = cells.values();
    let lists = values.iter().filter_map(|cell| lists::items(cell)).collect_vec();
    let are_flags = lists.iter().map(Vec::len).all_equal_value().is_ok_and(|length| length > 1)
        && lists.iter().flatten().all(|item| parse_flag(item).is_some() || is_mask(item));
    // A dash means no label, unless it is the opposite of a plus.
    let has_plus = values.iter().any(|label| label == "+");
    let is_blank = |label: &str| is_missing(label) || label == "?" || (label == "-" && !has_plus);
    let named = |label: String| {
        let name = identity(&label).parse().ok().and_then(|index: usize| class_names.get(index));
        name.cloned().unwrap_or(label)
    };
    cells.map(|cell| {
        let labels: Vec<String> = match lists::items(cell) {
            None => cell.split(LABEL_SEPARATOR).map(str::to_owned).collect(),
            Some(items) if are_flags => {
                let marked = items
                    .iter()
                    .positions(|item| parse_flag(item) == Some(true))
                    .map(|index| index.to_string());
                marked.chain(items.iter().filter(|item| is_mask(item)).map(|item| item.to_string())).collect()
            }
            Some(items) => items.iter().map(|item| item.trim().to_owned()).collect(),
        };
        if labels.is_empty() {
            return Some(vec![BINARY_NORMAL.to_owned()]);
        }
        let labels =
            labels.into_iter().filter(|label| !is_blank(label)).map(named).sorted().dedup().collect_vec();
        (!labels.is_empty()).then_some(labels)
    })
}

/// What training code puts in place of a 0 or 1 that is not known.
fn is_mask(item: &str) -> bool {
    parse_number(item).is_some_and(|number| number < 0.0 || number == 255.0)
}

/// As a smoothed label is.
pub fn is_list_of_fractions(cell: &str) -> bool {
    lists::items(cell)
        .iter()
        .flatten()
        .any(|item| parse_number(item).is_some_and(|number| number.is_finite() && number.fract() != 0.0))
}

/// The labels that mean "do not judge this frame".
#[derive(Clone, Copy)]
pub struct Ignored<'a>(pub &'a [String]);

impl Ignored<'_> {
    pub fn has(self, label: &str) -> bool {
        self.0.iter().any(|ignored| identity(ignored) == identity(label))
    }

    /// What is left of a frame's labels. Only a lesion outlasts an ignored label, so that none is hidden.
    pub fn remainder(self, labels: &[String], roles: ClassRoles) -> Vec<String> {
        let is_ignored = labels.iter().any(|label| self.has(label));
        let is_lesion =
            |label: &str| !self.has(label) && roles.is_lesion(label) && parse_flag(label) != Some(false);
        labels.iter().filter(|label| !is_ignored || is_lesion(label)).cloned().collect()
    }

    /// Leaves an ignored frame an empty set, which `--unlabelled` does not fill. [`Self::finish`] then removes it.
    pub fn apply(self, labels: &mut Dictionary<Vec<String>>, roles: ClassRoles) {
        if !self.0.is_empty() {
            *labels = labels.map(|set| Some(self.remainder(set, roles)));
        }
    }

    pub fn finish(self, labels: &mut Dictionary<Vec<String>>) {
        if !self.0.is_empty() {
            *labels = labels.map(|set| (!set.is_empty()).then(|| set.clone()));
        }
    }
}
