//! The files in `deploy/`, each checked by its linter.

use std::process::Command;

use crate::support::{finish, project_file, python};

#[test]
#[ignore = "needs actionlint, cron, Node.js and Python with kubernetes-validate"]
fn the_linters_accept_the_schedules() {
    let file = |name: &str| project_file(&format!("deploy/{name}"));
    finish(Command::new("actionlint").arg(file("github-actions.yml"))).expect_code(0);
    finish(Command::new("crontab").args(["-n", &file("crontab")])).expect_code(0);
    let mut lint = Command::new("npx");
    let dockerfile = finish(lint.args(["--yes", "dockerfile-utils@0.16.3", "lint", &file("Dockerfile")]));
    assert_eq!(dockerfile.expect_code(0).stdout, "");
    let validate = ["-m", "kubernetes_validate", "--strict"];
    let validated =
        finish(python().args(validate).args(["cronjob.yaml", "shards.yaml"].map(file))).expect_code(0);
    assert_eq!(validated.stdout.matches("passed for resource").count(), 2, "{}", validated.stdout);
}
