//! A random horizontal flip, and a random crop of the image padded with black.

use rand::Rng;

use crate::image::Rgb;

const PADDING: i32 = 4;

pub fn augment(image: &Rgb, rng: &mut impl Rng) -> Rgb {
    let flip = rng.random();
    let [right, down] = [(); 2].map(|()| rng.random_range(-PADDING..=PADDING) as isize);
    moved(image, flip, right, down)
}

fn moved(image: &Rgb, flip: bool, right: isize, down: isize) -> Rgb {
    let Rgb { width, height, .. } = *image;
    let source = |at: usize, shift: isize, size: usize| at.checked_add_signed(-shift).filter(|&at| at < size);
    let mut pixels = vec![0; image.pixels.len()];
    for (y, row) in pixels.chunks_mut(3 * width).enumerate() {
        let Some(y) = source(y, down, height) else { continue };
        for (x, pixel) in row.as_chunks_mut::<3>().0.iter_mut().enumerate() {
            let Some(x) = source(x, right, width) else { continue };
            let x = if flip { width - 1 - x } else { x };
            pixel.copy_from_slice(&image.pixels[3 * (y * width + x)..][..3]);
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
        assert_eq!(moved(&image, true, -4, 4), coloured(3, &[0; 6]));
    }

    #[test]
    fn both_flips_of_all_81_crops_occur() {
        let image = coloured(9, &Vec::from_iter(1..=81));
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let seen: std::collections::HashSet<_> =
            (0..3000).map(|_| augment(&image, &mut rng).pixels).collect();
        assert_eq!(seen.len(), 2 * 81);
    }
}
