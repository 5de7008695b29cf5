//! The columns that metrics can be grouped by.

use anyhow::{Result, bail, ensure};
use endolake_io::text;

use crate::parts::Overview;

pub const BY_VIDEO: &str = "video_id";
pub const BY_CLASS: &str = "class";
pub const BY_FINDING: &str = "finding";
pub const BY_CONTEXT: &str = "context";
const BY_PATIENT: &str = "patient_id";
pub const BY_OOD: &str = "is_ood";
const MOST_VALUES: usize = 10_000;

/// The names in `by` as the columns spell them, each once.
pub fn resolve_names(overview: &Overview, by: &[String]) -> Result<Vec<String>> {
    let mut known = vec![BY_VIDEO, BY_CLASS];
    known.extend(overview.attributes.iter().map(|(name, _)| name.as_str()));
    known.extend([BY_FINDING, BY_CONTEXT]);
    known.extend((!overview.patients.is_empty()).then_some(BY_PATIENT));
    known.extend(overview.scores.has_ood_flags.then_some(BY_OOD));

    let mut resolved = Vec::new();
    for name in by {
        let Some(found) = column_named(name, &known) else {
            bail!("there is no column `{name}` to group by. {}", text::suggest(name, &known));
        };
        if !resolved.contains(&found.to_string()) {
            resolved.push(found.to_string());
        }
    }
    let counts = overview.attributes.iter().map(|(name, values)| (name.as_str(), *values));
    for (name, values) in counts.chain([(BY_PATIENT, overview.patients.len())]) {
        if resolved.iter().any(|by| by == name) {
            check_value_count(name, values, overview.videos.len())?;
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

pub fn check_value_count(column: &str, values: usize, videos: usize) -> Result<()> {
    ensure!(
        values <= MOST_VALUES.max(videos),
        "the column `{column}` has {}, too many to group by; the most is {MOST_VALUES}, or one a video",
        text::count(values, "value")
    );
    Ok(())
}
