//! The values of sign-in, workload identity and the API's name.

use std::net::IpAddr;

use super::text::{is_dns_name, refusal, value};
use super::urls::plain_url;

value! {
    /// The client id of an app registration.
    #[derive(Copy)]
    ClientId(uuid::Uuid) = |text| {
        let rule = "use the GUID that Microsoft Entra ID shows as its Application (client) ID, without api://";
        text.parse().map_err(|_| refusal(text, "a client id", rule))
    }
}

value! {
    /// A Microsoft Entra tenant. Tokens name it by its GUID, so a domain would match none.
    #[derive(Copy)]
    TenantId(uuid::Uuid) = |text| {
        let rule = "use the GUID that `az account show --query tenantId` prints, and not a domain";
        text.parse().map_err(|_| refusal(text, "a tenant id", rule))
    }
}

value! {
    /// A DNS name in lower case, without a period at its end.
    HostName(String) = |text| {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if is_dns_name(&name) && name.parse::<IpAddr>().is_err() {
            return Ok(name);
        }
        let rule = "use one such as \"api.demo.internal\", with no scheme or port. Addresses and wildcards go in tls_san";
        Err(refusal(text, "a DNS name", rule))
    }
}

/// Microsoft Entra ID's limit for the issuer of a federated credential.
const MAX_ISSUER_BYTES: usize = 600;

value! {
    /// The `https` URL of an OpenID issuer, without a slash at its end.
    IssuerUrl(String) = |text| {
        let url = plain_url(text, &["https"])?;
        let rule = if url.contains("/.well-known/") {
            "leave out /.well-known/ and what follows it"
        } else if url.starts_with("https://kubernetes.default") {
            "Microsoft Entra ID must reach it from the internet"
        } else if url.len() > MAX_ISSUER_BYTES || url.contains(',') {
            "use no comma, and stay within 600 bytes"
        } else {
            return Ok(url);
        };
        Err(refusal(text, "an issuer's URL", rule))
    }
}
