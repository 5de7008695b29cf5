//! Tests of whole evaluations, and the frames that unit tests share.

mod in_parts;
mod random;
mod twins;

use endolake_frames::{ABSENT, Dictionary, Scored, kind};
use endolake_lake::{Artifact, Lake, Recipe};
use tempfile::TempDir;

use crate::{Abstain, Parts, Settings, Summary, TABLES, evaluate_and_store, load};

/// One video, from each frame's truth as `0` or `1` and its probability in tenths.
pub fn video(truths: &str, tenths: &str) -> Scored {
    let digits = |text: &str| text.chars().filter_map(|digit| digit.to_digit(10)).collect::<Vec<_>>();
    let codes = digits(truths);
    Scored {
        video: Dictionary::repeated("v".into(), codes.len()),
        frame_number: (0..codes.len() as i64).collect(),
        patient: Dictionary::absent(codes.len()),
        p_lesion: digits(tenths).into_iter().map(|tenths| f64::from(tenths) / 10.0).collect(),
        labels: Dictionary::new(&[vec!["normal".into()], vec!["lesion".into()]], codes),
        ..Scored::default()
    }
}

pub fn parts_of(scored: Scored) -> Parts {
    Parts::of(scored, Default::default()).unwrap()
}

/// A new lake with one evaluation, named `e`.
fn stored(parts: &Parts, settings: &Settings) -> (TempDir, Lake, Artifact) {
    let folder = tempfile::tempdir().unwrap();
    let lake = Lake::create(folder.path().to_str().unwrap(), &TABLES).unwrap();
    let store = |draft: &mut _| evaluate_and_store(parts, settings, draft);
    let artifact = lake.build(Recipe::new(kind::EVALUATION, "test"), store).unwrap().artifact;
    lake.set_name("e", &artifact).unwrap();
    (folder, lake, artifact)
}

#[test]
fn frames_with_no_labels_give_alert_events_and_load_back_unchanged() {
    let mut scored = video("00000", "19919");
    scored.labels = Dictionary::absent(5);
    scored.is_ood = Some(vec![false, false, false, false, true]);
    scored.lesion_logit = Some(vec![-2.0, 2.0, f64::INFINITY, -2.0, 2.0]);
    let light = Dictionary::new(&["dim".to_owned()], vec![ABSENT, 0, ABSENT, 0, ABSENT]);
    scored.attributes = vec![("light".to_owned(), light)];
    let settings = Settings { abstain: Some(Abstain::Suppress), ..Settings::default() };
    let (_folder, lake, artifact) = stored(&parts_of(scored.clone()), &settings);

    let tables: Vec<_> = artifact.files.iter().map(|file| (file.name.as_str(), file.rows.unwrap())).collect();
    assert_eq!(
        tables,
        [("evaluated_frames", 5), ("alert_events", 1), ("video_counts", 1), ("review_queue", 1)]
    );
    let summary: Summary = artifact.details().unwrap();
    assert_eq!((summary.metrics.len(), summary.counts.alerts), (0, 2));
    let (parts, used) = load(&lake, &artifact).unwrap();
    assert_eq!(
        (parts.visit(|scored| Ok(scored.clone())).unwrap(), used),
        (vec![scored], settings.as_used().unwrap())
    );
}
