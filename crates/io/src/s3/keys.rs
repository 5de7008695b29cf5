//! Keys from `aws-config`, for a process that has none in its variables. They are asked for again before they expire.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region, imds};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use tokio::sync::Mutex;

use super::{Profile, variable};

const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

#[derive(Debug)]
struct RenewedKeys {
    /// In the order in which they are asked, each with its name for messages.
    sources: Vec<(String, Box<dyn ProvideCredentials>)>,
    latest: Mutex<Option<Credentials>>,
}

/// `region` is where a role is assumed. `ca_bundle` has further authorities to trust, as PEM.
pub fn provider(
    profile: &Profile,
    region: String,
    ca_bundle: Option<Vec<u8>>,
) -> Result<AwsCredentialProvider> {
    let trusted = ca_bundle.into_iter().fold(TrustStore::default(), TrustStore::with_pem_certificate);
    let tls = TlsContext::builder().with_trust_store(trusted).build()?;
    let client = Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).tls_context(tls.clone()).build()
    });
    let config = &ProviderConfig::without_region()
        .with_region(Some(Region::new(region)))
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_http_client(client);

    let mut instance = imds::Client::builder().configure(config);
    // object_store's name for what `aws-config` calls AWS_EC2_METADATA_SERVICE_ENDPOINT.
    if let Some(endpoint) = variable("AWS_METADATA_ENDPOINT") {
        instance = instance.endpoint(endpoint).map_err(|error| anyhow!("AWS_METADATA_ENDPOINT: {error}"))?;
    }
    let of_profile = ProfileFileCredentialsProvider::builder().configure(config);
    let of_profile = of_profile.profile_files(profile.files.clone()).profile_name(&profile.name);
    let of_instance = ImdsCredentialsProvider::builder().configure(config).imds_client(instance.build());
    let mut sources: Vec<(String, Box<dyn ProvideCredentials>)> = vec![
        (format!("the profile `{}`", profile.name), Box::new(of_profile.build())),
        (
            "the container's agent".into(),
            Box::new(EcsCredentialsProvider::builder().configure(config).build()),
        ),
        ("the instance's role".into(), Box::new(of_instance.build())),
    ];
    if variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() {
        let of_token = WebIdentityTokenCredentialsProvider::builder().configure(config).build();
        sources.insert(0, ("the web identity".into(), Box::new(of_token)));
    }
    Ok(Arc::new(RenewedKeys { sources, latest: Mutex::default() }))
}

impl RenewedKeys {
    async fn ask(&self) -> Result<Credentials> {
        for (name, source) in &self.sources {
            match source.provide_credentials().await {
                Ok(keys) => return Ok(keys),
                Err(CredentialsError::CredentialsNotLoaded(_)) => {}
                Err(error) => return Err(anyhow!(error).context(format!("{name} gives no keys"))),
            }
        }
        bail!(
            "there are no S3 keys and no instance role; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    }
}

#[async_trait]
impl CredentialProvider for RenewedKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut latest = self.latest.lock().await;
        let is_fresh = |keys: &Credentials| {
            keys.expiry().is_none_or(|expiry| expiry > SystemTime::now() + RENEWAL_MARGIN)
        };
        let keys = match latest.take().filter(is_fresh) {
            Some(keys) => keys,
            None => self.ask().await.map_err(|error| object_store::Error::Generic {
                store: "S3",
                source: crate::describe_error(&error).into(),
            })?,
        };
        let keys = latest.insert(keys);
        Ok(Arc::new(AwsCredential {
            key_id: keys.access_key_id().to_owned(),
            secret_key: keys.secret_access_key().to_owned(),
            token: keys.session_token().map(str::to_owned),
        }))
    }
}
