//! Corruptions and picture quality.

use anyhow::Result;
use endolake_image::{Quality, Rgb, Stress, decode};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{error_of, largest_difference, written_by};

#[test]
#[ignore = "needs Python with Pillow, and real data"]
fn every_stress_is_within_a_grey_level_of_numpy_or_pillow() -> Result<()> {
    type Case = (String, [f32; 3], Vec<(Stress, u64, String)>);
    let folder = written_by("corruptions")?;
    let read = |name: &str| std::fs::read(folder.join(name));
    let cases: Vec<Case> = serde_json::from_slice(&read("cases.json")?)?;
    assert_eq!(cases.len(), 4);
    for (picture, quality, stressed) in cases {
        let image = decode(&read(&picture)?)?;
        for (ours, theirs) in Quality::of(&image).values().into_iter().zip(quality) {
            assert!((ours - theirs).abs() <= 1e-6 * theirs, "{picture}: {ours} against {theirs}");
        }
        assert!(Stress::all().all(|stress| stressed.iter().any(|case| case.0 == stress)));
        for (stress, seed, file) in stressed {
            let ours = stress.apply(&image, seed)?;
            let difference = largest_difference(&ours.pixels, &read(&file)?);
            assert!(difference <= 1, "{picture} under {stress} with the seed {seed} is off by {difference}");
            assert!(ours != image || stress.to_string() == "defocus:1", "{stress} changes nothing");
        }
    }
    Ok(())
}

#[test]
fn any_picture_keeps_its_size_and_at_strength_0_its_bytes() -> Result<()> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for round in 0..60 {
        let [width, height] = [(); 2].map(|()| random.random_range(1..if round < 30 { 5 } else { 90 }));
        let image = Rgb { width, height, pixels: (0..3 * width * height).map(|_| random.random()).collect() };
        assert!(Quality::of(&image).values().iter().all(|value| value.is_finite()));
        for stress in Stress::matching("*:0")? {
            assert!(stress.apply(&image, random.random())? == image, "{stress} on {width}x{height}");
        }
        for stress in Stress::all() {
            let stressed = stress.apply(&image, random.random())?;
            assert_eq!(
                (stressed.width, stressed.height, stressed.pixels.len()),
                (width, height, image.pixels.len())
            );
        }
    }
    Ok(())
}

#[test]
fn quality_is_that_of_the_middle() {
    // The middle has 8 × 8 pixels, of which 6 × 6 have four neighbours. The white pixel in the corner is outside it.
    let grey = |at: usize| [if [0, 55].contains(&at) { 255 } else { 51 }; 3];
    let quality = Quality::of(&Rgb { width: 10, height: 10, pixels: (0..100).flat_map(grey).collect() });
    let expected = [(63.0 * 0.2 + 1.0) / 64.0, 204.0 * (20.0_f32 / 36.0).sqrt(), 1.0 / 64.0];
    assert!(quality.values().iter().zip(expected).all(|(ours, by_hand)| (ours / by_hand - 1.0).abs() < 1e-6));
}

#[test]
fn a_pattern_names_stresses_or_says_what_is_wrong() -> Result<()> {
    let named =
        |pattern| Stress::matching(pattern).map(|all| Vec::from_iter(all.iter().map(Stress::to_string)));
    assert_eq!(named("Low-light")?, ["low_light:1", "low_light:2", "low_light:3"]);
    assert_eq!([named("*")?.len(), named("*:2")?.len(), named("debris:0")?.len()], [21, 7, 1]);
    assert!(error_of(named("blur")).contains("they are motion_blur, defocus"));
    assert!(error_of(named("defocus:4")).contains("no such strength"));
    assert!(error_of("defocus".parse::<Stress>()).contains("as in defocus:1"));
    Ok(())
}
