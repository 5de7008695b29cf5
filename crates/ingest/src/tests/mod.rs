//! Tables read in this process, where thousands of cases take a second.

mod mangled;
mod predictions;
mod saving;

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use clap::Parser;
use endolake_frames::Scored;
use endolake_io::Location;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{PredictionInput, read_predictions};

const CLEAN: &str = "\
video_id,frame_number,patient_id,label,p_lesion,site
01,9,007,Normal,0.125,Bærum
01,10,007,Polyp,0.75,Bærum
01,1100,007,Polyp,1,Bærum
1e3,2,7,Normal,0,Zürich
";

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    input: PredictionInput,
    #[arg(long)]
    normal: Vec<String>,
}

/// Writes the files, and reads them with `eval`'s arguments.
fn read(files: &[(&str, &[u8])], arguments: &str) -> Result<Scored> {
    let folder = tempfile::tempdir()?;
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap())?;
        std::fs::write(path, content)?;
    }
    let Command { mut input, normal } =
        Command::try_parse_from(["eval"].into_iter().chain(arguments.split(' ')))?;
    input
        .files
        .iter_mut()
        .chain(&mut input.labels)
        .for_each(|file| file.resolve(&Location::Local(folder.path().into())));
    let roles = endolake_frames::ClassRoles { normal: &normal, lesion: &[] };
    let ((scored, missing), _) = read_predictions(&input, roles, false)?;
    let accounting = endolake_frames::Accounting {
        silence: endolake_frames::Silence::Nothing,
        usual_step: 1,
        has_overlapping_ids: false,
        lowest_ood_score: 0.0,
    };
    let (mut scored, omissions) = scored.account_for(missing, roles, accounting)?;
    scored.checks.extend(omissions.checks());
    Ok(scored)
}

fn read_one(content: impl AsRef<[u8]>) -> Result<Scored> {
    read(&[("table", content.as_ref())], "table")
}

#[track_caller]
fn assert_refused(result: Result<Scored>, parts: &[&str]) {
    let message = format!("{:#}", result.expect_err("the input is refused"));
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A sheet for each CSV text. Cells that a spreadsheet would keep as numbers become numbers.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    for (name, text) in sheets {
        let sheet = workbook.add_worksheet().set_name(*name).unwrap();
        for (line, row) in text.lines().zip(0..) {
            for (cell, column) in line.split(',').zip(0..) {
                match cell.parse::<f64>() {
                    Ok(number) if number.to_string() == cell => sheet.write(row, column, number).unwrap(),
                    _ => sheet.write(row, column, cell).unwrap(),
                };
            }
        }
    }
    workbook.save_to_buffer().unwrap()
}

/// In several row groups.
fn parquet(csv: &str) -> Vec<u8> {
    let rows: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
    let columns = rows[0].iter().enumerate().map(|(index, name)| {
        let cells = rows[1..].iter().map(|row| Some(row[index]).filter(|cell| !cell.is_empty()));
        let column: ArrayRef = match *name {
            "frame_number" => Arc::new(cells.map(|cell| cell?.parse().ok()).collect::<Int32Array>()),
            "p_lesion" => Arc::new(cells.map(|cell| cell?.parse().ok()).collect::<Float64Array>()),
            _ => Arc::new(cells.collect::<StringArray>()),
        };
        (name, column)
    });
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let group = if rows.len() > 100 { 700 } else { 3 };
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn json_rows(csv: &str) -> Vec<String> {
    let headers = || csv.lines().next().unwrap().split(',');
    let field = |(name, cell)| match name {
        "frame_number" | "p_lesion" => format!("\"{name}\": {cell}"),
        _ => format!("\"{name}\": \"{cell}\""),
    };
    let row = |line: &'_ str| {
        let fields: Vec<String> = headers().zip(line.split(',').map(str::to_owned)).map(field).collect();
        format!("{{{}}}", fields.join(", "))
    };
    csv.lines().skip(1).map(row).collect()
}
