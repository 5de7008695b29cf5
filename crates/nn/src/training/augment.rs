//! Random changes to a training image that leave its label true.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use endolake_image::Rgb;
use rand::Rng;
use rayon::prelude::*;

const PADDING: i32 = 4;
const MOST_CHANGE: f64 = 0.5;

/// A horizontal flip and a shift that brings in black, and then whatever is asked for here.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Augment {
    /// By any angle, since a capsule has no up.
    pub rotate: bool,
    /// The image is enlarged or reduced by a factor of up to 1 + this.
    pub scale: f64,
    /// Brightness and saturation change by up to this share, and each of red, green and blue by a quarter of it.
    pub colour: f64,
}

impl Augment {
    pub fn check(&self) -> Result<()> {
        for (name, value) in [("scale", self.scale), ("colour", self.colour)] {
            ensure!(
                (0.0..=MOST_CHANGE).contains(&value),
                "augment's `{name}` is from 0 to {MOST_CHANGE}, not {value}"
            );
        }
        Ok(())
    }

    pub fn apply(&self, images: &[Rgb], rng: &mut impl Rng) -> Vec<Rgb> {
        let draw = |_| (rng.random(), [(); 2].map(|()| rng.random_range(-PADDING..=PADDING) as isize));
        let moves: Vec<(bool, [isize; 2])> = images.iter().map(draw).collect();
        let images = images
            .par_iter()
            .zip(moves)
            .map(|(image, (flip, [right, down]))| moved(image, flip, right, down));
        if *self == Self::default() {
            return images.collect();
        }
        let draws = Vec::from_iter((0..images.len()).map(|_| [(); 7].map(|()| rng.random_range(-1.0..1.0))));
        images.zip(draws).map(|(image, draws)| self.changed(image, draws)).collect()
    }

    /// Each draw is from −1 to 1.
    fn changed(&self, mut image: Rgb, [turn, zoom, brightness, saturation, tints @ ..]: [f64; 7]) -> Rgb {
        if self.rotate || self.scale > 0.0 {
            let angle = if self.rotate { turn * TAU / 2.0 } else { 0.0 };
            image = image.turned(false, angle, (1.0 + self.scale).powf(zoom));
        }
        if self.colour > 0.0 {
            let factor = |draw: f64| (1.0 + self.colour * draw) as f32;
            recolour(
                &mut image,
                factor(saturation),
                tints.map(|tint| factor(brightness) * factor(tint / 4.0)),
            );
        }
        image
    }
}

/// Black stays black, as it does around a capsule's field of view.
fn recolour(image: &mut Rgb, saturation: f32, gains: [f32; 3]) {
    for pixel in image.pixels.as_chunks_mut::<3>().0 {
        let values = pixel.map(f32::from);
        let grey = 0.299 * values[0] + 0.587 * values[1] + 0.114 * values[2];
        *pixel = std::array::from_fn(|channel| {
            (gains[channel] * (grey + saturation * (values[channel] - grey)) + 0.5) as u8
        });
    }
}

fn moved(image: &Rgb, flip: bool, right: isize, down: isize) -> Rgb {
    let Rgb { width, height, .. } = *image;
    let mut pixels = vec![0; image.pixels.len()];
    let kept = width.saturating_sub(right.unsigned_abs());
    // The first kept column: where it lands, and where it lies in the image after any flip.
    let (to, from) = if right > 0 { (width - kept, 0) } else { (0, width - kept) };
    for (y, row) in pixels.as_chunks_mut::<3>().0.chunks_mut(width).enumerate() {
        let Some(y) = y.checked_add_signed(-down).filter(|&y| y < height) else { continue };
        let (source, target) =
            (&image.pixels.as_chunks::<3>().0[y * width..][..width], &mut row[to..][..kept]);
        if flip {
            target
                .iter_mut()
                .zip(source[..width - from].iter().rev())
                .for_each(|(target, pixel)| *target = *pixel);
        } else {
            target.copy_from_slice(&source[from..][..kept]);
        }
    }
    Rgb { width, height, pixels }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn coloured(width: usize, values: &[u8]) -> Rgb {
        let pixels = values.iter().flat_map(|&value| [value, 2 * value, 3 * value]).collect();
        Rgb { width, height: values.len() / width, pixels }
    }

    #[test]
    fn flips_keep_colours_and_shifts_bring_in_black() {
        let image = coloured(3, &[1, 2, 3, 4, 5, 6]);
        assert_eq!(moved(&image, true, 0, 0), coloured(3, &[3, 2, 1, 6, 5, 4]));
        assert_eq!(moved(&image, false, 1, -1), coloured(3, &[0, 4, 5, 0, 0, 0]));
        assert_eq!(moved(&image, true, 1, 0), coloured(3, &[0, 3, 2, 0, 6, 5]));
        assert_eq!(moved(&image, true, -1, 1), coloured(3, &[0, 0, 0, 2, 1, 0]));
        assert_eq!(moved(&image, true, -4, 4), coloured(3, &[0; 6]));
    }

    #[test]
    fn turns_zooms_and_colours_give_the_values_worked_by_hand() {
        let image = coloured(2, &[10, 20, 30, 40]);
        let changed = |augment: Augment, draws| augment.changed(image.clone(), draws);
        let rotate = Augment { rotate: true, ..Augment::default() };
        assert_eq!(changed(rotate, [-1.0; 7]), coloured(2, &[40, 30, 20, 10]));
        // Enlarged by 1.25, a pixel's centre comes from a tenth of the way to its neighbour's.
        let scale = Augment { scale: 0.25, ..Augment::default() };
        assert_eq!(changed(scale, [1.0; 7]), coloured(2, &[13, 21, 29, 37]));
        // (10, 20, 30) has the grey 18.15. At half the saturation it is (14.075, 19.075, 24.075).
        let colour = Augment { colour: 0.5, ..Augment::default() };
        assert_eq!(changed(colour, [0.7, 0.7, 1.0, -1.0, 1.0, 0.0, -1.0]).pixels[..3], [24, 29, 32]);
    }

    #[test]
    fn both_flips_of_all_81_crops_occur() {
        let image = coloured(9, &Vec::from_iter(1..=81));
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let seen: std::collections::HashSet<_> = Augment::default()
            .apply(&vec![image; 3000], &mut rng)
            .into_iter()
            .map(|image| image.pixels)
            .collect();
        assert_eq!(seen.len(), 2 * 81);
    }
}
