//! Goes through any number of scores from the highest down, in bounded memory.
//!
//! A sample of the scores gives splitters. Each piece deals its scores into the ranges between those, on disk if there
//! are many, and each range is then small enough to sort in the cache.

use std::mem;
use std::ops::Range;

use anyhow::Result;
use endolake_lake::{Key, Scratch};
use itertools::Itertools;
use rayon::prelude::*;

const SCORES_PER_RANGE: usize = 1 << 14;
const MOST_RANGES: usize = 1 << 13;
const SAMPLES_PER_RANGE: usize = 16;
/// More scores than this wait on disk.
const MOST_SCORES_HELD: usize = 6 << 20;
const SCORES_SORTED_AT_ONCE: usize = 1 << 18;
const TABLE_BITS: u32 = 16;

/// Frames with one score, and a number that says what else is needed of them.
#[derive(Clone, Copy, Default)]
pub struct Tagged {
    pub score: f64,
    pub tag: u32,
    pub count: u32,
}

impl Tagged {
    pub fn one(score: f64, tag: u32) -> Self {
        // Adding 0 makes −0 the 0 that it ties with.
        Self { score: score + 0.0, tag, count: 1 }
    }

    /// Falls as the score rises.
    pub fn key(&self) -> u64 {
        let bits = self.score.to_bits();
        bits ^ ((!bits as i64 >> 63) as u64 >> 1)
    }
}

/// Takes some values that share a tag.
pub type Feed<'a> = &'a mut dyn FnMut(&[f64], u32);

/// Values in pieces, each of which can be read again.
pub struct Ranking<'a> {
    pub pieces: usize,
    /// Of the values in all pieces.
    pub count: usize,
    pub read: &'a (dyn Fn(usize, Feed) -> Result<()> + Sync),
}

impl Ranking<'_> {
    /// Gives `visit` the scores a few slices at a time, the highest first. Those that tie come in one slice.
    pub fn walk(
        &self,
        score: impl Fn(f64) -> f64 + Sync,
        visit: impl FnMut(&[Vec<Tagged>]) + Send,
    ) -> Result<()> {
        self.walk_in_ranges(
            self.count.div_ceil(SCORES_PER_RANGE).min(MOST_RANGES),
            self.count > MOST_SCORES_HELD,
            score,
            visit,
        )
    }

    fn walk_in_ranges(
        &self,
        ranges: usize,
        spills: bool,
        score: impl Fn(f64) -> f64 + Sync,
        mut visit: impl FnMut(&[Vec<Tagged>]) + Send,
    ) -> Result<()> {
        let (splitters, scratch) = (self.splitters(ranges, &score)?, Scratch::on_this_machine());
        let deal = |piece| {
            let by_range = self.deal(piece, &splitters, &score)?;
            if spills { Dealt::spill(by_range, &scratch) } else { Ok(Dealt::Held(by_range)) }
        };
        let dealt: Vec<Dealt> =
            (0..self.pieces).into_par_iter().with_max_len(1).map(deal).collect::<Result<_>>()?;
        let (count, at_once) =
            (splitters.keys.len() + 1, (SCORES_SORTED_AT_ONCE * ranges).div_ceil(self.count.max(1)).max(1));
        let sort_all = |ranges: Range<usize>| {
            let read: Vec<_> = dealt
                .par_iter()
                .map(|piece| piece.read_back(ranges.clone(), &scratch))
                .collect::<Result<_>>()?;
            let sort = |range: usize| {
                let of_pieces = dealt.iter().zip(&read).map(|(piece, read)| match piece {
                    Dealt::Held(by_range) => &by_range[range][..],
                    Dealt::Spilled { .. } => &read[range - ranges.start][..],
                });
                descending(&of_pieces.collect_vec())
            };
            anyhow::Ok(ranges.clone().into_par_iter().map(sort).collect::<Vec<_>>())
        };
        // The next ranges are sorted while these are visited.
        let mut sorted = Vec::new();
        for ranges in (0..count).step_by(at_once).map(|first| first..count.min(first + at_once)) {
            sorted = rayon::join(|| visit(&sorted), || sort_all(ranges)).1?;
        }
        visit(&sorted);
        Ok(())
    }

    fn splitters(&self, ranges: usize, score: &(impl Fn(f64) -> f64 + Sync)) -> Result<Splitters> {
        let stride = (self.count / (ranges * SAMPLES_PER_RANGE).max(1)).max(1);
        let sample = |piece| {
            let (mut keys, mut skip) = (Vec::new(), 0);
            (self.read)(piece, &mut |values, _| {
                let taken =
                    values.iter().skip(skip).step_by(stride).map(|&value| Tagged::one(score(value), 0).key());
                keys.extend(taken);
                skip = (skip + stride - values.len() % stride) % stride;
            })?;
            Ok(keys)
        };
        let pieces = if ranges > 1 { self.pieces } else { 0 };
        let mut keys = (0..pieces).into_par_iter().map(sample).collect::<Result<Vec<_>>>()?.concat();
        keys.sort_unstable();
        Ok(Splitters::new(keys.into_iter().step_by(SAMPLES_PER_RANGE).skip(1)))
    }

    /// A score that very many frames share would overfill its range, so those frames are only counted.
    fn deal(
        &self,
        piece: usize,
        splitters: &Splitters,
        score: &impl Fn(f64) -> f64,
    ) -> Result<Vec<Vec<Tagged>>> {
        let ranges = splitters.keys.len() + 1;
        let mut by_range = (0..ranges)
            .map(|_| Vec::<Tagged>::with_capacity(self.count / self.pieces / ranges * 5 / 4))
            .collect_vec();
        let mut counted_at = vec![usize::MAX; ranges];
        (self.read)(piece, &mut |values, tag| {
            for &value in values {
                let frame = Tagged::one(score(value), tag);
                let range = splitters.range_of(frame.key());
                let frames = &mut by_range[range];
                if splitters.keys.get(range) == Some(&frame.key()) {
                    if let Some(counted) =
                        frames.get_mut(counted_at[range]).filter(|counted| counted.tag == tag)
                    {
                        counted.count += 1;
                        continue;
                    }
                    counted_at[range] = frames.len();
                }
                frames.push(frame);
            }
        })?;
        Ok(by_range)
    }
}

