//! Puts the true boxes and the detections of each frame side by side.

use endolake_frames::classes::BINARY_LESION;
use endolake_frames::{BoxKind, Boxes, BoxesBuilder, FrameBox};
use endolake_io::memory;
use itertools::Itertools;

use super::frames::Detected;
use crate::meaning::frame_table::FrameTable;
use crate::predictions::tables::Reader;

/// `classes` are those of the scores, spelled as the labels are. `None` where a classifier's labels have no box.
pub fn boxes_of_frames(
    reader: &Reader,
    frames: &FrameTable,
    detected: Option<Detected>,
    classes: &[String],
) -> Option<Boxes> {
    if detected.is_none() && frames.boxes.is_empty() {
        return None;
    }
    memory::give_back();
    let Detected { boxes, frame_of_run, place_of_class } = detected.unwrap_or_default();
    let true_boxes: usize = frames.boxes.values().map(Vec::len).sum();
    let (mut all, size) = (
        BoxesBuilder::with_capacity(true_boxes + boxes.rectangles.len()),
        reader.input.frame_size.map(|size| size.0),
    );
    let class_of = |place: &usize| {
        (*place != usize::MAX).then(|| all.class(classes.get(*place).map_or(BINARY_LESION, String::as_str)))
    };
    let class_of_code = place_of_class.iter().map(class_of).collect_vec();
    let mut runs = frame_of_run.iter().zip(&boxes.runs).sorted_by_key(|(frame, _)| **frame).peekable();
    for frame in 0..frames.len() {
        if let Some(of_frame) = frames.boxes.get(&(frame as u32)) {
            let labels = frames.labels.get(frame).unwrap_or_default();
            for (class, own) in
                of_frame.iter().filter_map(|own| Some((own.class_among(&labels, &reader.names)?, own)))
            {
                let (kind, class) =
                    (if own.is_crowd { BoxKind::Crowd } else { BoxKind::True }, all.class(class));
                all.push(FrameBox::new(kind, class, own.rectangle.or_on(size)));
            }
        }
        for (_, run) in runs.peeking_take_while(|(own, _)| **own == frame) {
            for (row, rectangle) in run.rows.clone().filter_map(|row| Some((row, boxes.rectangles[row]?))) {
                let Some(class) = class_of_code[boxes.classes.codes()[row] as usize] else { continue };
                let (rectangle, confidence) = (rectangle.or_on(size), boxes.confidences[row]);
                all.push(FrameBox {
                    kind: BoxKind::Predicted,
                    class,
                    rectangle,
                    confidence,
                    tie_order: run.tie_order,
                });
            }
        }
        all.end_frame();
    }
    Some(all.finish())
}
