//! The profiles in `~/.aws/config` and `~/.aws/credentials`. Variables come first, as in the AWS CLI.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use ini::{Ini, ParseOption};
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::variable;
use crate::encoding::decode_text;

/// Profiles that only the AWS CLI can turn into keys.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];
const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(5);

/// Fills in what the variables leave open.
pub fn apply(mut builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
    let chosen = variable("AWS_PROFILE");
    let name = chosen.as_deref().unwrap_or("default");
    let Some(profile) = read(name)? else {
        ensure!(
            chosen.is_none(),
            "AWS_PROFILE is `{name}`, but the AWS config and credentials files lack it"
        );
        return Ok(builder);
    };
    for (setting, key) in [("region", Key::Region), ("endpoint_url", Key::Endpoint)] {
        if let (Some(value), None) = (profile.get(setting), builder.get_config_value(&key)) {
            builder = builder.with_config(key, value);
        }
    }
    if [Key::AccessKeyId, Key::WebIdentityTokenFile].iter().any(|key| builder.get_config_value(key).is_some())
    {
        return Ok(builder);
    }
    let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
    let command = match profile.get("credential_process") {
        _ if INDIRECT.iter().any(|setting| profile.contains_key(*setting)) => {
            words(&["aws", "configure", "export-credentials", "--format", "process", "--profile", name])
        }
        Some(line) if cfg!(windows) => words(&["cmd", "/C", line]),
        Some(line) => words(&["sh", "-c", line]),
        None => {
            let keys = [
                ("aws_access_key_id", Key::AccessKeyId),
                ("aws_secret_access_key", Key::SecretAccessKey),
                ("aws_session_token", Key::Token),
            ];
            let given = keys.into_iter().filter_map(|(setting, key)| Some((key, profile.get(setting)?)));
            return Ok(given.fold(builder, |builder, (key, value)| builder.with_config(key, value)));
        }
    };
    Ok(builder.with_credentials(Arc::new(KeysFromCommand {
        profile: name.to_owned(),
        command,
        latest: Mutex::default(),
    })))
}

fn read(name: &str) -> Result<Option<HashMap<String, String>>> {
    let mut profile: Option<HashMap<_, _>> = None;
    for (file, setting) in [("config", "AWS_CONFIG_FILE"), ("credentials", "AWS_SHARED_CREDENTIALS_FILE")] {
        let usual = || Some(std::env::home_dir()?.join(".aws").join(file));
        let Some(path) = variable(setting).map(PathBuf::from).or_else(usual) else { continue };
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            bytes => decode_text(&bytes.with_context(|| format!("cannot read {}", path.display()))?)?,
        };
        let literally = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
        // The parser's own message could quote a key.
        let sections = Ini::load_from_str_opt(&text, literally)
            .map_err(|error| anyhow!("cannot read line {} of {}", error.line, path.display()))?;
        for (section, settings) in &sections {
            if section.is_some_and(|section| section.trim_start_matches("profile ").trim() == name) {
                let settings = settings.iter().map(|(key, value)| (key.to_lowercase(), value.to_owned()));
                profile.get_or_insert_default().extend(settings);
            }
        }
    }
    Ok(profile)
}

/// Keys that a program prints, asked for again before they expire.
#[derive(Debug)]
struct KeysFromCommand {
    profile: String,
    command: Vec<String>,
    latest: Mutex<Option<Keys>>,
}

#[derive(Debug)]
struct Keys {
    credential: Arc<AwsCredential>,
    expiry: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl KeysFromCommand {
    fn ask(&self) -> Result<Keys> {
        let program = &self.command[0];
        let output = Command::new(program).args(&self.command[1..]).stderr(Stdio::inherit()).output();
        let output = output.map_err(|error| anyhow!("cannot run `{program}`: {error}"))?;
        ensure!(output.status.success(), "its command failed with {}", output.status);
        let Ok(printed) = serde_json::from_slice::<Printed>(&output.stdout) else {
            bail!("its command did not print JSON with AccessKeyId and SecretAccessKey");
        };
        let Printed {
            access_key_id: key_id,
            secret_access_key: secret_key,
            session_token: token,
            expiration,
        } = printed;
        Ok(Keys {
            credential: Arc::new(AwsCredential { key_id, secret_key, token }),
            expiry: expiration.map(|time| time.parse()).transpose()?,
        })
    }
}

#[async_trait]
impl CredentialProvider for KeysFromCommand {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut latest = self.latest.lock().await;
        let is_fresh = |keys: &Keys| keys.expiry.is_none_or(|expiry| expiry - Utc::now() > RENEWAL_MARGIN);
        let keys = latest.take().filter(is_fresh).map_or_else(|| self.ask(), Ok).map_err(|error| {
            let source = format!("the profile `{}` gives no keys: {error}", self.profile).into();
            object_store::Error::Generic { store: "S3", source }
        })?;
        Ok(latest.insert(keys).credential.clone())
    }
}
