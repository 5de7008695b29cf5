//! Interval ends that do not close in when every cluster gives the same answer, as a bootstrap's do.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::beta::beta_reg;
use statrs::function::gamma::gamma_lr;

/// The chance outside each end of an interval.
pub const TAIL: f64 = 0.025;
/// The normal distribution's quantile at `1 - TAIL`.
pub const Z: f64 = 1.959_963_984_540_054;

/// The variance of the draws, raised by what Student's t asks for so few clusters.
pub fn cautious_variance(draws: &[Option<f64>], clusters: f64) -> f64 {
    let (count, values) = (draws.iter().flatten().count().max(1) as f64, || draws.iter().flatten());
    let mean = values().sum::<f64>() / count;
    let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    let t = StudentsT::new(0.0, 1.0, clusters - 1.0).map_or(Z, |student| student.inverse_cdf(1.0 - TAIL));
    variance * clusters / (clusters - 1.0) * (t / Z).powi(2)
}

/// How many independent trials would tell as much about a share as these clusters do (Korn and Graubard, 1998).
///
/// Their estimate, p(1 − p) / variance, is far too high when the rarer outcome was seen in a cluster or two.
/// So it is blended with one trial a cluster, which weighs as much as one such cluster.
pub fn effective_trials(share: f64, variance: f64, clusters: f64, trials: f64) -> f64 {
    let rarer = share.min(1.0 - share);
    if rarer <= 0.0 || trials <= clusters {
        return clusters;
    }
    let telling_clusters = 1.0 / (variance / (rarer * rarer) + 1.0 / clusters);
    let inverse =
        (telling_clusters * variance / (share * (1.0 - share)) + 1.0 / clusters) / (telling_clusters + 1.0);
    (1.0 / inverse).min(trials)
}

/// The share that could have gone unseen in this many trials.
pub fn unseen_share(trials: f64) -> f64 {
    1.0 - TAIL.powf(1.0 / trials)
}

/// The mean count that could have given none.
pub fn unseen_count() -> f64 {
    -TAIL.ln()
}

pub fn clopper_pearson(share: f64, trials: f64) -> [f64; 2] {
    let (hits, misses) = (share * trials, (1.0 - share) * trials);
    let beta = |a: f64, b: f64, chance| solve(|x| beta_reg(a, b, x), chance, 1.0);
    [
        if hits > 0.0 { beta(hits, misses + 1.0, TAIL) } else { 0.0 },
        if misses > 0.0 { beta(hits + 1.0, misses, 1.0 - TAIL) } else { 1.0 },
    ]
}

/// The gamma interval of Fay and Feuer (1997) for a count that comes in clumps. Without clumps it is Poisson's.
pub fn gamma_interval(count: f64, variance: f64) -> [f64; 2] {
    let clump = if count > 0.0 { (variance / count).max(1.0) } else { 1.0 };
    let gamma =
        |shape: f64, chance| clump * solve(|x| gamma_lr(shape, x), chance, shape + 5.0 * shape.sqrt() + 5.0);
    let clumps = count / clump;
    [if count > 0.0 { gamma(clumps, TAIL) } else { 0.0 }, gamma(clumps + 1.0, 1.0 - TAIL)]
}

/// Where a distribution function reaches `chance`, between 0 and `most`.
fn solve(distribution: impl Fn(f64) -> f64, chance: f64, most: f64) -> f64 {
    let (mut low, mut high) = (0.0, most);
    for _ in 0..44 {
        let middle = (low + high) / 2.0;
        *if distribution(middle) < chance { &mut low } else { &mut high } = middle;
    }
    (low + high) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected ends are `scipy.stats.beta.ppf` and `gamma.ppf`.
    #[test]
    fn the_ends_are_those_of_scipy() {
        let cases = [
            (clopper_pearson(1.0, 7.0), [0.5903836, 1.0]),
            (clopper_pearson(0.0, 20.0), [0.0, 0.16843347]),
            (clopper_pearson(0.7, 12.5), [0.38655985, 0.91646453]),
            (clopper_pearson(0.999, 3000.0), [0.99708038, 0.99979373]),
            (clopper_pearson(0.5, 4000000.0), [0.49950988, 0.50049012]),
            (gamma_interval(0.0, 0.0), [0.0, 3.6888795]),
            (gamma_interval(10.0, 0.0), [4.7953887, 18.390356]),
            (gamma_interval(10.0, 40.0), [1.6624232, 32.025529]),
            (gamma_interval(4000000.0, 0.0), [3996081.0, 4003921.9]),
        ];
        for (found, expected) in cases {
            for (found, expected) in found.into_iter().zip::<[f64; 2]>(expected) {
                assert!((found - expected).abs() <= 1e-6 * expected, "{found} against {expected}");
            }
        }
    }
}
