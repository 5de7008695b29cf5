//! COCO JSON, which CVAT and Label Studio both export. An image with no annotation is normal.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_frames::{Rectangle, picture_size};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::cells::parse_integer;
use super::label_studio::original_name;
use super::rows::Rows;
use super::table::{BoxUnit, Declared, Table};

#[derive(Deserialize)]
struct Document<I, A, C> {
    images: Vec<I>,
    annotations: Vec<A>,
    categories: Vec<C>,
}

#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    #[serde(default)]
    width: Value,
    #[serde(default)]
    height: Value,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Value,
    category_id: Value,
    /// Left, top, width and height.
    #[serde(default)]
    bbox: Value,
    /// Polygons, or a mask, which is not read.
    #[serde(default)]
    segmentation: Value,
    #[serde(default)]
    iscrowd: Value,
    score: Option<f64>,
}

#[derive(Deserialize)]
struct Category {
    id: Value,
    name: String,
    supercategory: Option<String>,
}

/// It skims the text, since a tree of a million images would take a gigabyte.
pub fn is_document(text: &str) -> bool {
    text.trim_start().starts_with('{')
        && Document::<IgnoredAny, IgnoredAny, IgnoredAny>::deserialize(&mut Deserializer::from_str(text))
            .is_ok()
}

/// One spelling for the id 7, whether it was written as `7`, `7.0` or `"7"`.
pub fn id_text(id: &Value) -> String {
    match id {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) if number.is_f64() => {
            parse_integer(&number.to_string()).map_or_else(|| number.to_string(), |whole| whole.to_string())
        }
        other => other.to_string(),
    }
}

pub fn read(text: &str) -> Result<Table> {
    let Document::<Image, Annotation, Category> { images, annotations, categories } =
        serde_json::from_str(text).context("as COCO")?;
    let (mut rows, mut declared) = (Rows::default(), Declared::default());
    let names: HashMap<_, _> =
        categories.iter().map(|category| (id_text(&category.id), category.name.clone())).collect();
    let mut of_images: HashMap<_, Vec<_>> =
        images.iter().map(|image| (id_text(&image.id), Vec::new())).collect();
    for annotation @ Annotation { image_id, category_id, .. } in &annotations {
        let name = names
            .get(&id_text(category_id))
            .with_context(|| format!("there is no category {category_id}"))?;
        let of_image =
            of_images.get_mut(&id_text(image_id)).with_context(|| format!("there is no image {image_id}"))?;
        of_image.push((name, annotation));
    }
    for Image { id, file_name, width, height } in &images {
        let (id, path, size) =
            (id_text(id), original_name(file_name), picture_size(width.as_f64(), height.as_f64()));
        if of_images[&id].is_empty() {
            rows.push_image(&path, BINARY_NORMAL, None)?;
        }
        for (name, annotation) in &of_images[&id] {
            rows.push_image(&path, name, annotation.rectangle(size).with_context(|| format!("`{path}`"))?)?;
            if annotation.iscrowd == 1 || annotation.iscrowd == true {
                rows.fill_from(rows.count - 1, "iscrowd", "1");
            }
            annotation.score.inspect(|score| rows.fill_from(rows.count - 1, "score", &score.to_string()));
        }
        declared.images.push((id, path));
    }
    let is_parent =
        |name: &&String| categories.iter().any(|other| other.supercategory.as_ref() == Some(name));
    declared.classes.extend(names.values().filter(|name| !is_parent(name)).cloned());
    // Roboflow's category 0 is only the parent of the others, and is no detector's class 0.
    let used: HashSet<_> = annotations.iter().map(|annotation| id_text(&annotation.category_id)).collect();
    declared
        .class_of_number
        .extend(names.into_iter().filter(|(id, name)| used.contains(id) || !is_parent(&name)));
    declared.box_unit = Some(BoxUnit::Pixels);
    Ok(Table { declared, ..rows.finish(Vec::new()) })
}

impl Annotation {
    fn rectangle(&self, picture: Option<[u32; 2]>) -> Result<Option<Rectangle>> {
        let numbers = |list: &Value| {
            let number = |item: &Value| {
                item.as_f64()
                    .or_else(|| item.as_str()?.parse().ok().filter(|number: &f64| number.is_finite()))
            };
            list.as_array()
                .and_then(|items| items.iter().map(number).collect::<Option<Vec<_>>>())
                .unwrap_or_default()
        };
        if let [left, top, width, height] = numbers(&self.bbox)[..] {
            return Ok(Some(Rectangle { sides: [left, top, left + width, top + height], picture }));
        }
        let is_left_out = self.bbox.is_null() || self.bbox.as_array().is_some_and(Vec::is_empty);
        ensure!(is_left_out, "the `bbox` {} is not four numbers", self.bbox);
        let outline: Vec<f64> =
            self.segmentation.as_array().into_iter().flatten().flat_map(numbers).collect();
        Ok(Rectangle::around(outline.as_chunks().0.iter().copied(), picture))
    }
}
