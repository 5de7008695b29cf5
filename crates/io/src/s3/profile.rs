//! The chosen profile of `~/.aws/config` and `~/.aws/credentials`, as `aws-config` reads it.

use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use aws_config::profile::ProfileSet;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_runtime::env_config::property::PropertiesKey;
use aws_types::os_shim_internal::{Env, Fs};
use futures::executor::block_on;

use super::variable;
use crate::encoding::into_text;
use crate::path_variable;

#[derive(Default)]
pub struct Profile {
    pub name: String,
    pub files: EnvConfigFiles,
    profiles: ProfileSet,
}

impl Profile {
    pub fn read() -> Result<Self> {
        let named_by = |source| Some((source, variable(source)?));
        let chosen = named_by("AWS_PROFILE").or_else(|| named_by("AWS_DEFAULT_PROFILE"));
        let name = chosen.as_ref().map_or("default", |(_, name)| name).to_owned();
        let files = EnvConfigFiles::builder()
            .with_contents(EnvConfigFileKind::Config, read_file("config", "AWS_CONFIG_FILE")?)
            .with_contents(
                EnvConfigFileKind::Credentials,
                read_file("credentials", "AWS_SHARED_CREDENTIALS_FILE")?,
            )
            .build();
        // This does no asynchronous work, and a query that is already running may be what opens a bucket.
        let profiles =
            block_on(aws_config::profile::load(&Fs::real(), &Env::real(), &files, Some(name.clone().into())))
                .context("cannot read the AWS config or credentials file")?;
        if let Some((source, _)) = chosen {
            ensure!(
                profiles.get_profile(&name).is_some(),
                "{source} is `{name}`, but the AWS config and credentials files lack it"
            );
        }
        Ok(Self { name, files, profiles })
    }

    pub fn get(&self, setting: &str) -> Option<&str> {
        self.profiles.get(setting)
    }

    /// That of `s3` among its `services`, or else its own.
    pub fn endpoint(&self) -> Option<&str> {
        let of_s3 = || {
            let key = PropertiesKey::builder().section_key("services").section_name(self.get("services")?);
            let key = key.property_name("s3").sub_property_name("endpoint_url").build().ok()?;
            self.profiles.other_sections().get(&key).map(String::as_str)
        };
        of_s3().or_else(|| self.get("endpoint_url"))
    }
}

/// `aws-config` would refuse a file that Windows saved, and take an empty variable for a path.
fn read_file(name: &str, setting: &str) -> Result<String> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(name));
    let Some(path) = path_variable(setting).or_else(usual) else { return Ok(String::new()) };
    match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        bytes => into_text(bytes.with_context(|| format!("cannot read {}", path.display()))?),
    }
}
