//! Picture quality, clusters and similar frames, in tables and on the page.

use serde_json::{Value, json};

use super::trained;
use crate::report::view::View;
use crate::report::{browse_with, embedded_data};
use crate::support::{Scratch, assert_close, assert_contains, column, words};

#[test]
fn quality_is_stored_with_every_frame_and_groups_the_metrics() {
    let scratch = trained();
    // Flat greys, and one board of black and white, whose Laplacian is 4 × 255.
    for (name, level) in [("Normal/dark", 25), ("Normal/dim", 26), ("Normal/grey", 102), ("Polyp/white", 255)]
    {
        scratch.write_png(&format!("greys/{name}.png"), 16, |_, _| [level; 3]);
    }
    scratch.write_png("greys/Polyp/board.png", 16, |x, y| [255 * ((x + y) % 2) as u8; 3]);
    scratch.ok(&words("ingest greys --name greys --split-all test"));
    scratch.ok(&words("infer --dataset greys --model m"));
    let found = scratch.json(&words(
        "eval --dataset greys --model m --name e --by brightness --by glare:0.7 --by sharpness/1000",
    ));
    let groups = found["groups"].as_array().unwrap().iter();
    let sizes = groups.map(|group| {
        format!("{} {}: {}", group["group_by"], group["group_value"], group["metrics"]["frames"])
            .replace('"', "")
    });
    assert_eq!(
        Vec::from_iter(sizes),
        [
            "brightness <0.2: 2",
            "brightness 0.4 to <0.5: 1",
            "brightness 0.5 to <0.6: 1",
            "brightness 0.6+: 1",
            "glare:0.7 <0.7: 4",
            "glare:0.7 0.7+: 1",
            "sharpness/1000 0 to <1000: 4",
            "sharpness/1000 1000 to <2000: 1"
        ]
    );
    for table in ["features", "predictions", "evaluated_frames"] {
        let board = scratch
            .sql(&format!("SELECT brightness, sharpness, glare FROM {table} WHERE frame_key LIKE '%board%'"));
        assert_eq!(board, json!([{"brightness": 0.5, "sharpness": 1020.0, "glare": 0.5}]), "{table}");
    }
    let bins = scratch
        .sql("SELECT lesion_frames, normal_frames FROM quality_bins WHERE measure = 'glare' ORDER BY bin");
    assert_eq!(
        bins,
        json!([{"lesion_frames": 0, "normal_frames": 3}, {"lesion_frames": 2, "normal_frames": 0}])
    );

    // A file of another model's scores has no pictures, and takes the groups of the side that has.
    scratch.ok(&[
        "export",
        "SELECT frame_key AS path, labels[1] AS label, 0.9 AS score FROM evaluated_frames",
        "-o",
        "p.csv",
    ]);
    scratch.ok(&words("eval p.csv --name file"));
    let compared = scratch.json(&words("compare e file --by brightness"));
    assert_eq!(column(&compared["groups"], "group_value"), ["<0.2", "0.4 to <0.5", "0.5 to <0.6", "0.6+"]);
}

#[test]
fn each_frame_keeps_its_own_descriptors_in_any_parts() {
    let mut scratch = trained();
    let query = "SELECT e.frame_key, e.brightness = p.brightness AS is_own, is_lesion, feature_cluster, similar_lesion_share \
                 FROM evaluated_frames e JOIN predictions p USING (frame_key) ORDER BY 1";
    scratch.ok(&words("eval --dataset d --model m"));
    let whole = scratch.sql(query);
    assert_eq!(column(&whole, "is_own"), [true; 240]);
    // Red frames are alike, and unlike the others.
    let mixed = "SELECT feature_cluster FROM evaluated_frames GROUP BY 1 HAVING count(DISTINCT is_lesion) > 1 OR feature_cluster IS NULL";
    assert_eq!(scratch.sql(mixed), json!([]));
    scratch.set_variable("ENDOLAKE_PART_FRAMES", "50");
    scratch.ok(&words("eval --dataset d --model m --seed 1"));
    assert_eq!(scratch.sql(query), whole);
}

fn nearest_by_sql(scratch: &Scratch, key: &str, count: usize) -> Value {
    scratch.sql(&format!(
        "SELECT b.frame_key, labels, 1 - cosine_distance(a.features, b.features) AS similarity FROM features a, features b \
         JOIN frames f ON f.dataset = b.dataset AND f.frame_key = b.frame_key WHERE a.frame_key = '{key}' AND f.split = 'train' \
         ORDER BY 3 DESC LIMIT {count}"
    ))
}

