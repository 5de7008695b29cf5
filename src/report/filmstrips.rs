//! Which frames of the worst places the page holds in full: with their own scores, and with thumbnails.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Error, Result};
use endolake_frames::{Frame, video_frame_key};
use endolake_image::{Rgb, encode_jpeg};
use endolake_lake::Lake;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::html::jpeg_address;
use crate::pictures::{Overlay, Pictures};

// `filmstripRows` in `page/filmstrip.js` picks the same frames.
const NEIGHBOURS: usize = 2;
const MOST_INSIDE: usize = 8;

const THUMBNAIL_SIDE: usize = 192;
const THUMBNAIL_QUALITY: u8 = 78;
const MOST_THUMBNAILS: usize = 800;
/// Where each has a heat map by occlusion, which takes seconds.
const MOST_SLOW_THUMBNAILS: usize = 60;
const MOST_THUMBNAIL_BYTES: usize = 5_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Place {
    /// Empty for a still.
    #[serde(default)]
    pub video_id: String,
    #[serde(default, alias = "start_frame")]
    pub first_frame: i64,
    #[serde(default, alias = "end_frame")]
    pub last_frame: i64,
}

pub struct Filmstrips {
    /// The most wanted first.
    places: Vec<Place>,
    /// The frame numbers of each, once its video has been read.
    frames: Vec<Vec<i64>>,
}

impl Filmstrips {
    pub fn new(places: Vec<Place>) -> Self {
        Self { frames: vec![Vec::new(); places.len()], places }
    }

    /// The frames to show of a video with these frame numbers. The first evaluation that has the video chooses them.
    pub fn choose(&mut self, video: &str, numbers: &[i64]) -> Vec<i64> {
        let mut chosen = Vec::new();
        for (place, frames) in
            self.places.iter().zip(&mut self.frames).filter(|(place, _)| place.video_id == video)
        {
            if frames.is_empty() {
                *frames = rows(place, numbers).map(|row| numbers[row]).collect();
            }
            chosen.extend_from_slice(frames);
        }
        chosen
    }

    /// By video and frame number. A filmstrip gets all its pictures or none.
    pub fn thumbnails(
        &self,
        lake: &Lake,
        pictures: &Pictures,
        overlay: &mut Overlay,
        failures: &mut Vec<Error>,
    ) -> Result<Value> {
        let strips = self.places.iter().zip(&self.frames).map(|(place, frames)| {
            frames.iter().map(|&number| (place.video_id.as_str(), number)).collect_vec()
        });
        let (mut wanted, most) =
            (HashSet::new(), if overlay.is_slow() { MOST_SLOW_THUMBNAILS } else { MOST_THUMBNAILS });
        let strips = strips.take_while(|strip| {
            wanted.extend(strip.iter().copied());
            wanted.len() <= most
        });
        let strips = strips.collect_vec();

        let keys =
            strips.iter().flatten().map(|(video, number)| video_frame_key(video, *number)).collect_vec();
        overlay.load(lake, keys.iter().map(String::as_str))?;

        let mut addresses = HashMap::new();
        let by_video = strips.iter().flatten().copied().into_group_map();
        pictures.for_each_seeker(&by_video.keys().copied().collect(), |seeker| {
            let Ok(seeker) = seeker.map_err(|error| failures.push(error)) else { return Ok(()) };
            let (&video, numbers) =
                by_video.get_key_value(seeker.video_id()).expect("only these videos are read");
            let rows = numbers.iter().filter_map(|&number| seeker.row(number)).sorted().dedup().collect_vec();
            for (row, address) in seeker.read_skipping_missing(&rows, thumbnail(overlay), failures) {
                addresses.insert((video, seeker.frames[row].frame_number.unwrap_or_default()), address);
            }
            Ok(())
        })?;

        let (mut kept, mut bytes) = (BTreeMap::<_, BTreeMap<_, _>>::new(), 0);
        for strip in &strips {
            for (video, number) in strip {
                if let Some(address) = addresses.remove(&(*video, *number)) {
                    bytes += address.len();
                    kept.entry(*video).or_default().insert(*number, address);
                }
            }
            if bytes > MOST_THUMBNAIL_BYTES {
                break;
            }
        }
        Ok(json!(kept))
    }
}

/// Makes a `data:` address of a picture.
pub fn thumbnail(overlay: &Overlay) -> impl Fn(&Frame, Rgb) -> Result<String> {
    |frame, image| {
        Ok(jpeg_address(&encode_jpeg(&overlay.draw(frame, image, THUMBNAIL_SIDE)?, THUMBNAIL_QUALITY)?))
    }
}

/// A place's frames, or some that are spread evenly over it, between their neighbours.
fn rows(place: &Place, numbers: &[i64]) -> impl Iterator<Item = usize> + use<> {
    let first = numbers.partition_point(|&number| number < place.first_frame);
    let end = numbers.partition_point(|&number| number <= place.last_frame);
    let shown = (end - first).min(MOST_INSIDE);
    let inside = (0..shown).map(move |index| first + index * (end - first - 1) / (shown - 1).max(1));
    (first.saturating_sub(NEIGHBOURS)..first).chain(inside).chain(end..numbers.len().min(end + NEIGHBOURS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_place_shows_both_its_ends() {
        let numbers = Vec::from_iter((0..100).map(|row| 10 * row));
        let of = |first_frame, last_frame| {
            rows(&Place { video_id: String::new(), first_frame, last_frame }, &numbers).collect_vec()
        };
        assert_eq!(of(100, 800), [8, 9, 10, 20, 30, 40, 50, 60, 70, 80, 81, 82]);
        assert_eq!(of(0, 0), [0, 1, 2]);
        assert_eq!(of(985, 989), [97, 98, 99]);
    }
}
