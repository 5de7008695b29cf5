//! A random horizontal flip, and a random crop of the image padded with black.

use endolake_image::Rgb;
use rand::Rng;
use rayon::prelude::*;

const PADDING: i32 = 4;

pub fn augment(images: &[Rgb], rng: &mut impl Rng) -> Vec<Rgb> {
    let draw = |_| (rng.random(), [(); 2].map(|()| rng.random_range(-PADDING..=PADDING) as isize));
    let moves: Vec<(bool, [isize; 2])> = images.iter().map(draw).collect();
    images
        .par_iter()
        .zip(moves)
        .map(|(image, (flip, [right, down]))| moved(image, flip, right, down))
        .collect()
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
    fn both_flips_of_all_81_crops_occur() {
        let image = coloured(9, &Vec::from_iter(1..=81));
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let seen: std::collections::HashSet<_> =
            augment(&vec![image; 3000], &mut rng).into_iter().map(|image| image.pixels).collect();
        assert_eq!(seen.len(), 2 * 81);
    }
}
