//! Intervals of independent trials, which need no draws. `tail` is the chance outside each end.

use endolake_frames::classes::sigmoid;
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::beta_reg;

/// Points of the integral over the share of pairs that disagree.
const STEPS: usize = 100;

/// The normal distribution's quantile that leaves `tail` above it.
pub fn normal_reach(tail: f64) -> f64 {
    -Normal::standard().inverse_cdf(tail)
}

pub fn clopper_pearson(share: f64, trials: f64, tail: f64) -> [f64; 2] {
    let (hits, misses) = (share * trials, (1.0 - share) * trials);
    [
        if hits > 0.0 { beta_quantile(hits, misses + 1.0, tail) } else { 0.0 },
        if misses > 0.0 { beta_quantile(hits + 1.0, misses, 1.0 - tail) } else { 1.0 },
    ]
}

/// The interval of Fay and Lumbard (2021) for a difference of shares in pairs, which agrees with McNemar's exact test.
pub fn paired_shares(gained: f64, lost: f64, pairs: f64, tail: f64) -> [f64; 2] {
    [least_gain(gained, lost, pairs, tail), -least_gain(lost, gained, pairs, tail)]
}

/// The difference is the share of pairs that disagree, times the lead of the gains among those.
fn least_gain(gained: f64, lost: f64, pairs: f64, tail: f64) -> f64 {
    if gained == 0.0 {
        return -clopper_pearson(lost / pairs, pairs, tail)[1];
    }
    let (disagree, gains_below) =
        (gained + lost, |share: f64| beta_reg(gained, lost + 1.0, share.clamp(0.0, 1.0)));
    // The cautious count of those that disagree is the lower one only where the gains surely lead.
    let more = f64::from(gains_below(0.5) >= tail);
    let (a, b) = (disagree + more, (pairs - disagree + 1.0 - more).max(1e-9));
    let [least, most] = [1e-7, 1.0 - 1e-7].map(|chance| beta_quantile(a, b, chance));
    let edge = |step: usize| least + (most - least) * step as f64 / STEPS as f64;
    let chance_below = |step: usize| if step == STEPS { 1.0 } else { beta_reg(a, b, edge(step)) };
    let slices: Vec<_> = (0..STEPS)
        .map(|step| ((edge(step) + edge(step + 1)) / 2.0, chance_below(step + 1) - chance_below(step)))
        .collect();
    let distribution = |gain: f64| {
        slices.iter().map(|(share, chance)| chance * gains_below((1.0 + gain / share) / 2.0)).sum()
    };
    solve(distribution, tail, [-1.0, 1.0], 20)
}

/// DeLong's interval on the logit scale. That closes in on 1 as the errors vanish, so its low end is held to what
/// the `scarcer` class could show if it had no error.
pub fn delong(auroc: f64, variance: f64, scarcer: f64, tail: f64) -> [f64; 2] {
    let (faultless, odds) = (tail.powf(1.0 / scarcer), auroc / (1.0 - auroc));
    let reach = normal_reach(tail) * variance.sqrt() / (auroc * (1.0 - auroc));
    let [low, high] = if reach > 0.0 && reach.is_finite() {
        [-reach, reach].map(|reach| sigmoid(odds.ln() + reach))
    } else {
        clopper_pearson(auroc, scarcer, tail)
    };
    [low.min(faultless), high.max(1.0 - faultless)]
}

fn beta_quantile(a: f64, b: f64, chance: f64) -> f64 {
    solve(|x| beta_reg(a, b, x), chance, [0.0, 1.0], 44)
}

/// Where a distribution function reaches `chance`.
fn solve(
    distribution: impl Fn(f64) -> f64,
    chance: f64,
    [mut low, mut high]: [f64; 2],
    halvings: usize,
) -> f64 {
    for _ in 0..halvings {
        let middle = (low + high) / 2.0;
        *if distribution(middle) < chance { &mut low } else { &mut high } = middle;
    }
    (low + high) / 2.0
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;
    use statrs::function::factorial::multinomial;

    use super::*;

    /// The expected ends are `scipy.stats.beta.ppf`.
    #[test]
    fn the_ends_of_a_share_are_those_of_scipy() {
        let cases = [
            (1.0, 7.0, [0.5903836, 1.0]),
            (0.0, 20.0, [0.0, 0.16843347]),
            (0.7, 12.5, [0.38655985, 0.91646453]),
            (0.999, 3000.0, [0.99708038, 0.99979373]),
            (0.5, 4000000.0, [0.49950988, 0.50049012]),
        ];
        for (share, trials, expected) in cases {
            for (found, expected) in
                clopper_pearson(share, trials, 0.025).into_iter().zip::<[f64; 2]>(expected)
            {
                assert!((found - expected).abs() <= 1e-6 * expected, "{found} against {expected}");
            }
        }
    }

    /// The expected ends are `scipy.integrate.quad` of the paper's formula.
    #[test]
    fn the_ends_of_a_paired_difference_are_those_of_scipy() {
        let cases = [
            ([7.0, 2.0, 67.0], [-0.0285381, 0.1821846]),
            ([1.0, 12.0, 40.0], [-0.4498523, -0.0782494]),
            ([0.0, 0.0, 40.0], [-0.0880973, 0.0880973]),
            ([30.0, 20.0, 2000.0], [-0.0024422, 0.0126070]),
        ];
        for ([gained, lost, pairs], expected) in cases {
            for (found, expected) in
                paired_shares(gained, lost, pairs, 0.025).into_iter().zip::<[f64; 2]>(expected)
            {
                assert!((found - expected).abs() < 1e-4, "{found} against {expected}");
            }
        }
    }

    #[test]
    fn the_low_end_of_a_paired_difference_misses_no_more_than_its_tail() {
        const PAIRS: u64 = 15;
        let outcomes = iproduct!(0..=PAIRS, 0..=PAIRS).filter(|(gained, lost)| gained + lost <= PAIRS);
        let outcomes: Vec<_> = outcomes
            .map(|(gained, lost)| (gained, lost, least_gain(gained as f64, lost as f64, PAIRS as f64, 0.025)))
            .collect();
        for (gain, loss) in
            iproduct!(0..=50, 0..=50).map(|(gain, loss)| (f64::from(gain) / 100.0, f64::from(loss) / 100.0))
        {
            let chance = |&(gained, lost, _): &(u64, u64, f64)| {
                let same = PAIRS - gained - lost;
                let each =
                    gain.powi(gained as i32) * loss.powi(lost as i32) * (1.0 - gain - loss).powi(same as i32);
                multinomial(PAIRS, &[gained, lost, same]) * each
            };
            let missed: f64 = outcomes.iter().filter(|(.., low)| *low > gain - loss + 1e-6).map(chance).sum();
            assert!(missed <= 0.025, "{missed} at a gain of {gain} and a loss of {loss}");
        }
    }
}
