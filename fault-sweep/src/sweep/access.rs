//! What ties a cluster to another team's resources: sign-in, workload identity, a secret by reference, a name for the
//! API, the audit log and a replica. Half of the stories have some of them through all their episodes.

use acceptance_tests::landing_zone::{LOCATION, group_of};
use acceptance_tests::{CLUSTER, STORE};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox_azure::json::{items, text};
use sandbox_azure::{Report, cloud};
use serde_json::{Value, json};

use super::{Story, checks};
use crate::terraform::State;
use crate::wire::Troubles;

const APPLICATION: &str = "6c4f0a9b-7d13-4a1b-8d2e-5b1c7e0a3f9c";
const ADMINS: &str = "0b1f6471-1bf0-4dda-aec3-000000000001";
const ZONE: &str = "Microsoft.Network/privateDnsZones/demo.internal";
const IDENTITY: &str = "Microsoft.ManagedIdentity/userAssignedIdentities/cart";
const VAULT: &str = "Microsoft.KeyVault/vaults/team-kv";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    SignIn,
    WorkloadIdentity,
    Secret,
    ApiName,
    AuditLog,
    Replica,
}

const FEATURES: [Feature; 6] = [
    Feature::SignIn,
    Feature::WorkloadIdentity,
    Feature::Secret,
    Feature::ApiName,
    Feature::AuditLog,
    Feature::Replica,
];

/// The features that are on, and what Azure has named for them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    features: Vec<Feature>,
    client_id: String,
    replica_id: String,
}

fn team_group() -> String {
    format!("{}-team", group_of(cloud::SUBNET_ID))
}

fn of_team(resource: &str) -> String {
    format!("{}/providers/{resource}", team_group())
}

/// Whether a resource is the other team's. The roles and the record that the cluster makes among them are not.
pub fn is_teams(id: &str) -> bool {
    let id = id.to_lowercase();
    id.starts_with(&team_group().to_lowercase()) && !id.contains("/roleassignments/") && !id.contains("/a/")
}

impl Access {
    pub fn choose(&mut self, chance: &mut fastrand::Rng) {
        self.features = FEATURES.into_iter().filter(|_| chance.bool()).collect();
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn write(&self, cluster: &mut Value) {
        for feature in &self.features {
            match feature {
                Feature::SignIn => {
                    cluster["entra_id"] = json!({ "client_id": APPLICATION, "admin_group_object_ids": [ADMINS] });
                }
                Feature::WorkloadIdentity => {
                    let annotations = json!({ "azure.workload.identity/client-id": self.client_id });
                    let metadata = json!({ "name": "cart", "annotations": annotations });
                    let account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata });
                    cluster["manifests"]["cart"] = account.to_string().into();
                    cluster["workload_identity"] = json!({});
                }
                Feature::Secret => {
                    let data = json!({ "password": of_team(&format!("{VAULT}/secrets/db")) });
                    cluster["secrets"] = json!({ "db": { "namespace": "default", "data": data } });
                }
                Feature::ApiName => {
                    cluster["api_dns"] = json!({ "name": "api.demo.internal", "private_dns_zone_id": of_team(ZONE) });
                }
                Feature::AuditLog => cluster["audit_log"] = json!({}),
                Feature::Replica => cluster["etcd"]["replica_statestore_id"] = self.replica_id.as_str().into(),
            }
        }
    }
}

impl Story {
    /// Builds what the other team owns. The replica is in a state of theirs.
    pub(super) async fn build_team(&mut self) -> Result<()> {
        let placed = || Some(json!({ "location": LOCATION }));
        self.arm("PUT", &team_group(), placed()).await?;
        self.arm("PUT", &of_team(ZONE), Some(json!({ "location": "global" }))).await?;
        let identity = self.arm("PUT", &of_team(IDENTITY), placed()).await?;
        self.config.access.client_id = text(&identity["properties"]["clientId"]).into();
        let sku = json!({ "family": "A", "name": "standard" });
        let properties = json!({ "tenantId": cloud::TENANT_ID, "sku": sku, "enableRbacAuthorization": true });
        self.arm("PUT", &of_team(VAULT), Some(json!({ "location": LOCATION, "properties": properties }))).await?;
        self.change_password().await?;

        let settings = json!({ "name": "replica", "resource_group_name": sandbox_azure::id::name(&team_group()) });
        let (wire, mut theirs) = (self.connect(Troubles::default()), State::default());
        let plan = Box::pin(theirs.plan(&wire, &[(STORE.to_owned(), settings)], &[])).await;
        let outcome = Box::pin(theirs.apply(&wire, plan)).await;
        ensure!(!outcome.failed(), "the replica cannot be made: {}", outcome.errors());
        self.config.access.replica_id = text(&theirs.attributes(STORE)["id"]).into();
        Ok(())
    }

