//! The values of a query's `$parameters`: those that the user gives, and the settings of the evaluation that it names.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use endolake_frames::classes::position;
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::statement::{Parameters, of_settings};
use crate::settings::Settings;
use crate::study::BY_CLASS;
use crate::summary::Summary;

pub const EVALUATION: &str = "evaluation";
const FINDING: &str = "finding";
/// Where the finding stands in `evaluated_frames.probabilities`, from 1.
const FINDING_POSITION: &str = "finding_position";
const LESION_CLASSES: &str = "lesion_classes";
/// The settings that files of `sql/` take, and that a user may give other values.
const SETTINGS_IN_FILES: [&str; 9] = [
    "threshold",
    "min_segment",
    "max_gap",
    "tji_denominator",
    "bins",
    "capture_rate",
    "lesion_gap",
    "tolerance",
    "context",
];

/// The values for a query that has the parameters `used`.
pub fn for_query(lake: &Lake, given: &Parameters, used: &BTreeSet<String>) -> Result<Parameters> {
    if let Some(name) =
        given.keys().find(|name| !used.contains(*name) && (*name != EVALUATION || used.is_empty()))
    {
        let hint = if name == "threshold" {
            "To alert at another threshold, use recut('NAME', THRESHOLD, MIN_SEGMENT).".to_owned()
        } else {
            text::suggest(name, used)
        };
        bail!("the query has no parameter `${name}`. {hint}");
    }
    let Some(reference) = given.get(EVALUATION).and_then(Value::as_str) else {
        if used.contains(EVALUATION) {
            bail!(
                "the query needs an evaluation; add --param {EVALUATION}=NAME. {}",
                text::suggest("", lake.names(kind::EVALUATION)?)
            );
        }
        return Ok(given.clone());
    };
    let evaluation = lake.resolve(kind::EVALUATION, reference)?;
    let summary: Summary = evaluation.details()?;
    let (mut stored, mut parameters) = (summary.settings.clone(), given.clone());
    let finding =
        given.get(FINDING).and_then(Value::as_str).map(|class| finding(class, &summary)).transpose()?;
    if let Some(class) = &finding {
        stored.threshold = Some(stored.rule_of(class).threshold);
        parameters.insert(LESION_CLASSES.to_owned(), vec![class.clone()].into());
    }
    let place = finding.as_ref().and_then(|class| position(class, &summary.class_names));
    parameters.insert(FINDING_POSITION.to_owned(), place.map_or(0, |index| index + 1).into());
    parameters.insert(FINDING.to_owned(), finding.unwrap_or_default().into());
    for (name, value) in of_settings(&stored)? {
        match parameters.get_mut(&name) {
            Some(given) if SETTINGS_IN_FILES.contains(&name.as_str()) => {
                *given = checked_setting(&name, given)?
            }
            Some(_) => {}
            None => _ = parameters.insert(name, value),
        }
    }
    if used.contains(LESION_CLASSES) && !parameters.contains_key(LESION_CLASSES) {
        parameters.insert(LESION_CLASSES.to_owned(), lesion_classes(lake, &evaluation, &stored)?.into());
    }
    Ok(parameters)
}

/// The class that `name` means, as the labels spell it.
fn finding(name: &str, summary: &Summary) -> Result<String> {
    let classes = [&summary.roles.lesion[..], &summary.roles.context].concat();
    if summary.class_names.is_empty() || !summary.lesions_by_class.is_empty() || classes.is_empty() {
        bail!(
            "`{FINDING}` needs an evaluation that has a score for each class, and that this release stored"
        );
    }
    let index = position(name, &classes);
    let index =
        index.with_context(|| format!("`{name}` is no finding. {}", text::suggest(name, &classes)))?;
    Ok(classes[index].clone())
}

/// Reads a value as the setting of that name is read, so that a slip is an error and not another result.
fn checked_setting(name: &str, given: &Value) -> Result<Value> {
    let text = given.as_str().unwrap_or_default();
    let value = text.parse().map_or_else(|_| given.clone(), Value::Number);
    let settings = Settings::deserialize(Map::from_iter([(name.to_owned(), value)]))
        .with_context(|| format!("--param {name}={text}"))?;
    settings.check()?;
    Ok(of_settings(&settings)?[name].take())
}

/// Every lesion class among the labels has a group in `metrics`, which is far smaller than the frames.
fn lesion_classes(lake: &Lake, evaluation: &Artifact, settings: &Settings) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Group {
        group_by: Option<String>,
        group_value: Option<String>,
    }
    let groups = lake.read_rows::<Group>(evaluation, "metrics")?.into_iter();
    let classes = groups
        .filter(|group| group.group_by.as_deref() == Some(BY_CLASS))
        .filter_map(|group| group.group_value);
    Ok(BTreeSet::from_iter(classes).into_iter().filter(|class| settings.roles().is_lesion(class)).collect())
}
