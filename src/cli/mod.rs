//! Arguments and printing, one file a command. The work is done elsewhere.

mod audit;
mod cluster;
mod compare;
mod context;
mod demo;
mod doctor;
mod eval;
mod export;
mod fit;
mod frames;
mod gc;
mod infer;
mod ingest;
mod init;
mod inspect;
mod judging;
mod log;
mod ood;
mod output;
mod plan;
#[cfg(test)]
mod python_settings;
mod report;
mod run;
mod sql;
mod stress;
mod tables;
mod train;
mod verdict;
mod verify;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use endolake_cluster::server::LOG_TARGETS;
use endolake_io::shutdown::{self, Interrupts};
use endolake_io::{TempFolder, cache, memory};

use self::context::{Context, LogFormat, Outcome};
use crate::leakage::Leaks;

/// Tells whether a capsule-endoscopy model is fit to ship
#[derive(Parser)]
#[command(
    name = "endolake",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  endolake demo                                        every stage, on synthetic videos
  endolake eval predictions.csv --labels labels.csv    judge any model's predictions
  endolake init && endolake run pipeline.toml          from frames to a verdict
  endolake sql \"SELECT * FROM metrics LIMIT 10\"

Exit status: 0 success, 1 a gate, an audit, `verify` or `doctor` failed, 2 could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Eval(Box<eval::Args>),
    Inspect(Box<inspect::Args>),
    Compare(Box<compare::Args>),
    Plan(plan::Args),
    Report(report::Args),
    View(view::Args),
    Init(init::Args),
    Run(run::Args),
    Ingest(Box<ingest::Args>),
    Audit(Box<audit::Args>),
    Train(Box<train::Args>),
    Fit(Box<fit::Args>),
    Infer(Box<infer::Args>),
    Stress(Box<stress::Args>),
    Frames(frames::Args),
    Ood(Box<ood::Args>),
    Sql(sql::Args),
    Tables(tables::Args),
    Export(export::Args),
    Log(log::Args),
    Verify(verify::Args),
    Gc(gc::Args),
    Cluster(cluster::Args),
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  endolake completions bash > ~/.local/share/bash-completion/completions/endolake"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the `endolake` command with this process's arguments.
pub fn main() -> ExitCode {
    let Cli { command, context } = Cli::parse();
    let libraries = if matches!(command, Command::Cluster(_)) { LOG_TARGETS } else { &[] };
    endolake_io::log::start(context.log == LogFormat::Json, libraries);
    if context.quiet {
        endolake_io::log::be_quiet();
    }
    let outcome = prepare_process(&command).and_then(|()| dispatch(command, &context));
    shutdown::pause_if_ending();
    match outcome {
        Ok(Outcome::Passed) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::from(1),
        Err(error) => {
            endolake_io::log::error(&error);
            ExitCode::from(if error.is::<Leaks>() { 1 } else { 2 })
        }
    }
}

fn prepare_process(command: &Command) -> Result<()> {
    // First, while this is the only thread.
    endolake_nn::disable_onnx_telemetry();
    let is_executor = matches!(command, Command::Cluster(args) if args.is_executor());
    shutdown::clean_up_on_signals(if is_executor {
        Interrupts::LeftToTheCommand
    } else {
        Interrupts::EndTheProcess
    })?;
    memory::watch()?;
    cache::close_to_others();
    TempFolder::sweep(&std::env::temp_dir());
    Ok(())
}

fn dispatch(command: Command, context: &Context) -> Result<Outcome> {
    match command {
        Command::Demo(args) => demo::run(args, context),
        Command::Eval(args) => eval::run(*args, context),
        Command::Inspect(args) => inspect::run(*args, context),
        Command::Compare(args) => compare::run(*args, context),
        Command::Plan(args) => plan::run(args, context),
        Command::Report(args) => report::run(args, context),
        Command::View(args) => view::run(args, context),
        Command::Init(args) => init::run(args, context),
        Command::Run(args) => run::run(args, context),
        Command::Ingest(args) => ingest::run(*args, context),
        Command::Audit(args) => audit::run(*args, context),
        Command::Train(args) => train::run(*args, context),
        Command::Fit(args) => fit::run(*args, context),
        Command::Infer(args) => infer::run(*args, context),
        Command::Stress(args) => stress::run(*args, context),
        Command::Frames(args) => frames::run(args, context),
        Command::Ood(args) => ood::run(*args, context),
        Command::Sql(args) => sql::run(args, context),
        Command::Tables(args) => tables::run(args, context),
        Command::Export(args) => export::run(args, context),
        Command::Log(args) => log::run(args, context),
        Command::Verify(args) => verify::run(args, context),
        Command::Gc(args) => gc::run(args, context),
        Command::Cluster(args) => cluster::run(args),
        Command::Doctor(args) => doctor::run(args, context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "endolake", &mut script);
            output::print_line(String::from_utf8(script)?)?;
            Ok(Outcome::Passed)
        }
    }
}
