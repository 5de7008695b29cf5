//! A stage whose result changes must raise its `LOGIC`, or lakes would go on serving the old result.
//!
//! `logic.json` records what each stage made of one small input, under which logic. It says nothing of what is right.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use endolake_frames::kind;
use endolake_io::hash::sha256;
use endolake_lake::{Artifact, Lake};
use endolake_nn::Weights;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::{Scratch, project_file, words};

const RECORD: &str = "tests/fixtures/logic.json";
/// These say where, when or on which machine.
const UNSTEADY: [&str; 9] =
    ["source", "version", "device", "route", "seconds", "artifact", "backbone", "judged_at", "named_at"];
const PIPELINE: &str = r#"
version = 1

[datasets.d]
images = "images"
allow_leakage = true
split = { by = "frame", validation = 0.3, test = 0.3 }

[models.m]
weights = "net.safetensors"
size = 16
dataset = "d"
classes = ["Normal", "Polyp"]
train = { layers = "head", l2 = 0.1 }
fit = { temperature = true, threshold = "youden", detector = "energy", detectors = ["energy"] }

[ood.b]
model = "m"
detectors = ["energy"]

[evaluations.e]
model = "m"
bootstrap = 0

[evaluations.f]
model = "m"
bootstrap = 0
min_run = 2
baseline = "e"

[evaluations.g]
model = "m"
bootstrap = 0
baseline = "last-passed"
"#;
const COMMANDS: [&str; 5] = [
    "run",
    "train --dataset d --name whole --weights m --classes Normal,Polyp --epochs 1 --learning-rate 0.0001 --freeze-norm",
    "eval old.csv --name old --min-segment 2 --bootstrap 50 --window 3 --by finding",
    "eval new.csv --name new --min-segment 2 --bootstrap 50 --window 3 --by finding",
    "fit old.csv --name smooth --smooth --temperature --by finding",
];

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stage {
    /// Its own, and that of all that its id depends on.
    logic: BTreeSet<String>,
    /// For each table and file, a sum over its numbers and one over its texts, in which order counts for nothing.
    sums: BTreeMap<String, [f64; 2]>,
}

fn inputs() -> Scratch {
    let scratch = Scratch::new();
    for frame in 0..60 {
        let (class, red) = [("Normal", 60), ("Polyp", 120), ("Pylorus", 20)][frame / 24];
        let colour = |x: usize, y: usize| {
            [(red + frame * x * y % 97) as u8, (frame * 37 + x * 11) as u8, (y * frame) as u8]
        };
        scratch.write_png(&format!("images/{class}/v{}_{frame}.png", frame % 2), 16, colour);
    }
    scratch.write("net.safetensors", Weights::random(18, 2, 1).unwrap().to_safetensors().unwrap());
    scratch.write("pipeline.toml", PIPELINE);
    for (name, stride) in [("old.csv", 7), ("new.csv", 11)] {
        let line = |row: usize| {
            let (label, score) =
                (["Normal", "Polyp", "Normal", "Ulcer"][row / 5 % 4], (row * stride % 17) as f64 / 32.0);
            let polyp = score + if label == "Polyp" { 0.25 } else { 0.0 };
            format!("v{},{},{label},{},{polyp},0.125\n", row / 30, row % 30, 0.875 - polyp)
        };
        scratch.write(
            name,
            "video,frame,label,Normal,Polyp,Ulcer\n".to_owned() + &(0..360).map(line).collect::<String>(),
        );
    }
    scratch
}

fn share_of_hash(text: &str) -> f64 {
    f64::from(u16::from_str_radix(&sha256(text)[..4], 16).unwrap())
}

fn numbers(column: &ArrayRef) -> Option<Vec<f64>> {
    match column.data_type() {
        DataType::List(_) => numbers(column.as_list::<i32>().values()),
        DataType::FixedSizeList(..) => numbers(column.as_fixed_size_list().values()),
        kind if kind.is_floating() => Some(
            cast(column, &DataType::Float64)
                .unwrap()
                .as_primitive::<Float64Type>()
                .iter()
                .flatten()
                .collect(),
        ),
        _ => None,
    }
}

fn sum_of_numbers(json: &Value) -> f64 {
    match json {
        Value::Array(items) => items.iter().map(sum_of_numbers).sum(),
        Value::Object(fields) => fields.values().map(sum_of_numbers).sum(),
        other => other.as_f64().map_or(0.0, |number| number.abs().ln_1p()),
    }
}

