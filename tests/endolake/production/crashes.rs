use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::servers::{Process, wait_until};
use super::{assert_usual_tables, project, tables};
use crate::support::{PROGRAM, Scratch, assert_contains, finish};

const KILLS: usize = 50;

fn files(scratch: &Scratch, folder: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(scratch.path(folder)).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// A hash of the bytes of each table under each name, as a reader finds them now.
fn visible(scratch: &Scratch) -> BTreeMap<String, String> {
    let mut hashes = BTreeMap::<String, Sha256>::new();
    for file in scratch
        .json(&["tables", "--files"])
        .as_array()
        .unwrap()
        .iter()
        .filter(|file| file["table"] != "runs" && file["table"] != "verdicts")
    {
        let hash = hashes.entry(format!("{} of {}", file["table"], file["name"])).or_default();
        hash.update(fs::read(file["path"].as_str().unwrap()).unwrap());
    }
    hashes.into_iter().map(|(name, hash)| (name, format!("{:x}", hash.finalize()))).collect()
}

/// The files of each video whose features are committed.
fn finished_videos(scratch: &Scratch) -> BTreeMap<String, Vec<PathBuf>> {
    let manifests =
        files(scratch, ".endolake/manifests").into_iter().filter(|path| path.extension().unwrap() == "json");
    let manifests = manifests.map(|path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap());
    let ids = manifests
        .filter(|manifest| manifest["kind"] == "features")
        .map(|manifest| manifest["id"].as_str().unwrap().to_owned());
    ids.map(|id| (id.clone(), files(scratch, &format!(".endolake/data/features/{id}")))).collect()
}

#[test]
fn runs_killed_at_fifty_points_show_only_whole_artifacts_and_end_like_an_undisturbed_one() {
    let scratch = project();
    scratch.ok(&["run"]);
    let (undisturbed, all_files) = (visible(&scratch), files(&scratch, ".endolake").len());
    let (mut random, mut kills, mut kills_after_inference) = (ChaCha8Rng::seed_from_u64(1), 0, 0);
    // Where a kill lands depends on timing, so it may take a few more to have enough early ones.
    while kills < KILLS || (kills - kills_after_inference <= 5 && kills < 2 * KILLS) {
        fs::remove_dir_all(scratch.path(".endolake")).unwrap();
        let mut finished = BTreeMap::new();
        // Each run takes up where the last was killed, until one gets through.
        loop {
            let fatal_count = files(&scratch, ".endolake").len() + random.random_range(2..all_files / 4);
            let mut run = Process::start(&mut scratch.command(&["run"]));
            let mut is_over = || {
                run.child.try_wait().unwrap().is_some() || files(&scratch, ".endolake").len() >= fatal_count
            };
            wait_until(|| is_over().then_some(()), String::new);
            std::thread::sleep(Duration::from_micros(random.random_range(0..3000)));
            run.kill();

            let (found, now_finished) = (visible(&scratch), finished_videos(&scratch));
            assert!(found.iter().all(|(name, hash)| undisturbed[name] == *hash), "{found:?}");
            assert!(
                finished.iter().all(|(id, files)| now_finished[id] == *files),
                "a video was inferred again"
            );
            finished = now_finished;
            scratch.ok(&["verify"]);
            if let Some(code) = run.exit_code() {
                assert_eq!((code, &found), (0, &undisturbed), "{}", run.messages());
                break;
            }
            kills += 1;
            kills_after_inference += usize::from(!finished.is_empty());
        }
    }
    assert!((10..kills - 5).contains(&kills_after_inference), "{kills_after_inference} of {kills}");
}

#[test]
#[ignore = "needs Linux with user namespaces, to mount a small disk"]
fn a_full_disk_is_an_error_and_the_next_run_finishes() {
    let scratch = project();
    // The first size cannot hold a model. The second holds one, and fills up among the videos' features.
    let script = r#"
        set -u
        mkdir disk && mount -t tmpfs -o size=1m none disk || exit
        "$0" run --lake disk/lake 2> early.txt; echo $?
        mount -o remount,size=200m disk && "$0" infer --dataset d --model net.safetensors --size 16 --shard 0/4 --lake disk/lake >&2
        mount -o remount,size=$(($(du -sk disk | cut -f1) + 40))k disk
        "$0" run --lake disk/lake 2> late.txt; echo $?
        "$0" verify --lake disk/lake; echo $?
        mount -o remount,size=200m disk && "$0" run --lake disk/lake > /dev/null 2> last.txt; echo $?
        cp -r disk/lake .endolake
    "#;
    let mut command = scratch.other_command("unshare");
    let codes =
        finish(command.args(["--map-root-user", "--mount", "sh", "-c", script, PROGRAM])).expect_code(0);
    assert_eq!(codes.stdout, "2\n2\n0\n0\n", "{}", codes.stderr);
    for log in ["early.txt", "late.txt"] {
        assert_contains(&scratch.read(log), &["cannot write", "No space left on device"]);
    }
    assert_contains(&scratch.read("late.txt"), &["inferring 24 frames"]);
    assert!(!scratch.read("last.txt").contains("inferring 32"));
    assert_usual_tables(&tables(&scratch, &[]));
}
