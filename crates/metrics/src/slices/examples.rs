//! A few mistakes of each weak slice, to look at.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::walk::{Slice, Walk, Walker};

const OF_EACH_SLICE: usize = 6;

/// A row of the table `slice_frames`.
#[derive(Serialize, Deserialize)]
pub struct Example {
    rank: usize,
    frame_key: String,
    video_id: Option<String>,
    frame_number: Option<i64>,
    labels: Vec<String>,
    is_lesion: bool,
    p_lesion: f64,
}

/// The slices are in the order of their ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct FindExamples(pub Vec<Slice>);

fn wrongness(is_lesion: bool, p_lesion: f64) -> f64 {
    if is_lesion { -p_lesion } else { p_lesion }
}

impl Walker for FindExamples {
    const NAME: &str = "Finding examples of weak slices";
    type Output = Vec<Example>;

    fn walk(&self, walk: &Walk) -> Vec<Example> {
        let (frames, scored) = (walk.frames, walk.frames.scored);
        // By slice, the most confident mistake of each video, and of each cluster of stills.
        let mut worst = BTreeMap::new();
        walk.for_each_run_in(&self.0, |run, bits| {
            let rated = |row: usize| wrongness(run.is_lesion, frames.scores[row]);
            let mistakes = run.rows.clone().filter(|&row| frames.alerts[row] != run.is_lesion);
            for (row, bit) in mistakes.cartesian_product((0..self.0.len()).filter(|bit| bits >> bit & 1 == 1))
            {
                let known = worst.entry((bit, run.video, run.cluster)).or_insert(row);
                *known = if rated(row) > rated(*known) { row } else { *known };
            }
        });
        let example = |((bit, video, _), row): ((usize, Option<usize>, usize), usize)| Example {
            rank: bit + 1,
            frame_key: scored.frame_key(row),
            video_id: scored.video.get(row).map(str::to_owned),
            frame_number: video.map(|_| scored.frame_number[row]),
            labels: scored.labels.get(row).into_iter().flatten().map(str::to_owned).collect(),
            is_lesion: self.0[bit].is_lesion,
            p_lesion: frames.scores[row],
        };
        most_confident(worst.into_iter().map(example).collect())
    }
}

pub fn most_confident(mut examples: Vec<Example>) -> Vec<Example> {
    let rated = |example: &Example| wrongness(example.is_lesion, example.p_lesion);
    examples.sort_by(|a, b| {
        a.rank.cmp(&b.rank).then(rated(b).total_cmp(&rated(a))).then(a.frame_key.cmp(&b.frame_key))
    });
    let by_rank = examples.into_iter().chunk_by(|example| example.rank);
    by_rank.into_iter().flat_map(|(_, own)| own.take(OF_EACH_SLICE)).collect()
}
