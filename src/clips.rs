//! Writes the frames of segments, lesions, events or review entries as videos or images.

use std::collections::HashSet;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{Frame, kind, most_common_step};
use endolake_image::{Rgb, encode_png};
use endolake_io::progress::Progress;
use endolake_io::video::Encoder;
use endolake_io::{Location, private, text};
use endolake_lake::{Lake, to_rows};
use endolake_metrics::sql::QueryResult;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::export::{is_query, select};
use crate::formats::{Format, write_rows};
use crate::pictures::{Drawing, FrameSeeker, Overlay, Pictures};
use crate::query::{self, QueryOptions};

/// More is most likely a whole table by mistake.
const MOST_CLIPS: usize = 10_000;
const FRAMES_AT_ONCE: usize = 256;
const LONGEST_NAME: usize = 80;

#[derive(clap::Args)]
#[command(next_help_heading = "Clips")]
pub struct ClipSettings {
    /// Write each row's frames as an mp4 file, into the folder --output
    #[arg(long)]
    pub clips: bool,
    /// Write a folder of PNG files in place of each video
    #[arg(long, requires = "clips")]
    as_images: bool,
    /// What to draw on the frames
    #[arg(long, value_enum, value_name = "WHAT", default_value_t, requires = "clips")]
    draw: Drawing,
    /// Frames to add on each side
    #[arg(long, value_name = "FRAMES", default_value_t = 5, requires = "clips")]
    context: u32,
    /// Frames that a video plays in a second
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=240), requires = "clips")]
    fps: u32,
}

/// A row of the query, and then of `clips.csv`.
#[derive(Serialize, Deserialize)]
struct Clip {
    /// `None` where no frame has a picture.
    #[serde(skip_deserializing)]
    file: Option<String>,
    evaluation: Option<String>,
    video_id: Option<String>,
    #[serde(alias = "start_frame")]
    first_frame: Option<i64>,
    #[serde(alias = "end_frame")]
    last_frame: Option<i64>,
    /// Of a still.
    path: Option<String>,
    finding: Option<String>,
    #[serde(alias = "label")]
    class: Option<String>,
    reason: Option<String>,
    #[serde(skip_deserializing)]
    first_shown: Option<i64>,
    #[serde(skip_deserializing)]
    frames_shown: usize,
}

/// `source` is a table or a query. Returns the count of clips.
pub fn export(
    lake: &Lake,
    source: &str,
    name: Option<&str>,
    folder: &Location,
    settings: &ClipSettings,
) -> Result<usize> {
    let is_used = folder.list().is_ok_and(|entries| entries.is_some_and(|entries| !entries.is_empty()));
    ensure!(!is_used, "{folder} is not empty, and its files would be taken for these clips");
    let mut clips = rows(lake, source, name)?;
    let progress = Progress::new("writing", clips.len() as u64, "clip");
    let mut of_evaluations = Vec::new();
    for (name, clips) in (1..).zip(&mut clips).into_group_map_by(|(_, clip)| clip.evaluation.clone()) {
        let name = name.context("give --name, or select the column `evaluation`")?;
        let evaluation = lake.resolve(kind::EVALUATION, &name)?;
        let open = || {
            anyhow::Ok((Pictures::of(lake, &evaluation)?, Overlay::new(lake, &evaluation, settings.draw)?))
        };
        let pictures = open().with_context(|| format!("cannot make clips of `{name}`"))?;
        of_evaluations.push((pictures, clips));
    }
    // The files' names tell of videos and lesions.
    if let Location::Local(path) = folder {
        private::create_output_folder(path).with_context(|| format!("cannot write {folder}"))?;
    }
    for (pictures, clips) in of_evaluations {
        write_all(lake, pictures, clips, folder, settings, &progress)?;
    }
    let written = clips.iter().filter(|clip| clip.file.is_some()).count();
    ensure!(written > 0, "no frame of those rows has a picture");
    if written < clips.len() {
        tracing::warn!(
            "no frame has a picture in {}; clips.csv has no file for those",
            text::count(clips.len() - written, "row")
        );
    }
    folder.join("clips.csv").write(|file| write_rows(file, Format::Csv, &clips))?;
    Ok(written)
}

/// Each clip comes with its number.
fn write_all(
    lake: &Lake,
    (pictures, mut overlay): (Pictures, Overlay),
    clips: Vec<(usize, &mut Clip)>,
    folder: &Location,
    settings: &ClipSettings,
    progress: &Progress,
) -> Result<()> {
    let videos: HashSet<String> = clips.iter().filter_map(|(_, clip)| clip.video_id.clone()).collect();
    let mut by_video = clips.into_iter().into_group_map_by(|(_, clip)| clip.video_id.clone());
    let mut write = |seeker: FrameSeeker, clips: Vec<(usize, &mut Clip)>| {
        overlay.load(lake, seeker.frames.iter().map(|frame| frame.frame_key.as_str()))?;
        let source = Source { seeker: &seeker, overlay: &overlay };
        let step =
            most_common_step(&seeker.frames.iter().filter_map(|frame| frame.frame_number).collect_vec());
        clips.into_iter().try_for_each(|(number, clip)| {
            clip.write(number, source, step, folder, settings).map(|()| progress.advance(1))
        })
    };
    if let Some(stills) = by_video.remove(&None) {
        let seeker =
            pictures.stills(&stills.iter().filter_map(|(_, clip)| clip.path.as_deref()).collect())?;
        write(seeker, stills)?;
    }
    pictures.for_each_seeker(&videos.iter().map(String::as_str).collect(), |seeker| {
        let seeker = seeker?;
        let clips = by_video.remove(&Some(seeker.video_id().to_owned())).unwrap_or_default();
        write(seeker, clips)
    })
}

