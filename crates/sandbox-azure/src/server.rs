//! HTTP and TLS in front of the sandbox, for the client's proxy and for real nodes' networks.

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use time::{Duration, OffsetDateTime};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use crate::cloud;

/// A private certificate authority that can vouch only for `.test` names. Its key is never stored.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
}

impl Authority {
    /// Makes a new authority.
    pub fn new() -> anyhow::Result<Self> {
        let mut params = certificate("rke2-sandbox authority", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(NameConstraints {
            permitted_subtrees: vec![GeneralSubtree::DnsName("test".into())],
            excluded_subtrees: Vec::new(),
        });
        let key = KeyPair::generate()?;
        let pem = params.self_signed(&key)?.pem();
        Ok(Self { issuer: Issuer::new(params, key), pem })
    }

    /// The certificate to trust.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// A TLS server for all of the cloud's hosts.
    pub fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let mut params = certificate("rke2-sandbox", cloud::hosts())?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok(Arc::new(config).into())
    }
}

fn certificate(name: &str, hosts: Vec<String>) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::now_utc() - Duration::days(1);
    params.not_after = OffsetDateTime::now_utc() + Duration::days(365);
    Ok(params)
}

/// Serves HTTP/1.1 on one connection until it closes. An error from `answer` closes it without a reply.
pub async fn serve<F, E>(io: impl AsyncRead + AsyncWrite + Unpin, answer: impl Fn(Request<Bytes>) -> F)
where
    F: Future<Output = Result<Response<Bytes>, E>>,
    E: std::error::Error + Send + Sync + 'static,
{
    let answer = &answer;
    stream(io, |request| async move { Ok(answer(request).await?.map(Full::new)) }).await;
}

/// As [`serve`], for replies that are sent piece by piece.
pub async fn stream<F, B>(io: impl AsyncRead + AsyncWrite + Unpin, answer: impl Fn(Request<Bytes>) -> F)
where
    F: Future<Output = anyhow::Result<Response<B>>>,
    B: Body<Error: std::error::Error + Send + Sync> + 'static,
{
    let answer = &answer;
    let service = service_fn(|request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let body = body.collect().await.context("reading a request")?.to_bytes();
        answer(Request::from_parts(head, body)).await
    });
    // A peer that hangs up is no fault of ours, and a lost reply is on purpose.
    let _ = http1::Builder::new().serve_connection(TokioIo::new(io), service).await;
}
