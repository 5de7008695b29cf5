//! The stem's 3×3 stride-2 max-pool, whose maps are one panel wide, and the global mean.

use std::ops::Range;

use super::engine::{Dims, Engine, Maps};
use super::kernels::{PANEL, vectorised};

/// The inputs along one axis that output `index` looks at.
#[inline(always)]
fn window(index: usize, side: usize) -> Range<usize> {
    (2 * index).saturating_sub(1)..side.min(2 * index + 2)
}

pub fn max_pool(engine: &Engine, input: &Maps) -> Maps {
    let from = input.dims();
    assert!(from.channels == PANEL);
    let to = from.strided(2, PANEL);
    let (pixels, _) = input.as_chunks::<PANEL>();
    let mut output = engine.maps(to);
    engine.map_chunks(&mut output, to.width * PANEL, |range, row| {
        let index = range.start / row.len();
        let (image, y) = (index / to.height, index % to.height);
        vectorised(
            engine,
            #[inline(always)]
            || {
                for (x, output) in row.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
                    let mut best = pixels[(image * from.height + 2 * y) * from.width + 2 * x];
                    for y in window(y, from.height) {
                        for pixel in &pixels[(image * from.height + y) * from.width..][window(x, from.width)]
                        {
                            for c in 0..PANEL {
                                let wins = (pixel[c] > best[c]) | pixel[c].is_nan();
                                best[c] = if wins { pixel[c] } else { best[c] };
                            }
                        }
                    }
                    *output = best;
                }
            },
        );
    });
    output
}

/// As in PyTorch, the first of equal maxima takes the whole gradient.
pub fn max_pool_gradient(engine: &Engine, input: &Maps, output: &Maps, gradient: &Maps) -> Maps {
    let (from, to) = (input.dims(), output.dims());
    let mut result = engine.maps(from);
    engine.map_chunks(&mut result, from.image_length(), |range, result| {
        let first = range.start / result.len() * to.image_length();
        let (pixels, _) = input[range].as_chunks::<PANEL>();
        let (maxima, _) = output[first..][..to.image_length()].as_chunks::<PANEL>();
        let (gradients, _) = gradient[first..][..to.image_length()].as_chunks::<PANEL>();
        let (result, _) = result.as_chunks_mut::<PANEL>();
        vectorised(
            engine,
            #[inline(always)]
            || {
                for y in 0..to.height {
                    // Rows are cleared just before their first use, while they are in cache.
                    result[2 * y * from.width..window(y, from.height).end * from.width].fill([0.0; PANEL]);
                    for x in 0..to.width {
                        let (best, mut unclaimed) = (maxima[y * to.width + x], gradients[y * to.width + x]);
                        for y in window(y, from.height) {
                            for x in window(x, from.width) {
                                let (pixel, result) =
                                    (&pixels[y * from.width + x], &mut result[y * from.width + x]);
                                claim(pixel, &best, &mut unclaimed, result);
                            }
                        }
                    }
                }
            },
        );
    });
    result
}

#[inline(always)]
fn claim(pixel: &[f32; PANEL], best: &[f32; PANEL], unclaimed: &mut [f32; PANEL], result: &mut [f32; PANEL]) {
    for c in 0..PANEL {
        let claimed = if pixel[c] == best[c] { unclaimed[c] } else { 0.0 };
        result[c] += claimed;
        unclaimed[c] -= claimed;
    }
}

/// The mean over height and width, as maps of one pixel.
pub fn mean_pool(engine: &Engine, input: &Maps) -> Maps {
    let from = input.dims();
    let mut output = engine.maps(Dims { height: 1, width: 1, ..from });
    for (means, image) in output.chunks_exact_mut(from.channels).zip(input.chunks_exact(from.image_length()))
    {
        means.fill(0.0);
        for pixel in image.chunks_exact(from.channels) {
            means.iter_mut().zip(pixel).for_each(|(sum, value)| *sum += value);
        }
        means.iter_mut().for_each(|sum| *sum /= (from.height * from.width) as f32);
    }
    output
}
