//! Every lake in `tests/fixtures` was stored by an earlier version, and must open whole.

use std::fs::File;

use flate2::read::GzDecoder;
use serde_json::json;

use crate::support::{Scratch, assert_close, assert_contains, column, project_file, words};

pub fn unpacked(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let archive = File::open(project_file(&format!("tests/fixtures/{name}.tar.gz"))).unwrap();
    tar::Archive::new(GzDecoder::new(archive)).unpack(scratch.path("")).unwrap();
    assert_eq!(scratch.json(&["verify"])["faults"], json!([]));
    scratch
}

#[test]
#[ignore = "needs ffmpeg"]
fn features_of_a_video_that_was_converted_another_way_open_but_are_never_reused() {
    let scratch = unpacked("lake-1-video");
    let routes = || scratch.sql("SELECT route, count(*) AS n FROM features GROUP BY 1");
    assert_eq!(routes(), json!([{"route": null, "n": 8}]));

    // The video has moved since, and features are known by content and not by place.
    scratch.ok(&words("ingest v.mp4 labels.csv --name d"));
    let infer = || scratch.ok(&words("infer --dataset d --model net --format json"));
    let first = infer();
    assert_eq!(first.json()[0]["inferred_frames"], 8);
    assert_eq!(routes(), json!([{"route": "tuned", "n": 8}]));
    assert_contains(&first.stderr, &["run `fit` again"]);

    scratch.ok(&words("fit --dataset d --model net --temperature"));
    assert!(!infer().stderr.contains("run `fit` again"));
}

fn assert_every_row_is_read(scratch: &Scratch) {
    for file in
        scratch.json(&["tables", "--files"]).as_array().unwrap().chunk_by(|a, b| a["table"] == b["table"])
    {
        let rows = scratch.sql(&format!("SELECT * FROM {}", file[0]["table"].as_str().unwrap()));
        let stored: u64 = file.iter().map(|file| file["rows"].as_u64().unwrap()).sum();
        assert_eq!(rows.as_array().unwrap().len() as u64, stored, "{}", file[0]["table"]);
    }
}

#[test]
fn a_lake_with_a_series_and_warnings_opens_whole() {
    assert_every_row_is_read(&unpacked("lake-1-series"));
}

#[test]
fn a_lake_of_format_one_opens_whole() {
    let scratch = unpacked("lake-1");
    assert_eq!(scratch.json(&["gc"])["files"], json!([]));
    assert_every_row_is_read(&scratch);
    // The file `flicker.csv` has a lesion of four frames whose alerts are 1 0 1 1.
    assert_close(
        &scratch.sql("SELECT tji FROM segments WHERE evaluation = 'flicker' AND is_lesion")[0]["tji"],
        2000.0 / 3.0,
        1e-9,
    );
    assert_eq!(scratch.json(&words("compare e flicker"))["shared_frames"], 8);
    scratch.ok(&["report", "e"]);
    assert_eq!(column(&scratch.json(&["log", "e"]), "kind")[0], "history");

    // Its segments have no attributes, and `recut` gives them.
    let splits = |table| scratch.sql(&format!("SELECT DISTINCT attributes['split'] AS split FROM {table}"));
    assert_eq!(
        [splits("segments"), splits("recut('e', 0.5, 2)")],
        [json!([{"split": null}]), json!([{"split": "test"}])]
    );

    // The stored model scores the same frames, read anew under other names, as it did then.
    scratch.ok(&words("ingest images --name again --stills"));
    let again = scratch.ok(&words("infer --dataset again --model m --format json"));
    assert_eq!(again.json()[0]["inferred_frames"], 24);
    assert_contains(&again.stderr, &["give `fit` again"]);
    let gaps = scratch.sql(
        "SELECT count(*) AS n, max(abs(a.p_lesion - b.p_lesion)) AS p, count(b.ood_score) AS with_ood
         FROM predictions a JOIN frames f USING (dataset, frame_key) JOIN predictions b ON b.frame_key = f.path
         WHERE a.dataset = 'd' AND b.dataset = 'again'",
    );
    assert_eq!(gaps[0]["n"], 24);
    let routes = scratch.sql("SELECT DISTINCT dataset, route FROM features ORDER BY 1");
    assert_eq!(routes, json!([{"dataset": "again", "route": "tuned"}, {"dataset": "d", "route": null}]));
    assert_close(&gaps[0]["p"], 0.0, 1e-3);
    assert_eq!(gaps[0]["with_ood"], 24);
    // The stored detector is `knn` with k = 1. Its definition holds of that release's scores, and of the new ones.
    let from_definition = scratch.sql(
        "WITH units AS (SELECT dataset, frame_key, array_normalize(features) AS unit FROM features),
         learnt AS (
             SELECT unit FROM units u JOIN frames f ON f.dataset = u.dataset AND f.frame_key = u.frame_key
             WHERE f.dataset = 'd' AND split = 'train' AND NOT array_has(labels, 'Pylorus')),
         nearest AS (
             SELECT dataset, frame_key, min(array_distance(units.unit, learnt.unit)) AS distance
             FROM units CROSS JOIN learnt GROUP BY 1, 2)
         SELECT count(ood_score) AS n, max(abs(ood_score - distance)) AS gap
         FROM predictions p JOIN nearest n ON n.dataset = p.dataset AND n.frame_key = p.frame_key",
    );
    assert_eq!(from_definition[0]["n"], 48);
    assert_close(&from_definition[0]["gap"], 0.0, 1e-6);

    // The images have moved since.
    scratch.ok(&words("ingest images --name d"));
    let fit = "fit --dataset d --model m --temperature --detector knn --detectors knn,energy --set knn.k=1";
    scratch.ok(&words(fit));
    // The stored fit does not say by which evaluation it chose its threshold, so it is made again, from pixels within one grey level.
    let fits =
        scratch.sql("SELECT count(*) AS n, max(temperature) - min(temperature) AS gap FROM fits_history");
    assert_eq!(fits[0]["n"], 2);
    assert_close(&fits[0]["gap"], 0.0, 1e-3);
}
