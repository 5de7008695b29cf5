//! Shows that endolake computes what a model's owner does, on the frames of a small predictions file.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::{position, sigmoid, softmax};
use endolake_frames::{ClassRoles, Frame, NO_LESIONS, Scored, kind};
use endolake_image::{Crop, Filter, Resize};
use endolake_ingest::{PredictionInput, ends_alike, read_predictions};
use endolake_io::file_types::{IMAGES, has_extension};
use endolake_io::{Location, text};
use endolake_lake::{Built, Lake, Recipe};
use endolake_metrics::{Parts, content_hash};
use endolake_nn::{Preprocessing, Weights};
use itertools::{Itertools, iproduct};

use super::{Compute, features};
use crate::dataset::{Dataset, hash_pixels};
use crate::model::{Model, Proof, Usage, as_flags};

const LOGIC: &str = "1";
/// In probability.
const TOLERANCE: f64 = 0.01;
/// A model that ignores its pixels would agree with scores that lie closer together than this.
const LEAST_SPREAD: f64 = 0.05;
/// Each other preprocessing is first tried on this many of the frames that disagree most.
const TELLING_FRAMES: usize = 3;
/// As mean and std: ImageNet's, −1 to 1, 0 to 1, CLIP's, and 0 to 255.
const USUAL_NORMALISATIONS: [[[f32; 3]; 2]; 5] = [
    [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]],
    [[0.5; 3], [0.5; 3]],
    [[0.0; 3], [1.0; 3]],
    [[0.481_454_66, 0.457_827_5, 0.408_210_73], [0.268_629_54, 0.261_302_6, 0.275_777_1]],
    [[0.0; 3], [1.0 / 255.0; 3]],
];
const USUAL_SIDES: [usize; 3] = [224, 256, 336];
/// The share of the shorter side that the usual centre crop keeps.
const USUAL_CROP: f64 = 0.875;

/// The owner's scores, and the frames that they are of.
struct Reference<'a> {
    model: &'a Model,
    scored: Scored,
    /// For each row of `scored`.
    frames: Vec<Frame>,
}

/// Scores the frames of `file`, which are those of one of `datasets`, and stores how they compare. Disagreement is an error.
pub fn verify(
    lake: &Lake,
    datasets: &[&Dataset],
    model: &Model,
    file: &Location,
    compute: &Compute,
) -> Result<Built> {
    let reference = Reference::read(lake, datasets, model, file).context("cannot use the reference")?;
    let recipe = Recipe::new(kind::REFERENCE, LOGIC)
        .input("model", &model.artifact.id)
        .input("pixels", hash_pixels(&reference.frames)?)
        .input("scores", content_hash(&Parts::of(reference.scored.clone(), Default::default())?)?)
        .input("precision", compute.precision.to_string());
    let built = lake.build(recipe, |_| reference.prove(lake, compute))?;
    lake.set_name(&model.artifact.id, &built.artifact)?;
    match built.artifact.details::<Proof>()?.disagreement {
        Some(disagreement) => bail!(disagreement),
        None => Ok(built),
    }
}

impl Proof {
    pub fn describe(&self) -> String {
        format!(
            "agrees with the reference on {}, within {:.4}",
            text::count(self.frames, "frame"),
            self.largest_difference
        )
    }
}

