use serde_json::json;

use super::{FRAMES, VIDEOS, project, stages, videos_inferred, write_frame};
use crate::support::{assert_contains, finish};

const ALL: [&str; 6] = ["ingest", "audit", "train", "fit", "infer", "evaluate"];

#[test]
fn a_run_computes_only_what_a_change_touches() {
    let scratch = project();
    assert_eq!(stages(&scratch.json(&["run", "--dry-run"]), "pending"), ALL);
    assert!(!scratch.path(".endolake").exists());

    let first = scratch.json(&["run"]);
    assert_eq!(stages(&first, "computed"), ALL);
    assert_eq!(first["evaluations"]["e"]["metrics"]["frames"], FRAMES);
    assert_eq!(first["evaluations"]["e"]["metrics"]["auroc"], 1.0);
    assert_eq!(videos_inferred(&scratch), VIDEOS);

    let second = scratch.json(&["run"]);
    assert_eq!(stages(&second, "reused"), ALL);
    assert_eq!(second["evaluations"], first["evaluations"]);

    let threshold = ["run", "--set", "evaluations.e.threshold=0"];
    assert_eq!(stages(&scratch.json(&[&threshold[..], &["--dry-run"]].concat()), "pending"), ["evaluate"]);
    let everything_alerts = scratch.json(&threshold);
    assert_eq!(stages(&everything_alerts, "computed"), ["evaluate"]);
    assert_eq!(everything_alerts["evaluations"]["e"]["metrics"]["fp"], FRAMES / 2);
    assert_eq!(
        stages(&scratch.json(&["run", "--set", "models.m.fit.threshold=f1"]), "computed"),
        ["fit", "evaluate"]
    );

    // A new training label makes a new head, on the features that are stored.
    scratch.write("labels.csv", scratch.read("labels.csv").replace("v0_0.png,Normal", "v0_0.png,Polyp"));
    assert_eq!(stages(&scratch.json(&["run"]), "computed"), ALL);
    assert_eq!(videos_inferred(&scratch), VIDEOS);

    write_frame(&scratch, 3, 5, 200);
    assert_eq!(stages(&scratch.json(&["run"]), "reused"), ["train", "fit"]);
    assert_eq!(videos_inferred(&scratch), VIDEOS + 1);
    let changed = scratch.sql(
        "SELECT frame_key FROM features_history GROUP BY frame_key HAVING count(DISTINCT array_to_string(features, ',')) > 1",
    );
    assert_eq!(changed, json!([{"frame_key": "v3_5"}]));

    // The same bytes with a new modification time are no change.
    write_frame(&scratch, 3, 5, 200);
    assert_eq!(stages(&scratch.json(&["run"]), "reused"), ALL);
    assert_eq!(scratch.sql("SELECT count(DISTINCT run) AS runs FROM runs"), json!([{"runs": 7}]));
}

#[test]
fn the_points_of_a_grid_share_their_features() {
    let scratch = project();
    let run = scratch.json(&["run", "--set", "models.m.grid.train.l2=[0.5, 2.0]"]);
    let names: Vec<_> = run["evaluations"].as_object().unwrap().keys().collect();
    assert_eq!(names, ["e,l2=0.5", "e,l2=2.0"]);
    assert_eq!(
        scratch.sql("SELECT count(DISTINCT artifact) AS n FROM runs WHERE stage = 'train'"),
        json!([{"n": 2}])
    );
    assert_eq!(videos_inferred(&scratch), VIDEOS);
}

#[test]
fn gates_decide_the_exit_status_and_leakage_needs_leave() {
    let scratch = project();
    scratch.ok(&["run", "--set", "evaluations.e.gates=['auroc>=0.9']"]);
    let failed = scratch.run(&["run", "--set", "evaluations.e.gates=['tp>=5']"]).expect_code(1);
    assert_contains(&failed.stdout, &["tp>=5"]);

    let loose = "[evaluations.loose]\nmodel = 'm'\nthreshold = 0\nbaseline = 'e'\ngates = ['delta.fp<=0']\n";
    scratch.write("two.toml", scratch.read("pipeline.toml") + loose);
    let run = scratch.run(&["run", "two.toml", "--format", "json"]).expect_code(1).json();
    assert_eq!(
        (&run["evaluations"]["e"]["passed"], &run["evaluations"]["loose"]["passed"]),
        (&json!(null), &json!(false))
    );

    scratch.write(
        "labels.csv",
        scratch.read("labels.csv").replace("v3_0.png,Normal,test", "v3_0.png,Normal,train"),
    );
    assert_contains(&scratch.run(&["run"]).expect_code(1).stderr, &["`v3`", "allow_leakage"]);
    let allowed = scratch.json(&["run", "--set", "datasets.d.allow_leakage=true"]);
    assert_contains(&allowed["evaluations"]["e"]["warnings"].to_string(), &["v3"]);
    assert_contains(&scratch.sql("SELECT caveats FROM models").to_string(), &["v3"]);
}

