//! `case1/frame_1.png` and `case2/frame_900.png` read as one video, `frame`. Most likely they are two.

use std::collections::{BTreeMap, HashSet};

use endolake_frames::{ABSENT, Check, Code, usual_split};
use endolake_io::text;
use itertools::Itertools;

use super::class_names::identity;
use super::frame_table::{FOLDER_ADVICE, FrameTable};
use super::keys::PathRule;

/// Finds a video that has several folders to itself, which are neither classes nor splits.
pub fn check(FrameTable { keys, labels, .. }: &FrameTable, rule: &PathRule) -> Option<Check> {
    if !matches!(rule, PathRule::Stem { .. }) || keys.has_video_column {
        return None;
    }
    let classes: HashSet<String> = labels.values().iter().flatten().map(|class| identity(class)).collect();
    let folders = keys.paths().map(|path| path.rsplit_once('/').map_or("", |(folder, _)| folder));
    let pairs = folders.zip(keys.video.codes()).filter(|(_, video)| **video != ABSENT).dedup().unique();
    let mut owners = BTreeMap::new();
    for (folder, &video) in pairs {
        let is_telling = |name: &&str| usual_split(name).is_none() && !classes.contains(&identity(name));
        let owner = owners.entry(folder.split('/').filter(is_telling).join("/")).or_insert(Some(video));
        owner.take_if(|owner| *owner != video);
    }
    let by_video = owners.into_iter().filter_map(|(folder, owner)| Some((owner?, folder))).into_group_map();
    let (video, folders) = by_video.into_iter().filter(|(_, folders)| folders.len() > 1).min()?;
    let seen = format!(
        "by their names, the files of {} are one video, `{}`, though `{}` and `{}` look like two",
        text::count(folders.len(), "folder"),
        keys.video.value(video)?,
        folders[0],
        folders[1]
    );
    Some(Check::block(Code::Columns, seen, FOLDER_ADVICE.replacen("Say", "say", 1)))
}
