//! A rectangle on a picture, in the unit that its file gave.

use serde::{Deserialize, Serialize};

/// The size of a picture on which coordinates are shares of its sides.
pub const SHARES: [u32; 2] = [1, 1];
/// A share may pass the picture's edge, but not by this much.
pub const LARGEST_SHARE: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rectangle {
    /// Left, top, right and bottom. They may pass the picture's edge.
    pub sides: [f64; 4],
    /// The picture's width and height in the unit of `sides`. `None` for pixels of a picture of unknown size.
    pub picture: Option<[u32; 2]>,
}

impl Rectangle {
    /// The bounding box of some points.
    pub fn around(points: impl IntoIterator<Item = [f64; 2]>, picture: Option<[u32; 2]>) -> Option<Self> {
        let of_points = points.into_iter().map(|[x, y]| [x, y, x, y]);
        let sides = of_points.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]);
        Some(Self { sides: sides?, picture })
    }

    pub fn is_in_shares(&self) -> bool {
        self.picture == Some(SHARES)
    }

    /// Takes pixels of an unknown picture for those of a picture of this size.
    pub fn or_on(self, picture: Option<[u32; 2]>) -> Self {
        Self { picture: self.picture.or(picture), ..self }
    }

    /// The sides on the same picture at another size. Where either size is unknown, they stay as they are.
    pub fn sides_on(&self, picture: Option<[u32; 2]>) -> [f64; 4] {
        match self.picture.zip(picture).filter(|(own, other)| own != other) {
            Some((own, other)) => std::array::from_fn(|side| {
                self.sides[side] * f64::from(other[side % 2]) / f64::from(own[side % 2])
            }),
            None => self.sides,
        }
    }

    /// Shares and pixels can be compared only if the size of the picture is known.
    pub fn can_be_compared_with(&self, other: &Self) -> bool {
        ![[self.picture, other.picture], [other.picture, self.picture]].contains(&[Some(SHARES), None])
    }

    /// Intersection over union.
    pub fn iou(&self, other: &Self) -> f64 {
        let (both, own) = self.overlap(other);
        if both > 0.0 { both / (own + area(other.sides) - both) } else { 0.0 }
    }

    /// How much of this rectangle lies inside the other.
    pub fn share_inside(&self, other: &Self) -> f64 {
        let (both, own) = self.overlap(other);
        if both > 0.0 { both / own } else { 0.0 }
    }

    /// The area that both cover, and this one's own, in the other's unit.
    fn overlap(&self, other: &Self) -> (f64, f64) {
        let (a, b) = (self.sides_on(other.picture), other.sides);
        (area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]), area(a))
    }

    pub fn contains(&self, other: &Self) -> bool {
        let (outer, inner) = (self.sides, other.sides_on(self.picture));
        (0..2).all(|axis| outer[axis] <= inner[axis] && inner[axis + 2] <= outer[axis + 2])
    }
}

/// A picture's size, if a file gives one that can be.
pub fn picture_size(width: Option<f64>, height: Option<f64>) -> Option<[u32; 2]> {
    Some([width?, height?].map(|side| side.round() as u32)).filter(|size| !size.contains(&0))
}

fn area([left, top, right, bottom]: [f64; 4]) -> f64 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}

/// The share of a picture that lies in any of some rectangles, which know its size.
pub fn covered_share(rectangles: &[Rectangle]) -> f64 {
    let clipped = rectangles.iter().map(|own| own.sides_on(Some(SHARES)).map(|side| side.clamp(0.0, 1.0)));
    let mut all: Vec<[f64; 4]> = clipped.collect();
    all.sort_by(|a, b| a[1].total_cmp(&b[1]));
    let mut edges: Vec<f64> = all.iter().flat_map(|sides| [sides[0], sides[2]]).collect();
    edges.sort_by(f64::total_cmp);
    let of_strip = |&[from, to]: &[f64; 2]| {
        let (mut height, mut reached) = (0.0, 0.0);
        for &[_, top, _, bottom] in all.iter().filter(|sides| sides[0] <= from && to <= sides[2]) {
            height += (bottom - top.max(reached)).max(0.0);
            reached = bottom.max(reached);
        }
        height * (to - from)
    };
    edges.array_windows().map(of_strip).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_200_by_100(sides: [f64; 4]) -> Rectangle {
        Rectangle { sides, picture: Some([200, 100]) }
    }

    #[test]
    fn shares_and_pixels_are_compared_on_one_picture() {
        let left_half = Rectangle { sides: [0.0, 0.0, 0.5, 1.0], picture: Some(SHARES) };
        // 50 × 50 are shared, of 100 × 100 and 100 × 50.
        let truth = on_200_by_100([50.0, 50.0, 150.0, 100.0]);
        assert_eq!((left_half.iou(&truth), truth.iou(&left_half)), (0.2, 0.2));
        assert_eq!(left_half.share_inside(&truth), 0.25);
        assert!(!left_half.can_be_compared_with(&Rectangle { picture: None, ..truth }));
    }

    #[test]
    fn overlaps_count_once_and_only_inside_the_picture() {
        let sides = [[-40.0, 0.0, 100.0, 50.0], [50.0, 25.0, 150.0, 75.0], [60.0, 30.0, 70.0, 40.0]];
        // 5,000 + 5,000 − 1,250 of 20,000.
        assert!((covered_share(&sides.map(on_200_by_100)) - 0.4375).abs() < 1e-12);
    }
}
