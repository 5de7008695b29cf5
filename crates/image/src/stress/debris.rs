//! Patches of debris and bubbles, as if they were stuck to the capsule's dome.

use super::colour::level;
use super::draws::Draws;
use crate::Rgb;

pub const BUBBLES_A_PATCH: usize = 2;

struct Spot {
    colour: [f32; 3],
    /// The least and the most, as shares of the picture's shorter side.
    radius: [f64; 2],
    /// By the distance from the centre, in radii.
    opacity: fn(f32) -> f32,
}

const PATCH: Spot = Spot {
    colour: [150.0, 135.0, 45.0],
    radius: [0.06, 0.14],
    opacity: |distance| 0.85 * (2.5 * (1.0 - distance)).clamp(0.0, 1.0),
};
/// Only its rim shows.
const BUBBLE: Spot = Spot {
    colour: [245.0, 240.0, 225.0],
    radius: [0.03, 0.08],
    opacity: |distance| 0.6 * (1.0 - (distance - 0.85).abs() / 0.15).max(0.0),
};

pub fn soil(image: &Rgb, patches: usize, draws: &mut Draws) -> Rgb {
    let Rgb { width, height, .. } = *image;
    let mut canvas: Vec<f32> = image.pixels.iter().copied().map(f32::from).collect();
    for _ in 0..patches {
        for Spot { colour, radius: [least, most], opacity } in
            [&PATCH].into_iter().chain([&BUBBLE; BUBBLES_A_PATCH])
        {
            let [centre_x, centre_y] = [width, height].map(|side| (draws.share() * side as f64) as f32);
            let radius = ((least + (most - least) * draws.share()) * width.min(height) as f64) as f32;
            let around = |centre: f32, side: usize| {
                (centre - radius) as usize..side.min((centre + radius) as usize + 1)
            };
            for y in around(centre_y, height) {
                for x in around(centre_x, width) {
                    let (across, down) = (x as f32 + 0.5 - centre_x, y as f32 + 0.5 - centre_y);
                    let opacity = opacity((across * across + down * down).sqrt() / radius);
                    for (value, own) in canvas[3 * (y * width + x)..].iter_mut().zip(colour) {
                        *value += opacity * (own - *value);
                    }
                }
            }
        }
    }
    Rgb { width, height, pixels: canvas.into_iter().map(level).collect() }
}
