//! Another user of the machine can read nothing, unless the owner chose that.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use super::{files_in, waiting_eval, with_predictions};
use crate::input::files::{png, tar};
use crate::production::servers::{Process, scheduler};
use crate::report::view::View;
use crate::support::{Finished, Scratch, finish, words};

fn mode(scratch: &Scratch, name: &str) -> u32 {
    fs::metadata(scratch.path(name)).unwrap().mode() & 0o777
}

fn set_mode(scratch: &Scratch, name: &str, mode: u32) {
    fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
}

/// Under the usual umask, whatever that of the tests is.
fn run(scratch: &Scratch, line: &str) {
    scratch.run_under("umask 022", &words(line)).expect_code(0);
}

fn as_other_user(arguments: &[&str]) -> Finished {
    let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    finish(
        command
            .current_dir("/")
            .args(words("setpriv --reuid 65534 --regid 65534 --clear-groups"))
            .args(arguments),
    )
}

/// The names of the files in the scratch folder that the other user can read, apart from `lake.json`.
fn readable_by_others(scratch: &Scratch) -> Vec<String> {
    let files = files_in(scratch, "");
    let mut arguments = vec!["sh", "-c", r#"for file; do test -r "$file" && basename "$file"; done"#, "sh"];
    arguments.extend(files.iter().map(|file| file.to_str().unwrap()));
    let mut names: Vec<String> = as_other_user(&arguments).stdout.lines().map(str::to_owned).collect();
    names.retain(|name| name != "lake.json");
    names.sort();
    names
}

#[test]
#[ignore = "needs root or sudo, to act as a second user, and curl"]
fn a_second_user_reads_nothing_of_a_running_eval_ingest_executor_or_view() {
    let scratch = with_predictions();
    scratch.write("frames.tar", tar(&[("Normal/v_1.png", png(0)), ("Polyp/v_2.png", png(1))]));
    // The inputs are open to all. They show that the second user's reading works.
    let inputs = ["frames.tar", "p.csv"];
    ["", "tmp"].into_iter().chain(inputs).for_each(|name| set_mode(&scratch, name, 0o755));

    let _eval = waiting_eval(&scratch, "");
    assert_eq!(readable_by_others(&scratch), inputs);

    // It has unpacked the first archive, and waits in the middle of the second.
    let second = scratch.pipe("more.tar");
    let ingest = Process::start(&mut scratch.command(&words("ingest frames.tar more.tar --name waiting")));
    let writer = fs::File::create(second).unwrap();
    assert!(!files_in(&scratch, ".cache/archives").is_empty(), "{}", ingest.messages());
    assert_eq!(readable_by_others(&scratch), inputs);
    drop((ingest, writer));

    // A lake in a folder that was there before, and is open.
    fs::create_dir_all(scratch.path("project/data")).unwrap();
    ["project", "project/data"].into_iter().for_each(|name| set_mode(&scratch, name, 0o755));
    run(&scratch, "eval p.csv --name e --lake project");
    run(&scratch, "eval p.csv --images frames.tar --name e --report report.html");
    run(&scratch, "export evaluated_frames -o frames.csv");
    assert_eq!(readable_by_others(&scratch), inputs);

    let (_scheduler, url) = scheduler(&scratch);
    let _executor = Process::start(&mut scratch.command(&["cluster", "executor", "--scheduler", &url]));
    scratch.ok(&["sql", "SELECT frame_key, count(*) FROM evaluated_frames GROUP BY 1", "--cluster", &url]);
    assert!(
        files_in(&scratch, "tmp").iter().any(|file| file.extension().is_some_and(|ending| ending == "arrow"))
    );
    assert_eq!(readable_by_others(&scratch), inputs);

    let view = View::start(&scratch, "");
    let frame = format!("http://{}/frame?evaluation=e&video=v&frame=2", view.host);
    let reply =
        as_other_user(&["curl", "--noproxy", "*", "--silent", "--write-out", " %{http_code}", &frame]);
    assert!(reply.stdout.ends_with("with its token 403"), "{}", reply.stdout);
}

#[test]
fn what_is_new_is_private_and_what_exists_keeps_its_mode() {
    let mut scratch = with_predictions();
    let write_all = |scratch: &Scratch, folder: &str| {
        run(scratch, &format!("eval p.csv --name e --lake {folder}/lake --report {folder}/r.html"));
        run(scratch, &format!("export metrics --lake {folder}/lake -o {folder}/m.csv"));
        ["lake", "r.html", "m.csv"].map(|name| mode(scratch, &format!("{folder}/{name}")))
    };
    assert_eq!(write_all(&scratch, "own"), [0o700, 0o600, 0o600]);
    let chosen = [0o750, 0o664, 0o400];
    ["own/lake", "own/r.html", "own/m.csv"]
        .into_iter()
        .zip(chosen)
        .for_each(|(name, mode)| set_mode(&scratch, name, mode));
    assert_eq!(write_all(&scratch, "own"), chosen);
    // Opening the lake's own folder is all that sharing takes.
    assert_eq!(
        ["own/lake/manifests", "own/lake/data/evaluation"].map(|name| mode(&scratch, name)),
        [0o755; 2]
    );

    scratch.set_variable("ENDOLAKE_SHARE", "1");
    assert_eq!(write_all(&scratch, "team"), [0o755, 0o644, 0o644]);
}

#[test]
fn an_open_cache_of_an_earlier_release_is_closed() {
    let scratch = Scratch::new();
    scratch.write("frames.tar", tar(&[("Normal/v_1.png", png(0))]));
    scratch.write(".cache/downloads/0a/file/v.mp4", "a video");
    [".cache", ".cache/downloads"].into_iter().for_each(|name| set_mode(&scratch, name, 0o755));
    run(&scratch, "ingest frames.tar --name d");
    assert_eq!(
        [".cache", ".cache/archives", ".cache/downloads"].map(|name| mode(&scratch, name)),
        [0o755, 0o700, 0o700]
    );
}
