//! Where decoding can start within a video, by its container's account. That is a claim, which readers must check.

use std::path::Path;
use std::process::Stdio;

use super::{ffmpeg, input};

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

/// In order. It reads the packets and decodes none. Empty when their times do not tell the frames apart.
pub fn keyframes(path: &Path) -> Vec<Keyframe> {
    let mut command = ffmpeg();
    command.args(["-copyts", "-i"]).arg(input(path));
    command
        .args(["-map", "0:v:0", "-c", "copy", "-flush_packets", "0", "-f", "framecrc", "pipe:1"])
        .stderr(Stdio::null());
    let listing = command.output().ok().filter(|output| output.status.success());
    listing.and_then(|output| parse(str::from_utf8(&output.stdout).ok()?)).unwrap_or_default()
}

/// A packet's line is `stream, dts, pts, duration, size, checksum`, then `F=flags` unless it is just a keyframe.
fn parse(listing: &str) -> Option<Vec<Keyframe>> {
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
    let keyframes = (0..).zip(&packets).filter(|(_, (_, is_key))| *is_key);
    let keyframes = keyframes.map(|(index, &(time, _))| Keyframe { index, time, time_base });
    packets.is_sorted_by(|a, b| a.0 < b.0).then(|| keyframes.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_counted_in_the_order_shown_without_those_that_are_discarded() {
        let listing = "#tb 0: 1/25\n0, -2, -1, 1, 9, 0x1, F=0x5\n0, -1, 0, 1, 9, 0x1, F=0x0\n\
                       0, 0, 7, 1, 9, 0x1, S=1, 8\n0, 1, 3, 1, 9, 0x1, F=0x0\n";
        assert_eq!(parse(listing).unwrap(), [Keyframe { index: 2, time: 7, time_base: [1, 25] }]);
        assert_eq!(parse(&format!("{listing}0, 2, 3, 1, 9, 0x1\n")), None);
    }
}
