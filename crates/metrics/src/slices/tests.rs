//! The search on synthetic patients, who differ widely in length and in how often the model errs on them.

use endolake_frames::classes::sigmoid;
use endolake_frames::{Descriptor, Dictionary, DictionaryBuilder, Scored};
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;

use super::*;
use crate::Settings;

struct Kind {
    site: usize,
    age: Option<u32>,
    brightness: f32,
    is_lesion: bool,
}

/// `planted` gives what a kind of frame adds to the log-odds of a mistake.
fn found(seed: u64, patients: usize, planted: impl Fn(&Kind) -> f64) -> Vec<WeakSlice> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let [mut videos, mut sites, mut ages] = [(); 3].map(|()| DictionaryBuilder::<String>::default());
    let (mut scored, mut labels) = (Scored::default(), DictionaryBuilder::<Vec<String>>::default());
    for patient in 0..patients {
        let (site, age, light) = (
            random.random_range(0..4),
            Some(random.random_range(20..90)).filter(|_| patient % 5 > 0),
            random.random_range(0.0..0.3),
        );
        let hardness: f64 = StandardNormal.sample(&mut random);
        // Mistakes, light and organs all come in bursts.
        for burst in 0..random.random_range(3..7_i64).pow(2) {
            let kind = Kind {
                site,
                age,
                brightness: light + random.random_range(0.0..0.7),
                is_lesion: random.random_bool(0.3),
            };
            let (organ, cluster) =
                (["colon", "stomach"][random.random_range(0..2)], random.random_range(1..9) as f32);
            let is_wrong = random.random_bool(sigmoid(-2.5 + 0.7 * hardness + planted(&kind)));
            for frame in 0..3 {
                videos.push(Some(&format!("v{patient:03}")));
                sites.push(Some(["north", "east", "south", "west"][site]));
                ages.push(age.map(|age| age.to_string()).as_ref());
                labels.push(Some(
                    &[organ, "ulcer"][..=usize::from(kind.is_lesion)]
                        .iter()
                        .map(|class| class.to_string())
                        .collect_vec(),
                ));
                scored.frame_number.push(3 * burst + frame);
                scored.p_lesion.push(if kind.is_lesion != is_wrong { 0.9 } else { 0.1 });
                scored.descriptors.entry(Descriptor::Brightness).or_default().push(kind.brightness);
                scored.descriptors.entry(Descriptor::FeatureCluster).or_default().push(cluster);
            }
        }
    }
    let attributes: Vec<(String, Dictionary<String>)> =
        vec![("site".into(), sites.finish()), ("age".into(), ages.finish())];
    let scored = Scored { video: videos.finish(), labels: labels.finish(), attributes, ..scored };
    let parts = Parts::of(scored, Default::default()).unwrap();
    let settings = Settings { lesion: vec!["ulcer".into()], ..Settings::default() };
    search(&parts, &Study::new(&parts.overview, &settings, Wanted::Tables).unwrap())
        .unwrap()
        .unwrap()
        .0
        .slices
}

#[test]
fn noise_names_a_slice_in_at_most_one_trial_in_twenty() {
    let named = (0..200)
        .into_par_iter()
        .filter(|&seed| !found(seed, [12, 30, 60, 100][seed as usize % 4], |_| 0.0).is_empty());
    let named = named.count();
    println!("{named} of 200");
    assert!(named <= 10, "{named} of 200");
}

#[test]
fn a_planted_slice_is_ranked_first() {
    for seed in 0..5 {
        let first = |planted: fn(&Kind) -> bool| {
            let slices = found(seed, 160, |kind| if planted(kind) { 3.0 } else { 0.0 });
            let first = slices.into_iter().next().unwrap();
            assert!(
                first.other_error_rate < first.low
                    && first.low < first.error_rate
                    && first.error_rate < first.high
            );
            (first.is_lesion, first.slice)
        };
        assert_eq!(
            first(|kind| kind.site == 1 && kind.is_lesion),
            (true, "site is east".to_owned()),
            "{seed}"
        );

        assert_eq!(
            first(|kind| kind.age.is_none() && !kind.is_lesion),
            (false, "age is missing".to_owned()),
            "{seed}"
        );
        let (_, band) = first(|kind| kind.age.is_some_and(|age| (48..62).contains(&age)) && !kind.is_lesion);
        let ends = band
            .trim_start_matches("age is from ")
            .split(" to below ")
            .flat_map(str::parse::<u32>)
            .collect_vec();
        // The bands are fixed beforehand, so the best one holds the middle of the planted range without equalling it.
        assert!(
            matches!(ends[..], [start, end] if (start..end).contains(&55) && end - start <= 28),
            "{band}"
        );

        let edge_after =
            |start: &str, slice: &str| slice.strip_prefix(start).and_then(|edge| edge.parse::<f64>().ok());
        let (is_lesion, dark) = first(|kind| kind.brightness < 0.3 && !kind.is_lesion);
        assert!(
            !is_lesion
                && edge_after("brightness is below ", &dark).is_some_and(|edge| (edge - 0.3).abs() < 0.04),
            "{dark}"
        );

        let (is_lesion, both) = first(|kind| kind.site == 2 && kind.brightness >= 0.6 && !kind.is_lesion);
        let edge = edge_after("site is south and brightness is ", both.trim_end_matches(" or more"));
        assert!(!is_lesion && edge.is_some_and(|edge| (edge - 0.6).abs() < 0.07), "{both}");
    }
}
