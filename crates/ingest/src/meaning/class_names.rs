//! One name for each class, however the files spell it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use endolake_frames::classes::{self, BINARY_LESION, BINARY_NORMAL, KVASIR, KVASIR_ONLY, same_class};
use endolake_frames::{ClassRole, ClassRoles, Dictionary};
use icu_normalizer::ComposingNormalizerBorrowed;
use itertools::Itertools;

use crate::formats::parse_number;

/// What R, pandas, MATLAB and spreadsheets write for no value.
pub fn is_missing(text: &str) -> bool {
    let words = ["", "na", "n/a", "#n/a", "nan", "null", "<na>", "<undefined>", "<missing>"];
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match (text.to_ascii_lowercase().as_str(), parse_number(text)) {
        ("true" | "yes", _) | (_, Some(1.0)) => Some(true),
        ("false" | "no", _) | (_, Some(0.0)) => Some(false),
        _ => None,
    }
}

/// Accents as one character each. macOS stores them apart from their letters.
pub fn composed(text: &str) -> std::borrow::Cow<'_, str> {
    if text.is_ascii() { text.into() } else { ComposingNormalizerBorrowed::new_nfc().normalize(text) }
}

/// Equal for two spellings of a class in a table, where a spreadsheet may have made `1.0` of `1`.
pub fn identity(spelling: &str) -> String {
    let name = classes::identity(spelling);
    let whole = parse_number(&name).filter(|number| number.fract() == 0.0 && name.contains(['.', ',']));
    whole.map_or(name, |number| number.to_string())
}

pub struct ClassNames<'a> {
    synonyms: HashMap<String, String>,
    pub roles: ClassRoles<'a>,
    ignored: &'a [String],
    /// For a shard: how often the whole input has each spelling, so that all shards name its classes alike.
    pub uses_in_whole: Vec<(String, usize)>,
}

impl<'a> ClassNames<'a> {
    pub fn new(synonyms: &[(String, String)], roles: ClassRoles<'a>, ignored: &'a [String]) -> Self {
        let synonyms = synonyms.iter().map(|(spelling, class)| (identity(spelling), class.clone()));
        Self { synonyms: synonyms.collect(), roles, ignored, uses_in_whole: Vec::new() }
    }

    /// The labels that mean "do not judge this frame", and every spelling that stands for one of them.
    pub fn ignored(&self) -> Vec<String> {
        let is_meant = |class: &str| self.ignored.iter().any(|name| identity(name) == identity(class));
        let spellings =
            self.synonyms.iter().filter(|(_, class)| is_meant(class)).map(|(spelling, _)| spelling);
        self.ignored.iter().chain(spellings).cloned().collect()
    }

    /// Unless the user has said otherwise of that spelling.
    pub fn add_synonym(&mut self, spelling: &str, class: &str) {
        let class = self.meaning(class).to_owned();
        self.synonyms.entry(identity(spelling)).or_insert(class);
    }

    pub fn meaning<'b>(&'b self, spelling: &'b str) -> &'b str {
        self.synonyms.get(&identity(spelling)).map_or(spelling, String::as_str)
    }

