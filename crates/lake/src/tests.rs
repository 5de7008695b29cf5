//! A lake of one made-up table and kind.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::schema::{Table, Tables};
use crate::{Draft, Kind, Lake, OutOfDate, Recipe};

const COUNTS: Kind = Kind("counts");

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let source = "grain = 'number'\nkey = ['n']\ncolumns.n = { type = 'i64', meaning = 'It' }";
    Tables::from_iter([Table::parse("numbers", source).unwrap()])
});

fn empty_lake() -> (TempDir, Lake) {
    let folder = TempDir::new().unwrap();
    let lake = Lake::create(folder.path().to_str().unwrap(), &TABLES).unwrap();
    (folder, lake)
}

#[test]
fn a_recipe_is_made_once_and_a_name_keeps_its_history() {
    let (_folder, lake) = empty_lake();
    let build = |lake: &Lake, n: i64| {
        let recipe = Recipe::new(COUNTS, "1").input("n", n.to_string());
        lake.build(recipe, |draft| draft.write_rows("numbers", &[json!({"n": n})]))
    };
    let built = [1, 2, 1].map(|n| build(&lake, n).unwrap());
    assert_eq!(built.each_ref().map(|built| built.is_new), [true, true, false]);

    built[..2].iter().for_each(|built| lake.set_name("c", &built.artifact).unwrap());
    let rows = |reference: &str| {
        lake.read_rows::<Value>(&lake.resolve(COUNTS, reference).unwrap(), "numbers").unwrap()
    };
    assert_eq!(rows("c"), [json!({"n": 2})]);
    assert_eq!(rows(&format!("c@{}", built[0].artifact.id)), [json!({"n": 1})]);
    assert!(build(&lake.clone().dry(), 3).unwrap_err().is::<OutOfDate>());
}

#[test]
fn parts_that_are_written_in_parallel_keep_their_order_and_are_checked() {
    let (_folder, lake) = empty_lake();
    let write = |logic: &str, parts: Vec<Vec<i64>>| {
        let batch = |numbers: &Vec<i64>| {
            let column: ArrayRef = Arc::new(Int64Array::from(numbers.clone()));
            std::iter::once(Ok(RecordBatch::try_from_iter([("n", column)]).unwrap()))
        };
        lake.build(Recipe::new(COUNTS, logic), |draft: &mut Draft| {
            draft.write_in_parallel("numbers", &parts, batch)
        })
    };
    let artifact = write("1", (0..100).map(|part| vec![2 * part, 2 * part + 1]).collect()).unwrap().artifact;
    let expected: Vec<Value> = (0..200).map(|n| json!({"n": n})).collect();
    assert_eq!(lake.read_rows::<Value>(&artifact, "numbers").unwrap(), expected);
    assert_eq!(artifact.files[0].rows, Some(200));
    assert!(lake.verify().unwrap().faults.is_empty());
    assert!(format!("{:#}", write("2", vec![vec![1], vec![2, 2]]).unwrap_err()).contains("repeats"));
}
