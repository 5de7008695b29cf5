//! A run that broke leaves no earlier report looking current.

use std::fs;

use super::{FOUND, MISSED, in_namespaces, with_predictions};
use crate::production::servers::Process;
use crate::report::{browse, embedded_data};
use crate::support::{PROGRAM, Scratch, assert_contains, finish, words};

const PIPELINE: &str =
    "version = 1\n[evaluations.e]\npredictions = 'p.csv'\nreport = 'r.html'\ngates = ['recall>=1']\n";

fn is_marked(scratch: &Scratch, report: &str) -> bool {
    scratch.read(report).contains("<body><p id=\"outdated\"")
}

#[test]
fn a_command_that_fails_marks_the_report_that_it_was_to_replace() {
    let scratch = with_predictions();
    for broken in [
        "eval gone.csv --report r.html",
        "compare e gone --report r.html",
        "compare e e gone --report r.html",
        "report gone -o r.html",
    ] {
        scratch.ok(&words("eval p.csv --name e --report r.html"));
        assert!(!is_marked(&scratch, "r.html"));
        scratch.error(&words(broken));
        assert!(is_marked(&scratch, "r.html"), "{broken}");
    }
    let foreign = "<html><body>Not a report</body></html>";
    scratch.write("other.html", foreign);
    scratch.error(&words("eval gone.csv --report other.html"));
    assert_eq!(scratch.read("other.html"), foreign);
}

#[test]
fn a_pipeline_marks_its_report_however_it_breaks_and_the_next_good_run_restores_it() {
    let scratch = with_predictions();
    scratch.write("pipeline.toml", PIPELINE);
    scratch.ok(&["run"]);
    let current = scratch.read("r.html");
    scratch.write("bad.csv", "video,frame,label,score\nv,1,0,high\n");
    for flags in ["--set evaluations.e.predictions=bad.csv", "--set evaluations.e.treshold=1", "--lake p.csv"]
    {
        scratch.error(&words(&format!("run --dry-run {flags}")));
        assert!(!is_marked(&scratch, "r.html"), "{flags}");
        scratch.error(&words(&format!("run {flags}")));
        assert!(is_marked(&scratch, "r.html"), "{flags}");
        scratch.ok(&["run"]);
        assert!(scratch.read("r.html") == current, "{flags}");
    }

    let pipe = scratch.pipe("pipe.csv");
    let mut run =
        Process::start(&mut scratch.command(&words("run --set evaluations.e.predictions=pipe.csv")));
    let _writer = fs::File::create(pipe).unwrap();
    run.kill();
    assert!(is_marked(&scratch, "r.html"));
}

#[test]
fn in_a_series_only_the_release_that_broke_stays_marked() {
    for (keep_latest, broken, expected) in
        [("", "v3", [false, false, true]), ("keep_latest = 1", "v2", [false, true, false])]
    {
        let scratch = with_a_series(keep_latest);
        let marks = || ["v1", "v2", "v3"].map(|release| is_marked(&scratch, &format!("r-e,{release}.html")));
        scratch.error(&words("run --set evaluations.e.treshold=1"));
        assert!(marks()[2]);
        scratch.ok(&["run"]);
        assert_eq!(marks(), [false; 3]);
        scratch.write(&format!("releases/{broken}.csv"), "video,frame,label,score\nv,1,0,high\n");
        scratch.run(&["run"]).expect_code(1);
        assert_eq!(marks(), expected);
    }
}

/// v2 fails, and v1 and v3 pass.
fn with_a_series(more: &str) -> Scratch {
    let scratch = with_predictions();
    scratch.write(
        "pipeline.toml",
        PIPELINE.replace("predictions = 'p.csv'", "releases = 'releases/*.csv'") + more,
    );
    for (release, scores) in [("v1", FOUND), ("v2", MISSED), ("v3", FOUND)] {
        scratch.write(&format!("releases/{release}.csv"), scores);
        scratch.run(&["run"]);
    }
    scratch
}

#[test]
fn the_pass_that_a_broken_run_gave_a_failed_release_is_drawn_over() {
    let scratch = with_a_series("[evaluations.later]\npredictions = 'p.csv'");
    let shown = || embedded_data(&scratch.read("r-e,v2.html"))["verdict"].clone();
    scratch.write("p.csv", "junk");
    scratch.error(&words("run --set evaluations.e.gates=['specificity>=1']"));
    assert_eq!(shown(), "pass");
    scratch.write("p.csv", FOUND);
    scratch.ok(&["run"]);
    assert_eq!((shown(), is_marked(&scratch, "r-e,v2.html")), ("fail".into(), false));
    scratch.ok(&words("report e,v2 -o r-e,v2.html"));
    assert_eq!(shown(), "fail");
}

#[test]
#[ignore = "needs Linux with user namespaces, to mount a small disk"]
fn on_a_full_disk_the_report_is_moved_aside() {
    let scratch = with_predictions();
    let setup = r#"mkdir disk && mount -t tmpfs -o size=1m none disk && "$1" eval p.csv --report disk/r.html >&2 &&
        ! cat /dev/zero >disk/filler && ! "$1" eval p.csv --report disk/r.html >&2 && ls -A disk"#;
    let listed =
        finish(in_namespaces(&scratch, "--mount", setup).args([PROGRAM, "--version"])).expect_code(0);
    assert!(listed.stdout.starts_with("filler\nr.outdated.html\n"), "{}", listed.stdout);
}

#[test]
#[ignore = "needs Chromium"]
fn a_marked_report_opens_with_the_notice() {
    let scratch = with_predictions();
    scratch.ok(&words("eval p.csv --report r.html --gate recall>=1"));
    scratch.error(&words("eval gone.csv --report r.html"));
    let text = browse(&scratch, "r.html")["text"].as_str().unwrap().to_owned();
    assert!(text.trim_start().starts_with("Out of date"), "{text}");
    assert_contains(&text, &["recall>=1"]);
}
