use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{PIPELINE, stages};
use crate::support::{Scratch, assert_contains, project_file};

#[test]
fn a_mistake_is_named_before_any_work() {
    let scratch = Scratch::new();
    let cases: [(&str, &str, &[&str]); 15] = [
        ("min_segment", "min_segmnet", &["evaluations.e.min_segmnet", "`min_segment`"]),
        ("model = ", "modle = ", &["evaluations.e.modle", "`model`"]),
        ("layers", "layer", &["models.m.train.layer", "`layers`"]),
        ("images =", "imagse =", &["datasets.d.imagse", "`images`"]),
        ("[models.m]", "[model.m]", &["`model`", "`models`"]),
        ("\"head\"", "\"haed\"", &["models.m.train.layers", "`head`"]),
        ("size = 16", "size = \"big\"", &["models.m.size", "`big`"]),
        ("size = 16", "size = 16\ngird = {}", &["`grid`"]),
        ("model = \"m\"", "model = \"n\"", &["no model `n`"]),
        ("dataset = \"d\"", "dataset = \"x\"", &["no dataset `x`"]),
        ("min_segment = 2", "split = \"validation\"", &["fitted on this very split"]),
        ("min_segment = 2", "gates = [\"delta.auroc>=0\"]", &["needs a `baseline`"]),
        ("size = 16", "weights = \"m\"", &["must stand above"]),
        ("version = 1", "version = 2", &["reads version 1"]),
        ("\"images\"", "\"C:\\data\\images\"", &["line 6", "forward slashes"]),
    ];
    for (right, wrong, expected) in cases {
        scratch.write("pipeline.toml", PIPELINE.replacen(right, wrong, 1));
        assert_contains(&scratch.error(&["run"]), expected);
    }
    scratch.write("pipeline.toml", PIPELINE);
    assert_contains(&scratch.error(&["run", "--set", "evaluations.e.treshold=0.5"]), &["`threshold`"]);
    assert_contains(&scratch.error(&["run", "--set", "threshold"]), &["KEY=VALUE"]);
    assert!(!scratch.path(".endolake").exists());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let scratch = super::project();
    let windows = PIPELINE.replace('\n', "\r\n");
    let utf16 = [0xfeff].into_iter().chain(windows.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let expected = scratch.json(&["run", "--dry-run"])["steps"].as_array().unwrap().len();
    for bytes in [format!("\u{feff}{windows}").into_bytes(), PIPELINE.replace('\n', "\r").into_bytes(), utf16]
    {
        scratch.write("pipeline.toml", bytes);
        assert_eq!(stages(&scratch.json(&["run", "--dry-run"]), "pending").len(), expected);
    }
}

#[test]
fn a_mangled_or_oversized_file_never_panics() {
    let scratch = Scratch::new();
    let mut random = ChaCha8Rng::seed_from_u64(7);
    for _ in 0..60 {
        let mut bytes = PIPELINE.as_bytes().to_vec();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..bytes.len());
            let junk = b"[]{}=.,\"'\\\n-09e\0\xff";
            bytes.splice(at..at + random.random_range(0..2), [junk[random.random_range(0..junk.len())]]);
        }
        scratch.write("pipeline.toml", bytes);
        // No data is there, so even an unharmed file must end in an error.
        scratch.error(&["run", "--dry-run"]);
    }
    scratch.write("pipeline.toml", format!("a = {}", "[".repeat(100_000)));
    assert_contains(&scratch.error(&["run"]), &["recurs"]);
    scratch.write("pipeline.toml", "#".repeat(2 << 20));
    assert_contains(&scratch.error(&["run"]), &["1 MiB"]);
}

#[test]
fn init_and_the_shipped_pipelines_are_valid() {
    let scratch = Scratch::new();
    scratch.ok(&["init"]);
    assert_contains(&scratch.error(&["init"]), &["exists already"]);
    let uncommented = scratch
        .read("pipeline.toml")
        .lines()
        .map(|line| {
            let is_key = line
                .strip_prefix("# ")
                .and_then(|line| line.split_once(" = "))
                .is_some_and(|(key, _)| !key.contains(' '));
            format!("{}\n", if is_key { &line[2..] } else { line })
        })
        .collect::<String>();
    let mut files = vec![scratch.path("pipeline.toml"), scratch.write("uncommented.toml", uncommented)];
    for entry in std::fs::read_dir(project_file("pipelines")).unwrap().map(Result::unwrap) {
        files.push(scratch.write(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap()));
    }
    // What the globs of nightly.toml look for.
    scratch.write("releases/1/metadata.csv", "");
    scratch.write("models/v1.safetensors", "");
    for file in files {
        // The device is opened once the file has passed its checks, and before any data is read.
        let error = scratch.error(&["run", file.to_str().unwrap(), "--set", "compute.device=cuda:99"]);
        assert!(error.contains("cuda") && !error.contains("in the pipeline"), "{error}");
    }
}
