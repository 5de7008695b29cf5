//! Buckets, for the lake and for users' files alike.

mod errors;
mod keys;
mod listing;
mod profile;
mod ranges;
mod region;
mod transport;
mod variables;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{
    BackoffConfig, Certificate, ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use sha2::{Digest, Sha256};

pub use self::errors::{explain, without_replies};
use self::profile::Profile;
pub(crate) use self::ranges::{RANGE_BYTES, parts, ranges};
use self::transport::{Connector, LONGEST_PAUSE, RETRY_WINDOW};
use self::variables::{variable, with_variables};
use crate::runtime::block_on;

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

/// An object's size and version.
pub fn head(store: &dyn ObjectStore, key: &Path) -> object_store::Result<ObjectMeta> {
    block_on(store.head(key)).map_err(|error| match error {
        object_store::Error::NotFound { .. } => error,
        // The refusal of a HEAD has no body, so a GET is asked for the server's reason.
        error => block_on(store.get_range(key, 0..1)).err().unwrap_or(error),
    })
}

/// Settles the completion of an upload in parts. If its reply is lost, a second attempt finds no such upload.
pub fn settle_upload<T>(
    completion: Result<T, impl Into<anyhow::Error>>,
    store: &dyn ObjectStore,
    key: &Path,
    sha256: &str,
) -> Result<()> {
    let Err(error) = completion else { return Ok(()) };
    let stored_sha256 = || {
        let mut hasher = Sha256::new();
        // A store under a prefix answers with the whole key, and would add the prefix to it again.
        let object = ObjectMeta { location: key.clone(), ..block_on(store.head(key))? };
        ranges(store, &object, 0, &mut hasher)?;
        anyhow::Ok(format!("{:x}", hasher.finalize()))
    };
    if stored_sha256().is_ok_and(|stored| stored == sha256) { Ok(()) } else { Err(error.into()) }
}

fn connect(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    let attempts = variable("AWS_MAX_ATTEMPTS").map_or(Ok(usize::MAX), |count| count.parse());
    let attempts = attempts.context("AWS_MAX_ATTEMPTS is not a whole number")?;
    let connector = Connector { attempts, keys: Arc::default() };
    // Without an endpoint in the variables, going on could send data to AWS that the file keeps at home.
    let profile = Profile::read().or_else(|error| {
        if variable("AWS_ACCESS_KEY_ID").and(variable("AWS_ENDPOINT_URL")).is_none() {
            return Err(error);
        }
        tracing::warn!("only the AWS_* variables count: {}", crate::describe_error(&error));
        Ok(Profile::default())
    })?;
    let ca_bundle = read_ca_bundle(&profile)?;
    let certificates = Certificate::from_pem_bundle(ca_bundle.as_deref().unwrap_or_default())?;
    let options = ClientOptions::new().with_timeout_disabled().with_allow_http(true);
    let options = certificates.into_iter().fold(options, ClientOptions::with_root_certificate);
    let mut builder = with_variables(AmazonS3Builder::new().with_client_options(options));
    // Variables come before the profile, as in the AWS CLI.
    for (key, value) in [(Key::Region, profile.get("region")), (Key::Endpoint, profile.endpoint())] {
        if let (None, Some(value)) = (builder.get_config_value(&key), value) {
            builder = builder.with_config(key, value);
        }
    }
    if builder.get_config_value(&Key::AccessKeyId).is_none() {
        let region = builder.get_config_value(&Key::Region).unwrap_or_else(|| "us-east-1".to_owned());
        builder = builder.with_credentials(keys::provider(&profile, region, ca_bundle)?);
    }
    for endpoint in [Key::Endpoint, Key::S3Endpoint].iter().filter_map(|key| builder.get_config_value(key)) {
        // object_store panics on any other.
        let is_web = url::Url::parse(&endpoint).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
        ensure!(
            is_web && !endpoint.contains(char::is_whitespace),
            "the S3 endpoint must be an address that starts with http:// or https://; check AWS_ENDPOINT_URL"
        );
    }
    // What is left to object_store: resuming a download, and an error in the body of a success.
    let retry = RetryConfig {
        max_retries: attempts.saturating_sub(1),
        retry_timeout: RETRY_WINDOW,
        backoff: BackoffConfig { max_backoff: LONGEST_PAUSE, ..BackoffConfig::default() },
    };
    let builder = builder.with_bucket_name(bucket).with_retry(retry).with_http_connector(connector.clone());
    // Only an endpoint that the user spelled with http:// is affected.
    let store = builder.with_allow_http(true).build()?;
    connector.keys.get_or_init(|| store.credentials().clone());
    Ok(Arc::new(store))
}

fn read_ca_bundle(profile: &Profile) -> Result<Option<Vec<u8>>> {
    let Some(bundle) = variable("AWS_CA_BUNDLE").or_else(|| profile.get("ca_bundle").map(str::to_owned))
    else {
        return Ok(None);
    };
    let pem = std::fs::read(&bundle).with_context(|| format!("cannot read the CA bundle {bundle}"))?;
    ensure!(
        Certificate::from_pem_bundle(&pem).is_ok_and(|certificates| !certificates.is_empty()),
        "the CA bundle {bundle} holds no PEM certificate"
    );
    Ok(Some(pem))
}
