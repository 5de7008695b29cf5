//! The profiles in `~/.aws/config` and `~/.aws/credentials`. Variables come first, as in the AWS CLI.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use ini::{Ini, ParseOption};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::keys::Source;
use super::variable;
use crate::encoding::decode_text;

/// Profiles that only the AWS CLI can turn into keys.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

pub struct Profile {
    name: String,
    /// Empty when there is no default profile.
    settings: HashMap<String, String>,
}

impl Profile {
    pub fn read() -> Result<Self> {
        let chosen = variable("AWS_PROFILE");
        let name = chosen.clone().unwrap_or_else(|| "default".to_owned());
        let files = [("config", "AWS_CONFIG_FILE"), ("credentials", "AWS_SHARED_CREDENTIALS_FILE")];
        let files: Vec<Ini> = files.into_iter().map(read_file).collect::<Result<_>>()?;
        let sections = |kind: &'static str, name: String| {
            let is_named = move |section: &str| section.trim_start_matches(kind).trim() == name;
            let named = files.iter().flatten().filter(move |(section, _)| section.is_some_and(&is_named));
            named.map(|(_, settings)| settings)
        };
        ensure!(
            chosen.is_none() || sections("profile ", name.clone()).next().is_some(),
            "AWS_PROFILE is `{name}`, but the AWS config and credentials files lack it"
        );
        let settings = sections("profile ", name.clone()).flat_map(|settings| settings.iter());
        let mut settings: HashMap<_, _> =
            settings.map(|(key, value)| (key.to_lowercase(), value.to_owned())).collect();
        // A service's settings follow a line with its name and no value.
        let services =
            settings.get("services").cloned().into_iter().flat_map(|name| sections("services ", name));
        let of_s3 = services.flat_map(|lines| {
            lines
                .iter()
                .skip_while(|(key, _)| *key != "s3")
                .skip(1)
                .take_while(|(_, value)| !value.is_empty())
        });
        settings.extend(of_s3.map(|(key, value)| (key.to_lowercase(), value.to_owned())));
        Ok(Self { name, settings })
    }

    pub fn get(&self, setting: &str) -> Option<&String> {
        self.settings.get(setting)
    }

    /// Where the variables leave them open.
    pub fn add_region_and_endpoint(&self, mut builder: AmazonS3Builder) -> AmazonS3Builder {
        for (setting, key) in [("region", Key::Region), ("endpoint_url", Key::Endpoint)] {
            if let (Some(value), None) = (self.get(setting), builder.get_config_value(&key)) {
                builder = builder.with_config(key, value);
            }
        }
        builder
    }

    /// The command that prints its keys, if it has one.
    pub fn command(&self) -> Option<Source> {
        let words: &[&str] = match self.get("credential_process") {
            _ if INDIRECT.iter().any(|setting| self.settings.contains_key(*setting)) => {
                &["aws", "configure", "export-credentials", "--format", "process", "--profile", &self.name]
            }
            Some(line) if cfg!(windows) => &["cmd", "/C", line],
            Some(line) => &["sh", "-c", line],
            None => return None,
        };
        Some(Source::Command {
            profile: self.name.clone(),
            words: words.iter().map(|word| word.to_string()).collect(),
        })
    }

    pub fn add_keys(&self, builder: AmazonS3Builder) -> AmazonS3Builder {
        let keys = [
            ("aws_access_key_id", Key::AccessKeyId),
            ("aws_secret_access_key", Key::SecretAccessKey),
            ("aws_session_token", Key::Token),
        ];
        let given = keys.into_iter().filter_map(|(setting, key)| Some((key, self.get(setting)?)));
        given.fold(builder, |builder, (key, value)| builder.with_config(key, value))
    }
}

/// A file that does not exist has no sections.
fn read_file((name, setting): (&str, &str)) -> Result<Ini> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(name));
    let Some(path) = variable(setting).map(PathBuf::from).or_else(usual) else { return Ok(Ini::new()) };
    let text = match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Ini::new()),
        bytes => decode_text(&bytes.with_context(|| format!("cannot read {}", path.display()))?)?,
    };
    let literally = ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
    // The parser's own message could quote a key.
    Ini::load_from_str_opt(&text, literally)
        .map_err(|error| anyhow!("cannot read line {} of {}", error.line, path.display()))
}
