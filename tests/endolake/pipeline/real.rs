use serde_json::json;

use crate::support::{Scratch, assert_close, assert_contains, project_file, real_data};

#[test]
#[ignore = "needs real data and Hugging Face"]
fn the_bleeding_pipeline_learns_from_real_frames_and_scores_a_real_polyp() {
    let scratch = Scratch::new();
    let bleeding = format!("datasets.wcebleedgen.images={}", real_data("wcebleedgen"));
    let kvasir = format!("datasets.kvasir.images={}", real_data("kvasir-capsule/frames"));
    let run = scratch.json(&[
        "run",
        &project_file("pipelines/bleeding.toml"),
        "--set",
        &bleeding,
        "--set",
        &kvasir,
    ]);

    let metrics = &run["evaluations"]["bleeding"]["metrics"];
    assert_eq!(metrics["frames"], 487);
    assert!(metrics["auroc"].as_f64().unwrap() >= 0.98, "{metrics}");
    assert_contains(&run["evaluations"]["bleeding"]["warnings"].to_string(), &["near"]);
    let held_out =
        scratch.sql("SELECT count(*) AS n FROM frames WHERE split = 'validation' AND path LIKE 'train/%'");
    assert_eq!(scratch.sql("SELECT validation_frames AS n FROM fits"), held_out);

    assert_eq!(run["evaluations"]["kvasir"]["metrics"]["frames"], 59);
    let polyp = scratch.sql("SELECT * FROM segments WHERE evaluation = 'kvasir' AND summarised");
    let [polyp] = &polyp.as_array().unwrap()[..] else { panic!("{polyp}") };
    let place =
        ["video_id", "first_frame", "last_frame", "n_frames", "class"].map(|column| polyp[column].clone());
    assert_eq!(place, [json!("131368cc17e44240"), json!(28955), json!(28987), json!(33), json!("Polyp")]);

    let frames = scratch.sql(
        "SELECT p_lesion >= threshold AS alert FROM predictions JOIN fits USING (model) \
         WHERE dataset = 'kvasir' AND frame_number BETWEEN 28955 AND 28987 ORDER BY frame_number",
    );
    let alerts: Vec<bool> = frames.as_array().unwrap().iter().map(|frame| frame["alert"] == true).collect();
    let changes = alerts.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let longest = alerts.split(|alert| !alert).map(<[bool]>::len).max().unwrap();
    assert_close(&polyp["tji"], 1000.0 * changes as f64 / 32.0, 1e-9);
    assert_close(&polyp["tdp"], longest as f64 / 33.0, 1e-9);
    assert_eq!(polyp["fdl"], json!(alerts.iter().position(|alert| *alert).map(|frames| frames as f64)));
}
