//! A bucket behind a proxy that fails as S3 and networks do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::proxy::{self, Action, Request};
use super::servers::{S3, point_at};
use super::{assert_usual_tables, project, tables};
use crate::support::{Finished, Scratch, assert_contains, words};

const KINDS_OF_REQUEST: usize = 10;
const OUTAGE: Duration = Duration::from_secs(20);
/// As `docs/buckets.md` states it.
const LONGEST_FAILURE: Duration = Duration::from_secs(150);

fn faults() -> [Action; 7] {
    [
        Action::refusal(409, "ConditionalRequestConflict"),
        Action::refusal(500, "InternalError"),
        Action::refusal(503, "SlowDown"),
        Action::refusal(400, "RequestTimeout"),
        Action::ResetBefore,
        Action::ResetAfter,
        Action::ResetMidReply,
    ]
}

/// Each kind of request meets each fault and an outage, and then faults at random.
struct Plan {
    random: ChaCha8Rng,
    /// By kind, the faults still to come, and when the outage began.
    kinds: BTreeMap<&'static str, (Vec<Action>, Option<Instant>)>,
    /// An outage counts as one.
    injected: usize,
}

impl Plan {
    fn choose(&mut self, request: &Request) -> Action {
        let (pending, outage) = self.kinds.entry(request.kind()).or_insert_with(|| {
            let mut pending = faults().to_vec();
            pending.shuffle(&mut self.random);
            (pending, None)
        });
        let fault = match (pending.pop(), *outage) {
            (Some(fault), _) => fault,
            (None, None) => {
                *outage = Some(Instant::now());
                Action::ResetBefore
            }
            (None, Some(start)) if start.elapsed() < OUTAGE => return Action::ResetBefore,
            _ if self.random.random_bool(0.3) => faults().choose(&mut self.random).unwrap().clone(),
            _ => return Action::Pass,
        };
        self.injected += 1;
        // The answer to a HEAD has no body to hold a code, so there a timeout has a status of its own.
        if request.kind() == "head" && matches!(fault, Action::Answer(400, _)) {
            Action::refusal(408, "")
        } else {
            fault
        }
    }
}

#[test]
#[ignore = "needs MinIO"]
fn two_hundred_faults_leave_the_tables_of_an_undisturbed_run() {
    let (s3, mut scratch) = (S3::start(), Scratch::new());
    s3.upload(&project(), "project");
    let plan = Arc::new(Mutex::new(Plan {
        random: ChaCha8Rng::seed_from_u64(1),
        kinds: BTreeMap::new(),
        injected: 0,
    }));
    let shared = plan.clone();
    point_at(&mut scratch, &proxy::start(&s3.address, move |request| shared.lock().unwrap().choose(request)));
    scratch.set_variable("ENDOLAKE_LAKE", "s3://capsule/lake");
    scratch.ok(&words("run s3://capsule/project/pipeline.toml"));
    scratch.ok(&words("export models --name m -o s3://capsule/m.safetensors"));
    let Plan { kinds, injected, .. } = &*plan.lock().unwrap();
    let struck: BTreeSet<_> =
        kinds.iter().filter(|(_, (_, outage))| outage.is_some()).map(|(kind, _)| kind).collect();
    println!("{injected} faults");
    assert!(*injected >= 200 && struck.len() == KINDS_OF_REQUEST, "{injected} faults in {struck:?}");

    point_at(&mut scratch, &s3.address);
    assert_usual_tables(&tables(&scratch, &[]));
    assert_eq!(scratch.json(&["verify"])["faults"], json!([]));
    assert_eq!(scratch.sql("SELECT max(name_version) AS n FROM metrics_history"), json!([{"n": 1}]));
    scratch.ok(&words("export models --name m -o m.safetensors"));
    assert!(s3.read("m.safetensors") == std::fs::read(scratch.path("m.safetensors")).unwrap());
}

