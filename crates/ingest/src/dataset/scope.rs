//! Which videos one shard of a dataset is made of.

use crate::formats::without_video_extension;

/// The videos whose names, without a file's extension, lie from `first` to just before `end`. By default, all.
#[derive(Clone, Default)]
pub struct Scope {
    pub first: String,
    pub end: Option<String>,
}

impl Scope {
    pub fn is_whole(&self) -> bool {
        self.first.is_empty() && self.end.is_none()
    }

    /// What has no video belongs to the first shard.
    pub fn has(&self, video: Option<&str>) -> bool {
        let name = || without_video_extension(video.unwrap_or_default());
        self.is_whole()
            || (name() >= self.first.as_str() && self.end.as_deref().is_none_or(|end| name() < end))
    }
}
