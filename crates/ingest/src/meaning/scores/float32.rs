//! Scores that were float32. Widened, 0.7 becomes 0.699999988, which falls short of a threshold of 0.7.

use rayon::prelude::*;

/// Spreadsheets keep fifteen digits.
const PRINTING_ERROR: f64 = 1e-14;
/// Every one of these is exact.
const POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut exponent) = ([1.0; 23], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

fn is_float32(value: f64) -> bool {
    let widened = f64::from(value as f32);
    // pandas writes ten decimals into JSON.
    (widened - value).abs() <= PRINTING_ERROR * value.abs() || (widened * 1e10).round() / 1e10 == value
}

/// The shortest decimal of a widened float32, which is what its CSV would hold. Any other number stays.
pub fn as_float32_prints(value: f64) -> f64 {
    if value == 0.0 || !is_float32(value) {
        return value;
    }
    let (narrow, magnitude) = (value as f32, value.abs().log10().floor() as i32);
    // Arithmetic finds it many times faster than printing does.
    let rounded = |digits: i32| {
        let scale = POWERS_OF_TEN.get(usize::try_from(digits - 1 - magnitude).ok()?)?;
        Some((f64::from(narrow) * scale).round_ties_even() / scale)
    };
    let shortest = (6..=9).map_while(rounded).find(|decimal| *decimal as f32 == narrow);
    shortest.unwrap_or_else(|| narrow.to_string().parse().unwrap_or(value))
}

/// Returns whether they were float32. Fractions such as 3/4096 are that too, and are left as they were written.
pub fn restore(scores: &mut [f64]) -> bool {
    let is_long = |score: &f64| (score * 65_536.0).fract() != 0.0;
    let were_float32 = scores.iter().all(|score| is_float32(*score)) && scores.iter().any(is_long);
    if were_float32 {
        scores.par_iter_mut().for_each(|score| *score = as_float32_prints(*score));
    }
    were_float32
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    #[test]
    fn a_float32_becomes_the_number_that_is_printed_for_it() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..50_000 {
            let narrow = random.random::<f32>() * 10_f32.powi(random.random_range(-20..9));
            let (found, printed) = (super::as_float32_prints(narrow.into()), narrow.to_string());
            // Where two decimals are equally short and near, either will do.
            assert!(
                found as f32 == narrow && found.to_string().len() <= printed.len(),
                "{found} for {printed}"
            );
        }
        assert_eq!([0.699999988079071, 0.123456789012].map(super::as_float32_prints), [0.7, 0.123456789012]);
    }
}
