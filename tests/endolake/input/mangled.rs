//! Damaged images and archives give a result or an error, and never a panic or a hang.

use std::process::Stdio;
use std::time::{Duration, Instant};

use endolake_image::encode_jpeg;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::files::{gzip, noise, png, tar, zip};
use crate::support::{Scratch, words};

fn mangle(sample: &[u8], random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=bytes.len());
        let end = bytes.len().min(at + random.random_range(1..9));
        match random.random_range(0..8) {
            0 => bytes.truncate(at),
            1 => _ = bytes.drain(at..end),
            2 => _ = bytes.splice(at..at, sample[..end - at].iter().copied()),
            3 => bytes[at..end].fill(0xff),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.random_range(0..8)),
        }
    }
    bytes
}

/// Whether the command succeeded. It must otherwise have been refused, and in good time.
#[track_caller]
fn is_accepted(scratch: &Scratch, line: &str) -> bool {
    let messages = std::fs::File::create(scratch.path("messages")).unwrap();
    let mut child = scratch.command(&words(line)).stdout(Stdio::null()).stderr(messages).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().ok();
    let (code, messages) = (child.wait().unwrap().code(), scratch.read("messages"));
    assert!(
        matches!(code, Some(0 | 2)) && !messages.contains("panicked"),
        "{line} gave {code:?}: {messages}"
    );
    code == Some(0)
}

#[test]
fn every_mangled_image_is_a_frame_or_a_reject() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(1));
    let samples = [png(0), encode_jpeg(&noise(1), 90).unwrap()];
    for (sample, index) in samples.iter().cycle().zip(0..600) {
        scratch.write(&format!("d/{index}.jpg"), mangle(sample, &mut random));
    }
    let ingest = "ingest d --name d --on-bad-frame skip";
    assert!(is_accepted(&scratch, ingest));
    let summary = scratch.json(&words(ingest));
    let [frames, rejects] = ["frames", "rejects"].map(|count| summary[count].as_u64().unwrap());
    assert!(frames + rejects == 600 && rejects > 300, "{summary}");
}

#[test]
fn mangled_archives_are_read_or_refused() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(2));
    let members = [("A/v_1.png", png(0)), ("B/v_2.png", png(1))];
    let samples = [zip(&members), tar(&members), zip(&[("a.tar.gz", gzip(&tar(&members)))])];
    let mut accepted = 0;
    for (sample, index) in samples.iter().cycle().zip(0..60) {
        scratch.write(&format!("{index}.zip"), mangle(sample, &mut random));
        accepted += usize::from(is_accepted(&scratch, &format!("ingest {index}.zip --name d")));
    }
    assert!((1..30).contains(&accepted), "{accepted} of 60 accepted");
}
