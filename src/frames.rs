//! A dataset's pixels with their keys, for a model that runs outside endolake.

use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::{
    ArrayRef, Int64Array, LargeBinaryArray, ListBuilder, RecordBatch, StringArray, StringBuilder,
    StructArray, UInt64Array,
};
use arrow::ipc::writer::StreamWriter;
use endolake_frames::{Descriptor, Frame};
use endolake_image::{Framing, Quality, Rgb, Stress};
use endolake_ingest::pixels::SeededStress;
use endolake_ingest::{is_reserved_column, pixels};
use endolake_io::progress::Progress;
use endolake_io::text;
use endolake_lake::Lake;
use rayon::prelude::*;
use serde::Deserialize;

use crate::dataset::Dataset;
use crate::infer::quality_columns;
use crate::model::Size;

const DEFAULT_BATCH: usize = 64;
/// The columns of keys, where a frame has them. The dataset's attributes follow, but none that `eval` would mistake
/// for one of these or for the model's score.
const KEYS: [&str; 6] = ["video_id", "frame_number", "path", "patient_id", "split", "labels"];

#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct FrameSettings {
    /// Only the frames of this split
    #[arg(long)]
    split: Option<String>,
    /// Resize each frame to this, as 224 or 320x240 [default: its own size]
    #[arg(long)]
    size: Option<Size>,
    /// The most frames in a batch [default: 64]
    #[arg(long, value_name = "FRAMES")]
    batch_size: Option<NonZeroUsize>,
    /// Corrupt the pictures as `endolake stress` does, such as defocus:2
    #[arg(long, value_name = "CORRUPTION:STRENGTH")]
    stress: Option<Stress>,
    /// Seed of the corruption
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Add each picture's brightness, sharpness and glare to its keys
    #[arg(long)]
    quality: bool,
}

/// The frames that the settings ask for. There is at least one.
pub struct Selection<'a> {
    lake: &'a Lake,
    dataset: Dataset,
    settings: &'a FrameSettings,
    count: usize,
    columns: Vec<String>,
}

impl<'a> Selection<'a> {
    pub fn new(lake: &'a Lake, dataset: &str, settings: &'a FrameSettings) -> Result<Self> {
        let dataset = Dataset::resolve(lake, dataset)?;
        let (mut count, mut has_key, mut attributes) = (0, [false; KEYS.len()], BTreeSet::new());
        for frame in dataset.frames_with_pixels(lake) {
            let frame = frame?;
            if settings.selects(&frame) {
                count += 1;
                has_key.iter_mut().zip(KEYS).for_each(|(has, key)| *has |= has_value(&frame, key));
                attributes.extend(frame.attributes.into_keys().filter(|name| !is_reserved_column(name)));
            }
        }
        let (name, splits) = (&dataset.name, &dataset.summary.splits);
        if let Some(split) = &settings.split {
            let others = text::suggest(split, splits.keys().map(String::as_str));
            ensure!(splits.contains_key(split), "the dataset `{name}` has no split `{split}`. {others}");
        }
        ensure!(count > 0, "none of those frames has pixels; ingest `{name}` with its images or videos");
        attributes
            .retain(|name| !settings.quality || Descriptor::OF_QUALITY.iter().all(|own| own.name() != name));
        let keys = KEYS.into_iter().zip(has_key).filter(|(_, has)| *has).map(|(key, _)| key.to_owned());
        Ok(Self { lake, dataset, settings, count, columns: keys.chain(attributes).collect() })
    }

