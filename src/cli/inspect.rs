//! `endolake inspect`

use anyhow::Result;
use endolake_frames::classes::LABEL_SEPARATOR;
use endolake_ingest::PredictionInput;
use endolake_io::{Location, text};
use endolake_metrics::{Selection, Settings};
use indicatif::HumanCount;
use serde_json::json;

use super::eval::page::Page;
use super::output::{Format, print_json, print_rows};
use super::{Context, Outcome};
use crate::inspect::{Inspection, inspect};

/// Show how files are read: the columns' roles, the classes, some rows, and what is left over. Judges nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake inspect predictions.csv --labels labels.xlsx
  endolake inspect annotations.xml                           labels alone",
    mut_arg("files", |files| files.required(false).required_unless_present("labels"))
)]
pub struct Args {
    #[command(flatten)]
    input: PredictionInput,
    /// The names of the numbered classes, in order
    #[arg(long, value_delimiter = ',', value_name = "A,B,...", help_heading = "Classes")]
    classes: Vec<String>,
    /// A class that is not a lesion. May be repeated [default: names that start with "normal"]
    #[arg(long, value_name = "CLASS", help_heading = "Classes")]
    normal: Vec<String>,
    /// A class that is a lesion; the others are then context, such as organs. May be repeated
    #[arg(long, value_name = "CLASS", help_heading = "Classes")]
    lesion: Vec<String>,
    /// Each class is scored on its own, as by sigmoids
    #[arg(long, help_heading = "Classes")]
    multi_label: bool,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let Args { input, classes, normal, lesion, multi_label, mut selection } = args;
    selection.read_lists(&Location::parse(""))?;
    let mut settings = Settings { normal, lesion, multi_label, ..Settings::default() };
    let mut input = PredictionInput { classes, ..input };
    let _labels = context.use_dataset(&mut input, &mut settings)?;
    let inspection = inspect(&input, &selection, &settings)?;
    context.print(|format| match format {
        Format::Json => {
            let mut json = json!(inspection);
            json["reading"] = json!(inspection.reading.line());
            print_json(&json)
        }
        Format::Csv => {
            let rows = inspection.reading.tables.iter().flat_map(|table| {
                table
                    .columns
                    .iter()
                    .map(|column| json!({"file": table.file, "column": column.name, "role": column.role}))
            });
            print_rows(format, rows)
        }
        Format::Table | Format::Markdown => page(&inspection, format).print(),
    })?;
    Ok(Outcome::Passed)
}

fn page(inspection: &Inspection, format: Format) -> Page {
    let mut page = Page::new(format);
    page.reading(&inspection.reading);
    for table in &inspection.reading.tables {
        page.heading(&format!("{}: {}", table.names(), text::count(table.rows, "row")));
        let columns = table.columns.iter().map(|column| {
            vec![column.name.clone(), column.role.clone().unwrap_or_else(|| "left over".to_owned())]
        });
        page.table("ll", &["column", "role"], &columns.collect::<Vec<_>>());
    }
    if inspection.counts.frames > 0 {
        frames(&mut page, inspection);
    }
    let open = inspection.checks.iter().map(ToString::to_string).chain(inspection.problem.clone());
    if open.clone().next().is_some() {
        page.heading("Unexplained");
        page.items(open);
    }
    if !inspection.flags.is_empty() {
        page.heading("To say all this outright, add");
        page.code(&inspection.flags_for_a_shell());
    }
    page
}

fn frames(page: &mut Page, Inspection { counts, classes, rows, .. }: &Inspection) {
    let parts = [(counts.videos, "video"), (counts.stills, "still"), (counts.patients, "patient")];
    let parts = parts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .chain(counts.lesions.map(|count| (count, "lesion")));
    let parts: Vec<String> = parts.map(|(count, noun)| text::count(count, noun)).collect();
    let (frames, labelled) = (text::count(counts.frames, "frame"), HumanCount(counts.labelled as u64));
    page.heading(&format!("{frames}, {labelled} with a label: {}", parts.join(", ")));
    if !classes.is_empty() {
        let classes = classes.iter().map(|class| {
            let frames = HumanCount(class.labelled_frames as u64).to_string();
            vec![
                class.class.clone(),
                class.role.to_owned(),
                frames,
                if class.has_scores { "yes" } else { "" }.to_owned(),
            ]
        });
        page.table("llrl", &["class", "role", "frames", "scored"], &classes.collect::<Vec<_>>());
    }
    page.heading("Some rows, as they are understood");
    let rows = rows.iter().map(|row| {
        vec![
            row.video_id.clone().unwrap_or_else(|| row.frame_key.clone()),
            row.frame_number.map(|number| number.to_string()).unwrap_or_default(),
            row.patient_id.clone().unwrap_or_default(),
            row.labels.join(LABEL_SEPARATOR),
            row.p_lesion.map(|score| format!("{score:.4}")).unwrap_or_default(),
        ]
    });
    page.table(
        "lrllr",
        &["video or still", "frame", "patient", "labels", "p_lesion"],
        &rows.collect::<Vec<_>>(),
    );
}
