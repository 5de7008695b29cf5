//! When two names are one class, which classes are normal, and the lesion score that follows from scores by class.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use endolake_io::text;
use icu_normalizer::ComposingNormalizerBorrowed;
use itertools::Itertools;

/// The class names that labels such as 0 and 1 are given.
pub const BINARY_NORMAL: &str = "normal";
pub const BINARY_LESION: &str = "lesion";
/// Joins the classes of a frame that has several, in one cell.
pub const LABEL_SEPARATOR: &str = " + ";

/// Kvasir-Capsule's classes as its `metadata.csv` spells them, each with its spelling in the split files.
pub const KVASIR: [(&str, &str); 14] = [
    ("Normal clean mucosa", "Normal"),
    ("Ileocecal valve", "Ileo-cecal valve"),
    ("Reduced Mucosal View", "Reduced Mucosal View"),
    ("Blood - fresh", "Blood"),
    ("Blood - hematin", "Blood - hematin"),
    ("Ampulla of Vater", "Ampulla of Vater"),
    ("Foreign Body", "Foreign Bodies"),
    ("Erythema", "Erythematous"),
    ("Angiectasia", "Angiectasia"),
    ("Erosion", "Erosion"),
    ("Lymphangiectasia", "Lymphangiectasia"),
    ("Polyp", "Polyp"),
    ("Pylorus", "Pylorus"),
    ("Ulcer", "Ulcer"),
];
/// The spellings that occur in no other dataset.
pub const KVASIR_ONLY: [&str; 7] = [
    "Normal clean mucosa",
    "Reduced Mucosal View",
    "Blood - fresh",
    "Blood fresh",
    "Blood - hematin",
    "Blood hematin",
    "Ileo-cecal valve",
];

/// Equal for spellings that differ in letter case, spaces, underscores or stored accents, and for Kvasir-Capsule's variants.
pub fn identity(spelling: &str) -> String {
    static VARIANTS: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
        KVASIR
            .iter()
            .flat_map(|&(name, other)| [name, other].map(|variant| (text::simplified(variant), name)))
            .collect()
    });
    let spelling = ComposingNormalizerBorrowed::new_nfkc().normalize(spelling);
    let name = VARIANTS.get(&text::simplified(&spelling)).copied().unwrap_or(&spelling);
    let words = name.trim_end_matches('.').split(|letter: char| letter.is_whitespace() || letter == '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").to_lowercase()
}

pub fn same_class(a: &str, b: &str) -> bool {
    a == b || identity(a) == identity(b)
}

/// Where `class` stands among `classes`, however it is spelled.
pub fn position(class: &str, classes: &[String]) -> Option<usize> {
    // This runs once a frame, and the spelling is most often the same.
    classes
        .iter()
        .position(|other| other == class)
        .or_else(|| classes.iter().position(|other| same_class(other, class)))
}

pub fn is_among(class: &str, classes: &[String]) -> bool {
    position(class, classes).is_some()
}

/// `normal` is the user's list. When it is empty, names that start with "normal" are normal.
pub fn is_normal(class: &str, normal: &[String]) -> bool {
    if normal.is_empty() {
        class.trim_start().to_lowercase().starts_with("normal")
    } else {
        class == BINARY_NORMAL || is_among(class, normal)
    }
}

/// Marks the normal ones among `classes`. Having none is an error, as is a listed name that is not there.
pub fn normal_mask(classes: &[String], normal: &[String]) -> Result<Vec<bool>> {
    let mask: Vec<bool> = classes.iter().map(|class| is_normal(class, normal)).collect();
    if classes.iter().all(|class| [BINARY_NORMAL, BINARY_LESION].contains(&class.as_str())) {
        return Ok(mask);
    }
    if let Some(name) = normal.iter().find(|name| !is_among(name, classes)) {
        bail!("`{name}` is listed as normal, but no class has that name. {}", text::suggest(name, classes));
    }
    if !mask.contains(&true) {
        bail!(
            "none of the classes {} is normal; name the normal ones with --normal or the lesions with --lesion \
             (`normal` and `lesion` in a pipeline file)",
            text::list(classes.iter().unique())
        );
    }
    Ok(mask)
}

pub fn lesion_probability(probabilities: &[f64], is_normal: &[bool]) -> f64 {
    let normal: f64 = of_kind(probabilities, is_normal, true).sum();
    (1.0 - normal).clamp(0.0, 1.0)
}

/// The log-odds of a lesion, whose [`sigmoid`] is the lesion probability.
pub fn lesion_logit(logits: &[f64], is_normal: &[bool]) -> f64 {
    log_sum_exp(of_kind(logits, is_normal, false)) - log_sum_exp(of_kind(logits, is_normal, true))
}

/// The lesion score of a multi-label model: the largest of its lesion classes', on any scale.
pub fn largest_lesion_score(scores: &[f64], is_normal: &[bool]) -> f64 {
    of_kind(scores, is_normal, false).fold(f64::NEG_INFINITY, f64::max)
}

pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// Of a lesion against none, in bits.
pub fn entropy(p: f64) -> f64 {
    [p, 1.0 - p].into_iter().filter(|&share| share > 0.0).map(|share| share * share.log2()).sum::<f64>().abs()
}

pub fn softmax(logits: &[f64]) -> impl Iterator<Item = f64> {
    let total = log_sum_exp(logits.iter().copied());
    logits.iter().map(move |logit| (logit - total).exp())
}

fn of_kind(scores: &[f64], is_normal: &[bool], wanted: bool) -> impl Iterator<Item = f64> + Clone {
    let pairs = scores.iter().zip(is_normal);
    pairs.filter(move |(_, normal)| **normal == wanted).map(|(score, _)| *score)
}

pub fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = values.clone().fold(f64::NEG_INFINITY, f64::max);
    if largest.is_infinite() {
        return largest;
    }
    largest + values.map(|value| (value - largest).exp()).sum::<f64>().ln()
}
