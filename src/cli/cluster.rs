//! `endolake cluster`

use anyhow::Result;
use endolake_cluster::Key;
use endolake_cluster::server::{self, ExecutorSettings, SchedulerSettings};
use endolake_nn::{DeviceChoice, Route};

use super::Outcome;
use super::output::print_line;
use crate::executor;
use crate::infer::Compute;

/// Start a scheduler or an executor, for commands that are given --cluster
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake cluster scheduler
  endolake cluster executor --scheduler https://127.0.0.1:50050
  endolake run pipeline.toml --cluster https://127.0.0.1:50050

Both listen on the loopback address unless told otherwise. They let in only those who hold the cluster's key:
the file ENDOLAKE_CLUSTER_KEY, or ~/.config/endolake/cluster.pem. The scheduler's first start makes it.")]
pub struct Args {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Take jobs and hand out their tasks
    Scheduler(SchedulerSettings),
    /// Run a scheduler's tasks
    Executor {
        #[command(flatten)]
        settings: ExecutorSettings,
        /// auto, cpu or cuda:N; or cuda:0,1 or cuda:all, to share tasks among GPUs
        #[arg(long, default_value_t)]
        device: DeviceChoice,
        /// tuned or plain [default: the fastest that agrees with the CPU]
        #[arg(long)]
        route: Option<Route>,
    },
    /// Print the path of the cluster's key, and make the key if there is none
    Key,
}

impl Args {
    pub fn is_executor(&self) -> bool {
        matches!(self.role, Role::Executor { .. })
    }
}

pub fn run(args: Args) -> Result<Outcome> {
    match args.role {
        Role::Scheduler(settings) => server::scheduler(settings)?,
        Role::Key => print_line(Key::read_or_create()?.path().display().to_string())?,
        Role::Executor { settings, device, route } => {
            let compute = Compute { device, route, ..Compute::default() };
            // Opened now, so that an executor with a faulty device never takes a task.
            let devices = compute.for_inference(None)?.len();
            server::executor(settings, devices, executor::worker(compute, devices))?;
        }
    }
    Ok(Outcome::Passed)
}