impl<'a> Reference<'a> {
    fn read(lake: &Lake, datasets: &[&Dataset], model: &'a Model, file: &Location) -> Result<Self> {
        model.check_has_head()?;
        let usage @ Usage { classes, normal, context, multi_label, .. } = &model.card.usage;
        let lesion = match usage.lesion_odds() {
            None => vec![NO_LESIONS.to_owned()],
            Some(_) if context.is_empty() => Vec::new(),
            Some(_) => classes
                .iter()
                .filter(|class| !normal.contains(class) && !context.contains(class))
                .cloned()
                .collect(),
        };
        // As stills, its rows keep their paths, whatever rule the dataset had for finding videos in them.
        let input = PredictionInput {
            files: vec![file.clone()],
            classes: classes.clone(),
            stills: true,
            ..PredictionInput::default()
        };
        let ((scored, _), _) =
            read_predictions(&input, ClassRoles { normal, lesion: &lesion }, *multi_label)?;
        ensure!(!scored.has_hard_labels, "it has classes, and needs probabilities or logits");
        let columns = scored.class_scores.iter().flat_map(|scores| &scores.columns).chain([&scored.p_lesion]);
        let spread = columns
            .filter_map(|column| column.iter().minmax().into_option())
            .map(|(least, most)| most - least)
            .fold(0.0, f64::max);
        ensure!(
            spread >= LEAST_SPREAD,
            "its scores differ by only {spread:.3}, which proves nothing; add frames that the model scores at least {LEAST_SPREAD} apart"
        );
        let mut tried = datasets.iter().map(|dataset| frames_of(lake, dataset, &scored.still_keys));
        let first = tried.next().context("there is no dataset to find its frames in")?;
        let frames = first.or_else(|error| tried.find_map(Result::ok).ok_or(error))?;
        Ok(Self { model, scored, frames })
    }

    fn prove(&self, lake: &Lake, compute: &Compute) -> Result<Proof> {
        let (weights, own) = (self.model.weights(lake)?, &self.model.card.usage.preprocessing);
        let all = (0..self.frames.len()).collect_vec();
        let differences = self.differences(lake, &weights, own, &all, compute)?;
        let worst =
            all.iter().copied().sorted_by(|a, b| differences[*b].total_cmp(&differences[*a])).collect_vec();
        let mut proof =
            Proof { frames: all.len(), largest_difference: differences[worst[0]], disagreement: None };
        if proof.largest_difference <= TOLERANCE {
            return Ok(proof);
        }
        let agrees = |other: &Preprocessing, rows: &[usize]| {
            self.differences(lake, &weights, other, rows, compute)
                .is_ok_and(|differences| differences.iter().all(|gap| *gap <= TOLERANCE))
        };
        let fits = |other: &Preprocessing| other != own && weights.check_input(other.framing().size).is_ok();
        let telling = &worst[..TELLING_FRAMES.min(worst.len())];
        let advice = match usual_preprocessings(own).filter(fits).find(|other| agrees(other, telling) && agrees(other, &all)) {
            Some(other) => format!("They agree with {}", as_flags(&other)),
            None => "No usual preprocessing agrees: check the order of `classes`, and export the model to ONNX if it has layers of its own".to_owned(),
        };
        proof.disagreement = Some(format!(
            "the model's scores differ from the reference's by up to {:.3}, on `{}`, where {TOLERANCE} is allowed. {advice}",
            proof.largest_difference, self.frames[worst[0]].frame_key
        ));
        Ok(proof)
    }

    /// For each of some rows, how far a probability of the model lies from the reference's.
    fn differences(
        &self,
        lake: &Lake,
        weights: &Weights,
        preprocessing: &Preprocessing,
        rows: &[usize],
        compute: &Compute,
    ) -> Result<Vec<f64>> {
        let mut model = self.model.clone();
        model.card.usage.preprocessing = preprocessing.clone();
        let frames = rows.iter().map(|&row| self.frames[row].clone()).collect_vec();
        let logits = model.readout(lake)?.logits(&features::of_frames(&frames, &model, weights, compute)?)?;
        let (usage, logits) = (&model.card.usage, logits.into_iter().map(f64::from).collect_vec());
        let by_class: Option<Vec<(usize, &Vec<f64>)>> =
            self.scored.class_scores.as_ref().and_then(|scores| {
                scores
                    .classes
                    .iter()
                    .zip(&scores.columns)
                    .map(|(class, column)| Some((position(class, &usage.classes)?, column)))
                    .collect()
            });
        let difference = |(&row, logits): (&usize, &[f64])| {
            let own = if usage.multi_label {
                logits.iter().copied().map(sigmoid).collect_vec()
            } else {
                softmax(logits).collect()
            };
            let gaps = match &by_class {
                Some(columns) => columns.iter().map(|(class, column)| own[*class] - column[row]).collect(),
                None => {
                    let odds = usage
                        .lesion_odds()
                        .context("the reference needs a column for each of the model's classes")?;
                    vec![sigmoid(odds.of(logits)) - self.scored.p_lesion[row]]
                }
            };
            // A score that is no number is as far off as can be.
            Ok(gaps.into_iter().map(|gap| if gap.is_nan() { 1.0 } else { gap.abs() }).fold(0.0, f64::max))
        };
        rows.iter().zip(logits.chunks(usage.classes.len())).map(difference).collect()
    }
}

