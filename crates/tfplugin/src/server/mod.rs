//! The plugin as a process: handshake, connections and exit. Protobuf types stay in this module.

mod log;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod os;
mod service;
#[cfg(all(test, unix))]
mod tests;
mod tls;
mod wire;

pub(crate) use log::crate_of;

use std::convert::Infallible;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio_rustls::TlsAcceptor;
use tonic::service::Routes;

use crate::{CancellationToken, Plugin, Provider};
use os::Listener;
use tls::Tls;

const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// Whether Terraform started this process as a plugin, rather than a person as a command.
pub fn launched_by_terraform() -> bool {
    std::env::var_os("TF_PLUGIN_MAGIC_COOKIE").is_some_and(|cookie| cookie == COOKIE)
}

pub(crate) fn serve<P: Provider>(plugin: Plugin<P>) -> io::Result<()> {
    log::install(plugin.logged_crates.clone())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(run(plugin));
    // Dropping the runtime would wait for blocking work, such as a slow name lookup.
    runtime.shutdown_background();
    if let Err(error) = &outcome {
        // Terraform shows the user what came in place of the handshake, and hides standard error.
        writeln!(io::stdout(), "{error}").ok();
    }
    outcome
}

async fn run<P: Provider>(plugin: Plugin<P>) -> io::Result<()> {
    let client_certificate = std::env::var("PLUGIN_CLIENT_CERT").map_err(|_| {
        io::Error::other("This provider serves only a caller with a certificate. Unset TF_DISABLE_PLUGIN_TLS.")
    })?;
    let tls = Tls::new(&client_certificate).map_err(io::Error::other)?;
    let listener = Listener::bind()?;
    let (cancel, shutdown) = (CancellationToken::new(), CancellationToken::new());
    os::cancel_on_interrupt(&cancel)?;
    let orphaned = os::parent_exit();
    let routes = service::routes(plugin, cancel, shutdown.clone());

    let certificate = BASE64_STANDARD_NO_PAD.encode(&tls.certificate);
    writeln!(io::stdout(), "1|6|{}|{}|grpc|{certificate}", Listener::NETWORK, listener.address)?;

    tokio::select! {
        Err(error) = accept(&listener, tls.acceptor, routes) => Err(error),
        () = shutdown.cancelled() => Ok(()),
        () = orphaned => Ok(()),
    }
}

/// Each connection gets a task before its TLS handshake, so that a silent stranger holds nobody up.
async fn accept(listener: &Listener, tls: TlsAcceptor, routes: Routes) -> io::Result<Infallible> {
    loop {
        let handshake = tls.accept(listener.socket.accept().await?.0);
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(async move {
            match handshake.await {
                Ok(stream) => {
                    let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                    let connection = http.max_concurrent_streams(None).serve_connection(TokioIo::new(stream), service);
                    if let Err(error) = connection.await {
                        tracing::debug!(%error, "The connection broke");
                    }
                }
                Err(error) => tracing::warn!(%error, "Refused a caller"),
            }
        });
    }
}
