//! The `AWS_*` environment variables.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

/// An empty variable is an unset one, as CI systems make of a missing secret.
pub(super) fn with_variables(builder: AmazonS3Builder) -> AmazonS3Builder {
    let settings = std::env::vars_os().filter_map(|(name, _)| {
        let name = name.into_string().ok().filter(|name| name.starts_with("AWS_"))?;
        Some((name.to_ascii_lowercase().parse::<Key>().ok()?, variable(&name)?))
    });
    settings.fold(builder, |builder, (key, value)| builder.with_config(key, value))
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
