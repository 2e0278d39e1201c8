//! A person at the API: its name and certificate, then the token, then the bindings.

use std::net::SocketAddrV4;

use anyhow::{Context, anyhow, ensure};
use sandbox_azure::json::{items, text};
use sandbox_azure::jwt;
use sandbox_azure::machine::{Source, VmId};
use sandbox_nodes::api_server::audit::Request;
use sandbox_nodes::api_server::{Authentication, User};
use serde_json::{Value, json};

use crate::network::API_PORT;
use crate::session::Session;
use crate::state::cluster::Store;
use crate::state::world::World;

/// Asks this server's API who the holder of a token is.
pub async fn present(session: &Session, token: Option<&str>) -> anyhow::Result<Value> {
    let vm = &session.vm;
    let authentication = session.read(|world| world.api_server(vm).map(|it| it.authentication.clone())).await?;
    let user = authenticate(session, &authentication, token).await.context("401 Unauthorized")?;
    let answer = |world: &mut World| {
        let bindings = Vec::from_iter(world.local_cluster(vm)?.1.store.bindings_of(&user));
        let is_admin = |it: &&Value| it["kind"] == "ClusterRoleBinding" && it["roleRef"]["name"] == "cluster-admin";
        let admin = bindings.iter().any(is_admin) || user.groups.iter().any(|group| group == "system:masters");
        let names = Vec::from_iter(bindings.iter().map(|binding| &binding["metadata"]["name"]));
        let answer = json!({ "user": user.name, "groups": user.groups, "admin": admin, "bindings": names });
        let (group, resource) = ("authentication.k8s.io", "selfsubjectreviews");
        world.audit(vm, &Request { user: &user, verb: "create", group, resource, namespace: "", name: "" });
        Ok(answer)
    };
    session.change(answer).await
}

async fn authenticate(session: &Session, authentication: &Authentication, token: Option<&str>) -> anyhow::Result<User> {
    let Some(token) = token else {
        ensure!(authentication.anonymous.iter().any(|path| path == "*"), "anonymous requests are not allowed");
        return Ok(User { name: "system:anonymous".into(), groups: vec!["system:unauthenticated".into()] });
    };
    let issuer = jwt::claims(token).context("the token is no JWT")?["iss"].clone();
    let authenticator = authentication.jwt.iter().find(|it| issuer == it.issuer.url);
    let authenticator = authenticator.with_context(|| format!("no authenticator has the issuer {issuer}"))?;
    // The API server has its node's way out, and its proxy.
    let client = session.client("");
    let discovery =
        client.get_as(None, &authenticator.discovery_url()).await.context("oidc: authenticator not initialized")?;
    ensure!(discovery["issuer"] == issuer, "oidc: issuer did not match the issuer returned by provider");
    let keys = client.get_as(None, text(&discovery["jwks_uri"])).await?;
    let claims = jwt::verify(token, &keys).map_err(|why| anyhow!("oidc: failed to verify signature: {why}"))?;
    authenticator.user(&claims, session.simulation.azure.now().unix_timestamp())
}

impl Store {
    fn bindings_of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = &'a Value> {
        let is_user = move |subject: &Value| match text(&subject["kind"]) {
            "User" => subject["name"] == user.name,
            "Group" => user.groups.iter().any(|group| subject["name"] == *group),
            _ => false,
        };
        let bindings = self.of_kind("ClusterRoleBinding").chain(self.of_kind("RoleBinding"));
        bindings.filter(move |binding| items(&binding["subjects"]).iter().any(is_user))
    }
}

impl World {
    /// Opens TLS from a VM to the API under a DNS name. Any server behind the name may be the one to answer.
    pub(super) fn dial_api(&self, vm: &VmId, name: &str) -> anyhow::Result<Value> {
        let (from, name) = (Source::Vm(vm.clone()), name.trim_end_matches('.'));
        let address =
            *self.azure.resolve(&from, name).first().with_context(|| format!("lookup {name}: no such host"))?;
        let mut servers = Vec::new();
        for landing in self.azure.connect(&from, SocketAddrV4::new(address, API_PORT))? {
            let Some(server) = self.api_server(&landing.vm).ok().filter(|_| !landing.hairpin) else { continue };
            let node = &self.machines[&landing.vm].name;
            let is_valid = server.names.iter().any(|valid| valid.eq_ignore_ascii_case(name));
            ensure!(is_valid, "x509: the certificate of {node} is valid for {:?}, not {name}", server.names);
            servers.push(node);
        }
        ensure!(!servers.is_empty(), "dial tcp {address}:{API_PORT}: no server answers");
        servers.sort();
        Ok(json!({ "address": address, "servers": servers }))
    }
}
