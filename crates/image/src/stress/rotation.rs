//! Flips a picture and turns it about its centre. It keeps its size, so corners may be cut off or left black.

use std::f64::consts::{FRAC_PI_2, PI};

use super::colour::level;
use super::draws::Draws;
use crate::Rgb;

#[derive(Clone, Copy)]
pub enum Turn {
    Nothing,
    Flip,
    Quarters,
    Any,
}

pub fn turn(image: &Rgb, turn: Turn, draws: &mut Draws) -> Rgb {
    let (is_mirrored, angle) = match turn {
        Turn::Nothing => (false, 0.0),
        // A mirror image that is turned by half is upside down.
        Turn::Flip => (true, PI * (2.0 * draws.share()).floor()),
        Turn::Quarters => (false, FRAC_PI_2 * (1.0 + 3.0 * draws.share()).floor()),
        Turn::Any => (draws.share() < 0.5, draws.angle()),
    };
    image.turned(is_mirrored, angle, 1.0)
}

impl Rgb {
    /// Turned by `angle` in radians and enlarged by `zoom`, both about the centre.
    pub fn turned(&self, is_mirrored: bool, angle: f64, zoom: f64) -> Self {
        // Rounding makes a quarter turn exact.
        let [sine, cosine] = [angle.sin(), angle.cos()].map(|part| (part * 1e15).round() / 1e15 / zoom);
        let [width, height] = [self.width, self.height].map(|side| side as f64);
        let mut pixels = vec![[0; 3]; self.width * self.height];
        for (y, row) in pixels.chunks_exact_mut(self.width).enumerate() {
            for (x, pixel) in row.iter_mut().enumerate() {
                let (across, down) = (x as f64 + 0.5 - width / 2.0, y as f64 + 0.5 - height / 2.0);
                let from_x = width / 2.0 + cosine * across - sine * down;
                let from_y = height / 2.0 + sine * across + cosine * down;
                if (0.0..width).contains(&from_x) && (0.0..height).contains(&from_y) {
                    *pixel = bilinear(self, if is_mirrored { width - from_x } else { from_x }, from_y);
                }
            }
        }
        Self { width: self.width, height: self.height, pixels: pixels.into_flattened() }
    }
}

fn bilinear(image: &Rgb, x: f64, y: f64) -> [u8; 3] {
    let between = |place: f64, side: usize| {
        let place = (place - 0.5).max(0.0);
        let first = place as u32;
        (first as usize, (first as usize + 1).min(side - 1), (place - f64::from(first)) as f32)
    };
    let ((left, right, across), (top, bottom, down)) = (between(x, image.width), between(y, image.height));
    let pixels = image.pixels.as_chunks::<3>().0;
    let at = |x: usize, y: usize| pixels[y * image.width + x].map(f32::from);
    if across == 0.0 && down == 0.0 {
        return pixels[top * image.width + left];
    }
    let blend = |from: [f32; 3], to: [f32; 3], share: f32| -> [f32; 3] {
        std::array::from_fn(|channel| from[channel] + share * (to[channel] - from[channel]))
    };
    let [upper, lower] = [top, bottom].map(|y| blend(at(left, y), at(right, y), across));
    blend(upper, lower, down).map(level)
}