    pub(super) async fn change_access(&mut self) -> Result<()> {
        self.edit_access();
        self.change_password().await?;
        self.converge().await
    }

    pub(super) fn edit_access(&mut self) {
        self.config.access.choose(&mut self.chance);
        self.tell_of("edit: access", &format!("{:?}", self.config.access.features));
    }

    async fn change_password(&mut self) -> Result<()> {
        self.password = format!("password-{:016x}", self.chance.u64(..));
        let body = json!({ "properties": { "value": self.password } });
        self.arm("PUT", &of_team(&format!("{VAULT}/secrets/db")), Some(body)).await.map(drop)
    }

    /// Each feature works if it is on, and has left nothing behind if it is off.
    pub(super) async fn check_access(&self, report: &Report) -> Result<()> {
        let (access, objects) = (&self.config.access, checks::objects(&report.clusters));
        let password = objects.get("Secret db").map(|it| BASE64_STANDARD.decode(text(&it["data"]["password"])));
        let wanted = access.has(Feature::Secret).then(|| Ok(self.password.clone().into_bytes()));
        ensure!(password == wanted, "not as configured: the Secret is not the vault's");

        let has_admins = objects.keys().any(|name| name.ends_with("rke2-azure-entra-admins"));
        let has_record = !self.sandbox.azure().resources("Microsoft.Network/privateDnsZones/A").is_empty();
        let has_issuer = checks::resource_ids(report).iter().any(|id| checks::is_issuer(id));
        let mut found = vec![
            (Feature::SignIn, has_admins),
            (Feature::ApiName, has_record),
            (Feature::WorkloadIdentity, has_issuer),
        ];
        for api in checks::of_role(report, "server").map(|vm| &vm.node.more["api_server"]) {
            found.push((Feature::SignIn, !items(&api["jwt_issuers"]).is_empty()));
            found.push((Feature::ApiName, items(&api["names"]).contains(&json!("api.demo.internal"))));
            found.push((Feature::AuditLog, api["audit"]["uploaded"].as_u64() > Some(0)));
        }
        for (feature, is_there) in found {
            ensure!(is_there == access.has(feature), "not as configured: whether {feature:?} is on is {is_there}");
        }
        if access.has(Feature::WorkloadIdentity) { self.sign_pod_in(report).await } else { Ok(()) }
    }

    async fn sign_pod_in(&self, report: &Report) -> Result<()> {
        let trust = json!({ "properties": {
            "issuer": self.state.attributes(CLUSTER)["oidc_issuer_url"],
            "subject": "system:serviceaccount:default:cart",
            "audiences": ["api://AzureADTokenExchange"],
        }});
        self.arm("PUT", &of_team(&format!("{IDENTITY}/federatedIdentityCredentials/demo")), Some(trust)).await?;
        tokio::time::sleep(std::time::Duration::from_mins(5)).await;
        let node = &report.vms.first().context("a node")?.name;
        let ended = self.sandbox.exec(node, vec!["pod".into(), "default/cart".into()]).await?;
        ensure!(ended.exit_code == 0, "not as configured: a pod cannot sign in: {}", ended.stderr);
        Ok(())
    }

    /// Demands that a snapshot which was just taken is in the replica too, if there is one.
    pub(super) async fn check_replica(&mut self, snapshot: &str) -> Result<()> {
        if !self.config.access.has(Feature::Replica) {
            return Ok(());
        }
        let copies = self.list_snapshots(&self.config.access.replica_id.clone()).await?;
        ensure!(copies.iter().any(|name| name == snapshot), "lost snapshots: the replica lacks {snapshot}");
        Ok(())
    }
}
