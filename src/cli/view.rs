//! `endolake view`

use anyhow::Result;
use endolake_metrics::compare::Gate;

use super::output::print_line;
use super::verdict::Accepted;
use super::{Context, Outcome};
use crate::view::Server;

/// Serve the lake's reports to your browser, with every frame on demand
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake view
  endolake view --port 8080 --gate 'lesion_sensitivity>=0.95'

It only reads, listens only on this machine, and asks for the token in the address that it prints. Ctrl-C ends it.")]
pub struct Args {
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, default_value_t = 7870)]
    port: u16,
    /// A rule to judge by, in place of the stored verdicts; repeat for more. One on a difference counts in comparisons
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
    #[command(flatten)]
    accepted: Accepted,
}

pub fn run(Args { port, gates, accepted }: Args, context: &Context) -> Result<Outcome> {
    let server = Server::bind(context.open_lake()?, port, gates, accepted.accept)?;
    print_line(server.url())?;
    tracing::info!("Open that address in a browser. Ctrl-C ends this.");
    server.serve();
    Ok(Outcome::Passed)
}
