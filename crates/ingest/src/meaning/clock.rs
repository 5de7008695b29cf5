//! Signs that labels count frames in another way than the scores or the video do.

use endolake_frames::{Check, Code};
use itertools::Itertools;

use super::keys::Keys;
use super::source::Source;
use crate::formats::{VideoLength, without_video_extension};

/// The lengths that tools declare, each with its video.
pub fn declared_lengths(Source { table, video, .. }: &Source) -> impl Iterator<Item = VideoLength> {
    table
        .declared
        .lengths
        .iter()
        .map(|length| VideoLength { video: length.video.clone().or(video.clone()), ..length.clone() })
}

/// `found` gives the fewest and the most frames that a video may have.
pub fn check_lengths(
    declared: &[VideoLength],
    found: impl Fn(&VideoLength) -> Option<[i64; 2]>,
) -> Option<Check> {
    let (length, [frames, _]) = declared.iter().filter_map(|length| Some((length, found(length)?))).find(
        |(length, [fewest, most])| {
            length.frames.saturating_add(length.step) < *fewest
                || length.frames.saturating_sub(length.step) > *most
        },
    )?;
    let seen = format!(
        "the labels' export counts {} frames in `{}`, which has {frames}",
        length.frames,
        length.video.as_ref()?
    );
    let advice = match length.rate {
        Some(rate) => {
            format!("the tool counted {rate:.2} frames a second, so give the video's own rate with --fps")
        }
        None => {
            "label the very file that is scored, or give --accept clock if only its start was to be labelled"
                .to_owned()
        }
    };
    Some(Check::block(Code::Clock, seen, advice))
}

/// Compares where each video's labels and scores start and end.
pub fn check_spans(
    labels: &Keys,
    scores: &Keys,
    declared: &[VideoLength],
    had_times: bool,
    has_offset: bool,
) -> Option<Check> {
    let scored = |video: &str| {
        let frames = &scores.frame[scores.rows_of_video(video)];
        let step = frames.get(1).map_or(1, |second| second - frames[0]);
        Some((*frames.first()?, *frames.last()?, step))
    };
    let videos = scores.video.values();
    let found = |length: &VideoLength| {
        let video =
            videos.iter().find(|video| length.video.as_deref() == Some(without_video_extension(video)))?;
        let (_, last, step) = scored(video)?;
        // Where a tool counts the frames themselves, scores that end early are for `unscored-frames`.
        Some([
            last.saturating_add(1),
            if length.rate.is_some() { last.saturating_add(step) } else { i64::MAX },
        ])
    };
    let mut labelled = vec![(i64::MAX, 0); labels.video.value_count()];
    for (row, code) in labels.video.codes().iter().enumerate() {
        if let Some((first, last)) = labelled.get_mut(*code as usize) {
            (*first, *last) = (labels.frame[row].min(*first), labels.last(row).max(*last));
        }
    }
    let both = labels
        .video
        .values()
        .into_iter()
        .zip(labelled)
        .filter_map(|(video, own)| Some((own, scored(&video)?, video)))
        .collect_vec();
    let ratios = || both.iter().map(|((_, own), (_, last, _), _)| (*own as f64 + 1.0) / (*last as f64 + 1.0));
    let (lowest, highest) = ratios().minmax().into_option()?;
    let (shortest, longest) = both.iter().map(|(_, (_, last, _), _)| *last as f64).minmax().into_option()?;
    let offsets = both
        .iter()
        .flat_map(|((own_first, own_last), (first, last, _), _)| [first - own_first, last - own_last]);
    let block = |seen: String, advice: &str| Some(Check::block(Code::Clock, seen, advice));
    check_lengths(declared, found).or_else(|| match offsets.dedup().exactly_one() {
        Ok(offset @ (-1 | 1)) if !has_offset => block(
            "each video's labels start and end one frame off its scores, as when one side counts from 1".to_owned(),
            &format!("give --label-offset {offset}, or --label-offset 0 if they are right"),
        ),
        _ if had_times && highest > 2.0 => block(
            format!("the labels' times run {highest:.0} times as far as a video's scores"),
            "check --fps, write times as hours:minutes:seconds, and name columns of milliseconds `start_ms` and `end_ms`",
        ),
        _ if highest < 1.02 * lowest && !(0.9..1.1).contains(&lowest) && longest > 1.1 * shortest => block(
            format!("in every video the labels run {lowest:.2} times as far as the scores, as when they count at another rate"),
            "number both by the video's own frames, or give the labels as times with --fps",
        ),
        _ => None,
    })
}
