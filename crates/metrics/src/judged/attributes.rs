//! The columns that metrics can be grouped by.

use anyhow::{Result, bail, ensure};
use endolake_frames::{Dictionary, Scored};
use endolake_io::text;

pub const BY_VIDEO: &str = "video_id";
pub const BY_CLASS: &str = "class";
pub const BY_FINDING: &str = "finding";
pub const BY_CONTEXT: &str = "context";
const BY_PATIENT: &str = "patient_id";
const BY_OOD: &str = "is_ood";
const MOST_VALUES: usize = 10_000;

/// A column to group by, other than the video and what follows from the labels.
pub struct Attribute {
    pub name: String,
    pub column: Dictionary<String>,
}

/// The names in `by` as the columns spell them, each once.
pub fn resolve_names(scored: &Scored, by: &[String]) -> Result<Vec<String>> {
    let mut known = vec![BY_VIDEO, BY_CLASS];
    known.extend(scored.attributes.iter().map(|(name, _)| name.as_str()));
    known.extend([BY_FINDING, BY_CONTEXT]);
    known.extend(scored.patient.has_values().then_some(BY_PATIENT));
    known.extend(scored.is_ood.as_ref().map(|_| BY_OOD));

    let mut resolved = Vec::new();
    for name in by {
        let Some(found) = column_named(name, &known) else {
            bail!("there is no column `{name}` to group by. {}", text::suggest(name, &known));
        };
        if !resolved.contains(&found.to_string()) {
            resolved.push(found.to_string());
        }
    }
    Ok(resolved)
}

/// The one of `columns` that a user means by `name`.
pub fn column_named<'a>(name: &str, columns: &[&'a str]) -> Option<&'a str> {
    let lower_case = name.trim().to_lowercase();
    let usual_name = match lower_case.as_str() {
        "video" => BY_VIDEO,
        "label" | "finding_class" => BY_CLASS,
        "patient" => BY_PATIENT,
        "fold" => "split",
        other => other,
    };
    let matching = |wanted: &str| columns.iter().find(|column| column.to_lowercase() == wanted);
    let exact = columns.iter().find(|column| **column == name);
    exact.or(matching(&lower_case)).or(matching(usual_name)).copied()
}

/// The columns behind names from [`resolve_names`].
pub fn attributes(scored: &Scored, by: &[String]) -> Result<Vec<Attribute>> {
    let mut attributes = Vec::new();
    for name in by.iter().filter(|name| ![BY_VIDEO, BY_CLASS].contains(&name.as_str())) {
        let column = match (scored.attribute(name), &scored.is_ood) {
            (Some(column), _) => column.clone(),
            (None, _) if [BY_FINDING, BY_CONTEXT].contains(&name.as_str()) => continue,
            (None, Some(is_ood)) if name == BY_OOD => Dictionary::new(
                &["false", "true"].map(String::from),
                is_ood.iter().map(|&is_ood| u32::from(is_ood)).collect(),
            ),
            _ => scored.patient.clone(),
        };
        ensure!(
            column.value_count() <= MOST_VALUES.max(scored.video.value_count()),
            "the column `{name}` has {}, too many to group by; the most is {MOST_VALUES}, or one a video",
            text::count(column.value_count(), "value")
        );
        attributes.push(Attribute { name: name.clone(), column });
    }
    Ok(attributes)
}
