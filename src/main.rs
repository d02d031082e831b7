//! The `poolwright` binary.

fn main() -> std::process::ExitCode {
    poolwright::run()
}
