//! Puts data and scripts together as one page.

use std::io::Write;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use endolake_io::Location;
use endolake_io::file_types::has_extension;
use endolake_metrics::{Definition, SEGMENT_METRICS, Settings};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::background::command_line;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/style.css");

/// A page's scripts share one scope, so each comes after those that it uses.
macro_rules! scripts {
    ($($name:literal),*) => { concat!($(include_str!(concat!("page/", $name, ".js"))),*) };
}
const COMMON: &str = scripts!("elements", "words", "table", "chart");

#[derive(Clone, Copy)]
pub enum Kind {
    Evaluation,
    Leaderboard,
    Index,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    File,
    Served,
}

impl Kind {
    fn script(self) -> &'static str {
        match self {
            Self::Evaluation => scripts!(
                "videos",
                "timeline",
                "filmstrip",
                "viewer",
                "verdict",
                "changes",
                "failures",
                "why",
                "rules",
                "classes",
                "evidence",
                "monitoring",
                "page"
            ),
            Self::Leaderboard => scripts!("leaderboard"),
            Self::Index => scripts!("index"),
        }
    }
}

/// Keeps a slip of the hand from replacing a file that is no report.
pub fn check_path(location: &Location) -> Result<()> {
    let may_exist = !matches!(location, Location::Local(path) if !path.is_file());
    ensure!(
        has_extension(&location.file_name(), &["html", "htm"]) || !may_exist,
        "{location} is not named .html, so it is not replaced by a report"
    );
    Ok(())
}

pub fn write(location: &Location, kind: Kind, data: impl FnOnce() -> Result<Value>) -> Result<()> {
    check_path(location)?;
    let page = page(kind, Delivery::File, data()?);
    location.write(|file| Ok(file.write_all(page.as_bytes())?))
}

pub fn page(kind: Kind, delivery: Delivery, mut data: Value) -> String {
    let entry = |metric: &Definition| {
        let Definition { name, title, meaning, section, unit, .. } = metric;
        (
            name.clone(),
            json!({"title": title, "meaning": meaning, "section": section.title(), "place": *section as usize, "unit": unit}),
        )
    };
    let of_segments = SEGMENT_METRICS
        .iter()
        .map(|metric| (metric.name.to_owned(), json!({"title": metric.title, "meaning": metric.meaning})));
    let settings: Settings =
        serde_json::from_value(data["evaluation"]["settings"].clone()).unwrap_or_default();
    data["catalog"] = Map::from_iter(settings.definitions().iter().map(entry).chain(of_segments)).into();
    data["program"] = concat!("endolake ", env!("CARGO_PKG_VERSION")).into();
    data["command"] =
        command_line(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned())).into();
    data["is_served"] = (delivery == Delivery::Served).into();
    // A checkout on Windows may have other line ends, which a browser drops before it checks the hash.
    let script = [COMMON, kind.script()].concat().replace('\r', "");
    PAGE.replace("{{style}}", STYLE)
        .replace(
            "{{sources}}",
            if delivery == Delivery::Served {
                "img-src data: 'self'; connect-src 'self'"
            } else {
                "img-src data:"
            },
        )
        .replace("{{script_hash}}", &BASE64.encode(Sha256::digest(&script)))
        .replace("{{script}}", &script)
        // Last, so that no user's text is taken for a placeholder. Without `<` it cannot end its element.
        .replace("{{data}}", &data.to_string().replace('<', "\\u003c"))
}

/// Bytes as the page's `inflate` takes them.
pub fn deflate(bytes: &[u8]) -> Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(4));
    encoder.write_all(bytes)?;
    Ok(BASE64.encode(encoder.finish()?))
}

pub fn jpeg_address(jpeg: &[u8]) -> String {
    format!("data:image/jpeg;base64,{}", BASE64.encode(jpeg))
}