#[test]
fn similar_frames_are_the_nearest_training_frames_in_any_dataset() {
    let scratch = trained();
    scratch.write_png("other/Polyp/odd.png", 16, |x, y| [210 + x as u8, 70, 80 + y as u8]);
    scratch.write_png("other/Normal/plain.png", 16, |_, _| [120, 70, 50]);
    scratch.ok(&words("ingest other --name other --split-all test"));
    scratch.ok(&words("infer --dataset other --model m"));
    for (dataset, key) in [("d", "v7_31"), ("other", "Polyp/odd.png")] {
        scratch.ok(&words(&format!("eval --dataset {dataset} --model m --name e")));
        let (found, expected) = (
            scratch.sql(&format!("SELECT * FROM similar_frames('e', '{key}', 4)")),
            nearest_by_sql(&scratch, key, 4),
        );
        assert_eq!(column(&found, "frame_key"), column(&expected, "frame_key"));
        assert_eq!(column(&found, "labels"), vec![json!(["Polyp"]); 4]);
        assert_close(&found[3]["similarity"], expected[3]["similarity"].as_f64().unwrap(), 1e-5);
    }
    let with_parameter =
        ["sql", "SELECT count(*) AS n FROM similar_frames('e', $key)", "--param", "key=Normal/plain.png"];
    assert_eq!(scratch.json(&with_parameter), json!([{"n": 10}]));

    scratch.ok(&words("eval --dataset d --model m --split train --name own"));
    let keys = column(&scratch.sql("SELECT * FROM similar_frames('own', 'v1_31', 3)"), "frame_key");
    assert!(keys.len() == 3 && !keys.contains(&json!("v1_31")), "{keys:?}");

    scratch.write("p.csv", "video,frame,label,score\nv,1,0,0.1\nv,2,1,0.9\n");
    scratch.ok(&words("eval p.csv --name file"));
    for (arguments, refusal) in [
        ("'e', 'v7'", "no frame `v7`"),
        ("'file', 'v_1'", "predictions file"),
        ("'e', 'v7', 0", "as in similar_frames("),
    ] {
        assert_contains(
            &scratch.error(&["sql", &format!("SELECT * FROM similar_frames({arguments})")]),
            &[refusal],
        );
    }
}

/// The evaluation `stress`, in which one polyp of `v6` is labelled normal.
fn with_a_wrong_label() -> Scratch {
    let scratch = trained();
    scratch.write("fixes.csv", "video_id,start_frame,end_frame,label\nv6,34,35,Normal\n");
    scratch.ok(&words("ingest images labels.csv --name d --corrections fixes.csv"));
    scratch.ok(&words("stress --dataset d --model m --corruption low_light --report report.html"));
    scratch
}

#[test]
fn the_report_holds_a_picture_for_each_stress_and_each_suspect() {
    let scratch = with_a_wrong_label();
    let why = &embedded_data(&scratch.read("report.html"))["why"];
    assert_eq!(why["stress"]["images"].as_array().unwrap().len(), 4);
    assert_eq!(column(&why["suspects"]["frames"], "key"), ["v6_34"]);
    let similar = &why["suspects"]["similar"][0];
    assert_eq!(column(similar, "key"), column(&nearest_by_sql(&scratch, "v6_34", 4), "frame_key"));
    assert!(
        column(similar, "image").iter().chain([&why["suspects"]["frames"][0]["image"]]).all(Value::is_string)
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_reader_sees_the_stresses_and_goes_from_a_failure_to_its_training_frames() {
    let scratch = with_a_wrong_label();
    let view = View::start(&scratch, "");
    for page in ["report.html".to_owned(), view.address("/report?evaluation=stress")] {
        let seen = browse_with(&scratch, "causes", &page);
        let expected = [
            "Synthetic corruptions",
            "25% of the light",
            "worse",
            "Picture quality",
            "Suspect labels: 1",
            "v6, 34–35",
        ];
        assert_contains(seen["text"].as_str().unwrap(), &expected);
        let greys: Vec<f64> = serde_json::from_value(seen["greys"].clone()).unwrap();
        for (grey, light) in greys.iter().zip([1.0, 0.6, 0.4, 0.25]) {
            assert!((grey / greys[0] - light).abs() < 0.08, "{greys:?}");
        }
        let nearest = column(&nearest_by_sql(&scratch, "v6_34", 6), "frame_key");
        assert_eq!(seen["similar"], if page.starts_with("http") { json!(nearest) } else { Value::Null });
    }
}
