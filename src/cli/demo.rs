//! `endolake demo`

use std::path::PathBuf;

use anyhow::Result;
use endolake_io::Location;

use super::run::print_finished;
use super::{Context, Outcome};
use crate::demo;
use crate::pipeline::{self, Pipeline};

/// Run every stage on small synthetic videos, offline
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  endolake demo\n  endolake demo --folder /tmp/try --lake /tmp/try/lake")]
pub struct Args {
    /// Where the synthetic frames, their pipeline file and the report go
    #[arg(long, default_value = "endolake-demo")]
    folder: PathBuf,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let lake = context.create_lake()?;
    tracing::info!("Drawing synthetic videos in {}. They are cartoons, not patients.", args.folder.display());
    let file = demo::write_project(&args.folder)?;
    let finished = pipeline::run(&lake, Pipeline::load(&Location::Local(file.clone()), &[])?)?;
    let advice = format!(
        "\nAll of this is synthetic data. Next, change {} and run it again, or query the lake:\n  \
         endolake run {0}\n  \
         endolake sql \"SELECT video_id, first_frame, tji FROM segments WHERE is_lesion ORDER BY tji DESC\"\n",
        file.display()
    );
    print_finished(&finished, context, Some(advice))
}
