//! The conditions that a slice can be made of. They follow from the columns alone, with no mistake in view.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use anyhow::Result;
use endolake_frames::{ClassRoles, Descriptor, LESION_ID, SOURCE_VIDEO, SPLIT, Scored};
use endolake_io::text::sql_string;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::parts::{Overview, Parts, Question};
use crate::settings::FOLD;

/// These name a lesion, a video or a part of the study, and no kind of frame.
const NOT_SEARCHED: [&str; 6] = [LESION_ID, "lesion_ids", SOURCE_VIDEO, "video_id", SPLIT, FOLD];
/// A column of more texts than this holds names or remarks.
const MOST_VALUES: usize = 200;
/// Fewer different numbers than this are codes, such as those of sites.
const FEWEST_NUMBERS: usize = 13;
/// The shares of the frames below each edge of a column of numbers.
const QUANTILES: [f64; 13] = [0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95];
/// The same for both ends of each band. They overlap, so that one fits wherever the weak range lies.
const BANDS: [[f64; 2]; 7] =
    [[0.1, 0.3], [0.2, 0.4], [0.3, 0.5], [0.4, 0.6], [0.5, 0.7], [0.6, 0.8], [0.7, 0.9]];
/// The columns with the most conditions are left out beyond this.
const MOST_CONDITIONS: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    Attribute(String),
    /// The classes of the labels that are no lesions.
    Context,
    Descriptor(Descriptor),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    Is(String),
    Below(f64),
    From(f64),
    /// From the first number to below the second.
    Between(f64, f64),
    Missing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub source: Source,
    pub test: Test,
}

impl Source {
    pub fn name(&self) -> &str {
        match self {
            Self::Attribute(name) => name,
            Self::Context => "context",
            Self::Descriptor(descriptor) => descriptor.name(),
        }
    }
}

impl Test {
    /// `number` is what `text` spells, if it is a number.
    pub fn holds(&self, text: &str, number: Option<f64>) -> bool {
        match self {
            Self::Is(value) => value == text,
            Self::Below(edge) => number.is_some_and(|number| number < *edge),
            Self::From(edge) => number.is_some_and(|number| number >= *edge),
            Self::Between(start, end) => number.is_some_and(|number| (*start..*end).contains(&number)),
            Self::Missing => false,
        }
    }

    pub fn numbers(&self) -> Vec<f64> {
        match self {
            Self::Is(value) => Vec::from_iter(number_in(value)),
            Self::Below(edge) | Self::From(edge) => vec![*edge],
            Self::Between(start, end) => vec![*start, *end],
            Self::Missing => Vec::new(),
        }
    }
}

