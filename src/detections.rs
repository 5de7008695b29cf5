//! Sets a detector's boxes beside the true ones. Where one side has pixels and the other shares, the pictures give the size.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use endolake_ingest::PredictionInput;
use endolake_io::TempFolder;
use endolake_lake::Lake;
use endolake_metrics::{Parts, PictureSizes, Settings, TABLES};

use crate::pictures::{FrameSeeker, PictureFiles, Pictures};

/// A classifier's frames stay as they are.
pub fn with_judged_scores(
    mut parts: Parts,
    input: &PredictionInput,
    pictures: &PictureFiles,
    settings: &Settings,
) -> Result<Parts> {
    ensure!(
        parts.overview.boxes.are_of_detector || settings.min_iou.is_none(),
        "`min_iou` is for a detector, and these predictions have no columns of boxes; `endolake inspect` shows how they are read"
    );
    if parts.overview.boxes.first_without_size.is_some() {
        let sizes = match input.dataset.as_ref().and_then(|dataset| dataset.pictures.as_ref()) {
            _ if pictures.are_given() => {
                let folder = TempFolder::new()?;
                let lake = Lake::create(&folder.path().to_string_lossy(), &TABLES)?;
                sizes_of(
                    &parts,
                    &Pictures::of_dataset(&lake, pictures.ingest(&lake, "pictures", &parts, input)?),
                )?
            }
            Some([lake, dataset]) => {
                let lake = Lake::open(lake, &TABLES)?;
                sizes_of(&parts, &Pictures::of_dataset(&lake, lake.artifact(dataset)?))?
            }
            None => PictureSizes::default(),
        };
        parts = parts.change(sizes)?.0;
    }
    parts.locate(settings)
}

/// Of each video's first picture, and of each still that lacks its size.
fn sizes_of(parts: &Parts, pictures: &Pictures) -> Result<PictureSizes> {
    let size_at = |seeker: &FrameSeeker, rows: &[usize]| {
        seeker.read(rows, |_, image| Ok([image.width as u32, image.height as u32]))
    };
    let mut sizes = PictureSizes::default();
    pictures.for_each_seeker(
        &parts.overview.videos.iter().map(|video| video.name.as_str()).collect(),
        |seeker| {
            let seeker = seeker?;
            sizes.of_videos.insert(seeker.video_id().to_owned(), size_at(&seeker, &[0])?[0]);
            Ok(())
        },
    )?;
    let keys = parts.visit(|scored| {
        let stills = (scored.video_frames()..scored.len()).zip(&scored.still_keys);
        let with_boxes =
            stills.filter(|(row, _)| scored.boxes.as_ref().is_some_and(|boxes| boxes.lacks_a_size(*row)));
        Ok(Vec::from_iter(with_boxes.map(|(_, key)| key.clone())))
    })?;
    let stills = pictures.stills(&HashSet::from_iter(keys.iter().flatten().map(String::as_str)))?;
    let of_stills = size_at(&stills, &Vec::from_iter(0..stills.frames.len()))?;
    sizes.of_stills = stills.frames.into_iter().map(|still| still.frame_key).zip(of_stills).collect();
    Ok(sizes)
}
