//! COCO's results: a JSON array with an `image_id`, a `category_id`, a `bbox` and a `score` for each detection.

use std::fmt;

use anyhow::{Context, Result};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::{Deserializer, Map, Value};

use super::box_rows::BoxRows;
use super::coco::id_text;
use super::table::{BoxUnit, Table};

/// Rows with any other key, such as a video or a patient, are read as a plain table.
const KEYS: [&str; 10] = [
    "image_id",
    "category_id",
    "bbox",
    "score",
    "id",
    "area",
    "iscrowd",
    "segmentation",
    "keypoints",
    "file_name",
];

#[derive(Deserialize)]
struct Detection {
    image_id: Value,
    category_id: Value,
    /// Left, top, width and height.
    bbox: [f64; 4],
    score: f64,
    /// Ultralytics adds it, and makes up an `image_id` from it that need not be the truth's.
    file_name: Option<String>,
}

/// By its first row.
pub fn is_results(text: &str) -> bool {
    let rows = text.trim_start().strip_prefix('[').unwrap_or_default();
    Map::deserialize(&mut Deserializer::from_str(rows)).is_ok_and(|first| {
        KEYS[..4].iter().all(|key| first.contains_key(*key)) && first.keys().all(|key| KEYS.contains(&&**key))
    })
}

pub fn read(text: &str) -> Result<Table> {
    let mut json = Deserializer::from_str(text);
    let rows = json.deserialize_seq(Detections).and_then(|rows| json.end().map(|()| rows));
    let mut table = rows.context("as COCO's results")?.finish(["image_id", "category_id"], true);
    table.declared.box_unit = Some(BoxUnit::Pixels);
    Ok(table)
}

struct Detections;

impl<'de> Visitor<'de> for Detections {
    type Value = BoxRows;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array of detections")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut detections: A) -> Result<BoxRows, A::Error> {
        let mut rows = BoxRows::default();
        while let Some(Detection { image_id, category_id, bbox, score, file_name }) =
            detections.next_element()?
        {
            let [left, top, width, height] = bbox;
            rows.push(
                &file_name.unwrap_or_else(|| id_text(&image_id)),
                &id_text(&category_id),
                [left, top, left + width, top + height],
                score,
            )
            .map_err(de::Error::custom)?;
        }
        Ok(rows)
    }
}
