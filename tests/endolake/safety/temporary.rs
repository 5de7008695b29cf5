//! Temporary data goes with its process, or with the next one.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use super::{files_in, waiting_eval, with_predictions};
use crate::production::servers::{Process, TERMINATE, scheduler};
use crate::support::{Scratch, words};

fn temporary_folders(scratch: &Scratch) -> usize {
    fs::read_dir(scratch.path("tmp")).unwrap().count()
}

const HANG_UP: i32 = 1;
const CTRL_C: i32 = 2;

#[test]
fn a_signal_removes_it_and_still_ends_the_process() {
    let scratch = with_predictions();
    for signal in [HANG_UP, CTRL_C, TERMINATE] {
        let mut eval = waiting_eval(&scratch, "");
        eval.send(signal);
        assert_eq!(eval.child.wait().unwrap().signal(), Some(signal));
        assert_eq!(temporary_folders(&scratch), 0);
        assert!(!eval.messages().contains("error"), "{}", eval.messages());
    }
}

#[test]
fn under_nohup_a_hang_up_does_nothing() {
    let scratch = with_predictions();
    let mut eval = waiting_eval(&scratch, "nohup");
    eval.send(HANG_UP);
    let pipe = scratch.path("pipe");
    let reader = std::thread::spawn(move || fs::read_to_string(pipe).unwrap());
    assert_eq!(eval.exit_code(), Some(0));
    assert!(reader.join().unwrap().ends_with("</html>\n"));
}

#[test]
fn the_next_run_sweeps_up_after_a_kill_and_spares_the_living() {
    let scratch = with_predictions();
    let foreign = scratch.write("tmp/notes/lock", "");
    let _living = waiting_eval(&scratch, "");
    let of_the_living = files_in(&scratch, "tmp").into_iter().filter(|file| file.ends_with("lake.json"));
    let of_the_living: Vec<_> = of_the_living.collect();
    waiting_eval(&scratch, "").kill();
    assert_eq!(temporary_folders(&scratch), 3);

    scratch.ok(&words("eval p.csv"));
    assert_eq!(temporary_folders(&scratch), 2);
    assert!(foreign.exists() && of_the_living[0].exists());
}

#[test]
fn an_executor_removes_its_work_when_it_is_told_to_stop() {
    let scratch = with_predictions();
    scratch.ok(&words("eval p.csv --name e"));
    let (_scheduler, url) = scheduler(&scratch);
    let mut executor = Process::start(&mut scratch.command(&["cluster", "executor", "--scheduler", &url]));
    scratch.ok(&["sql", "SELECT count(*) FROM metrics", "--cluster", &url]);
    assert_ne!(temporary_folders(&scratch), 0);
    executor.send(TERMINATE);
    assert_eq!((executor.exit_code(), temporary_folders(&scratch)), (Some(0), 0));
}
