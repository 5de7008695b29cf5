//! Keys that a program prints or a container's agent serves, asked for again before they expire.

use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpRequest, HttpRequestBody};
use reqwest::header::AUTHORIZATION;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::variable;

const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(5);
pub const CONTAINER_ADDRESS: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

#[derive(Debug)]
pub enum Source {
    Command {
        profile: String,
        words: Vec<String>,
    },
    /// object_store asks such an agent only if its token is in a file.
    Container(HttpClient),
}

#[derive(Debug)]
struct RenewedKeys {
    source: Source,
    latest: Mutex<Option<Keys>>,
}

#[derive(Debug)]
struct Keys {
    credential: Arc<AwsCredential>,
    expiry: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
}

impl Source {
    pub fn into_provider(self) -> AwsCredentialProvider {
        Arc::new(RenewedKeys { source: self, latest: Mutex::default() })
    }

    async fn ask(&self) -> Result<Keys> {
        match self {
            Self::Command { profile, words } => run(words)
                .and_then(|json| parse(&json))
                .with_context(|| format!("the profile `{profile}` gives no keys")),
            Self::Container(client) => fetch(client)
                .await
                .and_then(|json| parse(&json))
                .context(format!("{CONTAINER_ADDRESS} gives no keys")),
        }
    }
}

fn run(words: &[String]) -> Result<Vec<u8>> {
    let output = Command::new(&words[0]).args(&words[1..]).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| anyhow!("cannot run `{}`: {error}", words[0]))?;
    ensure!(output.status.success(), "its command failed with {}", output.status);
    Ok(output.stdout)
}

async fn fetch(client: &HttpClient) -> Result<Vec<u8>> {
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() =
        url::Url::parse(&variable(CONTAINER_ADDRESS).unwrap_or_default())?.as_str().parse()?;
    let token = match variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(file) => Some(std::fs::read_to_string(&file).with_context(|| format!("cannot read {file}"))?),
        None => variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    if let Some(token) = token {
        request.headers_mut().insert(AUTHORIZATION, token.trim().parse()?);
    }
    let reply = client.execute(request).await?;
    ensure!(reply.status().is_success(), "it answered {}", reply.status());
    Ok(reply.into_body().bytes().await?.into())
}

fn parse(json: &[u8]) -> Result<Keys> {
    // The parser's own message could quote a key.
    let Ok(answer) = serde_json::from_slice::<Answer>(json) else {
        bail!("its answer is not JSON with AccessKeyId and SecretAccessKey");
    };
    let credential = AwsCredential {
        key_id: answer.access_key_id,
        secret_key: answer.secret_access_key,
        token: answer.session_token,
    };
    Ok(Keys {
        credential: Arc::new(credential),
        expiry: answer.expiration.map(|time| time.parse()).transpose()?,
    })
}

#[async_trait]
impl CredentialProvider for RenewedKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut latest = self.latest.lock().await;
        let is_fresh = |keys: &Keys| keys.expiry.is_none_or(|expiry| expiry - Utc::now() > RENEWAL_MARGIN);
        let keys = match latest.take().filter(is_fresh) {
            Some(keys) => keys,
            None => self.source.ask().await.map_err(|error| object_store::Error::Generic {
                store: "S3",
                source: format!("{error:#}").into(),
            })?,
        };
        Ok(latest.insert(keys).credential.clone())
    }
}
