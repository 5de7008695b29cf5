//! The stage that finds where a model's heat maps peak on a dataset's frames with true boxes. No threshold bears on it.

use anyhow::Result;
use endolake_frames::classes::BINARY_LESION;
use endolake_frames::{BoxKind, Frame, Rectangle, SHARES, kind};
use endolake_ingest::pixels;
use endolake_io::progress::Progress;
use endolake_io::text;
use endolake_lake::{Lake, Recipe};
use endolake_metrics::HeatMapPeaks;
use itertools::Itertools;
use serde_json::json;

use super::map::{HeatMap, HeatMapper};
use crate::dataset::{Dataset, true_boxes};
use crate::infer::Compute;
use crate::model::Model;

const LOGIC: &str = "1";
const BLOB: &str = "peaks.json";
const FRAMES_DECODED_AT_ONCE: usize = 16;

/// `None` is every split.
pub fn recipe(dataset: &Dataset, model: &Model, split: Option<&str>) -> Result<Recipe> {
    let recipe = Recipe::new(kind::HEAT_MAP_PEAKS, LOGIC).input("dataset", &dataset.artifact.id);
    recipe.input("model", &model.artifact.id).settings(&json!({"split": split}))
}

/// With the true boxes of those frames. They are worked out only if the lake lacks them.
pub fn peaks(
    lake: &Lake,
    dataset: &Dataset,
    model: &Model,
    split: Option<&str>,
    compute: &Compute,
) -> Result<HeatMapPeaks> {
    let built = lake.build(recipe(dataset, model, split)?, |draft| {
        let peaks = find(lake, dataset, model, split, compute)?;
        draft.write_blob(BLOB, &serde_json::to_vec(&peaks)?)?;
        Ok(json!({"frames": peaks.len()}))
    })?;
    Ok(serde_json::from_slice(&lake.read_blob(&built.artifact, BLOB)?)?)
}

fn find(
    lake: &Lake,
    dataset: &Dataset,
    model: &Model,
    split: Option<&str>,
    compute: &Compute,
) -> Result<HeatMapPeaks> {
    let (truths, mut peaks) = (true_boxes(lake, &dataset.artifact, |_| true)?, HeatMapPeaks::new());
    let is_wanted = |frame: &Frame| {
        truths.contains_key(&frame.frame_key) && (split.is_none() || frame.split.as_deref() == split)
    };
    let frames = dataset.frames_where(lake, is_wanted)?;
    if frames.is_empty() {
        return Ok(peaks);
    }
    let mut mapper = HeatMapper::new(lake, model, compute)?;
    let method =
        if mapper.is_by_occlusion() { "occlusion maps, of 50 passes each" } else { "class activation maps" };
    tracing::info!("{} with true boxes get {method}", text::count(frames.len(), "frame"));
    let progress = Progress::new("heat maps", frames.len() as u64, "frames");
    for of_unit in frames.chunk_by(|a, b| a.video_id == b.video_id) {
        for (frame, image) in of_unit.iter().zip(pixels::whole(of_unit, FRAMES_DECODED_AT_ONCE).flatten_ok())
        {
            let (image, truths) = (image?, &truths[&frame.frame_key]);
            let (size, maps) = (Some([image.width as u32, image.height as u32]), mapper.of(image)?);
            let peak = |class: &str, map: HeatMap| {
                let [x, y] = map.peak();
                (BoxKind::Peak, class.to_owned(), Rectangle { sides: [x, y, x, y], picture: Some(SHARES) })
            };
            let classes =
                truths.iter().map(|truth| &truth.class).unique().filter(|class| *class != BINARY_LESION);
            let of_classes = classes.filter_map(|class| Some(peak(class, maps.of_class(class)?)));
            let boxes = truths.iter().filter_map(|truth| {
                Some((BoxKind::True, truth.class.clone(), truth.rectangle()?.or_on(size)))
            });
            let all = boxes.chain([peak(BINARY_LESION, maps.of_any_lesion())]).chain(of_classes);
            peaks.insert(frame.frame_key.clone(), all.collect());
            progress.advance(1);
        }
    }
    Ok(peaks)
}
