//! A Terraform plugin when Terraform starts it, and a command-line tool when a person does.

use std::process::ExitCode;

fn main() -> ExitCode {
    if !tfplugin::launched_by_terraform() || std::env::args_os().len() > 1 {
        return rke2_provider::cli::main();
    }
    match rke2_provider::provider::plugin().serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("The plugin could not serve Terraform: {error}");
            ExitCode::FAILURE
        }
    }
}
