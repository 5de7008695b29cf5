//! How an evaluation would read some files, with nothing judged.

use std::collections::BTreeMap;

use anyhow::Result;
use endolake_frames::{Checks, ClassRoles, Code, Level, Reading, Scored, TEST};
use endolake_ingest::{PredictionInput, Predictions};
use endolake_io::describe_error;
use endolake_io::text::shell_word;
use endolake_metrics::parts::Overview;
use endolake_metrics::{Metric, Parts, Selection, Settings, evaluate};
use itertools::Itertools;
use serde::Serialize;

const SHOWN_ROWS: usize = 3;
/// The roles that make a table one of predictions.
const OF_MODELS: [&str; 4] = ["score", "class", "prediction", "ranked score"];

#[derive(Default, Serialize)]
pub struct Inspection {
    #[serde(flatten)]
    pub reading: Reading,
    pub classes: Vec<Class>,
    pub counts: Counts,
    pub rows: Vec<Row>,
    #[serde(flatten)]
    pub checks: Checks,
    /// Why the files cannot be evaluated as they are, apart from the checks.
    pub problem: Option<String>,
    /// The arguments that state this reading, so that nothing is left to a guess.
    pub flags: Vec<String>,
}

#[derive(Serialize)]
pub struct Class {
    pub class: String,
    pub role: &'static str,
    pub labelled_frames: usize,
    pub has_scores: bool,
}

#[derive(Default, Serialize)]
pub struct Counts {
    pub videos: usize,
    pub patients: usize,
    /// Stills included.
    pub frames: usize,
    pub stills: usize,
    pub labelled: usize,
    pub lesions: Option<usize>,
}

#[derive(Serialize)]
pub struct Row {
    pub frame_key: String,
    pub video_id: Option<String>,
    pub frame_number: Option<i64>,
    pub patient_id: Option<String>,
    pub labels: Vec<String>,
    pub p_lesion: Option<f64>,
}

pub fn inspect(input: &PredictionInput, selection: &Selection, given: &Settings) -> Result<Inspection> {
    let settings = Settings { bootstrap: 0, ..given.clone() }.as_used()?;
    let (predictions, reading) = endolake_ingest::inspect(input, settings.roles(), settings.multi_label)?;
    let roles =
        || reading.tables.iter().flat_map(|table| &table.columns).filter_map(|column| column.role.as_deref());
    if input.labels.is_empty() && roles().contains("label") && !roles().any(|role| OF_MODELS.contains(&role))
    {
        let of_labels = PredictionInput {
            files: Vec::new(),
            labels: input.files.clone(),
            labels_sheet: input.sheet.clone(),
            labels_header: input.header.clone(),
            ..input.clone()
        };
        return inspect(&of_labels, selection, given);
    }
    let mut inspection = Inspection { reading, ..Inspection::default() };
    let added = predictions
        .and_then(|read| inspection.add_frames(read, selection, &settings, !input.files.is_empty()));
    inspection.problem = added.err().map(|error| describe_error(&error));
    inspection.flags = inspection.flags();
    Ok(inspection)
}

impl Inspection {
    fn add_frames(
        &mut self,
        (scored, missing): Predictions,
        selection: &Selection,
        settings: &Settings,
        has_scores: bool,
    ) -> Result<()> {
        let parts = selection.apply(Parts::of(scored, missing)?, TEST)?.locate(settings)?;
        let parts = parts.account_for(settings.roles(), settings.silence())?;
        let overview = &parts.overview;
        self.classes = classes(overview, settings.roles());
        self.rows =
            parts.visit(|scored| Ok(some_rows(scored, has_scores)))?.into_iter().next().unwrap_or_default();
        self.counts = Counts {
            videos: overview.videos.len(),
            patients: overview.patients.len(),
            frames: overview.frames,
            stills: overview.stills.len(),
            labelled: overview.labelled_frames(),
            lesions: None,
        };
        // The evaluation counts the lesions, so that this count cannot differ from its own.
        let summary = evaluate(&parts, settings);
        self.checks = summary.as_ref().map_or(&parts.checks, |summary| &summary.checks).clone();
        self.checks.retain(|check| has_scores || check.code != Code::Scores);
        let lesions = Metric::find(&summary?.metrics, "lesions").and_then(|metric| metric.value);
        self.counts.lesions = lesions.map(|count| count as usize);
        Ok(())
    }

