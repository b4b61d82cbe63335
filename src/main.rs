//! The `runcast` program.

fn main() -> std::process::ExitCode {
    runcast::cli::main(std::env::args_os()).into()
}