impl Condition {
    /// On the table `evaluated_frames`.
    pub fn as_sql(&self) -> String {
        let column = match (&self.source, &self.test) {
            (Source::Context, Test::Is(class)) => return format!("array_has(labels, {})", sql_string(class)),
            (Source::Attribute(name), Test::Is(value)) => {
                return format!("attributes[{}] = {}", sql_string(name), sql_string(value));
            }
            (Source::Attribute(name), Test::Missing) => format!("attributes[{}]", sql_string(name)),
            (Source::Attribute(name), _) => format!("TRY_CAST(attributes[{}] AS DOUBLE)", sql_string(name)),
            (source, _) => source.name().to_owned(),
        };
        match &self.test {
            Test::Is(number) => format!("{column} = {number}"),
            Test::Below(edge) => format!("{column} < {edge}"),
            Test::From(edge) => format!("{column} >= {edge}"),
            Test::Between(start, end) => format!("{column} >= {start} AND {column} < {end}"),
            Test::Missing => format!("{column} IS NULL"),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.source.name();
        match &self.test {
            Test::Is(value) => write!(out, "{name} is {value}"),
            Test::Below(edge) => write!(out, "{name} is below {edge}"),
            Test::From(edge) => write!(out, "{name} is {edge} or more"),
            Test::Between(start, end) => write!(out, "{name} is from {start} to below {end}"),
            Test::Missing => write!(out, "{name} is missing"),
        }
    }
}

pub fn number_in(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// Those of one source stand together.
pub fn conditions_of(parts: &Parts, roles: ClassRoles) -> Result<Vec<Condition>> {
    let overview = &parts.overview;
    let attributes = overview
        .attributes
        .iter()
        .map(|(name, _)| name)
        .filter(|name| !NOT_SEARCHED.contains(&name.as_str()));
    // The labels of similar frames would find the wrong labels, and no kind of picture.
    let descriptors =
        overview.descriptors.iter().filter(|descriptor| **descriptor != Descriptor::SimilarLesionShare);
    let sources = attributes
        .cloned()
        .map(Source::Attribute)
        .chain(descriptors.copied().map(Source::Descriptor))
        .collect_vec();

    let mut tests = vec![(Source::Context, context_tests(overview, roles))];
    if !sources.is_empty() {
        let merge = |all: Vec<Values>, more: Vec<Values>| {
            all.into_iter().zip(more).map(|(all, more)| all.merge(more)).collect()
        };
        let values = parts.ask(SurveyColumns(sources.clone()))?.into_iter().reduce(merge).unwrap_or_default();
        tests.extend(sources.into_iter().zip(values).map(|(source, values)| {
            let is_sometimes_missing =
                matches!(source, Source::Attribute(_)) && (1..overview.frames).contains(&values.frames);
            let mut tests =
                values.tests(source == Source::Descriptor(Descriptor::FeatureCluster), overview.frames);
            tests.extend(is_sometimes_missing.then_some(Test::Missing));
            (source, tests)
        }));
    }
    tests.sort_by_key(|(source, tests)| (tests.len(), source.clone()));
    let mut conditions = Vec::new();
    for (source, tests) in tests {
        if conditions.len() + tests.len() <= MOST_CONDITIONS {
            conditions.extend(tests.into_iter().map(|test| Condition { source: source.clone(), test }));
        }
    }
    Ok(conditions)
}

fn context_tests(overview: &Overview, roles: ClassRoles) -> Vec<Test> {
    // A class that every normal frame has, and no lesion, parts nothing.
    let parts_nothing =
        |class: &String| overview.sets_in_use().all(|set| set.contains(class) != roles.has_lesion(set));
    let classes =
        overview.sets_in_use().flatten().filter(|class| !roles.is_lesion(class) && !parts_nothing(class));
    classes.sorted().dedup().cloned().map(Test::Is).collect()
}

/// What one column holds, with the frames of each value.
#[derive(Serialize, Deserialize)]
pub struct Values {
    /// Those that have a value.
    frames: usize,
    /// `None` once there are too many.
    texts: Option<BTreeMap<String, usize>>,
    /// By the bits of each number, rounded. `None` if some value is no number.
    numbers: Option<HashMap<u64, usize>>,
}

impl Values {
    fn new<'a>(
        frames: usize,
        texts: impl Iterator<Item = (&'a str, usize)>,
        numbers: impl Iterator<Item = Option<(f64, usize)>>,
    ) -> Self {
        let texts: BTreeMap<_, _> =
            texts.take(MOST_VALUES + 1).map(|(text, frames)| (text.to_owned(), frames)).collect();
        let mut rounded =
            numbers.map(|counted| counted.map(|(number, frames)| (three_digits(number).to_bits(), frames)));
        let numbers = rounded.try_fold(HashMap::new(), |mut all, counted| {
            *all.entry(counted?.0).or_default() += counted?.1;
            Some(all)
        });
        Self { frames, texts: Some(texts).filter(|texts| texts.len() <= MOST_VALUES), numbers }
    }

    fn merge(self, other: Self) -> Self {
        let texts = self
            .texts
            .zip(other.texts)
            .map(|(own, more)| own.into_iter().chain(more).into_grouping_map().sum());
        Self {
            frames: self.frames + other.frames,
            texts: texts.filter(|texts| texts.len() <= MOST_VALUES).map(BTreeMap::from_iter),
            numbers: self
                .numbers
                .zip(other.numbers)
                .map(|(own, more)| own.into_iter().chain(more).into_grouping_map().sum()),
        }
    }

    fn tests(self, are_codes: bool, all_frames: usize) -> Vec<Test> {
        let numbers = self.numbers.into_iter().flatten().map(|(bits, frames)| (f64::from_bits(bits), frames));
        let numbers = numbers.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        match self.texts {
            _ if are_codes => {
                numbers.iter().map(|(number, _)| Test::Is(number.round().to_string())).collect()
            }
            Some(texts) if !texts.is_empty() && (numbers.is_empty() || texts.len() < FEWEST_NUMBERS) => texts
                .into_iter()
                .filter(|(_, frames)| *frames < all_frames)
                .map(|(text, _)| Test::Is(text))
                .collect(),
            _ => ranges(&numbers),
        }
    }
}

fn three_digits(number: f64) -> f64 {
    let scale = 10_f64.powi(2 - number.abs().log10().floor().clamp(-30.0, 300.0) as i32);
    (number * scale).round() / scale + 0.0
}

/// The low and the high ends of some numbers, which rise, and bands in between.
fn ranges(numbers: &[(f64, usize)]) -> Vec<Test> {
    let all: usize = numbers.iter().map(|(_, frames)| frames).sum();
    let edges = numbers.iter().scan(0, |below, (number, frames)| {
        Some((*number, std::mem::replace(below, *below + frames) as f64 / all as f64))
    });
    let edges = edges.collect_vec();
    let edge_at = |quantile: &f64| {
        let (edge, below) = edges.iter().find(|(_, below)| below >= quantile)?;
        Some((format!("{edge:.2e}").parse().unwrap_or(*edge), *below))
    };
    let ends = QUANTILES.iter().filter_map(edge_at).dedup().flat_map(|(edge, below)| {
        [(below <= 0.55).then_some(Test::Below(edge)), (below >= 0.45).then_some(Test::From(edge))]
    });
    let band = |[start, end]: &[f64; 2]| {
        let ((start, _), (end, _)) = (edge_at(start)?, edge_at(end)?);
        (start < end).then_some(Test::Between(start, end))
    };
    ends.flatten().chain(BANDS.iter().filter_map(band).dedup()).collect()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SurveyColumns(Vec<Source>);

impl Question for SurveyColumns {
    const NAME: &str = "Surveying the columns";
    type Answer = Vec<Values>;

    fn ask(&self, scored: &Scored) -> Vec<Values> {
        let survey = |source: &Source| match source {
            Source::Attribute(name) if let Some(column) = scored.attribute(name) => {
                let counted = (0..).zip(column.counts()).filter(|(_, frames)| *frames > 0);
                let texts = counted.filter_map(|(code, frames)| Some((column.value(code)?, frames)));
                let frames = texts.clone().map(|(_, frames)| frames).sum();
                Values::new(
                    frames,
                    texts.clone(),
                    texts.map(|(text, frames)| Some((number_in(text)?, frames))),
                )
            }
            Source::Descriptor(descriptor) if let Some(values) = scored.descriptors.get(descriptor) => {
                let known = values.iter().filter(|value| !value.is_nan());
                Values::new(
                    known.clone().count(),
                    [].into_iter(),
                    known.map(|value| Some((f64::from(*value), 1))),
                )
            }
            _ => Values::new(0, [].into_iter(), [].into_iter()),
        };
        self.0.iter().map(survey).collect()
    }
}