/// The dataset's frame for each key, which is a `frame_key` or a path.
fn frames_of(lake: &Lake, dataset: &Dataset, keys: &[String]) -> Result<Vec<Frame>> {
    let rows_by_stem = keys.iter().enumerate().map(|(row, key)| (stem(key), row)).into_group_map();
    let mut found = HashMap::<usize, Vec<Frame>>::new();
    for frame in dataset.frames_with_pixels(lake) {
        let frame = frame?;
        let names = [Some(&frame.frame_key), frame.path.as_ref()].into_iter().flatten();
        for &row in names.filter_map(|name| rows_by_stem.get(stem(name))).flatten().unique() {
            let is_of_video = frame.video_id.is_some()
                && [&keys[row], stem(&keys[row])].contains(&frame.frame_key.as_str());
            if is_of_video || frame.path.as_ref().is_some_and(|path| ends_alike(path, &keys[row])) {
                found.entry(row).or_default().push(frame.clone());
            }
        }
    }
    let frame_of = |(row, key): (usize, &String)| match &found.remove(&row).unwrap_or_default()[..] {
        [frame] => Ok(frame.clone()),
        [] => bail!(
            "the dataset `{}` has no pixels for `{key}`; give each row a path, or a video and a frame",
            dataset.name
        ),
        several => bail!(
            "`{key}` may be any of {}; give more of its path",
            text::list(several.iter().map(|frame| &frame.frame_key))
        ),
    };
    let frames: Vec<Frame> = keys.iter().enumerate().map(frame_of).try_collect()?;
    match frames.iter().map(|frame| &frame.frame_key).duplicates().next() {
        Some(key) => bail!("it has `{key}` twice"),
        None => Ok(frames),
    }
}

/// A name without its folders, and without the ending of an image.
fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').filter(|_| has_extension(name, IMAGES)).map_or(name, |(stem, _)| stem)
}

/// Those that differ least from `own` come first.
fn usual_preprocessings(own: &Preprocessing) -> impl Iterator<Item = Preprocessing> {
    let sizes =
        [[own.width, own.height]].into_iter().chain(USUAL_SIDES.map(|side| [side; 2])).unique().collect_vec();
    let normalisations = [[own.mean, own.std]].into_iter().chain(USUAL_NORMALISATIONS).collect_vec();
    let own_crop = own.crop;
    let framings = sizes.into_iter().enumerate().flat_map(move |(index, [width, height])| {
        let resize = Resize::ShorterSide((width.min(height) as f64 / USUAL_CROP) as usize);
        let crops =
            [own_crop.filter(|_| index == 0), None, Some(Crop { resize, offset: Default::default() })];
        crops.into_iter().dedup().map(move |crop| (width, height, crop))
    });
    let filters = [own.filter, Filter::Bilinear, Filter::Bicubic];
    let mut all = Vec::new();
    for ((width, height, crop), filter, [mean, std]) in iproduct!(framings, filters, normalisations) {
        let other = Preprocessing { width, height, mean, std, filter, crop };
        if !all.contains(&other) {
            all.push(other);
        }
    }
    all.into_iter()
}
