use serde_json::json;

use super::servers::{KEY, Process, S3, SECRET, executor, free_address, point_at, scheduler};
use super::{assert_usual_tables, project, tables};
use crate::pipeline::stages;
use crate::support::{Scratch, assert_contains, column, finish, words};

const PIPELINE: &str = "s3://capsule/project/pipeline.toml";

/// An empty folder, whose lake and whole project are in a bucket.
fn remote_project() -> (S3, Scratch) {
    let (s3, mut scratch) = (S3::start(), Scratch::new());
    s3.upload(&project(), "project");
    point_at(&mut scratch, &s3.address);
    scratch.set_variable("ENDOLAKE_LAKE", "s3://capsule/our lake");
    (s3, scratch)
}

#[test]
#[ignore = "needs MinIO"]
fn a_project_in_a_bucket_gives_the_usual_tables_though_the_server_restarts() {
    let (mut s3, scratch) = remote_project();
    let mut run = Process::start(&mut scratch.command(&["run", PIPELINE]));
    run.wait_for("inferring");
    s3.restart();
    assert_eq!(run.exit_code(), Some(0), "{}", run.messages());
    scratch.ok(&["verify"]);

    scratch.ok(&["run", PIPELINE, "--set", "evaluations.e.report=reports/e.html"]);
    assert_usual_tables(&tables(&scratch, &[]));
    assert!(stages(&scratch.json(&["run", PIPELINE]), "computed").is_empty());
    assert_contains(
        &String::from_utf8(s3.read("project/reports/e.html")).unwrap(),
        &[r#""pictures_from":"e@"#],
    );
    assert!(!scratch.path(".endolake").exists());

    scratch.ok(&words("export evaluated_frames -o s3://capsule/out/frames.parquet"));
    assert_eq!(
        scratch.json(&words("eval s3://capsule/out/frames.parquet --column label=is_lesion"))["metrics"]["frames"],
        8
    );
    scratch.ok(&words("export models --name m -o s3://capsule/out/m.safetensors"));
    assert_eq!(endolake_nn::Weights::from_bytes(&s3.read("out/m.safetensors")).unwrap().classes(), 2);
    scratch.ok(&words("gc --delete"));
    scratch.ok(&["verify"]);
    let lineage = scratch.json(&["log", "e"]);
    assert!(column(&lineage, "kind").contains(&json!("dataset")) && !lineage.to_string().contains(SECRET));
}

#[test]
#[ignore = "needs MinIO"]
fn two_runs_at_once_share_a_bucket_and_a_cluster() {
    let (_s3, scratch) = remote_project();
    let (_scheduler, url) = scheduler(&scratch);
    let _executor = executor(&scratch, &url);
    let mut other = Process::start(&mut scratch.command(&["run", PIPELINE, "--cluster", &url]));
    scratch.ok(&["run", PIPELINE]);
    assert_eq!(other.exit_code(), Some(0), "{}", other.messages());
    assert_usual_tables(&tables(&scratch, &[]));
    let count = scratch.json(&["sql", "SELECT count(*) AS n FROM predictions_history", "--cluster", &url]);
    assert_eq!(count, json!([{"n": 32}]));
}

#[test]
#[ignore = "needs MinIO"]
fn a_listing_goes_past_a_thousand_objects_and_releases_are_found_by_prefix() {
    let (s3, mut scratch, files) = (S3::start(), Scratch::new(), Scratch::new());
    for frame in 0..1100 {
        files.write_png(
            &format!("{}/Normal/v_{frame}.png", if frame < 1090 { "r9" } else { "r10" }),
            1,
            |_, _| [0; 3],
        );
    }
    s3.upload(&files, "releases");
    point_at(&mut scratch, &s3.address);
    scratch.write(
        "pipeline.toml",
        "version = 1\n[datasets.d]\nreleases = 's3://capsule/releases/'\nsplit.all = 'test'",
    );
    scratch.ok(&["run"]);
    let counts = scratch.sql("SELECT dataset, count(*) AS n FROM frames GROUP BY 1 ORDER BY 2");
    assert_eq!(counts, json!([{"dataset": "d,r10", "n": 10}, {"dataset": "d,r9", "n": 1090}]));
}

#[test]
#[ignore = "needs MinIO"]
fn profiles_give_keys_and_refusals_say_what_was_denied() {
    let (s3, mut scratch) = (S3::start(), Scratch::new());
    scratch.write("labels.csv", "video,frame,label\nv,1,Normal\n");
    // Should a profile be overlooked, even the search for an instance's role stays on this server.
    let endpoint = format!("http://{}", s3.address);
    scratch.set_variable("AWS_METADATA_ENDPOINT", &endpoint);
    scratch.set_variable("NO_PROXY", "127.0.0.1");
    let printed = json!({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET, "Expiration": "2999-01-01T00:00:00Z"});
    scratch.write("keys.json", printed.to_string());
    let settings = ["", "", "credential_process = cat keys.json", "credential_process = false"];
    let profiles =
        ["default", "profile wrong", "profile process", "profile broken"].into_iter().zip(settings);
    let config = profiles.map(|(name, more)| {
        format!("[{name}]\r\nendpoint_url = {endpoint}\r\ns3 =\r\n  a = b\r\n{more}\r\n")
    });
    scratch.write("aws/config", config.collect::<String>());
    let keys = |name, secret| format!("[{name}]\naws_access_key_id={KEY}\naws_secret_access_key={secret}\n");
    scratch.write("aws/credentials", keys("default", SECRET) + &keys("wrong", "mistyped"));

    let ingest = |profile: &str, bucket: &str| {
        let mut command = scratch.command(&[
            "ingest",
            "labels.csv",
            "--name",
            "d",
            "--lake",
            &format!("s3://{bucket}/lake"),
        ]);
        finish(command.env("AWS_PROFILE", profile))
    };
    ingest("", "capsule").expect_code(0);
    ingest("process", "capsule").expect_code(0);
    let refusal = |profile, bucket| ingest(profile, bucket).expect_code(2).stderr;
    let denied = refusal("wrong", "capsule");
    assert_contains(&denied, &["s3://capsule/lake", "denied reading", "SignatureDoesNotMatch"]);
    assert!(!denied.contains("mistyped") && !denied.contains(KEY), "{denied}");
    assert_contains(&refusal("", "absent"), &["s3://absent/lake", "no such bucket"]);
    assert_contains(&refusal("typo", "capsule"), &["AWS_PROFILE is `typo`"]);
    assert_contains(&refusal("broken", "capsule"), &["the profile `broken` gives no keys"]);

    point_at(&mut scratch, &s3.address);
    scratch.set_variable("AWS_SKIP_SIGNATURE", "true");
    assert_contains(
        &scratch.error(&words("ingest s3://capsule/frames --name d")),
        &["s3://capsule/frames", "denied listing, which needs s3:ListBucket"],
    );
}

#[test]
fn a_store_that_is_down_ends_in_an_error() {
    let (mut scratch, address) = (Scratch::new(), free_address());
    point_at(&mut scratch, &address);
    scratch.set_variable("AWS_MAX_ATTEMPTS", "2");
    for line in ["verify --lake s3://capsule/lake", "eval s3://capsule/p.csv"] {
        assert_contains(
            &scratch.error(&words(line)),
            &["s3://capsule/", &format!("cannot reach http://{address}")],
        );
    }
}

#[test]
fn odd_addresses_are_errors_that_show_no_key() {
    let mut scratch = Scratch::new();
    point_at(&mut scratch, &free_address());
    for line in ["verify --lake S3://me:SECRET@capsule/lake", "eval s3://me:SECRET@capsule/p.csv"] {
        let error = scratch.error(&words(line));
        assert!(error.contains("AWS_* variables") && !error.contains("SECRET"), "{error}");
    }
    scratch.set_variable("AWS_ENDPOINT_URL", "127.0.0.1:9");
    assert_contains(&scratch.error(&words("eval s3://capsule/p.csv")), &["starts with http://"]);
}
