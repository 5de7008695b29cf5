//! The chosen profile of `~/.aws/config` and `~/.aws/credentials`, as `aws-config` reads it.

use anyhow::{Context, Result, ensure};
use aws_config::profile::ProfileSet;
use aws_runtime::env_config::property::PropertiesKey;
use aws_types::os_shim_internal::{Env, Fs};
use futures::executor::block_on;

use super::variable;

pub struct Profile {
    pub name: String,
    files: ProfileSet,
}

impl Profile {
    pub fn read() -> Result<Self> {
        let named_by = |source| Some((source, variable(source)?));
        let chosen = named_by("AWS_PROFILE").or_else(|| named_by("AWS_DEFAULT_PROFILE"));
        let name = chosen.as_ref().map_or("default", |(_, name)| name).to_owned();
        // This does no asynchronous work, and a query that is already running may be what opens a bucket.
        let files = block_on(aws_config::profile::load(
            &Fs::real(),
            &Env::real(),
            &Default::default(),
            Some(name.clone().into()),
        ));
        let files = files.context("cannot read the AWS config and credentials files")?;
        if let Some((source, _)) = chosen {
            ensure!(
                files.get_profile(&name).is_some(),
                "{source} is `{name}`, but the AWS config and credentials files lack it"
            );
        }
        Ok(Self { name, files })
    }

    pub fn get(&self, setting: &str) -> Option<&str> {
        self.files.get(setting)
    }

    /// That of `s3` among its `services`, or else its own.
    pub fn endpoint(&self) -> Option<&str> {
        let of_s3 = || {
            let key = PropertiesKey::builder().section_key("services").section_name(self.get("services")?);
            let key = key.property_name("s3").sub_property_name("endpoint_url").build().ok()?;
            self.files.other_sections().get(&key).map(String::as_str)
        };
        of_s3().or_else(|| self.get("endpoint_url"))
    }
}