impl Stage {
    fn add(&mut self, lake: &Lake, artifact: &Artifact) {
        for Artifact { recipe, .. } in lake.lineage(vec![artifact.clone()]).unwrap() {
            let short =
                |logic: &str| logic.chars().take_while(|letter| *letter != ' ').take(12).collect::<String>();
            self.logic.insert(format!("{} {}", recipe.kind, short(&recipe.logic)));
            self.logic.extend(
                recipe
                    .inputs
                    .get(endolake_metrics::LOGIC_ROLE)
                    .map(|logic| format!("evaluation {}", short(logic))),
            );
        }
        if artifact.recipe.kind == kind::COMPARISON {
            self.sums.entry("details".to_owned()).or_default()[0] += sum_of_numbers(&artifact.details);
        }
        let own = artifact.files.iter().filter(|file| file.path.contains(&artifact.id));
        for (name, is_table) in own.map(|file| (&file.name, file.rows.is_some())).collect::<BTreeSet<_>>() {
            if is_table {
                self.add_table(lake, artifact, name);
            } else if name == "model.safetensors" {
                let head =
                    Weights::from_stored(&lake.read_blob(artifact, name).unwrap()).unwrap().head().unwrap();
                self.sums.entry(name.clone()).or_default()[0] +=
                    head.0.iter().map(|weight| f64::from(weight.abs())).sum::<f64>();
            }
        }
    }

    fn add_table(&mut self, lake: &Lake, artifact: &Artifact, table: &str) {
        for batch in lake.read_batches(artifact, table, &[]).map(Result::unwrap) {
            let columns = batch.schema_ref().fields().iter().map(|field| field.name()).zip(batch.columns());
            // A verdict names its baseline by an id.
            let is_steady =
                |name: &str| !UNSTEADY.contains(&name) && (table, name) != ("verdicts", "baseline");
            for (name, column) in columns.filter(|(name, _)| is_steady(name)) {
                let [of_numbers, of_texts] = self.sums.entry(table.to_owned()).or_default();
                match numbers(column) {
                    // Each column counts alike, whatever its scale and length.
                    Some(numbers) => {
                        *of_numbers += numbers.iter().map(|number| number.abs().min(1e9)).sum::<f64>().ln_1p()
                    }
                    None => {
                        let texts = (0..column.len()).map(|row| array_value_to_string(column, row).unwrap());
                        *of_texts += texts.map(|text| share_of_hash(&format!("{name}{text}"))).sum::<f64>();
                    }
                }
            }
        }
    }

    /// The tables that differ by more than one processor's rounding differs from another's.
    fn changes(&self, other: &Self, tolerance: f64) -> Vec<String> {
        let names: BTreeSet<_> = self.sums.keys().chain(other.sums.keys()).collect();
        let is_same = |name: &str| {
            let both = self.sums.get(name).zip(other.sums.get(name));
            both.is_some_and(|(ours, theirs)| {
                (ours[0] - theirs[0]).abs() <= tolerance && ours[1] == theirs[1]
            })
        };
        names.into_iter().filter(|name| !is_same(name)).cloned().collect()
    }
}

#[test]
fn no_stage_changes_its_result_and_keeps_its_logic() {
    let scratch = inputs();
    COMMANDS.iter().for_each(|line| _ = scratch.ok(&words(line)));
    let lake = Lake::open(scratch.path(".endolake").to_str().unwrap(), &endolake_metrics::TABLES).unwrap();
    let mut stages = BTreeMap::<String, Stage>::new();
    for manifest in fs::read_dir(scratch.path(".endolake/manifests")).unwrap() {
        let artifact =
            lake.artifact(manifest.unwrap().path().file_stem().unwrap().to_str().unwrap()).unwrap();
        let source = if artifact.recipe.inputs.contains_key("predictions") { " of a model" } else { "" };
        stages.entry(format!("{}{source}", artifact.recipe.kind)).or_default().add(&lake, &artifact);
    }
    // A dataset's id hashes its frames, and later ids hash those, so another reading changes them all.
    let of_reading = stages.remove(kind::READING.0).unwrap().logic;
    stages.remove(kind::RUN.0);
    stages.retain(|_, stage| !stage.sums.is_empty());
    stages.values_mut().for_each(|stage| stage.logic.extend(of_reading.clone()));

    let recorded: BTreeMap<String, Stage> =
        serde_json::from_slice(&fs::read(project_file(RECORD)).unwrap()).unwrap();
    let mut unrecorded = Vec::new();
    for (name, stage) in &stages {
        let Some(earlier) = recorded.get(name).filter(|earlier| earlier.logic == stage.logic) else {
            unrecorded.push(name);
            continue;
        };
        let is_exact = *name == kind::EVALUATION;
        let changes = stage.changes(earlier, if is_exact { 1e-9 } else { 2e-3 });
        assert!(
            changes.is_empty(),
            "the stage `{name}` gives other {changes:?} under the same logic: raise its LOGIC"
        );
    }
    if std::env::var_os("ENDOLAKE_RECORD_LOGIC").is_some() {
        return fs::write(project_file(RECORD), serde_json::to_string_pretty(&stages).unwrap() + "\n")
            .unwrap();
    }
    assert!(
        unrecorded.is_empty() && stages.len() == recorded.len(),
        "{unrecorded:?} have a new logic: run this test with ENDOLAKE_RECORD_LOGIC=1"
    );
}