    /// Visits the frames in order. A batch has frames of one size, and of one video at most.
    pub fn for_each_batch(&self, mut visit: impl FnMut(&[Frame], Vec<Rgb>) -> Result<()>) -> Result<()> {
        let batch_size = self.settings.batch_size.map_or(DEFAULT_BATCH, usize::from);
        let framing = self.settings.size.map(|Size { width, height }| Framing::whole([width, height]));
        framing.as_ref().map(Framing::check).transpose()?;
        let progress = Progress::new("reading", self.count as u64, "frame");
        for unit in self.dataset.units(self.lake) {
            let mut frames = unit?;
            frames.retain(|frame| self.settings.selects(frame));
            let batches: Box<dyn Iterator<Item = Result<Vec<Rgb>>>> = match framing {
                Some(framing) => Box::new(pixels::before_framing(
                    &frames,
                    framing,
                    batch_size,
                    rayon::current_num_threads(),
                )),
                None => Box::new(pixels::whole(&frames, batch_size)),
            };
            for (mut frames, images) in frames.chunks(batch_size).zip(batches) {
                let finish = |(frame, image): (&Frame, Rgb)| {
                    let image = match self.settings.stress {
                        Some(stress) => {
                            SeededStress { stress, seed: self.settings.seed }.apply(frame, &image)?
                        }
                        None => image,
                    };
                    match framing {
                        Some(framing) => framing.apply(image),
                        None => Ok(image),
                    }
                };
                let mut images: Vec<Rgb> =
                    frames.par_iter().zip(images?).map(finish).collect::<Result<_>>()?;
                progress.advance(images.len() as u64);
                while let Some(first) = images.first() {
                    let is_alike = |image: &&Rgb| (image.width, image.height) == (first.width, first.height);
                    let alike = images.iter().take_while(is_alike).count();
                    visit(&frames[..alike], images.drain(..alike).collect())?;
                    frames = &frames[alike..];
                }
            }
        }
        Ok(())
    }

    /// Writes an Arrow stream with the columns `keys`, `height`, `width` and `pixels`.
    pub fn write_arrow(&self, out: impl Write) -> Result<()> {
        let mut stream = StreamWriter::try_new_buffered(out, &self.record_batch(&[], &[])?.schema())?;
        self.for_each_batch(|frames, images| {
            stream.write(&self.record_batch(frames, &images)?)?;
            Ok(stream.flush()?)
        })?;
        Ok(stream.finish()?)
    }

    fn record_batch(&self, frames: &[Frame], images: &[Rgb]) -> Result<RecordBatch> {
        let mut keys: Vec<_> =
            self.columns.iter().map(|name| (name.as_str(), key_column(frames, name), true)).collect();
        if self.settings.quality {
            keys.extend(
                quality_columns(&Vec::from_iter(images.iter().map(Quality::of)))
                    .map(|(name, column)| (name, column, true)),
            );
        }
        let sides = |side: fn(&Rgb) -> usize| {
            Arc::new(UInt64Array::from_iter_values(images.iter().map(|image| side(image) as u64)))
        };
        let columns: [(&str, ArrayRef); 4] = [
            ("keys", Arc::new(StructArray::from(RecordBatch::try_from_iter_with_nullable(keys)?))),
            ("height", sides(|image| image.height)),
            ("width", sides(|image| image.width)),
            (
                "pixels",
                Arc::new(LargeBinaryArray::from_iter_values(images.iter().map(|image| &image.pixels))),
            ),
        ];
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

impl FrameSettings {
    fn selects(&self, frame: &Frame) -> bool {
        self.split.is_none() || frame.split == self.split
    }
}

fn has_value(frame: &Frame, column: &str) -> bool {
    match column {
        "frame_number" => frame.frame_number.is_some(),
        "labels" => !frame.labels.is_empty(),
        _ => text_of(frame, column).is_some(),
    }
}

fn text_of<'a>(frame: &'a Frame, column: &str) -> Option<&'a String> {
    match column {
        "video_id" => frame.video_id.as_ref(),
        "path" => frame.path.as_ref(),
        "patient_id" => frame.patient_id.as_ref(),
        "split" => frame.split.as_ref(),
        attribute => frame.attributes.get(attribute),
    }
}

fn key_column(frames: &[Frame], column: &str) -> ArrayRef {
    match column {
        "frame_number" => Arc::new(Int64Array::from_iter(frames.iter().map(|frame| frame.frame_number))),
        "labels" => {
            // An unlabelled frame is null, since `eval` reads an empty list as normal.
            let mut lists = ListBuilder::new(StringBuilder::new());
            lists.extend(
                frames.iter().map(|frame| has_value(frame, column).then(|| frame.labels.iter().map(Some))),
            );
            Arc::new(lists.finish())
        }
        _ => Arc::new(StringArray::from_iter(frames.iter().map(|frame| text_of(frame, column)))),
    }
}
