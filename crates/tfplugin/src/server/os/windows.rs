//! The socket and signals of a Windows process.

use std::io;
use std::net::Ipv4Addr;

use tokio::net::TcpListener;

use crate::CancellationToken;

/// A port on the loopback interface.
pub struct Listener {
    pub socket: TcpListener,
    pub address: String,
}

impl Listener {
    pub const NETWORK: &str = "tcp";

    /// Takes the first free port of the range that Terraform names, or any if it names none.
    pub fn bind() -> io::Result<Self> {
        let port = |name| std::env::var(name).ok().and_then(|port| port.parse::<u16>().ok()).unwrap_or(0);
        let socket = (port("PLUGIN_MIN_PORT")..=port("PLUGIN_MAX_PORT"))
            .find_map(|port| std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok())
            .ok_or_else(|| io::Error::other("No loopback port from PLUGIN_MIN_PORT to PLUGIN_MAX_PORT is free."))?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?.to_string(), socket: TcpListener::from_std(socket)? })
    }
}

/// Ctrl-C reaches every process of the console. Dying of it would lose what a create has made, so it only cancels.
pub fn cancel_on_interrupt(cancel: &CancellationToken) -> io::Result<()> {
    let (mut signals, cancel) = (tokio::signal::windows::ctrl_c()?, cancel.clone());
    tokio::spawn(async move {
        // Windows ends the process at the next Ctrl-C unless somebody still listens.
        while signals.recv().await.is_some() {
            cancel.cancel();
        }
    });
    Ok(())
}

/// Never ends: Windows gives an orphan no new parent, and the standard library offers no handle on the old one.
pub fn parent_exit() -> impl Future<Output = ()> {
    std::future::pending()
}
