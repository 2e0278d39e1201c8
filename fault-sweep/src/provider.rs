//! Starts the provider. Only this file calls its code.

use std::sync::{Arc, Mutex};

use azure::{Azure, Settings};
use rke2_provider::engine::{Clock, Engine, Run, access, replace};
use rke2_provider::provider::{Client, Rke2, plugin};
use sandbox_azure::cloud;
use tfplugin::{InProcess, Type};

use crate::wire::Wire;

pub type Provider = InProcess<Rke2>;

/// A new process of the plugin, which shares nothing with any earlier one.
pub fn launch(wire: &Arc<Wire>) -> Provider {
    InProcess::new(plugin(), Client::new(engine(wire)))
}

/// The attributes of a type of resource, as Terraform learns them from the plugin.
pub fn schema(kind: &str) -> Type {
    plugin().schemas().resources[kind].ty.clone()
}

/// What the command `snapshot` does.
pub async fn snapshot(wire: &Arc<Wire>, cluster_id: &str) -> anyhow::Result<String> {
    Ok(access::snapshot(&engine(wire), &cluster_id.parse().map_err(anyhow::Error::msg)?).await?)
}

/// The problems that the command `status` lists.
pub async fn problems(wire: &Arc<Wire>, cluster_id: &str) -> anyhow::Result<Vec<String>> {
    let (engine, id) = (engine(wire), cluster_id.parse().map_err(anyhow::Error::msg)?);
    Ok(rke2_provider::engine::survey::Surveyor::new(&engine, &id).survey().await?.all_problems(None))
}

/// What the command `replace` does. It gives its steps and its result, or its error.
pub async fn replace(wire: &Arc<Wire>, cluster_id: &str, node: &str) -> Result<String, String> {
    let (engine, told) = (engine(wire), Mutex::new(String::new()));
    let tell = |line: &str| told.lock().expect("telling does not panic").extend([line, "\n"]);
    let run = Run::new(&engine).telling(&tell);
    let replaced = replace::replace(&run, &cluster_id.parse()?, node, std::future::pending()).await;
    tell(&replaced.map_err(|error| format!("{}\n{error}", error.summary()))?);
    run.take_warnings().iter().for_each(|warning| tell(&warning.summary));
    Ok(told.lock().expect("telling does not panic").clone())
}

fn engine(wire: &Arc<Wire>) -> Engine {
    let settings = Settings {
        metadata_host: Some(cloud::ARM_HOST.into()),
        subscription_id: Some(cloud::SUBSCRIPTION_ID.into()),
        tenant_id: Some(cloud::TENANT_ID.into()),
        client_id: Some(cloud::CLIENT_ID.into()),
        client_secret: Some(wire.sandbox.client_secret()),
        ..Settings::default()
    };
    let clock = Clock::starting_at(wire.sandbox.azure().now().into());
    Engine::new(Azure::with_transport(settings, wire.clone()), Default::default(), clock)
}
