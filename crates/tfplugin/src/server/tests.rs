//! Calls a listening plugin over its socket.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use prost::Message;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use super::wire::pb;
use super::*;
use crate::Value;
use crate::tests::Builder;

/// A certificate of the kind that Terraform makes, and its key.
fn identity() -> (rcgen::Certificate, KeyPair) {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.self_signed(&key).unwrap(), key)
}

type Caller<'a> = Option<(&'a rcgen::Certificate, &'a KeyPair)>;

struct Running {
    address: String,
    roots: Arc<RootCertStore>,
    cancel: CancellationToken,
    shutdown: CancellationToken,
}

impl Running {
    fn start(terraform: &rcgen::Certificate) -> Self {
        let (tls, listener) = (Tls::new(&terraform.pem()).unwrap(), Listener::bind().unwrap());
        let mut roots = RootCertStore::empty();
        roots.add(tls.certificate).unwrap();
        let (address, cancel, shutdown) =
            (listener.address.clone(), CancellationToken::new(), CancellationToken::new());
        let routes = service::routes(Plugin::<Builder>::new().resource::<Builder>(), cancel.clone(), shutdown.clone());
        tokio::spawn(async move { accept(&listener, tls.acceptor, routes).await });
        Self { address, roots: Arc::new(roots), cancel, shutdown }
    }

    async fn call<T: Message + Default>(
        &self,
        caller: Caller<'_>,
        method: &str,
        message: impl Message,
    ) -> Result<T, Box<dyn Error>> {
        let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.clone());
        let config = match caller {
            None => config.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = aws_lc_rs::sign::any_ecdsa_type(&PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
                let offered = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.der().clone()], key));
                config.with_client_cert_resolver(Arc::new(offered))
            }
        };
        let socket = tokio::net::UnixStream::connect(&self.address).await?;
        let stream = TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, socket).await?;
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);

        // A gRPC frame is a flag byte, the length, and the message.
        let frame = [&[0][..], &u32::try_from(message.encoded_len())?.to_be_bytes(), &message.encode_to_vec()].concat();
        let request = http::Request::post(format!("https://localhost/{method}"))
            .header("content-type", "application/grpc")
            .body(Full::new(Bytes::from(frame)))?;
        let reply = sender.send_request(request).await?.into_body().collect().await?.to_bytes();
        Ok(T::decode(reply.get(5..).ok_or("the call failed")?)?)
    }
}

const STOP: &str = "tfplugin6.Provider/StopProvider";

#[tokio::test]
async fn only_the_holder_of_terraforms_certificate_is_served() {
    let ((certificate, key), (other_certificate, other_key)) = (identity(), identity());
    let plugin = Running::start(&certificate);
    let _silent = tokio::net::UnixStream::connect(&plugin.address).await.unwrap();

    for stranger in [None, Some((&other_certificate, &other_key)), Some((&certificate, &other_key))] {
        assert!(plugin.call::<()>(stranger, STOP, ()).await.is_err());
        assert!(!plugin.cancel.is_cancelled());
    }

    plugin.call::<()>(Some((&certificate, &key)), STOP, ()).await.unwrap();
    assert!(plugin.cancel.is_cancelled() && !plugin.shutdown.is_cancelled());
    plugin.call::<()>(Some((&certificate, &key)), "plugin.GRPCController/Shutdown", ()).await.unwrap();
    assert!(plugin.shutdown.is_cancelled());
}

#[tokio::test]
async fn a_configuration_may_exceed_four_megabytes() {
    let (certificate, key) = identity();
    let config = Value::Map([("name".to_owned(), Value::String("x".repeat(5 << 20)))].into());
    let request = pb::ConfigRequest { type_name: "test_house".to_owned(), config: Some(config.into()) };
    let plugin = Running::start(&certificate);
    let reply = plugin.call(Some((&certificate, &key)), "tfplugin6.Provider/ValidateResourceConfig", request).await;
    let pb::DiagnosticsResponse { diagnostics } = reply.unwrap();
    assert_eq!(diagnostics.iter().map(|warning| &warning.detail).collect::<Vec<_>>(), ["long"]);
}

#[tokio::test]
async fn an_awkward_temporary_directory_still_gives_a_socket() {
    for name in ["x".repeat(120), "a|b".to_owned()] {
        let directory = tempfile::Builder::new().prefix(&name).tempdir().unwrap();
        let listener = Listener::bind_near(directory.path()).unwrap();
        assert!(!listener.address.contains('|'));
        tokio::net::UnixStream::connect(&listener.address).await.unwrap();
    }
}
