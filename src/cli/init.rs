//! `endolake init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};

use super::{Context, Outcome};
use crate::pipeline;

/// Write a commented pipeline file to start from
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  endolake init\n  endolake init bleeding.toml")]
pub struct Args {
    #[arg(default_value = "pipeline.toml")]
    file: PathBuf,
}

pub fn run(args: Args, _: &Context) -> Result<Outcome> {
    let name = args.file.display();
    match File::create_new(&args.file).and_then(|mut file| file.write_all(pipeline::TEMPLATE.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{name} exists already; give another file name")
        }
        written => written.with_context(|| format!("cannot write {name}"))?,
    }
    tracing::info!("Wrote {name}. Point it at your frames, then: endolake run {name}");
    Ok(Outcome::Passed)
}
