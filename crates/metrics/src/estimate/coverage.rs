//! How often intervals hold the truth, on seeded trials of videos whose lesions are found or missed together.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Poisson};
use rayon::prelude::*;

use super::bootstrap::Draws;
use super::interval::Estimate;
use crate::definitions::definition;
use crate::measure::{Sum, Sums, ratio};

const TRIALS: u64 = 1000;
const DRAWS: usize = 400;

/// The lesions found and the lesions of a video. `correlation` is that of two lesions in one video.
fn random_video(random: &mut ChaCha8Rng, sensitivity: f64, correlation: f64) -> [f64; 2] {
    let concentration = 1.0 / correlation - 1.0;
    let own =
        random.sample(Beta::new(sensitivity * concentration, (1.0 - sensitivity) * concentration).unwrap());
    let lesions = 1.0 + random.sample(Poisson::new(3.0).unwrap());
    [(0..lesions as usize).filter(|_| random.random_bool(own)).count() as f64, lesions]
}

/// As an evaluation does it, from the counts of each video.
fn estimate(metric: &str, videos: &[[f64; 2]], draws: &Draws) -> Estimate {
    let total = |column: usize| videos.iter().map(|video| video[column]).sum::<f64>();
    let mut sums = Sums::new(0, 0);
    (sums[Sum::Lesions], sums[Sum::NormalFrames]) = (total(1), total(1));
    let drawn = draws.resample_rows(videos.as_flattened()).into_iter().map(|row| ratio(row[0], row[1]));
    Estimate::new(definition(metric).unwrap(), total(0) / total(1), drawn.collect(), videos.len(), &sums)
}

/// The coverage, and the mean width over the bootstrap's.
fn try_out(truth: f64, trial: impl Fn(&mut ChaCha8Rng) -> Estimate + Sync) -> (f64, f64) {
    let outcome = |seed| {
        let estimate = trial(&mut ChaCha8Rng::seed_from_u64(seed));
        let ([low, high], [least, most]) =
            (estimate.interval().unwrap(), estimate.bootstrap_interval().unwrap());
        [f64::from((low..=high).contains(&truth)), high - low, most - least]
    };
    let outcomes: Vec<_> = (0..TRIALS).into_par_iter().map(outcome).collect();
    let [covered, width, bootstrap_width] =
        [0, 1, 2].map(|part| outcomes.iter().map(|outcome| outcome[part]).sum::<f64>());
    (covered / TRIALS as f64, width / bootstrap_width)
}

#[test]
fn shares_are_covered_up_to_the_boundary_without_needless_width() {
    for (metric, correlation) in
        [("lesion_sensitivity", 0.1), ("lesion_sensitivity", 0.5), ("specificity", 0.3)]
    {
        for videos in [7, 20, 50] {
            let draws = Draws::new(videos, DRAWS, 0).unwrap();
            for truth in [0.7, 0.95, 0.99] {
                let (coverage, width) = try_out(truth, |random| {
                    let videos: Vec<_> =
                        (0..videos).map(|_| random_video(random, truth, correlation)).collect();
                    estimate(metric, &videos, &draws)
                });
                let case = format!("{metric} {truth}, {videos} videos, correlation {correlation}");
                println!("{case}: coverage {coverage:.3}, {width:.2} times the bootstrap's width");
                assert!(coverage >= 0.93, "{case}: {coverage}");
                assert!((truth, videos) != (0.7, 50) || width <= 1.3, "{case}: {width}");
            }
        }
    }
}

#[test]
fn paired_differences_are_covered_where_few_videos_show_them() {
    let definition = definition("lesion_sensitivity").unwrap();
    for videos in [7, 20, 50] {
        let draws = Draws::new(videos, DRAWS, 0).unwrap();
        for (sensitivity, kept) in [(0.7, 0.85), (0.95, 0.95), (0.99, 0.99)] {
            let (coverage, _) = try_out(sensitivity * (kept - 1.0), |random| {
                let old: Vec<_> = (0..videos).map(|_| random_video(random, sensitivity, 0.3)).collect();
                // The candidate goes blind in some videos.
                let new: Vec<_> = old
                    .iter()
                    .map(|[found, all]| [found * f64::from(random.random_bool(kept)), *all])
                    .collect();
                let [old, new] = [old, new].map(|videos| estimate(&definition.name, &videos, &draws));
                new.minus(&old, definition, true)
            });
            println!("difference at {sensitivity}, {videos} videos: coverage {coverage:.3}");
            assert!(coverage >= 0.93, "{sensitivity}, {videos} videos: {coverage}");
        }
    }
}
