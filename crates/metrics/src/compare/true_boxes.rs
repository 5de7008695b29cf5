//! The true boxes of two evaluations, which are a part of their labels.

use endolake_frames::classes::same_class;
use endolake_frames::{Boxes, BoxesBuilder, FrameBox, Scored};
use itertools::Itertools;

/// Two files round one box in their own ways.
const LEAST_IOU_OF_SAME_BOX: f64 = 0.99;

fn true_boxes(scored: &Scored, row: usize) -> impl Iterator<Item = (&str, FrameBox)> {
    scored
        .boxes
        .iter()
        .flat_map(move |boxes| boxes.of(row).filter(FrameBox::is_true).map(|own| (boxes.class_of(&own), own)))
}

/// Whether the figures of a side depend on its true boxes.
fn is_judged_by_boxes(scored: &Scored) -> bool {
    let has_others = |boxes: &Boxes| !boxes.in_rows(0..scored.len()).all(|own| own.is_true());
    scored.is_of_detector() || scored.boxes.as_ref().is_some_and(has_others)
}

/// Counts the pairs of rows whose true boxes differ, if both sides are judged by theirs.
pub fn count_differing(sides: [&Scored; 2], pairs: impl Iterator<Item = (usize, usize)>) -> usize {
    let is_same = |(class, a): &(&str, FrameBox), (other, b): &(&str, FrameBox)| {
        let is_in_place =
            a.rectangle == b.rectangle || a.rectangle.iou(&b.rectangle) >= LEAST_IOU_OF_SAME_BOX;
        same_class(class, other) && (is_in_place || !a.rectangle.can_be_compared_with(&b.rectangle))
    };
    let differ = |&(first, second): &(usize, usize)| {
        let (own, theirs) =
            (true_boxes(sides[0], first).collect_vec(), true_boxes(sides[1], second).collect_vec());
        own.len() != theirs.len() || !own.iter().all(|a| theirs.iter().any(|b| is_same(a, b)))
    };
    if sides.into_iter().all(is_judged_by_boxes) { pairs.filter(differ).count() } else { 0 }
}

/// Gives `scored` the other side's true boxes. `pairs` are their rows of the frames that they share.
pub fn take_from(scored: &mut Scored, theirs: &Scored, pairs: &[(usize, usize)]) {
    // A classifier's evaluation keeps no true boxes unless it has heat maps, and then has none to give.
    let Some((own, their_boxes)) = scored.boxes.as_ref().zip(theirs.boxes.as_ref()) else { return };

    let (mut their_rows, mut all) = (vec![None; scored.len()], BoxesBuilder::with_capacity(0));
    pairs.iter().for_each(|&(row, their_row)| their_rows[row] = Some(their_row));
    for (row, their_row) in their_rows.into_iter().enumerate() {
        let size =
            own.of(row).find_map(|own| own.rectangle.picture.filter(|_| !own.rectangle.is_in_shares()));
        for (_, truth) in their_row.into_iter().flat_map(|their_row| true_boxes(theirs, their_row)) {
            all.push_from(their_boxes, FrameBox { rectangle: truth.rectangle.or_on(size), ..truth });
        }
        own.of(row).filter(|own| !own.is_true()).for_each(|predicted| all.push_from(own, predicted));
        all.end_frame();
    }
    let mut boxes = all.finish_like(own);
    boxes.facts.min_iou = None;
    scored.boxes = Some(boxes);
}