/// Range i holds the keys above splitter i − 1, up to splitter i.
struct Splitters {
    keys: Vec<u64>,
    /// For each of many even steps from the first key to the last, the first range that it reaches into.
    table: Vec<u16>,
    shift: u32,
}

impl Splitters {
    fn new(keys: impl Iterator<Item = u64>) -> Self {
        let keys = keys.dedup().take(usize::from(u16::MAX)).collect_vec();
        let Some((&first, &last)) = keys.first().zip(keys.last()) else {
            return Self { keys, table: Vec::new(), shift: 0 };
        };
        let shift = (u64::BITS - (last - first).leading_zeros()).saturating_sub(TABLE_BITS);
        let mut table = Vec::new();
        for (range, key) in keys.iter().enumerate() {
            table.resize(table.len().max(((key - first) >> shift) as usize + 1), range as u16);
        }
        table.push(keys.len() as u16);
        Self { keys, table, shift }
    }

    fn range_of(&self, key: u64) -> usize {
        let Some(first) = self.keys.first() else { return 0 };
        let step = ((key.saturating_sub(*first) >> self.shift) as usize).min(self.table.len() - 2);
        let (from, to) = (usize::from(self.table[step]), usize::from(self.table[step + 1]));
        from + self.keys[from..to].partition_point(|splitter| *splitter < key)
    }
}

/// One piece's scores by range.
enum Dealt {
    Held(Vec<Vec<Tagged>>),
    /// `starts` has the record at which each range starts, and then the end.
    Spilled {
        key: Key,
        starts: Vec<u32>,
    },
}

impl Dealt {
    fn spill(by_range: Vec<Vec<Tagged>>, scratch: &Scratch) -> Result<Self> {
        let (mut records, mut starts) =
            (Vec::<[u8; 16]>::with_capacity(by_range.iter().map(Vec::len).sum()), vec![0]);
        for frames in by_range {
            let pack = |frame: Tagged| {
                u128::from(frame.score.to_bits()) << 64
                    | u128::from(frame.tag) << 32
                    | u128::from(frame.count)
            };
            records.extend(frames.into_iter().map(|frame| pack(frame).to_le_bytes()));
            starts.push(records.len() as u32);
        }
        Ok(Self::Spilled { key: scratch.put(records.into_flattened())?, starts })
    }

