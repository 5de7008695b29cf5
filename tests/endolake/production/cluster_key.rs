//! A cluster lets in only those who hold its key.

use std::fs;

use reqwest::Identity;
use reqwest::blocking::Client;
use serde_json::json;

use super::servers::{executor, scheduler};
use crate::support::{Scratch, assert_contains, finish, words};

fn with_an_evaluation() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("p.csv", "label,score\n1,0.9\n0,0.2");
    scratch.ok(&words("eval p.csv --name e"));
    scratch
}

/// Whether a client that does not care who the server is gets any reply at all.
fn gets_a_reply(scheme: &str, address: &str, key: Option<&[u8]>) -> bool {
    let client = Client::builder().no_proxy().danger_accept_invalid_certs(true).http2_prior_knowledge();
    let client =
        key.into_iter().fold(client, |client, pem| client.identity(Identity::from_pem(pem).unwrap()));
    client.build().unwrap().get(format!("{scheme}://{address}/executors")).send().is_ok()
}

#[test]
fn the_scheduler_and_an_executor_answer_only_to_the_key() {
    let (scratch, stranger) = (with_an_evaluation(), with_an_evaluation());
    let (_scheduler, url) = scheduler(&scratch);
    let executor = executor(&scratch, &url);
    let query = ["sql", "SELECT count(*) AS n FROM evaluated_frames", "--cluster", &url];
    assert_contains(&stranger.error(&query), &["no cluster key", "ENDOLAKE_CLUSTER_KEY"]);

    let [own_key, other_key] =
        [&scratch, &stranger].map(|user| fs::read(user.ok(&words("cluster key")).stdout.trim()).unwrap());
    assert_contains(&stranger.error(&query), &["another key"]);
    assert_contains(&stranger.error(&["cluster", "executor", "--scheduler", &url]), &["another key"]);
    for address in [url.trim_start_matches("https://"), &executor.wait_for("listens on ")] {
        assert!(gets_a_reply("https", address, Some(&own_key)), "{address}");
        assert!(!gets_a_reply("https", address, Some(&other_key)), "{address}");
        assert!(!gets_a_reply("https", address, None), "{address}");
        assert!(!gets_a_reply("http", address, None), "{address}");
    }

    // A copy of the file is all that another machine needs. An address in `http://` is reached by TLS too.
    fs::write(stranger.path(".config/cluster.pem"), own_key).unwrap();
    assert_eq!(
        stranger.json(&[query[0], query[1], "--cluster", &url.replace("https", "http")]),
        json!([{"n": 2}])
    );
}

#[test]
#[cfg(unix)]
fn the_key_is_made_once_in_the_users_settings_and_must_stay_private() {
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    let key = || {
        let mut command = scratch.command(&words("cluster key"));
        finish(
            command
                .env_remove("ENDOLAKE_CLUSTER_KEY")
                .env_remove("XDG_CONFIG_HOME")
                .env("HOME", scratch.path("")),
        )
    };
    let path = scratch.path(".config/endolake/cluster.pem");
    assert_eq!(key().expect_code(0).stdout.trim(), path.to_str().unwrap());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let first = fs::read(&path).unwrap();
    key().expect_code(0);
    assert_eq!(fs::read(&path).unwrap(), first);

    fs::write(&path, &first[..first.len() / 2]).unwrap();
    assert_contains(&key().expect_code(2).stderr, &["is no cluster key"]);
    fs::write(&path, first).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert_contains(&key().expect_code(2).stderr, &["open to every user", "chmod 600"]);
}
