//! A model is identified by all its files, however its path is spelt.

use super::four_frames;
use super::hub::{config, weights};
use crate::support::{Scratch, assert_contains, words};

fn with_a_model_folder() -> Scratch {
    let scratch = four_frames();
    scratch.write("net/model.safetensors", weights());
    scratch.write("net/config.json", config(0.5));
    scratch
}

#[test]
fn a_folder_whose_configuration_changed_is_never_served_from_the_lake() {
    for flags in ["", "--filter nearest"] {
        let scratch = with_a_model_folder();
        let infer = |model: &str| scratch.run(&words(&format!("infer --dataset d --model {model}")));
        assert_contains(&infer("net").expect_code(0).stderr, &["the shorter side to 32"]);
        // With flags, the name moves on to a model that was made from the import.
        infer(&format!("net {flags}")).expect_code(0);

        scratch.write("net/config.json", config(0.8));
        assert_contains(&infer("net").expect_code(2).stderr, &["another configuration", "./net"]);
        assert_contains(&infer("./net").expect_code(0).stderr, &["the shorter side to 20"]);
        assert_contains(&infer("net").expect_code(0).stderr, &["the shorter side to 20"]);
    }
}

#[test]
#[cfg(unix)]
fn every_spelling_of_a_path_gives_one_model() {
    use std::os::unix::fs::symlink;

    let scratch = with_a_model_folder();
    symlink("net/model.safetensors", scratch.path("latest.safetensors")).unwrap();
    symlink("net", scratch.path("current")).unwrap();
    let absolute = scratch.path("net").display().to_string();
    for model in ["net", "net/", "./net", "net/model.safetensors", "latest.safetensors", "current", &absolute]
    {
        let inferred = scratch.ok(&["infer", "--dataset", "d", "--model", model, "--name", "same"]);
        assert_contains(&inferred.stderr, &["the shorter side to 32"]);
    }
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM models_history")[0]["n"], 1);

    scratch.write("config.json", config(0.8));
    assert_contains(
        &scratch.error(&words("infer --dataset d --model latest.safetensors")),
        &["is a link", "differs"],
    );
}