    /// Empty for scores that are held.
    fn read_back(&self, ranges: Range<usize>, scratch: &Scratch) -> Result<Vec<Vec<Tagged>>> {
        let Self::Spilled { key, starts } = self else { return Ok(Vec::new()) };
        let bytes = scratch
            .get_range(key, 16 * u64::from(starts[ranges.start])..16 * u64::from(starts[ranges.end]))?;
        let unpack = |packed: u128| Tagged {
            score: f64::from_bits((packed >> 64) as u64),
            tag: (packed >> 32) as u32,
            count: packed as u32,
        };
        let mut frames = bytes.as_chunks::<16>().0.iter().map(|record| unpack(u128::from_le_bytes(*record)));
        Ok(ranges
            .map(|range| frames.by_ref().take((starts[range + 1] - starts[range]) as usize).collect())
            .collect())
    }
}

/// The highest score first. Scores in a narrow range lie evenly, so a radix sort of their leading bits nearly sorts them.
pub fn descending(pieces: &[&[Tagged]]) -> Vec<Tagged> {
    const BITS: u32 = 10;
    const DIGITS: usize = 1 << BITS;
    let mut frames = pieces.concat();
    let (least, most) = frames
        .iter()
        .fold((u64::MAX, 0), |(least, most), frame| (frame.key().min(least), frame.key().max(most)));
    let shift = (u64::BITS - most.saturating_sub(least).leading_zeros()).saturating_sub(2 * BITS);
    let lead = |frame: &Tagged| ((frame.key() - least) >> shift) as usize;
    let digits = |frame: &Tagged| [lead(frame) % DIGITS, lead(frame) / DIGITS % DIGITS];
    let mut places = [[0_u32; DIGITS]; 2];
    for [low, high] in frames.iter().map(digits) {
        places[0][low] += 1;
        places[1][high] += 1;
    }
    let mut dealt = frames.clone();
    for (digit, places) in places.iter_mut().enumerate() {
        places.iter_mut().fold(0, |start, place| start + mem::replace(place, start));
        for frame in &frames {
            let place = &mut places[digits(frame)[digit]];
            dealt[*place as usize] = *frame;
            *place += 1;
        }
        mem::swap(&mut frames, &mut dealt);
    }
    // What is still out of order lies among frames that share their leading bits.
    let mut next = 1;
    while let Some(offset) =
        frames.get(next - 1..).and_then(|rest| rest.array_windows().position(|[a, b]| a.score < b.score))
    {
        let (at, shared) = (next + offset, lead(&frames[next + offset]));
        let start =
            frames[..at].iter().rposition(|frame| lead(frame) != shared).map_or(0, |before| before + 1);
        next = frames[at..]
            .iter()
            .position(|frame| lead(frame) != shared)
            .map_or(frames.len(), |after| at + after);
        frames[start..next].sort_unstable_by_key(Tagged::key);
    }
    frames
}

/// Frames with one score at a time.
pub fn ties(sorted: &[Tagged]) -> impl Iterator<Item = &[Tagged]> {
    sorted.chunk_by(|a, b| a.score == b.score)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_sort_in_memory_and_on_disk() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let odd = [0.0, -0.0, 0.0, 0.0, 0.0, 0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, 5e-324];
        for (count, ranges, spills) in [
            (0, 0, false),
            (1, 1, true),
            (7, 3, false),
            (5000, 1, false),
            (5000, 40, false),
            (5000, 40, true),
        ] {
            let draw = |at: usize| {
                odd.get(at % 40).copied().unwrap_or_else(|| random.random_range(-3f64..3.0).powi(9))
            };
            let scores: Vec<f64> = (0..count).map(draw).collect();
            let read = |piece: usize, feed: Feed| {
                scores
                    .chunks(100)
                    .zip(0..)
                    .skip(piece)
                    .step_by(3)
                    .for_each(|(scores, tag)| feed(scores, tag));
                Ok(())
            };
            let mut slices = Vec::new();
            let keep = |sorted: &[Vec<Tagged>]| {
                slices.extend(sorted.iter().filter(|slice| !slice.is_empty()).cloned())
            };
            Ranking { pieces: 3, count, read: &read }
                .walk_in_ranges(ranges, spills, |score| score, keep)
                .unwrap();
            assert!(slices.iter().tuple_windows().all(|(a, b)| a[a.len() - 1].score > b[0].score));
            assert!(slices.concat().is_sorted_by(|a, b| a.score >= b.score));

            let found = slices
                .concat()
                .into_iter()
                .flat_map(|frame| vec![(frame.score.to_bits(), frame.tag); frame.count as usize]);
            let expected =
                scores.iter().enumerate().map(|(at, score)| ((score + 0.0).to_bits(), at as u32 / 100));
            assert_eq!(found.sorted().collect_vec(), expected.sorted().collect_vec());
        }
    }
}
