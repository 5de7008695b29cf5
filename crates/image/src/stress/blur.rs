//! Blurs that give each pixel the mean of some neighbours. Past the edge, the edge's pixels repeat.

use super::colour::level;
use crate::Rgb;

/// Neighbours in one row, by their offsets from the pixel. Both ends are included.
struct Span {
    down: isize,
    from: isize,
    to: isize,
}

/// The neighbours lie a pixel apart on a line of that length, which is centred on the pixel.
pub fn along_line(image: &Rgb, length: f64, angle: f64) -> Rgb {
    let (reach, (sine, cosine)) = ((length / 2.0).round() as isize, angle.sin_cos());
    let span = |step: isize| {
        let [across, down] = [cosine, sine].map(|part| (step as f64 * part).round() as isize);
        Span { down, from: across, to: across }
    };
    mean_over(image, &Vec::from_iter((-reach..=reach).map(span)), reach as usize)
}

pub fn over_disc(image: &Rgb, radius: f64) -> Rgb {
    let reach = radius as isize;
    let span = |down: isize| {
        let to = (radius.powi(2) - (down as f64).powi(2)).sqrt() as isize;
        Span { down, from: -to, to }
    };
    mean_over(image, &Vec::from_iter((-reach..=reach).map(span)), reach as usize)
}

/// No offset is larger than `reach`. With running sums along each row, a span costs the same at any length.
fn mean_over(image: &Rgb, spans: &[Span], reach: usize) -> Rgb {
    let Rgb { width, height, .. } = *image;
    let (length, stride) = (3 * width, 3 * (width + 2 * reach + 1));
    let mut running = Vec::with_capacity(height * stride);
    for row in image.pixels.as_chunks::<3>().0.chunks_exact(width) {
        let mut sums = [0_u32; 3];
        running.extend(sums);
        for x in 0..width + 2 * reach {
            let pixel = row[x.saturating_sub(reach).min(width - 1)];
            sums = std::array::from_fn(|channel| sums[channel].wrapping_add(pixel[channel].into()));
            running.extend(sums);
        }
    }

    let count = spans.iter().map(|span| span.to - span.from + 1).sum::<isize>() as f32;
    let (mut pixels, mut totals) = (vec![0; height * length], vec![0_u32; length]);
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for (y, blurred) in pixels.chunks_exact_mut(length).enumerate() {
                totals.fill(0);
                for span in spans {
                    let row = &running[y.saturating_add_signed(span.down).min(height - 1) * stride..];
                    let [before, through] = [span.from, span.to + 1]
                        .map(|offset| &row[3 * reach.saturating_add_signed(offset)..][..length]);
                    for ((total, before), through) in totals.iter_mut().zip(before).zip(through) {
                        *total += through.wrapping_sub(*before);
                    }
                }
                for (value, total) in blurred.iter_mut().zip(&totals) {
                    *value = level(*total as i32 as f32 / count);
                }
            }
        },
    );
    Rgb { width, height, pixels }
}
