//! The bounding boxes of the shapes that annotation tools draw.

use endolake_frames::Rectangle;

pub type Point = [f64; 2];

/// Corners in the wrong order stay so, for whoever reads the box to refuse. The turn is clockwise, in degrees.
pub fn turned_rectangle(sides: [f64; 4], turn: f64, pivot: Point) -> Option<Rectangle> {
    if turn == 0.0 {
        return Some(Rectangle { sides, picture: None });
    }
    let ([left, top, right, bottom], (sin, cos)) = (sides, turn.to_radians().sin_cos());
    let turned = |[x, y]: Point| {
        let [x, y] = [x - pivot[0], y - pivot[1]];
        [pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos]
    };
    Rectangle::around([[left, top], [right, top], [right, bottom], [left, bottom]].map(turned), None)
}

pub fn turned_ellipse([x, y]: Point, [across, down]: [f64; 2], turn: f64) -> Rectangle {
    let (sin, cos) = turn.to_radians().sin_cos();
    let [across, down] = [(across * cos).hypot(down * sin), (across * sin).hypot(down * cos)];
    Rectangle { sides: [x - across, y - down, x + across, y + down], picture: None }
}

/// A tracked box moves evenly from each keyframe to the next, and stays where it was after the last.
pub fn tracked_to(frame: i64, keyframes: &[(i64, Rectangle)]) -> Option<Rectangle> {
    let next = keyframes.partition_point(|(number, _)| *number <= frame);
    let (from, before) = keyframes.get(next.saturating_sub(1))?;
    let Some((to, after)) = keyframes.get(next).filter(|_| *from < frame) else { return Some(*before) };
    let share = (frame as f64 - *from as f64) / (*to as f64 - *from as f64);
    let sides =
        std::array::from_fn(|side| before.sides[side] + share * (after.sides[side] - before.sides[side]));
    Some(Rectangle { sides, ..*before })
}
