//! What the bootstrap resamples: a patient, else a video, else a still.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::parts::Overview;

/// More patients, videos or stills than this are dealt at random into this many pools, which are
/// resampled in their place. That estimates the same spread, at a cost that no longer grows.
const MOST_CLUSTERS: usize = 2048;

/// A video or a still with no label is pooled with another, so that it changes no draw of the labelled ones.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Clusters {
    pub count: usize,
    /// The patients, videos and stills that the clusters are, or are pools of.
    pub units: usize,
    pub of_videos: Vec<usize>,
    /// Numbered before any pooling.
    pub patients_of_videos: Vec<usize>,
    /// Each video's place among all, by name.
    pub places_of_videos: Vec<usize>,
    pub of_stills: Vec<usize>,
}

/// A labelled video or still.
struct Unit<'a> {
    patient: Option<&'a str>,
    video: Option<&'a str>,
}

impl Clusters {
    /// Videos are numbered by name, so that the draws do not depend on the order of the parts.
    pub fn new(overview: &Overview) -> Self {
        let Overview { videos, stills, .. } = overview;
        let by_name = (0..videos.len()).sorted_by_key(|&index| &videos[index].name).collect_vec();
        let labelled_videos = by_name.iter().map(|&index| &videos[index]).filter(|video| video.has_label);
        let units =
            labelled_videos.map(|video| Unit { patient: video.patient.as_deref(), video: Some(&video.name) });
        let labelled_stills = stills.iter().filter(|still| still.has_label);
        let units =
            units.chain(labelled_stills.map(|still| Unit {
                patient: still.patient.as_deref(),
                video: still.source_video.as_deref(),
            }));
        let (numbers, count, units) = number(units);
        let mut numbers = numbers.into_iter();
        let mut next = |has_label: bool, place: usize| {
            has_label.then(|| numbers.next()).flatten().unwrap_or((place % count.max(1), usize::MAX))
        };
        let (mut of_videos, mut patients_of_videos) = (vec![0; videos.len()], vec![0; videos.len()]);
        let mut places_of_videos = vec![0; videos.len()];
        for (place, index) in by_name.into_iter().enumerate() {
            places_of_videos[index] = place;
            (of_videos[index], patients_of_videos[index]) = next(videos[index].has_label, place);
        }
        let of_stills = stills
            .iter()
            .zip(overview.frames - stills.len()..)
            .map(|(still, row)| next(still.has_label, row).0);
        Self { count, units, of_videos, patients_of_videos, places_of_videos, of_stills: of_stills.collect() }
    }

    /// Those of a part with these videos, and with all of the stills or none.
    pub fn of_part(&self, videos: Range<usize>, stills: usize) -> Self {
        Self {
            of_videos: self.of_videos[videos.clone()].to_vec(),
            patients_of_videos: self.patients_of_videos[videos.clone()].to_vec(),
            places_of_videos: self.places_of_videos[videos].to_vec(),
            of_stills: self.of_stills[..stills].to_vec(),
            ..*self
        }
    }
}

/// The cluster and the patient of each video or still, and the counts of clusters and of what they pool.
fn number<'a>(units: impl Iterator<Item = Unit<'a>>) -> (Vec<(usize, usize)>, usize, usize) {
    // Stills are pooled apart from patients and videos, so that many stills never merge a few videos.
    let mut counts = [0, 0];
    let mut take_next = |kind: usize| {
        counts[kind] += 1;
        (kind, counts[kind] - 1)
    };
    let (mut of_patient, mut of_video, mut numbered) = (HashMap::new(), HashMap::new(), Vec::new());
    for Unit { patient, video } in units {
        let known = video.and_then(|video| of_video.get(video)).copied();
        let cluster = match patient {
            Some(patient) => {
                *of_patient.entry(patient).or_insert_with(|| known.unwrap_or_else(|| take_next(0)))
            }
            None => known.unwrap_or_else(|| take_next(usize::from(video.is_none()))),
        };
        of_video.extend(video.map(|video| (video, cluster)));
        numbered.push(cluster);
    }
    let pools = counts.map(deal_into_pools);
    let sizes = counts.map(|count| count.min(MOST_CLUSTERS));
    let cluster = |(kind, number): (usize, usize)| (kind * sizes[0] + pools[kind][number], number);
    (numbered.into_iter().map(cluster).collect(), sizes[0] + sizes[1], counts[0] + counts[1])
}

fn deal_into_pools(count: usize) -> Vec<usize> {
    let mut pools: Vec<usize> = (0..count).map(|number| number % MOST_CLUSTERS).collect();
    if count > MOST_CLUSTERS {
        pools.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    }
    pools
}
