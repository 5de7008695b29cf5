//! Lets `--labels NAME` stand for a dataset in the lake. Its labels become files, which are read as a user's are.

mod files;

use anyhow::{Result, ensure};
use endolake_frames::classes::is_among;
use endolake_frames::kind;
use endolake_ingest::{LabellingDataset, PredictionInput};
use endolake_io::{Location, TempFolder, text};
use endolake_lake::{Lake, check_name, split_reference};
use endolake_metrics::Settings;

use crate::dataset::Dataset;

/// A name pattern that finds no video in any path.
const NO_FRAMES: &str = "(?<video>)(?<frame>)";

/// Puts a folder of the dataset's labels in the place of its name, and fills in the settings that were left open.
pub fn substitute(
    input: &mut PredictionInput,
    settings: &mut Settings,
    open_lake: impl Fn() -> Result<Option<Lake>>,
) -> Result<Option<TempFolder>> {
    let mut found = Vec::new();
    for (place, location) in input.labels.iter().enumerate() {
        found.extend(dataset_at(location, &open_lake)?.map(|(lake, dataset)| (place, lake, dataset)));
    }
    ensure!(
        found.len() <= 1,
        "the labels can be those of one dataset, and these are {}",
        text::list(found.iter().map(|(.., dataset)| &dataset.name))
    );
    let Some((location, lake, dataset)) = found.pop() else { return Ok(None) };
    let folder = TempFolder::new()?;
    let has_still_named_as_frame = files::write(&lake, &dataset, folder.path())?;
    let given = std::mem::replace(&mut input.labels[location], Location::Local(folder.path().to_owned()));

    let summary = dataset.summary;
    // What is a still in the dataset is one in the predictions, whatever its path looks like.
    if has_still_named_as_frame && input.name_pattern.is_none() && !input.stills {
        input.stills = summary.videos == 0;
        input.name_pattern = (!input.stills).then(|| NO_FRAMES.to_owned());
    }
    let unless_given = |own: &[String], given: &[String], opposite: &[String]| match given {
        [] => own.iter().filter(|class| !is_among(class, opposite)).cloned().collect(),
        given => given.to_vec(),
    };
    (settings.normal, settings.lesion) = (
        unless_given(&summary.normal, &settings.normal, &settings.lesion),
        unless_given(&summary.lesion, &settings.lesion, &settings.normal),
    );
    settings.capture_rate = settings.capture_rate.or(summary.capture_rate);
    input.dataset = Some(LabellingDataset {
        reference: given.to_string(),
        location,
        pictures: (summary.frames_with_pixels > 0).then(|| [lake.root().to_owned(), dataset.artifact.id]),
        checks: summary.checks,
        allow_leakage: summary.allow_leakage,
    });
    Ok(Some(folder))
}

/// A file or a folder of that name comes first.
fn dataset_at(
    location: &Location,
    open_lake: impl Fn() -> Result<Option<Lake>>,
) -> Result<Option<(Lake, Dataset)>> {
    let Location::Local(path) = location else { return Ok(None) };
    let reference = path.to_string_lossy();
    let name = split_reference(&reference).0;
    if check_name(name).is_err() || (path.exists() && !path.is_dir()) {
        return Ok(None);
    }
    if path.is_dir() {
        // A folder of labels is read even where the lake cannot be.
        if let Ok(Some(Some(dataset))) =
            open_lake().and_then(|lake| lake.map(|lake| lake.latest(kind::DATASET, name)).transpose())
        {
            tracing::warn!(
                "the labels are those in the folder `{name}`; for the dataset, give `{name}@{}`",
                dataset.id
            );
        }
        return Ok(None);
    }
    let Some(lake) = open_lake()? else { return Ok(None) };
    if lake.history(kind::DATASET, name)?.is_empty() {
        ensure!(
            path.extension().is_some(),
            "the labels `{reference}` are no file, and no dataset of the lake {}. {}",
            lake.root(),
            text::suggest(name, lake.names(kind::DATASET)?)
        );
        return Ok(None);
    }
    let dataset = Dataset::resolve(&lake, &reference)?;
    Ok(Some((lake, dataset)))
}
