//! The socket, signals and parent of a Unix process.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::CancellationToken;

/// A socket in a private directory, which goes with it.
pub struct Listener {
    pub socket: UnixListener,
    pub address: String,
    _directory: TempDir,
}

impl Listener {
    pub const NETWORK: &str = "unix";

    pub fn bind() -> io::Result<Self> {
        Self::bind_near(&std::env::temp_dir())
    }

    /// A socket's path may have about 100 bytes, which a build system's `TMPDIR` can exceed.
    pub fn bind_near(preferred: &Path) -> io::Result<Self> {
        Self::bind_in(preferred).or_else(|_| Self::bind_in(Path::new("/tmp"))).map_err(|error| {
            io::Error::other(format!("Cannot create a socket ({error}). Set TMPDIR to a short, writable directory."))
        })
    }

    fn bind_in(parent: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().prefix("plugin").permissions(private).tempdir_in(parent)?;
        let path = directory.path().join("socket");
        // The handshake is one line of text, divided by bars.
        let address = path.to_str().filter(|text| !text.contains(['|', '\n'])).ok_or(io::ErrorKind::InvalidFilename)?;
        Ok(Self { socket: UnixListener::bind(address)?, address: address.to_owned(), _directory: directory })
    }
}

/// Ctrl-C reaches the whole process group. Dying of it would lose what a create has made, so the signals only
/// cancel, and Terraform ends the plugin once it has the answers.
pub fn cancel_on_interrupt(cancel: &CancellationToken) -> io::Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, cancel) = (signal(kind)?, cancel.clone());
        tokio::spawn(async move {
            signals.recv().await;
            cancel.cancel();
        });
    }
    Ok(())
}

/// Ends when the present parent is gone. An orphan would go on changing things that nobody records.
pub fn parent_exit() -> impl Future<Output = ()> {
    let parent = parent_id();
    async move {
        while parent_id() == parent {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
