//! The HTTPS proxy through which the client reaches the sandbox. It ends the tunnels to Azure's hosts itself.
//!
//! It forwards nothing, except where VMs with real addresses share its network, which has no route out. There it stands
//! in for the client's name server, and leads a name in a private DNS zone to its address.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddrV4};

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::network::PUBLIC_RANGE;
use crate::sandbox::Sandbox;
use crate::seam::Source;
use crate::server;
use crate::service::Service;
use crate::wire::Reply;

/// Serves until it is dropped. `is_isolated` says that this network is the VMs', and leads nowhere else.
pub async fn serve(listener: TcpListener, tls: TlsAcceptor, sandbox: Sandbox, is_isolated: bool) {
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, sandbox) = (tls.clone(), sandbox.clone());
        // Small replies would otherwise wait for the peer's delayed acknowledgement.
        let _ = stream.set_nodelay(true);
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(connect(request, &tls, &sandbox, is_isolated)))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades());
    }
}

fn connect(
    request: Request<Incoming>,
    tls: &TlsAcceptor,
    sandbox: &Sandbox,
    is_isolated: bool,
) -> Response<Full<Bytes>> {
    let host = request.uri().host().unwrap_or_default().to_ascii_lowercase();
    let reply = match Service::at(&host).filter(|_| request.method() == Method::CONNECT) {
        Some(service) if service.resolves(&sandbox.runtime().world()) => {
            tokio::spawn(tunnel(request, tls.clone(), sandbox.clone()));
            Reply::empty(200)
        }
        Some(_) => Reply::bytes(502, "text/plain", format!("{host} does not resolve.\n")),
        None => match private_address(&request, sandbox).filter(|_| is_isolated) {
            Some(address) => {
                tokio::spawn(forward(request, address));
                Reply::empty(200)
            }
            None => {
                Reply::bytes(403, "text/plain", format!("The sandbox forwards nothing, and {host} is not its own.\n"))
            }
        },
    };
    reply.into_response().map(Full::new)
}

async fn tunnel(request: Request<Incoming>, tls: TlsAcceptor, sandbox: Sandbox) -> anyhow::Result<()> {
    let stream = tls.accept(TokioIo::new(hyper::upgrade::on(request).await?)).await?;
    server::serve(stream, |request| sandbox.handle(request)).await;
    Ok(())
}

/// Where a tunnel leads for a client on a network that is joined to the VMs'.
fn private_address(request: &Request<Incoming>, sandbox: &Sandbox) -> Option<SocketAddrV4> {
    let target = Some(request.uri()).filter(|_| request.method() == Method::CONNECT)?;
    let addresses = sandbox.azure().resolve(&Source::Outside(Ipv4Addr::new(10, 0, 0, 1)), target.host()?);
    let address = addresses.into_iter().find(|address| address.is_private() || PUBLIC_RANGE.contains(address))?;
    Some(SocketAddrV4::new(address, target.port_u16()?))
}

async fn forward(request: Request<Incoming>, to: SocketAddrV4) -> anyhow::Result<()> {
    let mut client = TokioIo::new(hyper::upgrade::on(request).await?);
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(to).await?).await?;
    Ok(())
}
