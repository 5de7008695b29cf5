//! Buckets, for the lake and for users' files alike.

mod errors;
mod profile;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use object_store::aws::AmazonS3Builder;
use object_store::{ObjectStore, RetryConfig};

pub use self::errors::explain;

const DEFAULT_ATTEMPTS: usize = 9;
const LONGEST_RETRYING: Duration = Duration::from_secs(60);

/// A process has one client a bucket, set up from the standard `AWS_*` variables and profiles.
pub fn bucket(name: &str) -> Result<Arc<dyn ObjectStore>> {
    static OPEN: Mutex<BTreeMap<String, Arc<dyn ObjectStore>>> = Mutex::new(BTreeMap::new());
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
    let builder = profile::apply(AmazonS3Builder::from_env())?
        .with_bucket_name(bucket)
        .with_retry(retry)
        // Only an endpoint that the user spelled with http:// is affected.
        .with_allow_http(true);
    Ok(Arc::new(builder.build()?))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
