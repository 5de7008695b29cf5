//! COCO JSON, which CVAT and Label Studio both export. An image with no annotation is normal.

use std::collections::HashMap;

use anyhow::{Context, Result};
use endolake_frames::classes::BINARY_NORMAL;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::label_studio::original_name;
use super::rows::Rows;

#[derive(Deserialize)]
struct Document {
    images: Vec<Image>,
    annotations: Vec<Annotation>,
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Value,
    category_id: Value,
}

#[derive(Deserialize)]
struct Category {
    id: Value,
    name: String,
    supercategory: Option<String>,
}

pub fn is_document(object: &Map<String, Value>) -> bool {
    ["images", "annotations", "categories"].iter().all(|key| object.get(*key).is_some_and(Value::is_array))
}

/// Returns the classes that it declares.
pub fn flatten(object: Map<String, Value>, rows: &mut Rows) -> Result<Vec<String>> {
    let Document { images, annotations, categories } =
        serde_json::from_value(object.into()).context("as COCO")?;
    let names: HashMap<_, _> =
        categories.iter().map(|category| (&category.id, category.name.as_str())).collect();
    let mut labels: HashMap<_, Vec<&str>> = images.iter().map(|image| (&image.id, Vec::new())).collect();
    for Annotation { image_id, category_id } in &annotations {
        let name = names.get(category_id).with_context(|| format!("there is no category {category_id}"))?;
        labels.get_mut(image_id).with_context(|| format!("there is no image {image_id}"))?.push(name);
    }
    for image in &images {
        let labels =
            Some(&labels[&image.id][..]).filter(|labels| !labels.is_empty()).unwrap_or(&[BINARY_NORMAL]);
        labels.iter().try_for_each(|label| rows.push_image(&original_name(&image.file_name), label))?;
    }
    let is_parent = |name: &&str| categories.iter().any(|other| other.supercategory.as_deref() == Some(name));
    Ok(names.into_values().filter(|name| !is_parent(name)).map(str::to_owned).collect())
}
