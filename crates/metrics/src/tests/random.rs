//! Seeded random frames, rules and settings.

use endolake_frames::{Dictionary, DictionaryBuilder, Scored};
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::settings::TjiDenominator;
use crate::{Abstain, AlertRule, MaxGap, Settings};

/// Videos with gaps, unlabelled frames, frames of several classes and ties, and then some stills.
pub fn random_frames(random: &mut ChaCha8Rng) -> Scored {
    let labels = [
        &["Normal"][..],
        &["Normal fold"],
        &["Polyp"],
        &["Ulcer"],
        &["Normal cap", "Ulcer"],
        &["Polyp", "Ulcer"],
        &[],
    ]
    .map(|classes| classes.iter().map(|class| class.to_string()).collect::<Vec<_>>());
    let (mut video, mut label, mut site) =
        (DictionaryBuilder::default(), DictionaryBuilder::default(), DictionaryBuilder::default());
    let mut scored = Scored::default();
    for name in [Some("a"), Some("b'c"), Some("d"), None] {
        let (mut number, step, mut classes) =
            (random.random_range(0..50), random.random_range(1..4), &labels[0]);
        for index in 0..random.random_range(1..if name.is_some() { 200 } else { 5 }) {
            number += if random.random_bool(0.05) { random.random_range(1..9) } else { step };
            if index > 0 && random.random_bool(0.15) {
                classes = labels.choose(random).unwrap();
            }
            video.push(name);
            label.push(Some(classes).filter(|classes| !classes.is_empty()));
            site.push(*[None, None, Some("north"), Some("south")].choose(random).unwrap());
            scored.frame_number.push(if name.is_some() { number } else { 0 });
            scored.still_keys.extend(name.is_none().then(|| format!("still {index}")));
            scored.p_lesion.push(f64::from(random.random_range(0..=10)) / 10.0);
            scored.is_ood.get_or_insert_default().push(random.random_bool(0.1));
        }
    }
    let (site, patient) = (site.finish(), Dictionary::absent(scored.len()));
    let shouted = site.map(|name: &String| (name == "north").then(|| name.to_uppercase()));
    let attributes = vec![("site".to_owned(), site), ("area".to_owned(), shouted)];
    Scored { video: video.finish(), labels: label.finish(), patient, attributes, ..scored }
}

pub fn random_rule(random: &mut ChaCha8Rng) -> (AlertRule, Option<Abstain>) {
    let threshold = f64::from(random.random_range(0..=10)) / 10.0;
    let rule = AlertRule {
        threshold,
        off_threshold: threshold * [1.0, 0.5].choose(random).unwrap(),
        window: *[1, 1, 3].choose(random).unwrap(),
        min_run: *[1, 1, 2, 4].choose(random).unwrap(),
        median: *[1, 1, 5].choose(random).unwrap(),
        close_gaps: *[0, 0, 2].choose(random).unwrap(),
        min_event: *[1, 1, 3].choose(random).unwrap(),
    };
    (rule, *[None, Some(Abstain::Suppress), Some(Abstain::Review)].choose(random).unwrap())
}

pub fn random_settings(random: &mut ChaCha8Rng) -> Settings {
    Settings {
        min_segment: random.random_range(0..6),
        max_gap: *[MaxGap::Auto, MaxGap::Unlimited, MaxGap::Frames(4)].choose(random).unwrap(),
        tji_denominator: *[TjiDenominator::Pairs, TjiDenominator::Frames].choose(random).unwrap(),
        capture_rate: Some(3.0).filter(|_| random.random()),
        lesion_gap: *[0, 0, 6].choose(random).unwrap(),
        tolerance: *[0, 0, 3].choose(random).unwrap(),
        accepts_partial_videos: true,
        bootstrap: 0,
        ..Settings::default()
    }
}
