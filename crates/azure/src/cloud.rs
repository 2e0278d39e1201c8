//! Where each Azure cloud has its services.

use std::fmt;
use std::str::FromStr;

use azure_core::http::{Method, Request};
use serde::Deserialize;
use url::Url;

use crate::error::Stage;
use crate::http::Http;
use crate::retry::{Repeat, retry};
use crate::{Error, Result};

/// A cloud that needs no discovery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Environment {
    #[default]
    Public,
    UsGovernment,
    China,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an Azure environment. Use public, usgovernment or china")]
pub struct UnknownEnvironment(String);

impl FromStr for Environment {
    type Err = UnknownEnvironment;

    /// Takes the names that azurerm, the Azure CLI, PowerShell and the cloud controller use.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.to_ascii_lowercase().replace(|c: char| c.is_whitespace() || c == '-' || c == '_', "");
        let name = name.strip_prefix("azure").unwrap_or(&name);
        match name {
            "public" | "publiccloud" | "cloud" | "global" => Ok(Self::Public),
            "usgovernment" | "usgovernmentcloud" | "usgovernmentl4" => Ok(Self::UsGovernment),
            "china" | "chinacloud" => Ok(Self::China),
            _ => Err(UnknownEnvironment(text.to_owned())),
        }
    }
}

impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Public => "public",
            Self::UsGovernment => "usgovernment",
            Self::China => "china",
        })
    }
}

/// No URL here ends in a slash, and no suffix starts with a dot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cloud {
    /// As the Azure cloud controller spells it, or else as the metadata host does.
    pub name: String,
    /// `None` for a cloud that is not one of the three.
    pub environment: Option<Environment>,
    pub login_url: String,
    pub arm_url: String,
    pub arm_audience: String,
    pub vault_suffix: String,
    pub vault_audience: String,
    pub storage_suffix: String,
    /// `None` for a cloud without Azure Container Registry.
    pub registry_suffix: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_manager: Url,
    authentication: Authentication,
    suffixes: Suffixes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authentication {
    login_endpoint: Url,
    #[serde(default)]
    audiences: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suffixes {
    key_vault_dns: String,
    storage: String,
    acr_login_server: Option<String>,
}

impl From<Environment> for Cloud {
    fn from(environment: Environment) -> Self {
        let [name, login, arm, vault, storage] = match environment {
            Environment::Public => [
                "AzurePublicCloud",
                "https://login.microsoftonline.com",
                "https://management.azure.com",
                "vault.azure.net",
                "core.windows.net",
            ],
            Environment::UsGovernment => [
                "AzureUSGovernmentCloud",
                "https://login.microsoftonline.us",
                "https://management.usgovcloudapi.net",
                "vault.usgovcloudapi.net",
                "core.usgovcloudapi.net",
            ],
            Environment::China => [
                "AzureChinaCloud",
                "https://login.chinacloudapi.cn",
                "https://management.chinacloudapi.cn",
                "vault.azure.cn",
                "core.chinacloudapi.cn",
            ],
        };
        let registry_suffix = match environment {
            Environment::Public => "azurecr.io",
            Environment::UsGovernment => "azurecr.us",
            Environment::China => "azurecr.cn",
        };
        Self {
            environment: Some(environment),
            registry_suffix: Some(registry_suffix.into()),
            ..Self::custom(name, login, arm, vault, storage)
        }
    }
}

impl Cloud {
    /// The audience of a token for the storage account at `url`. The three known clouds share one. A metadata host
    /// names none, but an account's own URL is an audience too.
    pub fn storage_audience(&self, url: &str) -> String {
        match self.environment {
            Some(_) => "https://storage.azure.com".to_owned(),
            None => url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/"),
        }
    }

    fn custom(name: &str, login_url: &str, arm_url: &str, vault_suffix: &str, storage_suffix: &str) -> Self {
        let arm_url = arm_url.trim_end_matches('/');
        let vault_suffix = vault_suffix.trim_start_matches('.');
        Self {
            name: name.to_owned(),
            environment: None,
            login_url: login_url.trim_end_matches('/').to_owned(),
            arm_url: arm_url.to_owned(),
            arm_audience: arm_url.to_owned(),
            vault_suffix: vault_suffix.to_owned(),
            vault_audience: format!("https://{vault_suffix}"),
            storage_suffix: storage_suffix.trim_start_matches('.').to_owned(),
            registry_suffix: None,
        }
    }

    /// Asks `host` to describe its cloud.
    pub(crate) async fn discover(http: &Http, host: &str) -> Result<Self> {
        let mut url =
            https_url("metadata_host", &if host.contains("://") { host.into() } else { format!("https://{host}") })?;
        url.set_path("/metadata/endpoints");
        url.set_query(Some("api-version=2022-09-01"));
        let request = Request::new(url, Method::Get);
        let metadata = retry(Repeat::Freely, || http.send(&request)).await.and_then(|reply| reply.json());
        let Metadata { name, resource_manager, authentication, suffixes } = metadata.map_err(|error| {
            // Whatever this host answered, it says nothing about the resource that the caller is after.
            error.during(Stage::Login, format!("Asking metadata_host {host} for its cloud"))
        })?;

        let arm_url = https_url("The metadata host's resourceManager", resource_manager.as_str())?;
        let login_url = authentication.login_endpoint.as_str();
        let mut cloud = Self::custom(&name, login_url, arm_url.as_str(), &suffixes.key_vault_dns, &suffixes.storage);
        let registry_suffix = suffixes.acr_login_server.map(|suffix| suffix.trim_start_matches('.').to_lowercase());
        cloud.registry_suffix = registry_suffix.filter(|suffix| !suffix.is_empty());
        let audiences = authentication.audiences;
        if !audiences.iter().any(|audience| audience.trim_end_matches('/') == cloud.arm_url)
            && let Some(audience) = audiences.first()
        {
            cloud.arm_audience = audience.trim_end_matches('/').to_owned();
        }
        let known = [Environment::Public, Environment::UsGovernment, Environment::China].map(Self::from);
        Ok(known.into_iter().find(|known| known.arm_url == cloud.arm_url).unwrap_or(cloud))
    }
}

pub(crate) fn https_url(subject: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
    url.ok_or_else(|| Error::invalid(subject, "it is not an https URL"))
}

/// Parses the URL of a vault or a container, which gets our token and so must lie under the cloud's own `suffix`.
pub(crate) fn service_url(text: &str, suffix: &str) -> Result<Url> {
    let url = https_url(text, text)?;
    let domain = format!(".{}", suffix.split(':').next().unwrap_or(suffix).to_ascii_lowercase());
    if !url.domain().is_some_and(|host| host.ends_with(&domain)) {
        return Err(Error::invalid(text, format!("the host does not end in {domain}, so it is not in this cloud"))
            .with_remedy("Check the URL and the setting `environment`."));
    }
    Ok(url)
}
