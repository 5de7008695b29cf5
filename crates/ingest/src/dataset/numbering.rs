//! Which decoded frame of a video each frame number stands for.

use anyhow::{Result, ensure};
use endolake_frames::{Check, Checks, Code};
use endolake_io::text;

use crate::media::Media;
use crate::media::listing::SourceFile;
use crate::settings::CountFrames;

/// Beyond this a gap is a broken clock, and filling it would fill the memory.
const MOST_REPEATS: i64 = 10_000_000;

#[derive(Clone, Default)]
pub struct Numbering {
    /// For each gap, the first number that repeats a frame, and the repeats up to the gap's end.
    gaps: Vec<(i64, i64)>,
}

impl Numbering {
    pub fn of(video: &Media, file: &SourceFile, count: Option<CountFrames>) -> Result<Self> {
        let mut numbering = Self::default();
        for [before, length] in file.gaps()?.into_iter().filter(|_| count == Some(CountFrames::Timed)) {
            let earlier = numbering.repeats();
            ensure!(
                length <= MOST_REPEATS - earlier,
                "{} lacks over {} by its clock, which is the limit; give --count-frames decoded",
                video.source,
                text::count(MOST_REPEATS as usize, "frame")
            );
            numbering.gaps.push((before + earlier + 1, earlier + length));
        }
        Ok(numbering)
    }

    pub fn repeats(&self) -> i64 {
        self.gaps.last().map_or(0, |(_, repeats)| *repeats)
    }

    /// `number` counts from 0.
    pub fn index(&self, number: i64) -> i64 {
        let begun = &self.gaps[..self.gaps.partition_point(|(first, _)| *first <= number)];
        let Some(((first, repeats), earlier)) = begun.split_last() else { return number };
        let held = first - 1 - earlier.last().map_or(0, |(_, repeats)| *repeats);
        held.max(number - repeats)
    }
}

/// A check on the videos that have dropped frames, and a note on those that ffmpeg remarks on.
pub fn checks(media: &[Media], checked: &[SourceFile], count: Option<CountFrames>) -> Result<Checks> {
    let (mut dropping, mut odd) = (Vec::new(), Vec::new());
    for (video, file) in media.iter().zip(checked) {
        let dropped = file.gaps()?.iter().fold(0_i64, |sum, [_, length]| sum.saturating_add(*length));
        if let Some(frames) = file.frames.filter(|_| dropped > 0 && count.is_none()) {
            dropping.push(format!(
                "`{}` decodes to {frames} frames, and its clock counts {}",
                video.path,
                frames.saturating_add(dropped)
            ));
        }
        odd.extend(file.remark.as_ref().map(|remark| format!("`{}`: {remark}", video.path)));
    }
    let first_of = |lines: Vec<String>| match lines.len() {
        0 | 1 => lines.into_iter().next(),
        count => Some(format!(
            "{} ({} in all; see the table `source_files`)",
            lines[0],
            text::count(count, "video")
        )),
    };
    let advice = "frames are numbered as decoded, but labels from a player or from `ffmpeg -i VIDEO %d.jpg` count by the \
                  clock, so give --count-frames timed or decoded";
    let dropping = first_of(dropping).map(|seen| Check::block(Code::Clock, seen, advice));
    Ok(dropping.into_iter().chain(first_of(odd).map(|seen| Check::note(Code::Input, seen))).collect())
}

#[cfg(test)]
mod tests {
    use super::Numbering;

    #[test]
    fn a_gap_holds_the_frame_before_it() {
        // Two frames lack after frame 1, and one after frame 2.
        let numbering = Numbering { gaps: vec![(2, 2), (5, 3)] };
        assert_eq!(
            (0..8).map(|number| numbering.index(number)).collect::<Vec<_>>(),
            [0, 1, 1, 1, 2, 2, 3, 4]
        );
    }
}
