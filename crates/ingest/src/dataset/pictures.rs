//! A dataset that only gives some predictions their pictures. Its one table lists the frames that they score.

use std::collections::HashMap;
use std::ops::Range;

use endolake_frames::{Check, Code};
use endolake_io::text;

use crate::meaning::keys::Keys;

/// For each row, whether no frame of its file is scored. A video is kept whole, for the context of clips.
pub fn unscored(file_of_row: &[u32], is_scored: &[bool], files: usize) -> Vec<bool> {
    let mut has_score = vec![false; files];
    for (file, is_scored) in file_of_row.iter().zip(is_scored) {
        has_score[*file as usize] |= is_scored;
    }
    file_of_row.iter().map(|file| !has_score[*file as usize]).collect()
}

/// The note on `rows`, whose frames lie outside the numbers of their video files.
pub fn outside_videos(keys: &Keys, rows: &[usize], videos: &HashMap<String, Range<i64>>) -> Option<Check> {
    let fitting_first_frame = |row: &usize| {
        let (frame, numbers) = (keys.frame[*row], videos.get(keys.video.get(*row)?)?);
        let is_just_before = frame >= 0 && frame == numbers.start - 1;
        (frame == numbers.end).then_some(numbers.start + 1).or(is_just_before.then_some(frame))
    };
    let example = rows.first()?;
    let agreed = fitting_first_frame(example)
        .filter(|first| rows.iter().all(|row| fitting_first_frame(row) == Some(*first)));
    let advice = match agreed {
        Some(first) => format!(
            "If the predictions count from {first}, give --first-frame {first}, or each picture is a frame off"
        ),
        None => "A file may be cut short, or have dropped frames; see --count-frames".to_owned(),
    };
    let count = text::count(rows.len(), "scored frame");
    Some(Check::note(
        Code::Clock,
        format!("the video files lack {count}, such as {}. {advice}", keys.describe(*example)),
    ))
}
