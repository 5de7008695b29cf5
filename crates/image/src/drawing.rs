//! Marks on a picture. Places are shares of its sides, so that a mark can be drawn at any size.

use crate::Rgb;

/// A line is this share of the picture's longer side wide, and at least 2 pixels.
const LINE_SHARE: f64 = 1.0 / 200.0;
/// In widths of the line.
const DASH: usize = 3;
const CROSS_ARM: f64 = 4.0;
/// What is left of a pixel's brightness where the light is 0.
const SHADE: f64 = 0.25;

impl Rgb {
    fn line_width(&self) -> f64 {
        (self.width.max(self.height) as f64 * LINE_SHARE).round().max(2.0)
    }

    /// The line is centred on the sides, and moves inside the picture where they pass its edge.
    pub fn draw_box(&mut self, sides: [f64; 4], colour: [u8; 3], is_dashed: bool) {
        let (line, size) = (self.line_width(), [self.width as f64, self.height as f64]);
        let [left, top, right, bottom] = std::array::from_fn(|side| {
            (sides[side] * size[side % 2] - line / 2.0).round().min(size[side % 2] - line).max(0.0)
        });
        let is_drawn =
            |x: usize, y: usize| !is_dashed || ((x + y) / (DASH * line as usize)).is_multiple_of(2);
        for [x, y, last_x, last_y] in [
            [left, top, right, top],
            [left, bottom, right, bottom],
            [left, top, left, bottom],
            [right, top, right, bottom],
        ] {
            self.fill([x, y, last_x + line, last_y + line], colour, is_drawn);
        }
    }

    pub fn draw_cross(&mut self, [x, y]: [f64; 2], colour: [u8; 3]) {
        let (x, y, line) = (x * self.width as f64, y * self.height as f64, self.line_width());
        for [across, down] in [[CROSS_ARM * line, line / 2.0], [line / 2.0, CROSS_ARM * line]] {
            self.fill([x - across, y - down, x + across, y + down], colour, |_, _| true);
        }
    }

    /// Darkens each pixel by how far the `light` at its centre is below 1, which keeps the tissue's own colours.
    pub fn spotlight(&mut self, light: impl Fn([f64; 2]) -> f64) {
        let Self { width, height, .. } = *self;
        for (index, pixel) in self.pixels.chunks_mut(3).enumerate() {
            let centre = [
                ((index % width) as f64 + 0.5) / width as f64,
                ((index / width) as f64 + 0.5) / height as f64,
            ];
            let factor = SHADE + (1.0 - SHADE) * light(centre).clamp(0.0, 1.0);
            pixel.iter_mut().for_each(|value| *value = (f64::from(*value) * factor).round() as u8);
        }
    }

    /// `sides` are in pixels here.
    fn fill(&mut self, sides: [f64; 4], colour: [u8; 3], is_drawn: impl Fn(usize, usize) -> bool) {
        let [left, top, right, bottom] = sides.map(|side| side.round() as usize);
        for y in top..bottom.min(self.height) {
            for x in (left..right.min(self.width)).filter(|x| is_drawn(*x, y)) {
                self.pixels[3 * (y * self.width + x)..][..3].copy_from_slice(&colour);
            }
        }
    }
}
