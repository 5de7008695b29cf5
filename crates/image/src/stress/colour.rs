//! Corruptions that change each pixel by itself.

use std::f64::consts::TAU;

use crate::Rgb;

/// The mean and the standard deviation of the sum of four random bytes, which is nearly normal.
const FOUR_BYTES: [f32; 2] = [510.0, 147.8];

/// The nearest byte. Adding 2²³ leaves it in the lowest bits, which vectorises where a cast does not.
#[inline(always)]
pub fn level(value: f32) -> u8 {
    (value.clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8
}

/// The noise has the standard deviation `noise`, and its pattern follows from `seed`.
pub fn dim(image: &Rgb, gain: f32, noise: f32, seed: u32) -> Rgb {
    let (mut dimmed, [mean, deviation]) = (image.clone(), FOUR_BYTES);
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for (place, value) in dimmed.pixels.iter_mut().enumerate() {
                let bits = scrambled(seed.wrapping_add(place as u32));
                let sum = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24);
                *value = level(gain * f32::from(*value) + (sum as i32 as f32 - mean) * (noise / deviation));
            }
        },
    );
    dimmed
}

/// MurmurHash3's last step.
#[inline(always)]
fn scrambled(bits: u32) -> u32 {
    let bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// Red lies at the hue 0, and green and blue a third and two thirds of a turn from it.
pub fn cast(image: &Rgb, amount: f64, hue: f64) -> Rgb {
    let tables: [[u8; 256]; 3] = [0.0, 1.0, 2.0].map(|channel| {
        let gain = 1.0 + amount * (hue - TAU * channel / 3.0).cos();
        std::array::from_fn(|value| level((gain * value as f64) as f32))
    });
    let mut tinted = image.clone();
    for pixel in tinted.pixels.as_chunks_mut::<3>().0 {
        *pixel = std::array::from_fn(|channel| tables[channel][usize::from(pixel[channel])]);
    }
    tinted
}
