//! A column under a name that is in no list gives the clean file's result or a refusal, and never another number.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

type Columns = Vec<(String, Vec<String>)>;

/// Nothing that a reader could know: it has no vowel.
fn made_up_name(random: &mut ChaCha8Rng) -> String {
    (0..random.random_range(3..7)).map(|_| *['j', 'k', 'q', 'w', 'x', 'z'].choose(random).unwrap()).collect()
}

/// Six videos of three patients, or as many stills. The model may be anything from useless to good.
fn clean_columns(random: &mut ChaCha8Rng, are_stills: bool) -> (Columns, Vec<String>) {
    let [normal, lesion] = *[["Normal", "Polyp"], ["0", "1"], ["false", "true"]].choose(random).unwrap();
    let patients =
        *[["P01", "P02", "P03"], ["0071", "0318", "0402"], ["1", "2", "3"]].choose(random).unwrap();
    let (skill, step) = (random.random_range(0.0..0.4), random.random_range(1..4));
    let mut rows = Vec::new();
    for (video, frame) in (0..6).cartesian_product(0..8) {
        let is_lesion = (video % 4..video % 4 + 3).contains(&frame);
        let score = skill * f64::from(is_lesion) + (1.0 - skill) * random.random_range(0.001..0.999);
        let class = |is_lesion: bool| if is_lesion { lesion } else { normal }.to_owned();
        let path = format!("{:02}.jpg", rows.len());
        let keys = [format!("exam{video}"), (frame * step).to_string(), path, patients[video / 2].to_owned()];
        rows.push([&keys[..], &[class(is_lesion), format!("{score:.4}"), class(score > 0.50005)]].concat());
    }
    let column = |at: usize| rows.iter().map(|row| row[at].clone()).collect_vec();
    let names = ["video", "frame", "path", "patient", "label", "score"].into_iter().enumerate();
    let kept = names
        .filter(|(_, name)| if are_stills { !["video", "frame"].contains(name) } else { *name != "path" });
    (kept.map(|(at, name)| (name.to_owned(), column(at))).collect(), column(6))
}

fn harmless_columns(random: &mut ChaCha8Rng) -> Columns {
    let mut by_video = |pick: &mut dyn FnMut(&mut ChaCha8Rng) -> String| {
        (0..6).flat_map(|_| vec![pick(random); 8]).collect_vec()
    };
    let sites = by_video(&mut |random| ["Oslo", "Rome", "Lyon"].choose(random).unwrap().to_string());
    let ages = by_video(&mut |random| random.random_range(60..66).to_string());
    let centres = by_video(&mut |random| format!("C{}", random.random_range(1..5)));
    let days = by_video(&mut |random| format!("2026-03-0{}", random.random_range(1..4)));
    let comments = (0..48)
        .map(|_| ["", "", "check again", "looks normal", "2 mm"].choose(random).unwrap().to_string())
        .collect();
    let mut name = |usual: &str| {
        if random.random() { usual.to_owned() } else { made_up_name(random) + &"j".repeat(usual.len()) + "h" }
    };
    vec![
        (name("site"), sites),
        (name("age"), ages),
        (name("comment"), comments),
        (name("exam date"), days),
        ("centre".to_owned(), centres),
    ]
}

/// The figures, or the refusal.
fn judged(scratch: &Scratch, columns: &Columns, flags: &str) -> Result<Value, String> {
    let line = |row: usize| columns.iter().map(|(_, cells)| &cells[row]).join(",");
    scratch.write(
        "p.csv",
        format!("{}\n{}\n", columns.iter().map(|(name, _)| name).join(","), (0..48).map(line).join("\n")),
    );
    let run = scratch.run(&words(&format!("eval p.csv --min-segment 1 --bootstrap 0 --format json {flags}")));
    match run.code {
        Some(2) => Err(run.stderr),
        _ => Ok(["metrics", "counts"].map(|part| run.json()[part].clone()).into()),
    }
}

#[test]
fn a_moved_column_is_refused_or_changes_nothing_and_harmless_ones_are_never_refused() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(25));
    let mut refusals = 0;
    for round in 0..6 {
        let (mut clean, own_classes) = clean_columns(&mut random, round % 3 == 2);
        let (expected, roles) =
            (judged(&scratch, &clean, "").unwrap(), clean.iter().map(|(name, _)| name.clone()).collect_vec());
        clean.extend(harmless_columns(&mut random));
        clean.shuffle(&mut random);
        assert_eq!(judged(&scratch, &clean, "").as_ref(), Ok(&expected), "{clean:?}");

        for role in roles {
            let (mut moved, name) = (clean.clone(), made_up_name(&mut random));
            moved.iter_mut().find(|(other, _)| *other == role).unwrap().0.clone_from(&name);
            let left_behind = match role.as_str() {
                "label" => Some("label"),
                "score" => Some("prediction"),
                _ => None,
            };
            moved.extend(
                left_behind.filter(|_| round != 3).map(|usual| (usual.to_owned(), own_classes.clone())),
            );
            let flag = format!("--column {role}={name}");
            match judged(&scratch, &moved, "") {
                Ok(found) => assert_eq!(found, expected, "{role} in {moved:?}"),
                Err(message) => {
                    assert!(
                        message.contains(&flag) || message.contains(&format!("--column {role}=NAME")),
                        "{role}: {message}"
                    );
                    assert_eq!(
                        judged(&scratch, &moved, &flag).as_ref(),
                        Ok(&expected),
                        "{flag} in {moved:?}"
                    );
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals >= 20, "{refusals}");
}
