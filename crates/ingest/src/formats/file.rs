//! Tells a file's format from its content, never from its name, and keeps to the limits while it is loaded.

use std::io::{self, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use endolake_frames::Checks;
use endolake_io::encoding::{self, UTF_8};
use endolake_io::file_types::{has_extension, is_litter};
use endolake_io::limits::{self, Inflation};
use endolake_io::{Location, Opened, PinnedFile, catch_panic, memory, text};
use flate2::read::MultiGzDecoder;

use super::folder::{self, Part};
use super::parquet::Unpacked;
use super::picture_files::PictureFiles;
use super::table::{Table, check_line};
use super::wanted::{Purpose, Wanted};
use super::{cvat, delimited, json, numpy, parquet, voc, workbook, yolo};

const ZIP: &[u8] = b"PK\x03\x04";

/// Reads a file, or the tables in a folder. There is at least one row.
pub fn read(location: &Location, wanted: Wanted) -> Result<Vec<Table>> {
    let (mut checks, entries) = (Checks::default(), location.list()?);
    let cannot_read = |location: &Location| format!("cannot read {location}");
    let of_pictures = entries.as_deref().filter(|_| wanted.header.is_empty()).and_then(PictureFiles::among);
    let parts = match &entries {
        _ if of_pictures.is_some() => Vec::new(),
        None => vec![Part { location: location.clone(), partitions: Vec::new() }],
        Some(entries) => folder::parts(entries, &mut checks).with_context(|| cannot_read(location))?,
    };
    let (mut tables, mut unpacked) = (Vec::new(), Unpacked::default());
    for part in parts {
        tables.push(read_part(&part, wanted, &mut unpacked)?);
    }
    if let Some(files) = of_pictures {
        let folder = Part { location: location.clone(), partitions: Vec::new() };
        tables.push(folder.name(files.read(wanted.purpose)?));
    }
    if let Some(entries) = entries {
        folder::check_unchanged(location, &entries).with_context(|| cannot_read(location))?;
    }
    tables.retain(|table| table.len() > 0);
    let first = tables.first_mut().with_context(|| format!("{location} has no rows of data"))?;
    first.checks.extend(checks.prefixed(&format!("{location}: ")));
    Ok(tables)
}

pub(super) fn read_part(part: &Part, wanted: Wanted, unpacked: &mut Unpacked) -> Result<Table> {
    let location = &part.location;
    let read = || {
        parse(location.open()?, location, wanted, unpacked).with_context(|| format!("cannot read {location}"))
    };
    Ok(part.name(location.read_unchanged(read)?))
}

fn parse(
    Opened { size, reader }: Opened,
    location: &Location,
    wanted: Wanted,
    unpacked: &mut Unpacked,
) -> Result<Table> {
    let (mut start, mut reader) = peek(reader)?;
    // A Parquet file on disk is read by column, so its size says little.
    if let (b"PAR1", Location::Local(path), Some(_)) = (&start[..], location, size) {
        let file = PinnedFile::new(path);
        return parquet::read(|| file.open(), wanted, None, unpacked);
    }
    limits::check_size(
        size.unwrap_or(0),
        if start == ZIP { limits::WORKBOOK_BYTES } else { limits::TABLE_BYTES },
    )?;
    if start.starts_with(b"\x1f\x8b") {
        let inflation = Inflation::new(limits::TABLE_BYTES);
        (start, reader) = peek(Box::new(inflation.unpacked(MultiGzDecoder::new(inflation.packed(reader)))))?;
    }
    // A compressed file's size is the least that it unpacks to.
    let size = size.unwrap_or(0);
    match &start[..] {
        [] => bail!("it is empty"),
        b"PAR1" => {
            let bytes = Bytes::from(read_all(reader, size, limits::TABLE_BYTES, false)?);
            parquet::read(|| Ok(bytes.clone()), wanted, None, unpacked)
        }
        numpy::MAGIC => numpy::read_npy(&read_all(reader, size, limits::TABLE_BYTES, false)?, wanted),
        ZIP => {
            let bytes = read_all(reader, size, limits::WORKBOOK_BYTES, false)?;
            catch_panic(|| read_zip(&bytes, wanted))
        }
        b"\xd0\xcf\x11\xe0" => {
            bail!("it is an old or password-protected workbook; save it as plain xlsx or CSV")
        }
        [0x80, 2..=5, ..] => {
            bail!("it is a Python pickle, which can run code; save it with `numpy.savez` or as CSV")
        }
        _ => {
            // JSON and XML may well be on one line.
            let has_lines = !start.iter().any(|byte| b"[{<".contains(byte));
            read_text(read_all(reader, size, limits::TABLE_BYTES, has_lines)?, wanted)
        }
    }
}

fn read_text(bytes: Vec<u8>, wanted: Wanted) -> Result<Table> {
    // One `--encoding` serves all the files of a command, so it spares those that are plainly UTF-8.
    let chosen = wanted.encoding.filter(|_| bytes.contains(&0) || str::from_utf8(&bytes).is_err());
    let (text, encoding) = encoding::decode(bytes, chosen)?;
    let below_remark = text.split_once('\n').filter(|(first, _)| first.starts_with(['#', '/', '`']));
    let is_json_below = below_remark.is_some_and(|(_, rest)| json::is_json(rest) || cvat::is_xml(rest));
    ensure!(
        !is_json_below,
        "its first line is a comment or a fence, which JSON and XML do not have; remove those"
    );
    let table = if json::is_json(&text) {
        json::read(&text, wanted)?
    } else if voc::is_annotation(&text) {
        voc::table(vec![(None, voc::read_annotation(&text)?)])?
    } else if cvat::is_xml(&text) {
        cvat::read(&text)?
    } else {
        let is_of_one_picture = wanted.header.is_empty()
            && wanted.purpose != Purpose::OwnTable
            && yolo::is_labels(&text)
            && text.contains('.')
            && yolo::read_lines(&text, Purpose::Labels).is_ok();
        ensure!(
            !is_of_one_picture,
            "it has no header. If it is YOLO's file for one picture, give a folder that holds only such files; or else name its columns with {}",
            wanted.purpose.header_flag()
        );
        delimited::read(text, wanted)?
    };
    Ok(Table { encoding: (encoding != UTF_8).then(|| encoding.name()), ..table })
}

fn read_zip(bytes: &[u8], wanted: Wanted) -> Result<Table> {
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).context("it is damaged or cut short")?;
    // Members are loaded whole, and the sizes that a zip declares may be false.
    let declared = zip.decompressed_size().unwrap_or(0);
    limits::check_size(declared.try_into().unwrap_or(u64::MAX), limits::WORKBOOK_BYTES)?;
    let inflation = Inflation::new(limits::WORKBOOK_BYTES);
    inflation.add_packed(bytes.len() as u64);
    inflation.expect(declared as u64)?;
    memory::ensure_room(declared as u64)?;
    for index in 0..zip.len() {
        io::copy(&mut inflation.unpacked(zip.by_index(index)?), &mut io::sink())?;
    }
    let is_export = |name: &&str| {
        (has_extension(name, &["json"]) || name.rsplit('/').next() == Some("annotations.xml"))
            && !is_litter(name)
    };
    let exports: Vec<String> = zip.file_names().filter(is_export).map(str::to_owned).collect();
    if zip.file_names().all(|name| name.ends_with(".npy")) {
        numpy::read_npz(&mut zip, wanted)
    } else if let Some(name) = exports.first() {
        ensure!(
            exports.len() == 1,
            "it holds {}; unpack it, and give those that you mean",
            text::list(&exports)
        );
        read_text(read_all(zip.by_name(name)?, 0, limits::WORKBOOK_BYTES, false)?, wanted)
    } else if zip.file_names().any(|name| name.ends_with("data.pkl")) {
        bail!("it is a file of `torch.save`; save the tensors with `numpy.savez`")
    } else {
        workbook::read(bytes, wanted)
    }
}

/// The first four bytes, and a reader that still yields them.
pub(super) fn peek(mut reader: Box<dyn Read>) -> Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

/// Stops at a limit without reading the rest. `size` is the least that is expected.
fn read_all(mut reader: impl Read, size: u64, limit: u64, has_lines: bool) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        // Only after the first lines, since an endless line is the better explanation of a vast file.
        if bytes.len() == 2 * limits::LINE_BYTES {
            // Once for the bytes, and once for the columns that are made of them.
            memory::ensure_room(2 * size)?;
            bytes.reserve_exact(size as usize);
        }
        if reader.by_ref().take(limits::LINE_BYTES as u64).read_to_end(&mut bytes)? == 0 {
            return Ok(bytes);
        }
        limits::check_size(bytes.len() as u64, limit)?;
        if has_lines {
            check_line(bytes.iter().rev().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count())?;
        }
    }
}