/// Stores an evaluation of a table in the bucket, into a lake of its own there.
fn evaluate_through(
    s3: &S3,
    lake: &str,
    choose: impl Fn(&Request) -> Action + Send + Sync + 'static,
) -> (Finished, Duration) {
    let (mut scratch, start) = (Scratch::new(), Instant::now());
    point_at(&mut scratch, &proxy::start(&s3.address, choose));
    scratch.set_variable("ENDOLAKE_LAKE", &format!("s3://capsule/{lake}"));
    let (finished, elapsed) = (scratch.run(&words("eval s3://capsule/in/p.csv --name e")), start.elapsed());
    if finished.code == Some(0) {
        point_at(&mut scratch, &s3.address);
        assert_eq!(scratch.sql("SELECT count(*) AS n FROM evaluated_frames"), json!([{"n": 400}]));
    }
    (finished, elapsed)
}

#[test]
#[ignore = "needs MinIO"]
fn a_minutes_outage_and_a_slow_link_are_survived_and_an_endless_fault_is_an_error_in_time() {
    let (s3, files) = (&S3::start(), Scratch::new());
    files.write("p.csv", format!("label,score\n{}", "1,0.9\n0,0.2\n".repeat(200)));
    s3.upload(&files, "in");
    // Each waits far longer than it works, so they run at once.
    thread::scope(|scope| {
        for (lake, fault) in [("reset", Action::ResetBefore), ("silence", Action::Silence)] {
            let from_first_table = move |length: Duration| {
                let (start, fault) = (OnceLock::new(), fault.clone());
                move |request: &Request| {
                    request.has(".parquet").then(|| start.get_or_init(Instant::now));
                    if start.get().is_some_and(|start| start.elapsed() < length) {
                        fault.clone()
                    } else {
                        Action::Pass
                    }
                }
            };
            let (minute, for_ever) =
                (from_first_table(Duration::from_secs(60)), from_first_table(Duration::MAX));
            scope.spawn(move || {
                assert_contains(
                    &evaluate_through(s3, lake, minute).0.expect_code(0).stderr,
                    &["keeps failing"],
                )
            });
            scope.spawn(move || {
                assert_fails_in_time(evaluate_through(s3, &format!("{lake}s"), for_ever), "cannot reach")
            });
        }
        for (lake, object, status, message) in [
            ("marker", "lake.json", 409, "409 Conflict"),
            ("name", "/names/", 409, "409 Conflict"),
            ("busy", "/manifests/", 503, "503 Service Unavailable"),
            ("liar", "/names/", 412, "does not have it"),
        ] {
            let refuse = move |request: &Request| match request.kind() == "create" && request.has(object) {
                true => Action::refusal(status, "Made"),
                false => Action::Pass,
            };
            scope.spawn(move || assert_fails_in_time(evaluate_through(s3, lake, refuse), message));
        }
        let slow = |request: &Request| {
            if request.kind() == "get" && request.has("p.csv") { Action::SlowReply(40) } else { Action::Pass }
        };
        scope.spawn(move || evaluate_through(s3, "slow", slow).0.expect_code(0));
        scope.spawn(|| {
            let (mut scratch, is_first) = (project(), OnceLock::new());
            let slow =
                move |request: &Request| match request.kind() == "put a part" && is_first.set(()).is_ok() {
                    true => Action::SlowRequest(40),
                    false => Action::Pass,
                };
            point_at(&mut scratch, &proxy::start(&s3.address, slow));
            scratch.set_variable("AWS_MAX_ATTEMPTS", "1");
            scratch.ok(&words("run --lake s3://capsule/upload"));
        });
    });
}

#[track_caller]
fn assert_fails_in_time((finished, elapsed): (Finished, Duration), message: &str) {
    println!("{message}: {elapsed:?}");
    assert_contains(&finished.expect_code(2).stderr, &["error: cannot write s3://capsule/", message]);
    assert!(elapsed < LONGEST_FAILURE, "{elapsed:?}");
}
