//! The `toolgate` command.

mod cli;
mod example;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    toolgate_gateway::sandbox::run_internal_command().unwrap_or_else(cli::main)
}
