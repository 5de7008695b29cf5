//! Regions, certificates, endpoints and keys, as the AWS CLI takes them.

use serde_json::json;

use super::proxy::{self, Action};
use super::servers::{KEY, S3, SECRET, free_address, point_at};
use crate::support::{Scratch, assert_contains, finish, words};

const STORE: &str = "eval p.csv --name e --lake s3://capsule/lake";

fn with_predictions() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.write("p.csv", "label,score\n1,0.9\n0,0.2");
    // Should the keys be overlooked, even the search for an instance's role stays on this machine.
    scratch.set_variable("AWS_METADATA_ENDPOINT", &format!("http://{}", free_address()));
    scratch.set_variable("NO_PROXY", "127.0.0.1");
    scratch
}

#[test]
#[ignore = "needs MinIO"]
fn buckets_in_two_regions_serve_one_command() {
    let (north, south) =
        (S3::start_as("capsule", Some("eu-north-1"), None), S3::start_as("other", Some("sa-east-1"), None));
    let mut scratch = with_predictions();
    let of_south = Action::PassTo(south.address.clone());
    let route =
        move |request: &proxy::Request| if request.has(" /other") { of_south.clone() } else { Action::Pass };
    point_at(&mut scratch, &proxy::start(&north.address, route));
    scratch.set_variable("AWS_REGION", "us-west-2");
    scratch.ok(&words(STORE));
    scratch.ok(&words("export evaluated_frames -o s3://other/f.parquet --lake s3://capsule/lake"));
    let again = "eval s3://other/f.parquet --column label=is_lesion --name f --lake s3://capsule/lake";
    assert_eq!(scratch.json(&words(again))["metrics"]["tp"], 1);
}

#[test]
#[ignore = "needs MinIO and openssl"]
fn a_private_authority_is_trusted_through_the_bundle() {
    let mut scratch = with_predictions();
    let new_key = "req -x509 -newkey rsa:2048 -nodes -days 2";
    let of_server =
        "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for line in [
        "-subj /CN=ca -keyout ca.key -out ca.pem".to_owned(),
        format!("-subj /CN=s3 -keyout private.key -out public.crt {of_server}"),
    ] {
        finish(scratch.other_command("openssl").args(words(&format!("{new_key} {line}")))).expect_code(0);
    }
    let s3 = S3::start_as("capsule", None, Some(scratch.path("")));
    point_at(&mut scratch, &s3.address);
    scratch.set_variable("AWS_ENDPOINT_URL", &format!("https://{}", s3.address));
    assert_contains(&scratch.error(&words(STORE)), &["cannot trust", "AWS_CA_BUNDLE"]);
    let with_bundle = |file| finish(scratch.command(&words(STORE)).env("AWS_CA_BUNDLE", file));
    with_bundle("ca.pem").expect_code(0);
    assert_contains(&with_bundle("p.csv").expect_code(2).stderr, &["holds no PEM certificate"]);
    scratch.write("aws/config", "[default]\nca_bundle = ca.pem\n");
    scratch.ok(&words(STORE));
}

#[test]
#[ignore = "needs MinIO"]
fn the_default_profile_variable_counts_and_a_role_needs_no_other_program() {
    let (s3, mut scratch) = (S3::start(), with_predictions());
    let granted = format!(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>{KEY}</AccessKeyId><SecretAccessKey>{SECRET}\
        </SecretAccessKey><SessionToken></SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>\
        </AssumeRoleResult></AssumeRoleResponse>"
    );
    let sts = proxy::start("", move |request| match request.has("Credential=of-the-user/") {
        true => Action::Answer(200, granted.clone()),
        false => Action::Answer(403, String::new()),
    });
    let role = "role_arn = arn:aws:iam::123456789012:role/ward\nsource_profile = default";
    scratch.write("aws/config", format!("\u{feff}[profile ward]\n{role}\n"));
    scratch
        .write("aws/credentials", "[default]\naws_access_key_id = of-the-user\naws_secret_access_key = x\n");
    scratch.set_variable("AWS_ENDPOINT_URL", &format!("http://{}", s3.address));
    scratch.set_variable("AWS_ENDPOINT_URL_STS", &format!("http://{sts}"));
    assert_contains(&scratch.error(&words(STORE)), &["InvalidAccessKeyId"]);
    scratch.set_variable("AWS_DEFAULT_PROFILE", "ward");
    scratch.ok(&words(STORE));
    scratch.set_variable("AWS_PROFILE", "default");
    assert_contains(&scratch.error(&words(STORE)), &["InvalidAccessKeyId"]);
}

#[test]
fn a_file_that_cannot_be_read_stops_only_what_may_depend_on_it() {
    let mut scratch = with_predictions();
    crate::input::s3::serve(&mut scratch);
    scratch.write("aws/credentials", "[default]\naws_secret_access_key: SECRET\n");
    let warned = scratch.ok(&words("eval s3://b/p.csv")).stderr;
    assert!(warned.contains("only the AWS_* variables count") && !warned.contains("SECRET"), "{warned}");
    scratch.set_variable("AWS_ACCESS_KEY_ID", "");
    assert_contains(&scratch.error(&words("eval s3://b/p.csv")), &["credentials file", "line 2"]);
}

#[test]
#[ignore = "needs MinIO"]
fn a_containers_agent_gives_keys_and_a_profiles_services_give_the_endpoint() {
    let (s3, mut scratch) = (S3::start(), with_predictions());
    let (wrong, right) = (
        format!("endpoint_url = http://{}", free_address()),
        format!("endpoint_url = http://{}", s3.address),
    );
    let services = format!("[services own]\nsqs =\n  {wrong}\ns3 =\n  {right}\nsts =\n  {wrong}\n");
    scratch.write("aws/config", format!("[default]\nservices = own\n{wrong}\n{services}"));
    let keys = json!({"AccessKeyId": KEY, "SecretAccessKey": SECRET, "Token": "", "Expiration": "2999-01-01T00:00:00Z"})
        .to_string();
    let agent = proxy::start("", move |request| match request.has("authorization: letmein\r") {
        true => Action::Answer(200, keys.clone()),
        false => Action::Answer(401, String::new()),
    });
    scratch.set_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("http://{agent}/keys"));
    assert_contains(&scratch.error(&words(STORE)), &["the container's agent gives no keys", "401"]);
    scratch.write("token", "letmein");
    for (name, value) in [
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "letmein"),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"),
    ] {
        finish(scratch.command(&words(STORE)).env(name, value)).expect_code(0);
    }
}
