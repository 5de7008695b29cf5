//! The columns that metrics can be grouped by: alone, in bins, or crossed with each other.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{ABSENT, Descriptor, Dictionary, DictionaryBuilder};
use endolake_io::text;
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};

use super::bins::Bins;
use crate::parts::Overview;

pub const BY_VIDEO: &str = "video_id";
pub const BY_CLASS: &str = "class";
pub const BY_FINDING: &str = "finding";
pub const BY_CONTEXT: &str = "context";
pub const BY_LENGTH: &str = "length";
const BY_PATIENT: &str = "patient_id";
pub const BY_OOD: &str = "is_ood";
/// Between the names, and between the values, of columns that are crossed.
pub const CROSS: char = ',';
const MOST_VALUES: usize = 10_000;

/// One item of `by`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grouping {
    /// With its columns as the frames spell them.
    pub name: String,
    pub columns: Vec<Column>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Column {
    Video,
    Class,
    Finding,
    Context,
    /// Of lesions.
    Length(Bins),
    Values(GroupedColumn),
}

/// A column of the frames, which follows neither from the labels nor from the video.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupedColumn {
    /// With its bins.
    pub name: String,
    pub source: String,
    pub is_attribute: bool,
    bins: Option<Bins>,
}

impl Grouping {
    pub fn new(overview: &Overview, by: &str) -> Result<Self> {
        let mut known = vec![BY_VIDEO, BY_CLASS];
        known.extend(overview.attributes.iter().map(|(name, _)| name.as_str()));
        known.extend([BY_FINDING, BY_CONTEXT, BY_LENGTH]);
        known.extend((!overview.patients.is_empty()).then_some(BY_PATIENT));
        known.extend(overview.scores.has_ood_flags.then_some(BY_OOD));
        known.extend(overview.descriptors.iter().map(|descriptor| descriptor.name()));
        // A column's own name may have a comma.
        let names = if column_named(by, &known).is_some() { vec![by] } else { by.split(CROSS).collect() };
        let (names, columns): (Vec<_>, Vec<_>) = names
            .into_iter()
            .map(|name| Column::new(overview, name.trim(), &known))
            .collect::<Result<_>>()?;
        ensure!(names.iter().all_unique(), "`{by}` crosses a column with itself");
        ensure!(
            !columns.contains(&Column::Class) || !columns.contains(&Column::Finding),
            "`{by}` crosses two ways to tell classes; take one"
        );
        Ok(Self { name: names.into_iter().join(&CROSS.to_string()), columns })
    }

    pub fn has(&self, column: &Column) -> bool {
        self.columns.contains(column)
    }

    /// The same with `class` in place of `finding`, as one score for several classes needs.
    pub fn by_class(&self) -> Self {
        let columns = self
            .columns
            .iter()
            .map(|column| if *column == Column::Finding { &Column::Class } else { column });
        Self { name: with_class_for_finding(&self.name), columns: columns.cloned().collect() }
    }

    /// Of its groups: by value, and ranges by their numbers.
    pub fn order(&self, a: Option<&str>, b: Option<&str>) -> Ordering {
        let [a, b] = [a, b].map(|value| split_values(value, self.columns.len()));
        let order = |(column, a, b): (&Column, Option<String>, Option<String>)| match (column, &a, &b) {
            (_, Some(a), Some(b)) if column.holds_numbers() => {
                Bins::start_of(a).total_cmp(&Bins::start_of(b))
            }
            _ => a.cmp(&b),
        };
        izip!(&self.columns, a, b).map(order).fold(Ordering::Equal, Ordering::then)
    }
}

impl Column {
    fn holds_numbers(&self) -> bool {
        match self {
            Self::Values(column) => column.bins.is_some() || column.descriptor().is_some(),
            other => matches!(other, Self::Length(_)),
        }
    }

