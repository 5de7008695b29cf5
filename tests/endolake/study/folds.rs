//! Cross-validation in a pipeline.

use endolake_nn::Weights;
use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, assert_contains, column, project_file, real_data, words};

/// Nine patients with two videos each, of four normal frames and four that are redder. `block` has three values.
fn data(split: &str, more: &str) -> Scratch {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(0));
    let mut metadata = "video_id,frame_number,label,patient_id,block\n".to_owned();
    for (video, frame) in (0..18).cartesian_product(0..8) {
        let (class, red) = if frame < 4 { ("Normal", 0) } else { ("Polyp", 60) };
        let noise: Vec<u8> = (0..256).map(|_| random.random_range(0..190)).collect();
        scratch.write_png(&format!("frames/v{video}_{frame}.png"), 16, |x, y| {
            [red + noise[16 * x + y], noise[16 * y + x], 0]
        });
        metadata += &format!("v{video},{frame},{class},p{},{}\n", video / 2, ["a", "b", "c"][video / 2 % 3]);
    }
    scratch.write("metadata.csv", metadata);
    scratch.write("start.safetensors", Weights::random(18, 2, 0).unwrap().to_safetensors().unwrap());
    scratch.write("pipeline.toml", format!(
        "version = 1\n[datasets.d]\nimages = \"frames\"\nmetadata = \"metadata.csv\"\nattribute = [\"block\"]\nsplit = {{ {split} }}\n\
         [models.m]\nweights = \"start.safetensors\"\nsize = 16\ndataset = \"d\"\ntrain = {{ layers = \"head\" }}\n\
         fit = {{ detector = \"none\" }}\n{more}\n[evaluations.e]\nmodel = \"m\"\n"
    ));
    scratch
}

fn count(scratch: &Scratch, query: &str) -> Value {
    scratch.sql(&format!("SELECT count(*) AS n FROM ({query})"))[0]["n"].clone()
}

#[test]
fn each_patient_is_judged_once_by_a_model_and_a_rule_that_never_met_them() {
    for split in ["folds = 3", "folds = \"block\""] {
        let scratch = data(split, "");
        scratch.ok(&words("run --dry-run"));
        let result = scratch.json(&["run"])["evaluations"]["e"].clone();
        assert_eq!([&result["counts"]["frames"], &result["metrics"]["patients"]], [144, 9]);
        assert!(
            column(&result["checks"], "level").iter().all(|level| level == "note"),
            "{}",
            result["checks"]
        );
        assert_eq!(
            count(
                &scratch,
                "SELECT dataset, patient_id FROM frames GROUP BY 1, 2 HAVING count(DISTINCT split) > 1"
            ),
            0
        );
        let tests = scratch
            .sql("SELECT count(DISTINCT patient_id) AS n FROM frames WHERE split = 'test' GROUP BY dataset");
        assert_eq!(column(&tests, "n"), [3, 3, 3]);
        let own = "SELECT 1 FROM evaluated_frames AS e
                   JOIN frames AS f ON f.frame_key = e.frame_key AND f.dataset = 'd,fold=' || e.attributes['fold'] AND f.split = 'test'
                   JOIN fits AS t ON t.model = 'm,fold=' || e.attributes['fold'] WHERE e.alert = (e.p_lesion >= t.threshold)";
        assert_eq!(count(&scratch, own), 144);
        assert_eq!(count(&scratch, "SELECT DISTINCT threshold FROM fits"), 3);
        // The rules of the folds are stored, so the frames give the same alerts again.
        let again = scratch.json(&words("compare e e"));
        let fp = again["metrics"].as_array().unwrap().iter().find(|row| row["metric"] == "fp").unwrap();
        assert_close(&fp["candidate"], result["metrics"]["fp"].as_f64().unwrap(), 0.0);
    }
}

#[test]
fn seeds_give_a_mean_and_on_other_data_each_fold_is_a_repeat() {
    let other = "grid = { train.seed = [1, 2] }\n[datasets.other]\nimages = \"other\"\nsplit = { all = \"test\" }\n\
                 [evaluations.outside]\nmodel = \"m\"\ndataset = \"other\"";
    let scratch = data("folds = 2, validation = 0.3", other);
    for (class, number) in ["Normal", "Polyp"].into_iter().cartesian_product(0..3) {
        scratch.write_png(&format!("other/{class}/{}.png", ["x", "y", "z"][number]), 16, |x, y| {
            [class.len() as u8 * 30, (x * y) as u8, 90 * number as u8]
        });
    }
    let run = scratch.json(&["run"]);
    let repeats = |name: &str| json!(column(&run["evaluations"][name]["repeats"], "name"));
    assert_eq!(repeats("e"), json!(["e,seed=1", "e,seed=2"]));
    assert_eq!(repeats("outside").as_array().unwrap().len(), 4);
    assert_eq!(run["evaluations"]["e"]["metrics"]["frames"], 144);
    let screen = scratch.ok(&["run"]).stdout;
    assert!(screen.trim_start().starts_with("Over the repeats"), "{screen}");
}

#[test]
fn folds_that_cannot_be_made_are_refused() {
    let scratch = data("folds = 3", "");
    for (change, refusal) in [
        ("datasets.d.split.folds=10", "10 folds need as many patients, videos or stills, and there are 9"),
        ("datasets.d.split.folds=1", "2 to 100"),
        ("datasets.d.split.folds=blocks", "Did you mean `block`"),
        ("datasets.d.split.test=0.2", "the test split in turn"),
        ("evaluations.e.split=train", "judged whole"),
    ] {
        assert_contains(&scratch.error(&["run", "--set", change]), &[refusal]);
    }
}

#[test]
#[ignore = "needs real data and a download"]
fn five_folds_by_three_seeds_on_crohnipi_run_the_backbone_once() {
    let scratch = Scratch::new();
    let pipeline = std::fs::read_to_string(project_file("pipelines/crohnipi.toml")).unwrap();
    scratch.write("pipeline.toml", pipeline.replace("../data/crohnipi", &real_data("crohnipi")));
    // One backbone, on small pictures.
    let changes = "--set models.head.grid.weights=[\"timm/resnet18.a1_in1k\"] --set models.head.size=64 --set models.head.train.epochs=2";
    let run = scratch.ok(&words(&format!("run {changes}")));
    assert_eq!(run.stderr.matches("inferring ").count(), 1, "{}", run.stderr);
    assert_eq!(run.stdout.matches("evaluation").count(), 1, "{}", run.stdout);
    let mean = scratch.sql("SELECT metric, value, sd FROM metrics WHERE sd IS NOT NULL AND group_by IS NULL AND metric IN ('auroc', 'frames') ORDER BY 1");
    assert!(mean[0]["value"].as_f64() > Some(0.85) && mean[0]["sd"].as_f64() > Some(0.0), "{mean}");
    assert_eq!(mean[1]["value"], 3484.0);
    assert_eq!(count(&scratch, "SELECT 1 FROM models"), 15);
}
