//! What a bucket's refusals say, against made-up replies on the loopback address.

use super::proxy::{self, Action};
use super::servers::{S3, point_at};
use crate::support::{Scratch, assert_contains, words};

#[test]
fn a_refusal_keeps_the_servers_code_and_blames_a_permission_only_when_one_is_missing() {
    let of_kms = "<Error><Code>AccessDenied</Code><Message>User: me is not authorized to perform: kms:Decrypt on \
        resource: secret-name</Message></Error>";
    for (reply, expected) in [
        (Action::refusal(403, "RequestTimeTooSkewed"), ["clock", "(RequestTimeTooSkewed)"]),
        (Action::refusal(403, "InvalidObjectState"), ["archived", "(InvalidObjectState)"]),
        (Action::Answer(403, of_kms.to_owned()), ["needs kms:Decrypt", "(AccessDenied)"]),
        (Action::refusal(400, "KMS.DisabledException"), ["KMS key", "(KMS.DisabledException)"]),
        (Action::refusal(403, "AccountProblem"), ["403", "(AccountProblem)"]),
    ] {
        let mut scratch = Scratch::new();
        point_at(
            &mut scratch,
            &proxy::start("", move |request| match request.kind() {
                "list" => Action::Answer(200, "<ListBucketResult></ListBucketResult>".to_owned()),
                _ => reply.clone(),
            }),
        );
        for line in [
            "eval s3://capsule/p.csv",
            "ingest s3://capsule/frames.zip --name d",
            "verify --lake s3://capsule/lake",
        ] {
            let error = scratch.error(&words(line));
            assert_contains(&error, &expected);
            assert!(!error.contains("needs s3:") && !error.contains("secret-name"), "{error}");
        }
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_server_that_ignores_if_none_match_gets_no_lake() {
    let (s3, mut scratch) = (S3::start(), Scratch::new());
    scratch.write("p.csv", "label,score\n1,0.9\n0,0.2");
    let careless = proxy::start(&s3.address, |request| match request.kind() {
        "create" => Action::IgnoreCondition,
        _ => Action::Pass,
    });
    let store = words("eval p.csv --name e --lake s3://capsule/lake");
    point_at(&mut scratch, &careless);
    assert_contains(&scratch.error(&store), &["ignores `If-None-Match`"]);
    point_at(&mut scratch, &s3.address);
    assert_contains(&scratch.error(&words("log --lake s3://capsule/lake")), &["there is no lake"]);
    scratch.ok(&store);
}
