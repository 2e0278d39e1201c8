//! The real transport, against servers on loopback.

use std::sync::Arc;

use azure_core::http::{Method, Request};
use rustls::pki_types::PrivateKeyDer;
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::fake::assert_says;
use crate::error::Cause;
use crate::http::{Http, network};

/// Serves `localhost` by plain HTTP, by TLS, and by TLS behind a proxy that is itself. Each reply says which it was.
struct Server {
    port: u16,
    certificate: NamedTempFile,
}

impl Server {
    async fn start() -> Self {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let certificate = NamedTempFile::new().unwrap();
        std::fs::write(&certificate, format!("\u{feff}{}", identity.cert.pem().replace('\n', "\r\n"))).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap()));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut first = [0];
                stream.peek(&mut first).await.unwrap();
                let route = match &first {
                    b"G" => {
                        serve(stream, "plain").await;
                        continue;
                    }
                    b"C" => {
                        read_head(&mut stream).await;
                        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                        "proxy"
                    }
                    _ => "direct",
                };
                if let Ok(stream) = tls.accept(stream).await {
                    serve(stream, route).await;
                }
            }
        });
        Self { port, certificate }
    }

    async fn get(&self, scheme: &str, path: &str, variables: &[(&str, &str)]) -> crate::Result<String> {
        let lookup = |name: &str| match variables.iter().find(|(key, _)| *key == name) {
            Some((_, value)) => Some(value.replace("PORT", &self.port.to_string())),
            None => (name == "SSL_CERT_FILE").then(|| self.certificate.path().display().to_string()),
        };
        let request = Request::new(format!("{scheme}://localhost:{}{path}", self.port).parse().unwrap(), Method::Get);
        Ok(String::from_utf8_lossy(Http::through(network(lookup)?).send(&request).await?.body()).into())
    }
}

async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

async fn serve(mut stream: impl AsyncRead + AsyncWrite + Unpin, route: &str) {
    let head = read_head(&mut stream).await;
    let status = match head.split(' ').nth(1).unwrap() {
        "/" => "200 OK",
        "/moved" => "302 Found\r\nLocation: /",
        _ => return,
    };
    let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{route}", route.len());
    stream.write_all(reply.as_bytes()).await.unwrap();
    stream.shutdown().await.unwrap();
}

#[tokio::test]
async fn takes_the_route_that_the_environment_names() {
    let server = Server::start().await;
    let proxy = ("HTTPS_PROXY", "http://127.0.0.1:PORT");
    for (scheme, variables, route) in [
        ("https", &[][..], "direct"),
        ("https", &[proxy], "proxy"),
        ("https", &[("HTTPS_PROXY", ""), ("https_proxy", "127.0.0.1:PORT")], "proxy"),
        ("https", &[proxy, ("NO_PROXY", "other.test, localhost")], "direct"),
        ("http", &[proxy, ("HTTP_PROXY", proxy.1)], "plain"),
    ] {
        assert_eq!(server.get(scheme, "/", variables).await.unwrap(), route, "{variables:?}");
    }
}

#[tokio::test]
async fn tells_a_request_never_sent_from_a_lost_reply() {
    let (server, stranger) = (Server::start().await, Server::start().await);
    let untrusted = [("SSL_CERT_FILE", stranger.certificate.path().to_str().unwrap())];
    let error = server.get("https", "/", &untrusted).await.unwrap_err();
    assert_eq!(error.cause(), Cause::Unreachable);
    assert_says(&error, &["certificate", "SSL_CERT_FILE"]);

    let error = server.get("https", "/hang-up?sig=secret", &[]).await.unwrap_err();
    assert_eq!(error.cause(), Cause::NoReply);
    assert!(!error.to_string().contains("secret"));
    assert_eq!(server.get("https", "/moved", &[]).await.unwrap_err().status(), Some(302));
}

#[tokio::test]
async fn a_bad_variable_is_named_without_its_password() {
    let server = Server::start().await;
    for variable in
        [("SSL_CERT_FILE", "no/such/file"), ("SSL_CERT_FILE", "Cargo.toml"), ("HTTPS_PROXY", "http://a:hunter2@[")]
    {
        let error = server.get("https", "/", &[variable]).await.unwrap_err().to_string();
        assert!(error.starts_with(variable.0) && !error.contains("hunter2"), "{error}");
    }
}
