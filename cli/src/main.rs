//! The `gridtide` command: flags and wiring.

mod batch;
mod commands;
mod flags;
mod intake;
mod json_lines;
mod launcher;
mod listing;
mod logging;
mod report;
mod screen;
mod sender;
mod upload;

use clap::Parser;
use std::io;
use std::process::ExitCode;

/// Batches are made on one thread and freed on another, which the system's allocator pays for in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A distributed stream processor for standing queries.
///
/// Try `gridtide demo`, or `gridtide run FILE --query 'SELECT count(*) FROM events [RANGE 1h STEP 1h]'`.
#[derive(Parser)]
#[command(name = "gridtide", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// A mistake in how the command was called, which ends it with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn main() -> ExitCode {
    let Err(error) = Cli::parse().command.run() else {
        return ExitCode::SUCCESS;
    };
    let output_error = match error.downcast_ref() {
        Some(gridtide_replay::ReplayError::Output(error)) => Some(error),
        _ => error.downcast_ref::<io::Error>(),
    };
    if output_error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    logging::report(&error);
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
