//! The `rke2-sandbox` binary.

fn main() -> std::process::ExitCode {
    rke2_sandbox::cli::main()
}