fn rows(lake: &Lake, source: &str, name: Option<&str>) -> Result<Vec<Clip>> {
    let is_query = is_query(source);
    let catalog = query::catalog(lake, &QueryOptions::default())?;
    let QueryResult { batches, .. } = catalog.query(&select(lake, source, name.filter(|_| !is_query))?)?;
    let mut clips: Vec<Clip> = Vec::new();
    for batch in batches {
        let rows = to_rows::<Clip>(&batch?).context("the rows name no frames")?;
        // These tables have each lesion and event again for every finding, context classes included.
        clips.extend(rows.into_iter().filter(|clip| is_query || clip.finding.is_none()));
        ensure!(
            clips.len() <= MOST_CLIPS,
            "that is over {}; choose some with a query",
            text::count(MOST_CLIPS, "clip")
        );
    }
    ensure!(!clips.is_empty(), "there are no rows to make clips of");
    for clip in &mut clips {
        let names_frames = clip.video_id.is_some() && clip.first_frame.and(clip.last_frame).is_some();
        ensure!(
            names_frames || (clip.video_id.is_none() && clip.path.is_some()),
            "a clip needs the columns `video_id`, `first_frame` and `last_frame`, or a still's `path`"
        );
        match (&clip.evaluation, name) {
            (Some(own), Some(name)) if own != endolake_lake::split_reference(name).0 => {
                bail!("a row is of the evaluation `{own}`, and not of `{name}`; add WHERE evaluation = ...")
            }
            (_, Some(name)) => clip.evaluation = Some(name.to_owned()),
            (_, None) => {}
        }
    }
    Ok(clips)
}

impl Clip {
    fn write(
        &mut self,
        number: usize,
        source @ Source { seeker, .. }: Source,
        step: i64,
        folder: &Location,
        settings: &ClipSettings,
    ) -> Result<()> {
        let Some((first, last)) = self.first_frame.zip(self.last_frame).filter(|_| self.video_id.is_some())
        else {
            let is_mine = |frame: &Frame| Some(&frame.frame_key) == self.path.as_ref();
            let Some(row) = seeker.frames.iter().position(is_mine) else { return Ok(()) };
            let file = format!("{number:04}_{}.png", file_safe(&seeker.frames[row].frame_key));
            write_images(source, &[row], |_| folder.join(&file))?;
            (self.file, self.frames_shown) = (Some(file), 1);
            return Ok(());
        };
        if seeker.rows(first..=last).is_empty() {
            return Ok(());
        }
        let context = step.saturating_mul(settings.context.into());
        let rows = seeker.rows(first.saturating_sub(context)..=last.saturating_add(context)).collect_vec();
        let mut file = format!("{number:04}_{}_{first}-{last}", file_safe(seeker.video_id()));
        if settings.as_images {
            let name = |frame: &Frame| format!("{file}/{:06}.png", frame.frame_number.unwrap_or_default());
            write_images(source, &rows, |frame| folder.join(&name(frame)))?;
        } else {
            file += ".mp4";
            write_video(source, &rows, settings.fps, &folder.join(&file))?;
        }
        (self.file, self.first_shown, self.frames_shown) =
            (Some(file), seeker.frames[rows[0]].frame_number, rows.len());
        Ok(())
    }
}

/// Frames at their own size, with what is drawn on them.
#[derive(Clone, Copy)]
struct Source<'a> {
    seeker: &'a FrameSeeker,
    overlay: &'a Overlay,
}

impl Source<'_> {
    fn read<T>(self, rows: &[usize], keep: impl Fn(Rgb) -> Result<T>) -> Result<Vec<T>> {
        self.seeker.read(rows, |frame, image| keep(self.overlay.draw(frame, image, usize::MAX)?))
    }
}

fn write_images(source: Source, rows: &[usize], place: impl Fn(&Frame) -> Location) -> Result<()> {
    for rows in rows.chunks(FRAMES_AT_ONCE) {
        for (&row, png) in rows.iter().zip(source.read(rows, |image| encode_png(&image))?) {
            place(&source.seeker.frames[row]).write(|file| Ok(file.write_all(&png)?))?;
        }
    }
    Ok(())
}

fn write_video(source: Source, rows: &[usize], fps: u32, place: &Location) -> Result<()> {
    let mut encoder = None;
    for rows in rows.chunks(FRAMES_AT_ONCE) {
        for image in source.read(rows, Ok)? {
            let encoder = match &mut encoder {
                Some(encoder) => encoder,
                none => none.insert(Encoder::start([image.width, image.height], fps)?),
            };
            encoder.push(image)?;
        }
    }
    let encoder = encoder.context("a clip has a frame")?;
    place.write(|file| encoder.finish(file))
}

/// The row's number keeps names apart, so this may lose what it likes.
fn file_safe(name: &str) -> String {
    let safe = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    name.chars().take(LONGEST_NAME).map(safe).collect()
}
