//! Signs that labels count frames in another way than the scores or the video do.

use endolake_frames::{Check, Code, most_common_step};
use itertools::Itertools;

use super::keys::Keys;
use super::source::Source;
use crate::formats::{VideoLength, without_video_extension};

/// The lengths that a tool declares, each with its video.
pub fn declared_lengths(Source { table, video, .. }: &Source) -> impl Iterator<Item = VideoLength> {
    let named = |own: &VideoLength| VideoLength { video: own.video.clone().or(video.clone()), ..*own };
    table.declared.lengths.iter().map(named)
}

/// The video has from `fewest` to `most` frames.
pub fn check_length(declared: &VideoLength, fewest: i64, most: i64) -> Option<Check> {
    let VideoLength { frames, step, rate, .. } = *declared;
    let video = declared.video.as_ref()?;
    let seen = format!("the labels' export counts {frames} frames in `{video}`, which has {fewest}");
    let by_rate = |rate| format!("the tool counted {rate:.2} a second, so give the video's rate with --fps");
    let by_count = "label the very file that is scored, or give --accept clock if only its start is meant";
    (frames.saturating_add(step) < fewest || frames.saturating_sub(step) > most)
        .then(|| Check::block(Code::Clock, seen, rate.map_or(by_count.to_owned(), by_rate)))
}

/// Compares where each video's labels and scores start and end. `sources` are those of the labels.
pub fn check_scored(labels: &Keys, sources: &[Source], scores: &Keys, has_offset: bool) -> Option<Check> {
    let mut spans = vec![[i64::MAX, 0]; labels.video.value_count()];
    for (row, code) in labels.video.codes().iter().enumerate() {
        if let Some([first, last]) = spans.get_mut(*code as usize) {
            (*first, *last) = (labels.frame[row].min(*first), labels.last(row).max(*last));
        }
    }
    let declared = sources.iter().flat_map(declared_lengths).into_group_map_by(|length| length.video.clone());
    let (mut offsets, mut ratios, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for (video, [own_first, own_last]) in labels.video.values().iter().zip(spans) {
        let frames = &scores.frame[scores.rows_of_video(video)];
        let Some((first, last)) = frames.first().zip(frames.last()) else { continue };
        for length in declared.get(&Some(without_video_extension(video).to_owned())).into_iter().flatten() {
            // Where a tool counts the frames themselves, scores that end early are for `unscored-frames`.
            let most = length.rate.map_or(i64::MAX, |_| last.saturating_add(most_common_step(frames)));
            if let Some(check) = check_length(length, last.saturating_add(1), most) {
                return Some(check);
            }
        }
        offsets.extend([first.saturating_sub(own_first), last.saturating_sub(own_last)]);
        ratios.push((own_last as f64 + 1.0) / (*last as f64 + 1.0));
        ends.push(*last as f64);
    }
    let (lowest, highest) = ratios.into_iter().minmax().into_option()?;
    let (shortest, longest) = ends.into_iter().minmax().into_option()?;
    let (seen, advice) = match offsets.into_iter().all_equal_value() {
        Ok(offset @ (-1 | 1)) if !has_offset => (
            "each video's labels start and end one frame off its scores".to_owned(),
            &*format!("give --label-offset {offset}, or --label-offset 0 if they are right"),
        ),
        _ if highest > 2.0 && sources.iter().any(|source| source.had_times) => (
            format!("the labels' times run {highest:.0} times as far as a video's scores"),
            "check --fps, write hours:minutes:seconds, and name milliseconds `start_ms` and `end_ms`",
        ),
        _ if highest < 1.02 * lowest && !(0.9..1.1).contains(&lowest) && longest > 1.1 * shortest => (
            format!("in every video the labels run {lowest:.2} times as far as the scores"),
            "number both by the video's own frames, or give the labels as times with --fps",
        ),
        _ => return None,
    };
    Some(Check::block(Code::Clock, seen, advice))
}