#[test]
fn two_runs_at_once_both_end_well() {
    let scratch = project();
    let run = || finish(&mut scratch.command(&["run", "--format", "json"])).expect_code(0).json();
    let (a, b) = std::thread::scope(|scope| {
        let other = scope.spawn(run);
        (run(), other.join().unwrap())
    });
    assert_eq!(a["evaluations"], b["evaluations"]);
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM predictions_history"), json!([{"n": VIDEOS * FRAMES}]));
}

#[test]
fn an_unlabelled_video_gets_alert_events() {
    let scratch = project();
    let rows: String = (0..FRAMES).map(|frame| format!("v3_{frame}.png\n")).collect();
    scratch.write("new.csv", format!("filename\n{rows}"));
    for frame in 0..FRAMES {
        scratch.write(
            &format!("new/v3_{frame}.png"),
            std::fs::read(scratch.path(&format!("images/v3_{frame}.png"))).unwrap(),
        );
    }
    let more = "[datasets.new]\nmetadata = 'new.csv'\nimages = 'new'\n[evaluations.new]\nmodel = 'm'\ndataset = 'new'\nthreshold = 0.5\n";
    scratch.write("pipeline.toml", scratch.read("pipeline.toml") + more);
    scratch.ok(&["run"]);
    let events =
        scratch.sql("SELECT video_id, first_frame, last_frame FROM alert_events WHERE evaluation = 'new'");
    assert_eq!(events, json!([{"video_id": "v3", "first_frame": 4, "last_frame": 7}]));
}

#[test]
fn every_result_tells_of_frames_that_were_met_before_or_left_out() {
    let scratch = project();
    // The same files under another name, with one more that has no image, and a model that only copies `m`.
    scratch.write("all.csv", scratch.read("labels.csv") + "v3_99.png,Polyp,test\n");
    scratch.write("partial.csv", "video,frame,label\nv3,0,Normal\nv3,7,Polyp\nv9,0,Polyp\n");
    let more = "[datasets.again]\nmetadata = 'all.csv'\nimages = 'images'\non_bad_frame = 'skip'\n\
                [datasets.partial]\nmetadata = 'partial.csv'\nimages = 'images'\n\
                [evaluations.partial]\nmodel = 'm'\ndataset = 'partial'\nsplit = 'all'\n\
                [models.copy]\nweights = 'm'\n\
                [evaluations.copy]\nmodel = 'copy'\ndataset = 'again'\nsplit = 'all'\n\
                [evaluations.fitted]\nmodel = 'm'\ndataset = 'again'\nsplit = 'validation'\n";
    scratch.write("pipeline.toml", scratch.read("pipeline.toml") + more);
    let run = scratch.json(&["run"]);
    let warnings = |name: &str| run["evaluations"][name]["warnings"].to_string();
    assert_contains(&warnings("copy"), &["trained on 16 labelled frames", "skipped 1 file"]);
    assert_contains(&warnings("partial"), &["no score for 1 labelled video", "`v9`"]);
    assert_contains(&warnings("fitted"), &["fitted on 8 labelled frames"]);
    assert!(!warnings("e").contains("of those judged"), "{}", warnings("e"));
    assert_contains(
        &scratch.ok(&["compare", "e", "copy", "--format", "markdown"]).stdout,
        &["trained on 16"],
    );
    assert_contains(
        &scratch.json(&["compare", "copy", "e"])["warnings"].to_string(),
        &["in the baseline, leakage"],
    );
}

#[test]
fn slips_are_caught_before_training_and_no_file_is_lost() {
    let scratch = project();
    assert_contains(&scratch.error(&["run", "--set", "evaluations.e.split=tset"]), &["`test`"]);
    assert_contains(
        &scratch.error(&["run", "--set", "evaluations.e.baseline=typo"]),
        &["no evaluation named `typo`"],
    );
    assert_contains(&scratch.error(&["run", "--set", "evaluations.e.report=labels.csv"]), &["not replaced"]);
    assert!(!scratch.path(".endolake/data/model").exists());

    scratch.ok(&[
        "run",
        "--set",
        "evaluations.e.report=r.html",
        "--set",
        "evaluations.e.grid.threshold=[0.3, 0.6]",
    ]);
    assert!(["0.3", "0.6"].iter().all(|point| scratch.path(&format!("r-e,threshold={point}.html")).exists()));
    assert_contains(&scratch.error(&["report", "e,threshold=0.3", "-o", "labels.csv"]), &["not replaced"]);
}

#[test]
fn a_fitted_alert_rule_is_frozen_with_the_model() {
    let scratch = project();
    let fit = "fit = { rule = 'lesion_sensitivity>=1' }";
    scratch.write(
        "pipeline.toml",
        scratch.read("pipeline.toml").replace("fit = { threshold = \"youden\" }", fit),
    );
    let run = scratch.json(&["run"]);
    let fitted = &scratch.sql("SELECT * FROM fits")[0];
    assert_eq!(fitted["goal"], "lesion_sensitivity>=1");
    for part in ["threshold", "off_threshold", "window", "min_run"] {
        assert!(fitted[part].is_number(), "{fitted}");
        assert_eq!(run["evaluations"]["e"]["settings"][part], fitted[part]);
    }
}
