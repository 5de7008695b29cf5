//! Buckets, for the lake and for users' files alike.

mod errors;
mod profile;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ObjectStore, RetryConfig};

pub use self::errors::{explain, without_replies};

const DEFAULT_ATTEMPTS: usize = 9;
const LONGEST_RETRYING: Duration = Duration::from_secs(60);

/// The bucket and the key, with no closing slash, if this is an `s3://` address.
pub fn parse(address: &str) -> Option<(&str, &str)> {
    let (_, rest) = address.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))?;
    let rest = rest.trim_end_matches('/');
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

/// A process has one client a bucket, set up from the standard `AWS_*` variables and profiles.
pub fn bucket(name: &str) -> Result<Arc<dyn ObjectStore>> {
    static OPEN: Mutex<BTreeMap<String, Arc<dyn ObjectStore>>> = Mutex::new(BTreeMap::new());
    ensure!(!name.contains(['@', ':']), "give S3 keys in the AWS_* variables, not in an address");
    let mut open = OPEN.lock().expect("opening a bucket does not panic");
    if !open.contains_key(name) {
        let store = connect(name).with_context(|| format!("cannot open the bucket `{name}`"))?;
        open.insert(name.to_owned(), store);
    }
    Ok(open[name].clone())
}

fn connect(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    let attempts = variable("AWS_MAX_ATTEMPTS").map_or(Ok(DEFAULT_ATTEMPTS), |count| count.parse());
    let retry = RetryConfig {
        max_retries: attempts.context("AWS_MAX_ATTEMPTS is not a whole number")?.saturating_sub(1),
        retry_timeout: LONGEST_RETRYING,
        ..RetryConfig::default()
    };
    let builder = profile::apply(from_variables())?;
    for endpoint in [Key::Endpoint, Key::S3Endpoint].iter().filter_map(|key| builder.get_config_value(key)) {
        // object_store panics on any other.
        let is_web = url::Url::parse(&endpoint).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
        ensure!(
            is_web && !endpoint.contains(char::is_whitespace),
            "the S3 endpoint must be an address that starts with http:// or https://; check AWS_ENDPOINT_URL"
        );
    }
    let builder = builder
        .with_bucket_name(bucket)
        .with_retry(retry)
        // Only an endpoint that the user spelled with http:// is affected.
        .with_allow_http(true);
    Ok(Arc::new(builder.build()?))
}

/// An empty variable is an unset one, as CI systems make of a missing secret.
fn from_variables() -> AmazonS3Builder {
    let settings = std::env::vars_os().filter_map(|(name, _)| {
        let name = name.into_string().ok().filter(|name| name.starts_with("AWS_"))?;
        Some((name.to_ascii_lowercase().parse::<Key>().ok()?, variable(&name)?))
    });
    settings.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
