//! What an ONNX file's metadata says. Each key is used, harmless, refused or named as a doubt.

use anyhow::{Context, Result, ensure};
use endolake_image::{Crop, CropOffset, Filter, Resize};

use crate::Preprocessing;
use crate::import::imported::unused;
use crate::import::labels::Labels;

const OF_CLASSES: [&str; 7] =
    ["names", "classes", "class_names", "labels", "label_names", "id2label", "label2id"];
/// These tell where the file came from, or repeat what the graph shows.
const HARMLESS: [&str; 15] = [
    "author",
    "description",
    "date",
    "version",
    "license",
    "docs",
    "name",
    "model_name",
    "producer",
    "framework",
    "converted_from",
    "onnx.infer",
    "stride",
    "batch",
    "channels",
];
/// Exporters' notes on their own work start so.
const OF_EXPORTERS: [&str; 3] = ["pkg.torch.", "pkg.onnxscript.", "onnx.quant."];
/// Ultralytics' settings for an export, whose effects are all in the graph.
const OF_ULTRALYTICS: [&str; 4] = ["imgsz", "args", "end2end", "head"];

/// Keys and values.
pub struct Metadata<'a>(pub &'a [(String, String)]);

impl Metadata<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    fn is_of_ultralytics(&self) -> bool {
        self.get("author") == Some("Ultralytics") && self.get("task").is_some()
    }

    pub fn check_is_classifier(&self) -> Result<()> {
        let task = self.get("task").unwrap_or("classify");
        ensure!(
            task == "classify" || !self.is_of_ultralytics(),
            "its metadata has the `task` `{task}`, and only a classifier runs: give its predictions to `eval`"
        );
        Ok(())
    }

    pub fn labels(&self) -> Result<Labels> {
        let of = |key| Some((format!("its metadata's `{key}`"), Labels::from_text(self.get(key)?)));
        Labels::merged(OF_CLASSES.into_iter().filter_map(of))
    }

    /// As Ultralytics' `classify_transforms` does it, for a file of theirs.
    pub fn preprocessing(&self) -> Result<Option<Preprocessing>> {
        let Some(size) = self.get("imgsz").filter(|_| self.is_of_ultralytics()) else { return Ok(None) };
        let [height, width] = serde_json::from_str(size)
            .or_else(|_| size.parse().map(|side: usize| [side; 2]))
            .with_context(|| format!("cannot use its metadata's `imgsz`, which is {size}"))?;
        let resize = if width == height { Resize::ShorterSide(width) } else { Resize::To([width, height]) };
        let crop = Some(Crop { resize, offset: CropOffset::Round });
        let own =
            Preprocessing { width, height, mean: [0.0; 3], std: [1.0; 3], filter: Filter::Bilinear, crop };
        own.check().context("cannot use its metadata's `imgsz`").map(|()| Some(own))
    }

    /// The doubt about the keys that nothing here accounts for.
    pub fn leftovers(&self) -> Option<String> {
        let is_known = |key: &str, value: &str| {
            OF_CLASSES.contains(&key)
                || HARMLESS.contains(&key)
                || OF_EXPORTERS.iter().any(|start| key.starts_with(start))
                || (self.is_of_ultralytics() && OF_ULTRALYTICS.contains(&key))
                || (key == "task" && value.to_lowercase().contains("classif"))
                || (key, value) == ("Image.BitmapPixelFormat", "Rgb8")
        };
        unused(
            "its metadata",
            self.0.iter().filter(|(key, value)| !is_known(key, value)).map(|(key, _)| key.as_str()),
        )
    }
}