    /// With its name as the frames spell it.
    fn new(overview: &Overview, written: &str, known: &[&str]) -> Result<(String, Self)> {
        let mut ends = [written.len()].into_iter().chain(written.match_indices([':', '/']).map(|(at, _)| at));
        let Some((source, bins)) =
            ends.find_map(|end| Some((column_named(&written[..end], known)?, &written[end..])))
        else {
            bail!("there is no column `{written}` to group by. {}", text::suggest(written, known));
        };
        let name = format!("{source}{bins}");
        let bins = (!bins.is_empty()).then(|| Bins::parse(bins)).transpose();
        let bins = bins.with_context(|| format!("`{written}` is not like `age:40:60` or `age/10`"))?;
        let is_attribute = overview.has_attribute(source) && ![BY_VIDEO, BY_CLASS].contains(&source);
        let column = match source {
            _ if is_attribute || [BY_PATIENT, BY_OOD].contains(&source) => {
                let values =
                    overview.attributes.iter().find(|(name, _)| name == source).map(|(_, values)| *values);
                if bins.is_none() {
                    let patients = if source == BY_PATIENT { overview.patients.len() } else { 0 };
                    check_value_count(source, values.unwrap_or(patients), overview.videos.len())?;
                }
                Self::Values(GroupedColumn {
                    name: name.clone(),
                    source: source.to_owned(),
                    is_attribute,
                    bins,
                })
            }
            _ if let Some(descriptor) = Descriptor::named(source) => Self::Values(GroupedColumn {
                name: name.clone(),
                source: source.to_owned(),
                is_attribute,
                bins: bins.or(Bins::of_quality(descriptor)),
            }),
            BY_LENGTH => Self::Length(bins.unwrap_or_else(Bins::of_lengths)),
            _ if bins.is_some() => bail!("`{source}` holds no numbers, so it has no bins"),
            BY_VIDEO => Self::Video,
            BY_CLASS => Self::Class,
            BY_FINDING => Self::Finding,
            _ => Self::Context,
        };
        Ok((name, column))
    }
}

impl GroupedColumn {
    /// An attribute of the same name comes first.
    pub fn descriptor(&self) -> Option<Descriptor> {
        Descriptor::named(&self.source).filter(|_| !self.is_attribute)
    }

    /// The groups of a descriptor's values.
    pub fn of_numbers(&self, values: &[f32]) -> Dictionary<String> {
        let (mut groups, mut known) = (DictionaryBuilder::<String>::default(), BTreeMap::new());
        for &value in values {
            let place = self.bins.as_ref().map_or(value.to_bits().into(), |bins| bins.place(value.into()));
            let label =
                || self.bins.as_ref().map_or_else(|| value.to_string(), |bins| bins.label(value.into()));
            let code = if value.is_nan() {
                ABSENT
            } else {
                *known.entry(place).or_insert_with(|| groups.code(&label()))
            };
            groups.codes.push(code);
        }
        groups.finish()
    }

    pub fn binned(&self, column: Dictionary<String>) -> Result<Dictionary<String>> {
        let Some(bins) = &self.bins else { return Ok(column) };
        let number = |text: &String| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        if let Some(text) = column.values().iter().find(|text| number(text).is_none()) {
            bail!("the column `{}` has `{text}`, which is no number, so it cannot be binned", self.source);
        }
        Ok(column.map(|text| number(text).map(|number| bins.label(number))))
    }
}

/// The value of a group. Where columns are crossed, one with no value is empty, and `\` stands before a comma of a value.
pub fn join_values(values: &[Option<String>]) -> Option<String> {
    if let [value] = values {
        return value.clone();
    }
    let escaped = |value: &Option<String>| {
        value.as_deref().unwrap_or_default().replace('\\', r"\\").replace(CROSS, r"\,")
    };
    Some(values.iter().map(escaped).join(&CROSS.to_string()))
}

pub fn split_values(value: Option<&str>, columns: usize) -> Vec<Option<String>> {
    if columns == 1 {
        return vec![value.map(str::to_owned)];
    }
    let (mut values, mut letters) = (vec![None::<String>], value.unwrap_or_default().chars());
    while let Some(letter) = letters.next() {
        match (letter, values.last_mut()) {
            (CROSS, _) | (_, None) => values.push(None),
            ('\\', Some(value)) => value.get_or_insert_default().extend(letters.next()),
            (_, Some(value)) => value.get_or_insert_default().push(letter),
        }
    }
    values
}

pub fn with_class_for_finding(by: &str) -> String {
    let names = by.split(CROSS).map(|name| column_named(name, &[BY_FINDING]).map_or(name, |_| BY_CLASS));
    names.collect_vec().join(&CROSS.to_string())
}

/// The one of `columns` that a user means by `name`. Either may be several that are crossed.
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
    let is_same_crossing = |column: &&&str| {
        let mut pairs = name.split(CROSS).zip_longest(column.split(CROSS));
        name.contains(CROSS)
            && pairs.all(|pair| pair.both().is_some_and(|(own, other)| column_named(own, &[other]).is_some()))
    };
    exact
        .or(matching(&lower_case))
        .or(matching(usual_name))
        .or_else(|| columns.iter().find(is_same_crossing))
        .copied()
}

pub fn check_value_count(column: &str, values: usize, videos: usize) -> Result<()> {
    ensure!(
        values <= MOST_VALUES.max(videos),
        "the column `{column}` has {}, too many to group by; the most is {MOST_VALUES}, or one a video. \
         Numbers can be binned, as in `age/10`",
        text::count(values, "value")
    );
    Ok(())
}