    /// There are none while the reading is in doubt, since they would settle it by the guess.
    fn flags(&self) -> Vec<String> {
        let is_open =
            |code: Code| self.checks.iter().any(|check| check.code == code && check.level != Level::Note);
        if self.problem.is_some() || is_open(Code::Columns) || is_open(Code::Clock) {
            return Vec::new();
        }
        let columns = self.reading.tables.iter().flat_map(|table| &table.columns);
        let has_role = |name: &str| columns.clone().any(|other| other.name == name && other.role.is_some());
        let of_columns = columns.clone().filter_map(|column| match column.role.as_deref() {
            Some("attribute") => Some(["--attribute".to_owned(), column.name.clone()]),
            None if has_role(&column.name) => None,
            None => Some(["--attribute".to_owned(), column.name.clone()]),
            Some(role) if role.contains(' ') || role == "box" => None,
            Some(role) => Some(["--column".to_owned(), format!("{role}={}", column.name)]),
        });
        let encodings = self.reading.tables.iter().filter_map(|table| table.encoding.clone());
        let of_encoding = encodings.unique().exactly_one().ok().map(|name| ["--encoding".to_owned(), name]);
        let is_named = |class: &&Class| {
            !["lesion", "normal"].contains(&class.class.as_str())
                && class.role != "context"
                && !is_open(Code::Roles)
        };
        let of_classes = self
            .classes
            .iter()
            .filter(is_named)
            .map(|class| [format!("--{}", class.role), class.class.clone()]);
        // On its own, a value such as `-1` would be taken for a flag.
        let words = |[flag, value]: [String; 2]| match value.starts_with('-') {
            true => vec![format!("{flag}={value}")],
            false => vec![flag, value],
        };
        of_columns.chain(of_encoding).chain(of_classes).unique().flat_map(words).collect()
    }

    pub fn flags_for_a_shell(&self) -> String {
        self.flags.iter().map(|word| shell_word(word)).join(" ")
    }
}

fn classes(overview: &Overview, roles: ClassRoles) -> Vec<Class> {
    let with_scores = &overview.scores.classes;
    let mut frames: BTreeMap<String, usize> =
        with_scores.iter().chain(&overview.unscored.classes).map(|class| (class.clone(), 0)).collect();
    for (set, counts) in &overview.label_sets {
        set.iter().for_each(|class| *frames.entry(class.clone()).or_default() += counts.frames);
    }
    let class = |(class, labelled_frames): (String, usize)| Class {
        role: roles.of(&class).name(),
        has_scores: with_scores.contains(&class),
        labelled_frames,
        class,
    };
    frames.into_iter().map(class).collect()
}

/// The first rows, and the first with each of the first sets of labels.
fn some_rows(scored: &Scored, has_scores: bool) -> Vec<Row> {
    let first_of_labels = (0..scored.len()).unique_by(|row| scored.labels.codes()[*row]).take(SHOWN_ROWS);
    let row = |row: usize| Row {
        frame_key: scored.frame_key(row),
        video_id: scored.video.get(row).map(str::to_owned),
        frame_number: (row < scored.video_frames()).then(|| scored.frame_number[row]),
        patient_id: scored.patient.get(row).map(str::to_owned),
        labels: scored.labels.get(row).into_iter().flatten().map(str::to_owned).collect(),
        p_lesion: has_scores.then(|| scored.p_lesion[row]),
    };
    (0..scored.len().min(SHOWN_ROWS)).chain(first_of_labels).sorted().dedup().map(row).collect()
}
