//! The hosts that VMs call: Azure's, the few on the internet that an install needs, a mirror and a proxy.
//!
//! Nothing is forwarded anywhere. Where Azure would drop a VM's packets, its connection is closed at once.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use sandbox_azure::machine::{Azure, Source, VmId};
use sandbox_azure::{cloud, server};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};
use tokio_rustls::{LazyConfigAcceptor, TlsAcceptor};

use super::cables::vm_at;
use super::dns;
use super::download::{self, Download, MIRROR};
use super::fleet::Fleet;
use crate::layout::{GATEWAY, NAME_SERVER, SERVICES};
use crate::pki::Pair;

const PROXY_HOST: &str = "proxy.sandbox.test";
const PROXY_PORT: u16 = 3128;

pub struct Services {
    azure: Azure,
    fleet: Arc<Fleet>,
    tls: TlsAcceptor,
    internet: Vec<String>,
    /// The names in the certificate.
    hosts: Vec<String>,
}

#[derive(Clone, Copy)]
enum Port {
    Metadata,
    Https,
    Proxy,
}

/// Serves them all, with certificates from `authority`.
pub fn start(fleet: Arc<Fleet>, authority: &Pair) -> anyhow::Result<()> {
    let (azure, internet) = (fleet.azure.clone(), fleet.platform.internet());
    let mut hosts = cloud::hosts();
    hosts.extend([MIRROR, PROXY_HOST].map(String::from));
    hosts.extend(internet.clone());
    let tls = authority.issue("rke2-sandbox", None, &hosts)?.acceptor()?;
    let services = Arc::new(Services { azure: azure.clone(), fleet, tls, internet, hosts });
    for address in [GATEWAY, NAME_SERVER] {
        let names = std::net::UdpSocket::bind((address, 53))?;
        names.set_nonblocking(true)?;
        let services = services.clone();
        azure.spawn(dns::serve(UdpSocket::from_std(names)?, move |peer, name| services.addresses(peer, name)));
    }
    for (port, address, number) in [
        (Port::Metadata, cloud::IMDS_HOST.parse::<Ipv4Addr>()?, 80),
        (Port::Https, SERVICES, 443),
        (Port::Proxy, SERVICES, PROXY_PORT),
    ] {
        let socket = TcpSocket::new_v4()?;
        socket.bind((address, number).into())?;
        azure.spawn(services.clone().listen(port, socket.listen(1024)?));
    }
    Ok(())
}

impl Services {
    pub fn serves(&self, name: &str) -> bool {
        self.hosts.iter().any(|host| host.strip_prefix('*').map_or(host == name, |suffix| name.ends_with(suffix)))
    }

    /// Every host that the sandbox serves has the same address.
    fn addresses(&self, peer: SocketAddr, name: &str) -> Vec<Ipv4Addr> {
        match self.serves(name) {
            true => vec![SERVICES],
            false => vm_at(&self.azure, peer).map(|vm| self.azure.resolve(&Source::Vm(vm), name)).unwrap_or_default(),
        }
    }

    async fn listen(self: Arc<Self>, port: Port, listener: TcpListener) {
        while let Ok((stream, peer)) = listener.accept().await {
            let (Some(vm), services) = (vm_at(&self.azure, peer), self.clone()) else { continue };
            self.azure.spawn(async move {
                // However a connection ends, the VM has seen it end.
                let _ = services.serve(port, &vm, stream).await;
            });
        }
    }

    async fn serve(&self, port: Port, vm: &VmId, stream: TcpStream) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        match port {
            Port::Metadata => server::serve(stream, |request| self.azure.request(vm, request)).await,
            Port::Https => self.serve_tls(vm, BufReader::new(stream), false).await?,
            Port::Proxy => {
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
                let target = head.strip_prefix("CONNECT ").and_then(|rest| rest.split_once(":443 "));
                if !target.is_some_and(|(host, _)| self.serves(host)) {
                    return Ok(stream.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n").await?);
                }
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                self.serve_tls(vm, stream, true).await?;
            }
        }
        Ok(())
    }

    async fn serve_tls(&self, vm: &VmId, stream: BufReader<TcpStream>, proxied: bool) -> anyhow::Result<()> {
        let handshake = LazyConfigAcceptor::new(Default::default(), stream).await?;
        let host = handshake.client_hello().server_name().unwrap_or_default().to_owned();
        let on_internet = self.internet.contains(&host);
        match () {
            () if proxied || host == MIRROR => {}
            () if on_internet => self.azure.reach_internet(vm)?,
            () => self.azure.reach_service(vm, &host)?,
        }
        let answer = async |request: Request<Bytes>| {
            anyhow::Ok(if on_internet || host == MIRROR {
                let path = request.uri().path();
                let mut answer = self.fleet.platform.download(&host, path);
                if path.ends_with(".tar.gz") && self.fleet.has_fault("corrupt-downloads") {
                    *answer.body_mut() = Download::Bytes("corrupt".into());
                }
                download::open(answer).await?
            } else {
                let path = request.uri().path().to_owned();
                let answer = match proxied {
                    true => self.azure.request_by_proxy(vm, request).await?,
                    false => self.azure.request(vm, request).await?,
                };
                // A container registry that lets a pull in has the mirror's images.
                match cloud::is_registry(&host) && path.starts_with("/v2/") && answer.status().is_success() {
                    true => download::open(self.fleet.platform.download(MIRROR, &path)).await?,
                    false => answer.map(download::whole),
                }
            })
        };
        server::stream(handshake.into_stream(self.tls.config().clone()).await?, answer).await;
        Ok(())
    }
}
