//! The token that another party issues, and that Entra ID exchanges for one of its own.

use azure_core::credentials::Secret;
use azure_core::http::{ClientMethodOptions, Method, Request};
use azure_identity::ClientAssertion;
use serde::Deserialize;

use crate::cloud::https_url;
use crate::http::Http;
use crate::settings::read_value;
use crate::{Error, Result, Settings};

/// What azurerm asks GitHub for in every cloud, so that one federated credential serves both.
const EXCHANGE_AUDIENCE: &str = "api://AzureADTokenExchange";

pub(super) enum Source<'a> {
    File(&'a str),
    Token(&'a str),
    /// Azure Pipelines when there is a service connection, else GitHub Actions.
    Pipeline {
        url: &'a str,
        bearer: &'a str,
        connection: Option<&'a str>,
    },
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Assertion(pub Secret);

#[derive(Deserialize)]
struct Issued {
    #[serde(alias = "oidcToken")]
    value: Assertion,
}

impl<'a> Source<'a> {
    pub const MISSING: &'static str = "there is no OIDC token: set oidc_token or oidc_token_file_path, or let the job \
        request one (`id-token: write` on GitHub; SYSTEM_ACCESSTOKEN on Azure Pipelines)";

    /// A file wins over a token, because only the file can stay current.
    pub fn choose(settings: &'a Settings) -> Option<Self> {
        let pipeline = || {
            Some(Self::Pipeline {
                url: settings.oidc_request_url.as_deref()?,
                bearer: settings.oidc_request_token.as_deref()?,
                connection: settings.ado_pipeline_service_connection_id.as_deref(),
            })
        };
        let file = settings.oidc_token_file_path.as_deref().map(Self::File);
        file.or(settings.oidc_token.as_deref().map(Self::Token)).or_else(pipeline)
    }

    /// Asks anew each time: these tokens live for minutes.
    pub async fn assertion(&self, http: &Http) -> Result<Assertion> {
        match *self {
            Self::File(path) => {
                read_value(path).map(|token| Assertion(token.into())).map_err(|why| Error::invalid("", why))
            }
            Self::Token(token) => Ok(Assertion(token.to_owned().into())),
            Self::Pipeline { url, bearer, connection } => {
                let (method, parameters) = match connection {
                    Some(id) => (Method::Post, vec![("api-version", "7.1"), ("serviceConnectionId", id)]),
                    None => (Method::Get, vec![("audience", EXCHANGE_AUDIENCE)]),
                };
                let issued = async {
                    let mut url = https_url("", url)?;
                    for (key, value) in parameters {
                        if !url.query_pairs().any(|(given, _)| given == key) {
                            url.query_pairs_mut().append_pair(key, value);
                        }
                    }
                    let mut request = Request::new(url, method);
                    request.insert_header("authorization", format!("Bearer {bearer}"));
                    if method == Method::Post {
                        request.insert_header("content-length", "0");
                        // Azure DevOps otherwise answers a bad token with a redirect to its sign-in page.
                        request.insert_header("x-tfs-fedauthredirect", "Suppress");
                    }
                    http.send(&request).await?.json::<Issued>()
                };
                issued.await.map(|issued| issued.value).map_err(|error| {
                    error.without(&[bearer]).with_remedy(
                        "The pipeline issued no token. Check oidc_request_url, oidc_request_token and, on Azure \
                         Pipelines, ado_pipeline_service_connection_id.",
                    )
                })
            }
        }
    }
}

#[async_trait::async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.secret().to_owned())
    }
}
