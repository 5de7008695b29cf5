//! What a video's container says of its frames: where decoding can start, and where frames were dropped.
//! That is a claim, which readers must check.

use std::path::Path;
use std::process::Stdio;

use super::program::{ffmpeg, input};
use super::streams::VIDEO_STREAM;

const IS_KEY: u32 = 1;
/// A packet that is decoded but not shown, as before the start of a cut.
const IS_DISCARDED: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keyframe {
    /// Among the video's frames, from 0.
    pub index: i64,
    /// In ticks of the time base.
    pub time: i64,
    /// The seconds of a tick, as a fraction.
    pub time_base: [i64; 2],
}

/// A video's frames in the order shown.
struct Packets {
    time_base: [i64; 2],
    /// Each one's time, and whether it is a keyframe.
    frames: Vec<(i64, bool)>,
}

/// In order. Empty when their times do not tell the frames apart.
pub fn keyframes(path: &Path) -> Vec<Keyframe> {
    read(path).map(|packets| packets.keyframes()).unwrap_or_default()
}

/// Where a clock that ticks at the video's usual rate finds no frame: the index of the frame before, and how many lack.
/// Empty unless the container lists the `count` frames that were decoded.
pub fn gaps(path: &Path, count: i64) -> Vec<[i64; 2]> {
    read(path)
        .filter(|packets| packets.frames.len() as i64 == count)
        .map(|packets| packets.gaps())
        .unwrap_or_default()
}

impl Packets {
    fn keyframes(&self) -> Vec<Keyframe> {
        let keyframes = (0..).zip(&self.frames).filter(|(_, (_, is_key))| *is_key);
        keyframes.map(|(index, &(time, _))| Keyframe { index, time, time_base: self.time_base }).collect()
    }

    fn gaps(&self) -> Vec<[i64; 2]> {
        let steps: Vec<f64> =
            self.frames.windows(2).map(|pair| pair[1].0.abs_diff(pair[0].0) as f64).collect();
        let mut sorted = steps.clone();
        sorted.sort_by(f64::total_cmp);
        let median = sorted.get(sorted.len().saturating_sub(1) / 2).copied().unwrap_or(1.0);
        // A mean, since a coarse clock gives thirty frames a second steps of 33 and 34.
        sorted.retain(|step| (step / median).round() == 1.0);
        let usual = sorted.iter().sum::<f64>() / sorted.len() as f64;
        let lacking = (0..).zip(steps).map(|(index, step)| [index, (step / usual).round() as i64 - 1]);
        lacking.filter(|[_, lacking]| *lacking > 0).collect()
    }
}

/// It decodes nothing.
fn read(path: &Path) -> Option<Packets> {
    let mut command = ffmpeg();
    command.args(["-copyts", "-i"]).arg(input(path));
    command
        .args(["-map", VIDEO_STREAM, "-c", "copy", "-flush_packets", "0", "-f", "framecrc", "pipe:1"])
        .stderr(Stdio::null());
    let listing = command.output().ok().filter(|output| output.status.success());
    listing.and_then(|output| parse(str::from_utf8(&output.stdout).ok()?))
}

/// A packet's line is `stream, dts, pts, duration, size, checksum`, then `F=flags` unless it is just a keyframe.
fn parse(listing: &str) -> Option<Packets> {
    let (numerator, denominator) =
        listing.lines().find_map(|line| line.strip_prefix("#tb 0: "))?.split_once('/')?;
    let time_base = [numerator.parse().ok()?, denominator.parse().ok().filter(|&ticks| ticks > 0)?];
    let mut packets = Vec::new();
    for line in listing.lines().filter(|line| !line.starts_with('#')) {
        let mut fields = line.split(',').map(str::trim);
        let time: i64 = fields.nth(2)?.parse().ok()?;
        let flags = fields.find_map(|field| field.strip_prefix("F=0x"));
        let flags = flags.map_or(Some(IS_KEY), |hex| u32::from_str_radix(hex, 16).ok())?;
        if flags & IS_DISCARDED == 0 {
            packets.push((time, flags & IS_KEY != 0));
        }
    }
    packets.sort_unstable();
    packets.is_sorted_by(|a, b| a.0 < b.0).then_some(Packets { time_base, frames: packets })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_counted_in_the_order_shown_without_those_that_are_discarded() {
        let listing = "#tb 0: 1/25\n0, -2, -1, 1, 9, 0x1, F=0x5\n0, -1, 0, 1, 9, 0x1, F=0x0\n\
                       0, 0, 7, 1, 9, 0x1, S=1, 8\n0, 1, 3, 1, 9, 0x1, F=0x0\n";
        assert_eq!(parse(listing).unwrap().keyframes(), [Keyframe { index: 2, time: 7, time_base: [1, 25] }]);
        assert!(parse(&format!("{listing}0, 2, 3, 1, 9, 0x1\n")).is_none());
    }

    #[test]
    fn a_mangled_listing_never_panics() {
        let listing = b"#tb 0: 1/25\n0, 0, 0, 1, 9, 0x1\n0, 1, 1, 1, 9, 0x1, F=0x0\n0, 2, 5, 1, 9, 0x1\n";
        let read = |bytes: &[u8]| {
            parse(&String::from_utf8_lossy(bytes)).map(|found| (found.keyframes(), found.gaps()))
        };
        assert!(crate::fuzz::fuzz(listing, 2000, move |bytes| read(bytes).is_some()) < 1.0);
    }

    #[test]
    fn a_coarse_clock_shows_no_gap_where_no_frame_lacks() {
        let at_thirty = |frame: i64| ((frame as f64 * 1000.0 / 30.0).round() as i64, false);
        let frames = (0..10).chain(11..20).chain(320..330).map(at_thirty).collect();
        assert_eq!(Packets { time_base: [1, 1000], frames }.gaps(), [[9, 1], [18, 300]]);
    }
}
