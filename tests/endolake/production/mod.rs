//! Buckets, clusters, crashes, upkeep and scheduled runs, on a few tiny synthetic videos.

mod bucket;
mod cluster;
mod cluster_key;
mod crashes;
mod deploy;
mod faults;
pub mod proxy;
mod releases;
mod s3_errors;
mod s3_settings;
pub mod servers;
mod stored_lake;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use endolake_nn::Weights;
use serde_json::Value;

pub use self::stored_lake::unpacked;
use crate::pipeline;
use crate::support::{Scratch, column};

const PIPELINE: &str = r#"
version = 1

[datasets.d]
metadata = "labels.csv"
images = "images"

[models.net]
weights = "net.safetensors"
size = 16

[models.m]
weights = "net"
dataset = "d"
train = { layers = "head" }
fit = { threshold = "youden", detector = "knn", detectors = ["knn"], set = { knn.k = 1 } }

[evaluations.e]
model = "m"
min_segment = 2
"#;

pub fn project() -> Scratch {
    static WEIGHTS: LazyLock<Vec<u8>> =
        LazyLock::new(|| Weights::random(18, 2, 1).unwrap().to_safetensors().unwrap());
    let scratch = pipeline::project();
    scratch.write("net.safetensors", &*WEIGHTS);
    scratch.write("pipeline.toml", PIPELINE);
    scratch
}

type Tables = BTreeMap<String, Vec<Value>>;

/// Every table that has rows, apart from what says when and where the run was.
fn tables(scratch: &Scratch, options: &[&str]) -> Tables {
    let mut names = column(&scratch.json(&["tables", "--files"]), "table");
    names.dedup();
    let names = names
        .iter()
        .map(|name| name.as_str().unwrap())
        .filter(|name| !["runs", "source_files", "verdicts"].contains(name));
    let rows = |name: &str| {
        let query = format!("SELECT * {} FROM {name}", if name == "frames" { "EXCEPT (source)" } else { "" });
        let mut rows = scratch.json(&[&["sql", &query], options].concat()).as_array().unwrap().clone();
        rows.sort_by_cached_key(Value::to_string);
        (name.to_owned(), rows)
    };
    names.map(rows).collect()
}

/// Compares with one run on disk, which nothing disturbs.
#[track_caller]
fn assert_usual_tables(found: &Tables) {
    static USUAL: LazyLock<Tables> = LazyLock::new(|| {
        let scratch = project();
        scratch.ok(&["run"]);
        tables(&scratch, &[])
    });
    assert_eq!(found.keys().collect::<Vec<_>>(), USUAL.keys().collect::<Vec<_>>());
    assert_eq!(USUAL["features"].len(), pipeline::VIDEOS * pipeline::FRAMES);
    for (name, rows) in found {
        assert_eq!(*rows, USUAL[name], "{name}");
    }
}
