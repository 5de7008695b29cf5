//! Event JSON, as the challenge on Galar has it: `{"videos": [{"video_id", "events": [{"start", "end", "label": [...]}]}]}`.

use anyhow::{Context, Result, bail};
use endolake_frames::classes::BINARY_NORMAL;
use serde_json::{Map, Value, json};

use super::wanted::Purpose;

type Object = Map<String, Value>;

/// `None` for an object of any other shape.
pub fn videos(document: &Object) -> Option<&[Value]> {
    let videos = document.get("videos")?.as_array()?;
    videos.iter().any(|video| video.get("events").is_some()).then_some(videos)
}

/// Gives `push` an interval for each label of each event. Further keys of a video or an event become columns.
pub fn flatten(videos: &[Value], purpose: Purpose, mut push: impl FnMut(Object) -> Result<()>) -> Result<()> {
    for (index, video) in videos.iter().enumerate() {
        let Some(name) = video.get("video_id").filter(|name| name.is_string() || name.is_number()) else {
            bail!("video {} of `videos` has no `video_id`", index + 1);
        };
        let events = video.get("events").and_then(Value::as_array);
        let events = events.with_context(|| format!("video {name} has no list `events`"))?;
        // A model that finds nothing in a video has still judged it, so the video needs a row.
        let no_finding = (events.is_empty() && matches!(purpose, Purpose::Predictions))
            .then(|| json!({"start": 0, "end": 0, "label": []}));
        for (index, event) in events.iter().chain(&no_finding).enumerate() {
            let rows =
                intervals(video, event).with_context(|| format!("video {name}, event {}", index + 1))?;
            rows.into_iter().try_for_each(&mut push)?;
        }
    }
    Ok(())
}

fn intervals(video: &Value, event: &Value) -> Result<Vec<Object>> {
    let fields = [video, event].into_iter().filter_map(Value::as_object).flatten();
    let is_column =
        |(key, _): &(&String, &Value)| !["events", "start", "end", "label"].contains(&key.as_str());
    let mut row: Object = fields.filter(is_column).map(|(key, value)| (key.clone(), value.clone())).collect();
    for (key, column) in [("start", "start_frame"), ("end", "end_frame")] {
        let frame = event.get(key).filter(|frame| !frame.is_null());
        row.insert(column.to_owned(), frame.with_context(|| format!("it has no `{key}`"))?.clone());
    }
    let labels = match event.get("label") {
        Some(Value::Array(labels)) if labels.is_empty() => vec![BINARY_NORMAL.into()],
        Some(Value::Array(labels)) => labels.clone(),
        label => vec![label.cloned().unwrap_or_default()],
    };
    let with_label = |label: Value| {
        if !label.is_string() && !label.is_number() {
            bail!("its `label` must be a class or a list of classes; `[]` means none");
        }
        Ok(row.clone().into_iter().chain([("label".to_owned(), label)]).collect())
    };
    labels.into_iter().map(with_label).collect()
}
