//! Finds each frame's closest look-alike in an earlier split, without comparing every pair.
//!
//! The distance is the root mean square difference of 32 × 32 RGB thumbnails, from 0 to 255. Averaging can only
//! shrink it, so a thumbnail's mean rules out most candidates at once, and its 4 × 4 averages nearly all the rest.
//! Whether a frame has a look-alike is always exact; which is the closest, only up to [`MOST_RIVALS`].

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use endolake_frames::Frame;
use endolake_ingest::pixels;
use endolake_io::progress::Progress;
use itertools::Itertools;
use rayon::prelude::*;

use super::{AuditFinding, FindingKind, in_splits, rank};

const NEAR_DISTANCE: f64 = 5.0;
const SIDE: usize = 32;
const VALUES: usize = SIDE * SIDE * 3;
const BLOCK: usize = 8;
const BLOCKS: usize = VALUES / (BLOCK * BLOCK);
/// 750 MB of thumbnails. Beyond it the frames of video files, which are many and alike, are thinned out.
const MOST_THUMBNAILS: usize = 250_000;

/// Once a frame has a look-alike, this many more are compared with it. A stalled capsule gives thousands.
const MOST_RIVALS: usize = 256;

struct Thumbnail {
    pixels: Vec<u8>,
    block_sums: [i32; BLOCKS],
    sum: i64,
}

/// The findings, apart from those already known to be `identical`, and how many images were compared.
pub fn near_duplicates(frames: &[Frame], identical: &[AuditFinding]) -> Result<(Vec<AuditFinding>, usize)> {
    let mut frames: Vec<&Frame> =
        in_splits(frames).map(|(frame, _)| frame).filter(|frame| frame.has_pixels()).collect();
    let mut step = (0..frames.len().div_ceil(MOST_THUMBNAILS)).cycle();
    frames.retain(|frame| !pixels::is_in_video_file(frame) || step.next() == Some(0));
    let split_of = |index: usize| rank(frames[index].split.as_deref().unwrap_or_default());
    let splits: BTreeSet<(usize, &str)> = (0..frames.len()).map(split_of).collect();
    if splits.len() < 2 {
        return Ok((Vec::new(), 0));
    }

    let progress = Progress::new("auditing images", frames.len() as u64, "frames");
    let mut thumbnails = Vec::with_capacity(frames.len());
    for batch in pixels::thumbnails(&frames, SIDE, 256) {
        let batch = batch?;
        progress.advance(batch.len() as u64);
        thumbnails.par_extend(batch.into_par_iter().map(|image| Thumbnail::new(image.pixels)));
    }

    let known: HashSet<_> = identical.iter().map(|finding| (&finding.subject, &finding.split)).collect();
    let mut findings = Vec::new();
    for split in splits.into_iter().skip(1) {
        let earlier = (0..frames.len()).filter(|index| split_of(*index) < split);
        let mut earlier: Vec<(usize, &Thumbnail)> =
            earlier.map(|index| (index, &thumbnails[index])).collect();
        earlier.sort_by_key(|(_, thumbnail)| thumbnail.sum);
        let is_open = |index: &usize| {
            split_of(*index) == split && !known.contains(&(&frames[*index].frame_key, &frames[*index].split))
        };
        findings.par_extend((0..frames.len()).into_par_iter().filter(is_open).filter_map(|index| {
            let (other, distance) = thumbnails[index].closest(&earlier)?;
            Some(AuditFinding::of_pair(FindingKind::NearDuplicate, frames[index], frames[other], distance))
        }));
    }
    Ok((findings, frames.len()))
}

impl Thumbnail {
    fn new(pixels: Vec<u8>) -> Self {
        let mut block_sums = [0; BLOCKS];
        for (at, value) in pixels.iter().enumerate() {
            let (row, column) = (at / 3 / SIDE, at / 3 % SIDE);
            block_sums[(row / BLOCK * (SIDE / BLOCK) + column / BLOCK) * 3 + at % 3] += i32::from(*value);
        }
        Self { pixels, block_sums, sum: block_sums.iter().map(|sum| i64::from(*sum)).sum() }
    }

