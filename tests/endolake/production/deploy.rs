//! The files in `deploy/`.

use std::process::Command;

use super::servers::{Process, TERMINATE};
use super::{assert_usual_tables, project, tables};
use crate::support::{PROGRAM, finish, project_file, python};

#[test]
#[ignore = "needs actionlint, cron, Node.js and Python with kubernetes-validate"]
fn the_linters_accept_the_schedules_the_image_and_the_release_workflow() {
    let file = |name: &str| project_file(&format!("deploy/{name}"));
    finish(
        Command::new("actionlint")
            .args([file("github-actions.yml"), project_file(".github/workflows/release.yml")]),
    )
    .expect_code(0);
    finish(Command::new("crontab").args(["-n", &file("crontab")])).expect_code(0);
    let mut lint = Command::new("npx");
    let dockerfile = finish(lint.args(["--yes", "dockerfile-utils@0.16.3", "lint", &file("Dockerfile")]));
    assert_eq!(dockerfile.expect_code(0).stdout, "");
    let validate = ["-m", "kubernetes_validate", "--strict"];
    let validated =
        finish(python().args(validate).args(["cluster.yaml", "cronjob.yaml", "shards.yaml"].map(file)))
            .expect_code(0);
    assert_eq!(validated.stdout.matches("passed for resource").count(), 5, "{}", validated.stdout);
}

#[test]
#[ignore = "needs tini"]
fn the_images_entry_point_passes_sigterm_on_and_the_next_run_finishes() {
    let dockerfile = std::fs::read_to_string(project_file("deploy/Dockerfile")).unwrap();
    let entry_point = dockerfile.lines().find_map(|line| line.strip_prefix("ENTRYPOINT ")).unwrap();
    let mut words: Vec<&str> = serde_json::from_str(entry_point).unwrap();
    assert_eq!(words.pop(), Some("endolake"));
    let scratch = project();
    scratch.ok(&["run", "--until", "datasets"]);
    // Whoever reads this frame waits for ever.
    let (frame, kept) = (scratch.path("images/v1_3.png"), scratch.path("kept.png"));
    std::fs::rename(&frame, &kept).unwrap();
    scratch.pipe("images/v1_3.png");
    let infer = [PROGRAM, "infer", "--dataset", "d", "--model", "net.safetensors", "--size", "16"];
    let mut job = Process::start(scratch.other_command(words[0]).args(&words[1..]).args(infer));
    job.wait_for("inferring");
    job.send(TERMINATE);
    assert_eq!(job.exit_code(), Some(143));
    std::fs::rename(&kept, &frame).unwrap();
    scratch.ok(&["run"]);
    assert_usual_tables(&tables(&scratch, &[]));
}
