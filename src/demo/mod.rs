//! A small synthetic project to try endolake on: frames, their labels and a pipeline file.

mod scene;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use endolake_image::encode_jpeg;
use rayon::prelude::*;

use self::scene::Scene;

const PIPELINE: &str = include_str!("../../pipelines/demo.toml");
const VIDEOS: u64 = 16;
const UNSEEN_STILLS: u64 = 100;
const JPEG_QUALITY: u8 = 90;

/// Fills `folder`, and returns its pipeline file. Files that are there already stay as they are.
pub fn write_project(folder: &Path) -> Result<PathBuf> {
    let mut metadata = "filename,video_id,frame_number,label\n".to_owned();
    let mut images = Vec::new();
    for video in 1..=VIDEOS {
        let id = format!("synthetic{video:02}");
        for (number, scene) in scene::video(video).into_iter().enumerate() {
            let name = format!("{id}_{number}.jpg");
            writeln!(metadata, "{name},{id},{number},{}", scene.class())?;
            images.push((folder.join("frames").join(scene.class()).join(name), scene));
        }
    }
    for still in 0..UNSEEN_STILLS {
        let scene = Scene::unseen(still);
        images.push((folder.join("unseen").join(scene.class()).join(format!("{still}.jpg")), scene));
    }
    images
        .par_iter()
        .try_for_each(|(path, scene)| write_new(path, || encode_jpeg(&scene.render(), JPEG_QUALITY)))?;
    write_new(&folder.join("metadata.csv"), || Ok(metadata.into_bytes()))?;
    let pipeline = folder.join("pipeline.toml");
    write_new(&pipeline, || Ok(PIPELINE.into()))?;
    Ok(pipeline)
}

fn write_new(path: &Path, content: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    // An interrupted demo must not leave half a file for the next one to keep.
    let (content, partial) = (content()?, path.with_extension("partial"));
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(&partial, content))
        .and_then(|()| fs::rename(&partial, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
