//! The parts of a file's name.

use endolake_io::file_types::{VIDEOS, has_extension};

/// A file's name without its folders and extension.
pub fn stem(path: &str) -> &str {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    match name.rsplit_once('.') {
        Some((stem, extension)) if extension.bytes().all(|byte| byte.is_ascii_alphanumeric()) => stem,
        _ => name,
    }
}

/// `exam1` for `videos/exam1.mp4`. Any other id stays as it is.
pub fn without_video_extension(id: &str) -> &str {
    if has_extension(id, VIDEOS) { stem(id) } else { id }
}

pub fn trailing_number(name: &str) -> Option<i64> {
    name[name.trim_end_matches(|letter: char| letter.is_ascii_digit()).len()..].parse().ok()
}
