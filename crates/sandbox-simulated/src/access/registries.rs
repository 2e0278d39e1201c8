//! Image pulls: the kubelet's credential provider, and containerd's mirrors. Only the sandbox's own registries check a
//! login. Any other has every image, if the node can reach it.

use anyhow::{Context, anyhow};
use sandbox_azure::cloud;
use sandbox_azure::json::text;
use sandbox_azure::machine::VmId;
use sandbox_nodes::protocol::{Acr, Registry, Settings};
use serde_json::{Value, json};
use url::Url;

use crate::session::Session;
use crate::state::world::World;

const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";
const DOCKER_HUB: &str = "docker.io";

type Login = (String, String);

/// The kubelet pulls an image: from each mirror in turn, and then from the image's own host.
pub async fn pull(session: &Session, image: &str) -> anyhow::Result<Value> {
    let settings = &session.data.settings;
    let first = image.split_once('/').map(|(first, _)| first.to_lowercase());
    let host = first.filter(|first| first.contains(['.', ':']) || first == "localhost").unwrap_or(DOCKER_HUB.into());
    let (mut failures, mut provided) = (Vec::new(), None);
    if let Some((acr, registry)) = provider_target(settings, &host) {
        // The kubelet goes on without a login.
        provided = log_in(session, acr, &registry).await.inspect_err(|error| failures.push(format!("{error:#}"))).ok();
    }
    let mut hosts = mirrors(settings, &host);
    if hosts.is_empty() || session.data.config(true)?.flag("disable-default-registry-endpoint") != Some(true) {
        hosts.push(host.clone());
    }
    let login = match (provided, entry(settings, &host)) {
        (None, Some(Registry { username: Some(user), password_url: Some(url), .. })) => {
            Some((user.clone(), session.secret(url).await?.trim_end().to_owned()))
        }
        (provided, _) => provided,
    };
    for host in hosts {
        match session.read(|world| world.pull_from(&session.vm, settings, &host, login.as_ref())).await {
            Ok(()) => return Ok(json!({ "registry": host, "user": login.map(|(user, _)| user) })),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    Err(anyhow!("failed to pull {image}: {}", failures.join("; ")))
}

/// The part of the `secrets` phase that makes sure of a role on the registry of RKE2's own images.
pub async fn await_role(session: &Session) -> anyhow::Result<()> {
    let settings = &session.data.settings;
    let Some((acr, host)) = own_registry(settings).and_then(|host| provider_target(settings, host)) else {
        return Ok(());
    };
    let login = log_in(session, acr, &host).await?;
    session.read(|world| world.pull_from(&session.vm, settings, &host, Some(&login))).await
}

/// The host of RKE2's own images, unless they are staged.
fn own_registry(settings: &Settings) -> Option<&str> {
    let Some(airgap) = &settings.airgap else { return Some(DOCKER_HUB) };
    airgap.system_default_registry.as_deref()?.split('/').next()
}

fn entry<'a>(settings: &'a Settings, host: &str) -> Option<&'a Registry> {
    settings.registries.as_ref().and_then(|registries| registries.get(host).or(registries.get("*")))
}

fn mirrors(settings: &Settings, host: &str) -> Vec<String> {
    let endpoints = entry(settings, host).into_iter().flat_map(|entry| entry.endpoints.iter().flatten());
    endpoints.map(|url| Url::parse(url).map_or(url.clone(), |url| url.authority().to_owned())).collect()
}

/// The registry that the credential provider logs in to for the images of a host.
fn provider_target<'a>(settings: &'a Settings, host: &str) -> Option<(&'a Acr, String)> {
    let acr = settings.acr.as_ref().filter(|_| entry(settings, host).is_none_or(|it| it.password_url.is_none()))?;
    let mirrors = mirrors(settings, host);
    let target = mirrors.first().map_or(host, String::as_str);
    let is_registry = target.split_once('.').is_some_and(|(_, suffix)| suffix == acr.suffix);
    (is_registry && mirrors.iter().all(|mirror| mirror == target)).then(|| (acr, target.to_owned()))
}

async fn log_in(session: &Session, acr: &Acr, host: &str) -> anyhow::Result<Login> {
    let client = session.client(&acr.audience);
    let token = client.token().await?;
    let form = [("grant_type", "access_token"), ("service", host), ("tenant", &acr.tenant), ("access_token", &token)];
    let granted = client.post_form(&format!("https://{host}/oauth2/exchange"), &form).await?;
    Ok((TOKEN_USER.into(), text(&granted["refresh_token"]).into()))
}

impl World {
    /// RKE2 exits if its runtime image is in a registry of the sandbox's that wants a login, and the node has none.
    pub fn check_own_images(&self, vm: &VmId, settings: &Settings) -> anyhow::Result<()> {
        let has_no_login = |host: &&str| settings.acr.is_none() && entry(settings, host).is_none();
        let Some(host) = own_registry(settings).filter(|host| cloud::is_registry(host)).filter(has_no_login) else {
            return Ok(());
        };
        self.pull_from(vm, settings, host, None).context("failed to get runtime image")
    }

    fn pull_from(&self, vm: &VmId, settings: &Settings, host: &str, login: Option<&Login>) -> anyhow::Result<()> {
        let proxy = settings.proxy.as_ref();
        if !cloud::is_registry(host) {
            return self.reach_download(vm, &format!("https://{host}"), proxy);
        }
        let from = proxy.and_then(|proxy| proxy.for_host(host)).is_none().then_some(vm);
        let login = login.map(|(user, password)| (user.as_str(), password.as_str()));
        self.azure.may_pull(from, host, login).with_context(|| format!("pulling from {host}"))
    }
}