    /// The closest within [`NEAR_DISTANCE`] of `candidates`, which are sorted by their sums.
    fn closest(&self, candidates: &[(usize, &Self)]) -> Option<(usize, f64)> {
        // In summed squares: a candidate has to come below it.
        let mut bound = (NEAR_DISTANCE * NEAR_DISTANCE * VALUES as f64) as i64 + 1;
        let mut closest = None;
        let (darker, lighter) =
            candidates.split_at(candidates.partition_point(|(_, other)| other.sum < self.sum));
        let gap = |(_, other): &&(usize, &Self)| (self.sum - other.sum).abs();
        let mut rivals = 0;
        for candidate @ (index, other) in
            lighter.iter().merge_by(darker.iter().rev(), |a, b| gap(a) <= gap(b))
        {
            if gap(&candidate).pow(2) >= bound * VALUES as i64 || rivals == MOST_RIVALS {
                break;
            }
            if self.block_squares(other) < bound * (BLOCK * BLOCK) as i64 {
                rivals += usize::from(closest.is_some());
                if let Some(squares) = squares_below(&self.pixels, &other.pixels, bound) {
                    (bound, closest) = (squares, Some(*index));
                }
            }
        }
        Some((closest?, (bound as f64 / VALUES as f64).sqrt()))
    }

    fn block_squares(&self, other: &Self) -> i64 {
        // Eight block sums differ by at most 16,320 each, so their squares fit 32 bits.
        let runs = self.block_sums.chunks(8).zip(other.block_sums.chunks(8));
        runs.map(|(a, b)| i64::from(a.iter().zip(b).map(|(a, b)| (a - b).pow(2)).sum::<i32>())).sum()
    }
}

/// The sum of squared differences, given up as soon as it reaches `bound`.
fn squares_below(a: &[u8], b: &[u8], bound: i64) -> Option<i64> {
    const RUN: usize = 192;
    let square = |(a, b): (&u8, &u8)| i32::from(i16::from(*a) - i16::from(*b)).pow(2);
    let mut total = 0;
    for (a, b) in a.as_chunks::<RUN>().0.iter().zip(b.as_chunks::<RUN>().0) {
        total += i64::from(a.iter().zip(b).map(square).sum::<i32>());
        if total >= bound {
            return None;
        }
    }
    Some(total)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_pruned_search_finds_what_comparing_every_pair_does() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let scenes: Vec<Vec<u8>> =
            (0..3).map(|_| (0..VALUES).map(|_| random.random_range(20..200)).collect()).collect();
        let mut variant = |index: usize| {
            let (shift, noise) = (random.random_range(0..16), random.random_range(1..14));
            Thumbnail::new(
                scenes[index % 3].iter().map(|value| value + shift + random.random_range(0..noise)).collect(),
            )
        };
        let thumbnails: Vec<Thumbnail> = (0..60).map(&mut variant).collect();
        let (earlier, queries) = thumbnails.split_at(15);
        let mut candidates: Vec<(usize, &Thumbnail)> = earlier.iter().enumerate().collect();
        candidates.sort_by_key(|(_, thumbnail)| thumbnail.sum);

        let mut found = 0;
        for query in queries {
            let distance = |other: &Thumbnail| {
                let squares = query
                    .pixels
                    .iter()
                    .zip(&other.pixels)
                    .map(|(a, b)| (f64::from(*a) - f64::from(*b)).powi(2));
                (squares.sum::<f64>() / VALUES as f64).sqrt()
            };
            let expected = earlier.iter().map(distance).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            let expected = expected.filter(|(_, distance)| *distance <= NEAR_DISTANCE);
            assert_eq!(query.closest(&candidates), expected);
            found += usize::from(expected.is_some());
        }
        assert!((5..queries.len()).contains(&found), "both outcomes occur: {found}");
    }
}
