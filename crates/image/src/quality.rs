//! How bright and how sharp a picture is, and how much of it is glare.

use crate::Rgb;

/// This share of each side is left out at both ends, since a capsule's round picture has black corners.
const MARGIN_PERCENT: usize = 15;
/// A pixel is glare when its red, green and blue all reach this.
const GLARE_LEVEL: u8 = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quality {
    /// The mean grey level, from 0 to 1.
    pub brightness: f32,
    /// The root mean square of the Laplacian, in grey levels.
    pub sharpness: f32,
    /// The share of the pixels that are nearly white.
    pub glare: f32,
}

impl Quality {
    pub fn of(image: &Rgb) -> Self {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || measure(image),
        )
    }

    /// In the order of the fields.
    pub fn values(self) -> [f32; 3] {
        [self.brightness, self.sharpness, self.glare]
    }
}

#[inline(always)]
fn measure(image: &Rgb) -> Quality {
    let [left, top] = [image.width, image.height].map(|side| side * MARGIN_PERCENT / 100);
    let (width, height) = (image.width - 2 * left, image.height - 2 * top);
    let (mut greys, mut total, mut glaring) = (vec![0_i16; width * height], 0, 0);
    let rows = image.pixels.as_chunks::<3>().0.chunks_exact(image.width).skip(top);
    for (greys, row) in greys.chunks_exact_mut(width).zip(rows) {
        for (grey, &[red, green, blue]) in greys.iter_mut().zip(&row[left..]) {
            // The luma of ITU-R 601, in 16 bits.
            let weighted = 19_595 * u32::from(red) + 38_470 * u32::from(green) + 7471 * u32::from(blue);
            *grey = ((weighted + 0x8000) >> 16) as i16;
            glaring += u32::from(red.min(green).min(blue) >= GLARE_LEVEL);
        }
        total += greys.iter().map(|&grey| grey as u64).sum::<u64>();
    }

    let (inner_width, inner_height) = (width.saturating_sub(2), height.saturating_sub(2));
    let mut squares = 0;
    for y in (0..inner_height).filter(|_| inner_width > 0) {
        let [above, before, own, after, below] = [(1, 0), (0, 1), (1, 1), (2, 1), (1, 2)]
            .map(|(across, down)| &greys[(y + down) * width + across..][..inner_width]);
        for x in 0..inner_width {
            let laplacian = i32::from(above[x] + before[x] + after[x] + below[x] - 4 * own[x]);
            squares += u64::from((laplacian * laplacian) as u32);
        }
    }
    let pixels = (width * height) as f64;
    Quality {
        brightness: (total as f64 / pixels / 255.0) as f32,
        sharpness: (squares as f64 / (inner_width * inner_height).max(1) as f64).sqrt() as f32,
        glare: (f64::from(glaring) / pixels) as f32,
    }
}