    /// The names that the user lists as normal or as lesions.
    pub fn listed(&self) -> impl Iterator<Item = &'a String> {
        self.roles.normal.iter().chain(self.roles.lesion)
    }

    pub fn identity(&self, spelling: &str) -> String {
        identity(self.meaning(spelling))
    }

    /// `uses_in_whole`, with synonyms counted together.
    fn meanings_in_whole(&self) -> BTreeMap<&str, usize> {
        let uses = self.uses_in_whole.iter().map(|(spelling, count)| (self.meaning(spelling), *count));
        uses.into_grouping_map().sum().into_iter().collect()
    }

    /// The commonest normal class of the whole input, for a shard.
    pub fn commonest_normal_in_whole(&self) -> Option<String> {
        let uses = self.meanings_in_whole();
        let (spelling, _) = uses
            .iter()
            .filter(|(spelling, _)| self.roles.of(spelling) == ClassRole::Normal)
            .max_by_key(|(_, count)| **count)?;
        self.choose_names(&uses).remove(&identity(spelling)).filter(|name| parse_flag(name).is_none())
    }

    /// For a spelling that [`Self::unify`] has not seen yet.
    pub fn is_lesion(&self, spelling: &str) -> bool {
        let class = self.meaning(spelling);
        let flag = parse_flag(class).filter(|_| self.listed().all(|name| parse_flag(name).is_none()));
        flag.unwrap_or_else(|| self.roles.is_lesion(class))
    }

    pub fn is_context(&self, spelling: &str) -> bool {
        parse_flag(spelling).is_none() && self.roles.of(self.meaning(spelling)) == ClassRole::Context
    }

    /// Renames the classes in `labels`, and in `columns`, which are the headers of scores by class.
    pub fn unify(
        &self,
        labels: &Dictionary<Vec<String>>,
        columns: &mut [String],
    ) -> Result<Dictionary<Vec<String>>> {
        let mut uses: BTreeMap<&str, usize> = BTreeMap::new();
        let sets = labels.values();
        for (set, count) in sets.iter().zip(labels.counts()).filter(|(_, count)| *count > 0) {
            set.iter().for_each(|spelling| *uses.entry(self.meaning(spelling)).or_default() += count);
        }
        uses.extend(self.meanings_in_whole());
        let in_columns: Vec<String> = columns.iter().map(|column| self.meaning(column).to_owned()).collect();
        let is_listed = |spelling: &str| {
            !self.roles.has_lesions() || self.listed().any(|name| identity(name) == identity(spelling))
        };
        let is_flag = |spelling: &str| parse_flag(spelling).is_some() && !is_listed(spelling);
        let columns_are_flags = in_columns.iter().all(|column| is_flag(column));
        let are_class_numbers =
            !columns_are_flags && in_columns.iter().any(|column| parse_flag(column).is_some());
        let labels_are_flags = !are_class_numbers && uses.keys().copied().all(is_flag);
        if !labels_are_flags && self.listed().next().is_none() {
            check_not_mixed(&uses)?;
        }

        in_columns.iter().for_each(|column| *uses.entry(column).or_default() += 1);
        let names = self.choose_names(&uses);
        let name = |spelling: &str, is_flag: bool| match parse_flag(self.meaning(spelling)) {
            Some(is_lesion) if is_flag => {
                Some(if is_lesion { BINARY_LESION } else { BINARY_NORMAL }.to_owned())
            }
            _ => names.get(&self.identity(spelling)).cloned(),
        };
        for column in columns {
            *column = name(column, columns_are_flags).unwrap_or_default();
        }
        let renamed = labels.map(|set| {
            let mut set: Vec<String> =
                set.iter().filter_map(|spelling| name(spelling, labels_are_flags)).collect();
            set.sort();
            set.dedup();
            Some(set)
        });
        Ok(renamed.sorted())
    }

    /// By identity: Kvasir-Capsule's own name in that dataset, else the commonest spelling.
    fn choose_names(&self, uses: &BTreeMap<&str, usize>) -> HashMap<String, String> {
        let mut by_use: Vec<(&&str, &usize)> = uses.iter().rev().collect();
        by_use.sort_by_key(|(_, count)| **count);
        let tidy = |spelling: &str| composed(spelling).split_whitespace().collect::<Vec<_>>().join(" ");
        let mut names: HashMap<_, _> =
            by_use.iter().map(|(spelling, _)| (identity(spelling), tidy(spelling))).collect();
        if are_kvasirs(uses) {
            names.extend(KVASIR.map(|(name, _)| (identity(name), name.to_owned())));
        }
        // The user's lists have to find their classes under the spellings that they use.
        for listed in self.listed() {
            if let Some(name) = names.get_mut(&self.identity(listed)).filter(|name| !same_class(name, listed))
            {
                name.clone_from(listed);
            }
        }
        names
    }
}

/// Other datasets share some of its names, and Galar's `blood` is not its fresh blood.
fn are_kvasirs(uses: &BTreeMap<&str, usize>) -> bool {
    let is_its_class = |spelling: &&str| KVASIR.iter().any(|(name, _)| same_class(name, spelling));
    let is_its_alone = |spelling: &&str| {
        KVASIR_ONLY.iter().any(|name| name.eq_ignore_ascii_case(&spelling.replace('_', " ")))
    };
    uses.keys().all(is_its_class) && uses.keys().any(is_its_alone)
}

/// Beside class names, `0` would be taken for one more kind of lesion.
fn check_not_mixed(uses: &BTreeMap<&str, usize>) -> Result<()> {
    let negative = uses.keys().find(|spelling| parse_flag(spelling) == Some(false));
    let name =
        uses.keys().find(|spelling| parse_flag(spelling).is_none() && parse_number(spelling).is_none());
    if let (Some(negative), Some(name)) = (negative, name) {
        bail!(
            "the labels mix `{negative}` with class names such as `{name}`; use one kind, \
             or name the normal classes with --normal"
        );
    }
    Ok(())
}
