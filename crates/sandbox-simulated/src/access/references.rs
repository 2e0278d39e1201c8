//! The `references` of an `apply`: values that a server reads from a vault and puts in Secrets.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use sandbox_nodes::encoding::to_base64;
use serde::Deserialize;
use serde_json::{Value, json};

use super::patience::{ROLE_DELAY, patiently};
use crate::object_names::{key, name};
use crate::session::Session;
use crate::state::world::World;

const SOURCES: &str = "rke2-azure/sources";

#[derive(Debug, Deserialize)]
pub struct Reference {
    object: String,
    key: String,
    url: String,
    #[serde(flatten)]
    form: Form,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "form", rename_all = "lowercase")]
enum Form {
    Value,
    Password,
    Docker { registry: String, username: String },
}

/// What came of one Secret's references.
pub enum Sourced {
    Read,
    /// `is_current` if the cluster has the Secret from the same references.
    Unread {
        why: String,
        is_current: bool,
    },
}

/// Fills in the Secrets among `objects`, and says how it went for each, by its key.
pub async fn resolve(
    session: &Session,
    references: &[Reference],
    objects: &mut [Value],
) -> anyhow::Result<BTreeMap<String, Sourced>> {
    let (mut sourced, mut patience) = (BTreeMap::new(), ROLE_DELAY);
    for Reference { object, key: entry, url, form } in references {
        let secret = objects.iter_mut().find(|it| it["kind"] == "Secret" && name(&key(it)) == *object);
        let secret = secret.with_context(|| format!("a reference names {object}, which is not among the Secrets"))?;
        let (key, sources) = (key(secret), &secret["metadata"]["annotations"][SOURCES]);
        ensure!(sources.is_string(), "{object} lacks the annotation {SOURCES}");
        if matches!(sourced.get(&key), Some(Sourced::Unread { .. })) {
            continue;
        }
        let is_current = |world: &World| {
            let stored = world.cluster_of(&session.vm).and_then(|cluster| cluster.store.objects.get(&key));
            stored.is_some_and(|stored| stored["metadata"]["annotations"][SOURCES] == *sources)
        };
        let is_current = session.read(is_current).await;
        let outcome = match patiently(session, if is_current { 0 } else { patience }, || session.secret(url)).await {
            Ok(value) => {
                secret["data"][entry] = to_base64(form.of(&value)).into();
                Sourced::Read
            }
            Err(failure) => {
                if !is_current && failure.to_string().contains("ForbiddenByRbac") {
                    patience = 0;
                }
                Sourced::Unread { why: format!("could not read {url}: {failure}"), is_current }
            }
        };
        sourced.insert(key, outcome);
    }
    Ok(sourced)
}

impl Form {
    fn of(&self, value: &str) -> String {
        let password = value.trim_end_matches(['\r', '\n']);
        match self {
            Self::Value => value.into(),
            Self::Password => password.into(),
            Self::Docker { registry, username } => {
                json!({ "auths": { registry: { "auth": to_base64(format!("{username}:{password}")) } } }).to_string()
            }
        }
    }
}
