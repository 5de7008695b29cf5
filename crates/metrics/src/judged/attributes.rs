//! The columns that metrics can be grouped by.

use anyhow::{Result, bail, ensure};
use endolake_frames::{Dictionary, Scored};
use endolake_io::text;

pub const BY_VIDEO: &str = "video_id";
pub const BY_CLASS: &str = "class";
const BY_PATIENT: &str = "patient_id";
const BY_OOD: &str = "is_ood";
const MOST_VALUES: usize = 10_000;

/// A column to group by, other than the video and the class.
pub struct Attribute {
    pub name: String,
    pub column: Dictionary<String>,
}

/// The names in `by` as the columns spell them, each once.
pub fn resolve_names(scored: &Scored, by: &[String]) -> Result<Vec<String>> {
    let mut known = vec![BY_VIDEO, BY_CLASS];
    known.extend(scored.attributes.iter().map(|(name, _)| name.as_str()));
    known.extend(scored.patient.has_values().then_some(BY_PATIENT));
    known.extend(scored.is_ood.as_ref().map(|_| BY_OOD));

    let mut resolved = Vec::new();
    for name in by {
        let lower_case = name.trim().to_lowercase();
        let usual_name = match lower_case.as_str() {
            "video" => BY_VIDEO,
            "label" | "finding_class" => BY_CLASS,
            "patient" => BY_PATIENT,
            "fold" => "split",
            other => other,
        };
        let matching = |wanted: &str| known.iter().find(|known| known.to_lowercase() == wanted);
        let exact = known.iter().find(|known| **known == name.as_str());
        let Some(found) = exact.or(matching(&lower_case)).or(matching(usual_name)) else {
            bail!("there is no column `{name}` to group by. {}", text::suggest(name, &known));
        };
        if !resolved.contains(&found.to_string()) {
            resolved.push(found.to_string());
        }
    }
    Ok(resolved)
}

/// The columns behind names from [`resolve_names`].
pub fn attributes(scored: &Scored, by: &[String]) -> Result<Vec<Attribute>> {
    let mut attributes = Vec::new();
    for name in by.iter().filter(|name| ![BY_VIDEO, BY_CLASS].contains(&name.as_str())) {
        let own = scored.attributes.iter().find(|(own, _)| own == name);
        let column = match (own, &scored.is_ood) {
            (Some((_, column)), _) => column.clone(),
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
