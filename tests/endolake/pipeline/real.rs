use std::fs;

use serde_json::{Value, json};

use crate::support::{Finished, Scratch, assert_close, assert_contains, column, project_file, real_data};

fn run_bleeding(scratch: &Scratch, pipeline: &str, route: &str) -> Finished {
    let bleeding = format!("datasets.wcebleedgen.images={}", real_data("wcebleedgen"));
    let kvasir = format!("datasets.kvasir.images={}", real_data("kvasir-capsule/frames"));
    let route = format!("compute.route={route}");
    // Of the findings that the pipeline lists, these frames have one.
    let settings = [&bleeding, &kvasir, &route, "datasets.kvasir.lesion=['Polyp']"];
    let settings = settings.into_iter().flat_map(|setting| ["--set", setting]);
    scratch.run(&["run", pipeline, "--format", "json"].into_iter().chain(settings).collect::<Vec<_>>())
}

/// Runs the bleeding pipeline, and its model on the real clip. Returns the pipeline's result.
fn run_frames_and_clip(scratch: &Scratch, route: &str) -> Value {
    let run = run_bleeding(scratch, &project_file("pipelines/bleeding.toml"), route).expect_code(0).json();
    scratch.ok(&["ingest", &real_data("kvasir-capsule-extra/video_1192.mp4"), "--name", "clip"]);
    let inferred = scratch.json(&["infer", "--dataset", "clip", "--model", "bleeding", "--route", route]);
    assert_eq!(inferred[0]["inferred_frames"], 32);
    assert_eq!(scratch.sql("SELECT DISTINCT route FROM features"), json!([{"route": route}]));
    run
}

fn the_plain_route_gives_the_same_features(tuned: &Scratch) {
    let plain = Scratch::new();
    run_frames_and_clip(&plain, "plain");
    let [expected, actual] = [tuned, &plain].map(|scratch| {
        let rows = scratch.sql("SELECT features FROM features ORDER BY dataset, frame_key");
        serde_json::from_value::<Vec<Vec<f32>>>(column(&rows, "features").into()).unwrap().concat()
    });
    assert_eq!([expected.len(), actual.len()], [(2439 + 59 + 32) * 512; 2]);
    assert!(actual.iter().zip(&expected).all(|(actual, expected)| (actual - expected).abs() <= 1e-3));
}

#[test]
#[ignore = "needs real data, ffmpeg and Hugging Face"]
fn the_bleeding_pipeline_learns_from_real_frames_scores_a_real_polyp_and_notices_drift() {
    let scratch = Scratch::new();
    let run = run_frames_and_clip(&scratch, "tuned");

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

    // These share this lake, to spare inferring 2,439 frames again.
    the_plain_route_gives_the_same_features(&scratch);
    foreign_images_trip_the_drift_gate(&scratch);
}

/// The polyp's first run of frames is the reference. Its second has no labels, and comes alone and with ten of CIFAR-10.
fn foreign_images_trip_the_drift_gate(scratch: &Scratch) {
    let name = |frame| format!("131368cc17e44240_{frame}.jpg");
    let runs = [("reference", 28955..=28987), ("alone", 28994..=29015), ("spliced", 28994..=29015)];
    let mut pipeline = fs::read_to_string(project_file("pipelines/bleeding.toml")).unwrap();
    for (folder, frames) in runs {
        for name in frames.map(name) {
            let image = fs::read(real_data(&format!("kvasir-capsule/frames/Polyp/{name}"))).unwrap();
            scratch.write(&format!("{folder}/{name}"), image);
        }
        pipeline += &format!("[datasets.{folder}]\nimages = '{folder}'\n");
        pipeline += &format!("[evaluations.{folder}]\nmodel = 'bleeding'\ndataset = '{folder}'\n");
        if folder != "reference" {
            pipeline += "baseline = 'reference'\ngates = ['drift.ood_share_worst<=0.2']\n";
        }
    }
    for (class, frame) in fs::read_dir(real_data("cifar10")).unwrap().zip(29000..) {
        let image = fs::read(class.unwrap().path().join("0000.jpg")).unwrap();
        scratch.write(&format!("spliced/{}", name(frame)), image);
    }
    scratch.write("drift.toml", pipeline);
    let run = run_bleeding(scratch, "drift.toml", "tuned").expect_code(1).json();
    let passed = ["alone", "spliced"].map(|name| &run["evaluations"][name]["gates"][0]["passed"]);
    assert_eq!(passed, [true, false], "{run}");
}

#[test]
#[ignore = "needs real data and Hugging Face"]
fn a_head_on_dinov2_passes_its_gates_and_vim_flags_foreign_images() {
    let scratch = Scratch::new();
    let images = format!("datasets.wcebleedgen.images={}", real_data("wcebleedgen"));
    let run = scratch.json(&["run", &project_file("pipelines/bleeding-dinov2.toml"), "--set", &images]);
    assert_eq!(run["evaluations"]["dinov2"]["metrics"]["frames"], 487);
    assert_eq!(scratch.sql("SELECT detector FROM fits"), json!([{"detector": "vim"}]));

    for (index, class) in fs::read_dir(real_data("cifar10")).unwrap().enumerate() {
        scratch.write(
            &format!("foreign/{index}.jpg"),
            fs::read(class.unwrap().path().join("0000.jpg")).unwrap(),
        );
    }
    scratch.ok(&["ingest", "foreign", "--name", "foreign", "--stills"]);
    scratch.ok(&["infer", "--dataset", "foreign", "--model", "dinov2"]);
    let flagged = scratch.sql("SELECT count(*) AS n FROM predictions WHERE dataset = 'foreign' AND is_ood");
    assert_eq!(flagged, json!([{"n": 10}]));
}
