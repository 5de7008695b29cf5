//! Seeded damage to sample inputs. The tests of several crates share this file.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const LONGEST_CASE: Duration = Duration::from_secs(60);
const PIECES: &str = "\"|'|,|\n|\r|\0|é|-|_|.|:|=|\\|(|)|[|]|{|}|<|>|/>|&|#|%| |0|e999|nan|null|9223372036854775807|4294967295";

pub fn mangle(sample: &[u8], random: &mut impl Rng) -> Vec<u8> {
    let (mut bytes, pieces) = (sample.to_vec(), Vec::from_iter(PIECES.split('|')));
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=bytes.len());
        let end = bytes.len().min(at + random.random_range(1..9));
        match random.random_range(0..12) {
            0 => bytes.truncate(at),
            1 | 2 => _ = bytes.drain(at..end),
            3 => _ = bytes.splice(at..at, bytes[at..end].repeat(random.random_range(1..50))),
            4 => bytes[at..end].fill(0xff),
            5..9 => _ = bytes.splice(at..at, pieces[random.random_range(0..pieces.len())].bytes()),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.random_range(0..8)),
        }
    }
    bytes
}

/// Gives `parse` each sample, which it must accept, then damaged copies, on which it must neither panic nor hang.
/// Returns the share that it accepted. `ENDOLAKE_FUZZ` multiplies the rounds.
pub fn fuzz(sample: &[u8], rounds: usize, parse: impl Fn(&[u8]) -> bool + Send + 'static) -> f64 {
    let rounds = rounds * std::env::var("ENDOLAKE_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    let ((cases, waiting), (verdict, verdicts)) = (channel::<Vec<u8>>(), channel());
    std::thread::spawn(move || waiting.iter().try_for_each(|bytes| verdict.send(parse(&bytes))));
    let is_accepted = |bytes: Vec<u8>| {
        cases.send(bytes.clone()).unwrap();
        verdicts.recv_timeout(LONGEST_CASE).unwrap_or_else(|error| {
            let fault = if error == RecvTimeoutError::Timeout { "a hang" } else { "a panic" };
            panic!("{fault} on b\"{}\"", bytes.escape_ascii())
        })
    };
    assert!(is_accepted(sample.to_vec()), "the sample is refused: {}", sample.escape_ascii());
    let mut random = StdRng::seed_from_u64(sample.len() as u64);
    (0..rounds).filter(|_| is_accepted(mangle(sample, &mut random))).count() as f64 / rounds as f64
}
