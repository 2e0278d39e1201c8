//! The one command that a scenario gives to `rke2-sandbox run`. See [`acceptance_tests::host`].

fn main() -> std::io::Result<()> {
    let socket = std::env::args_os().nth(1).ok_or(std::io::Error::other("usage: scenario-host SOCKET"))?;
    acceptance_tests::host::serve(socket.as_ref())
}
