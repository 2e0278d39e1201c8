//! Writes the Terraform Registry's reference pages from the schemas and from `examples/reference`, and keeps them
//! current.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use tfplugin::{Field, Mode, Schema, markdown};

use crate::spec::{Change, Policy};

const STAMP: &str = "# Written by `make docs`. Change the doc comments in src/, or examples/reference.";
const FOLDERS: [&str; 4] = ["resources", "data-sources", "ephemeral-resources", "actions"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The names of the files in a folder of `docs/`, from there.
fn listing(folder: &str) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(root().join("docs").join(folder)).into_iter().flatten();
    entries.map(|entry| Path::new(folder).join(entry.unwrap().file_name())).collect()
}

/// Says what an edit of `field` does.
fn what_an_edit_does(field: &Field) -> Option<String> {
    let policy: &Policy = field.policy()?;
    let sentence = |subject: &str, change| {
        let predicate = match change {
            Change::ProviderOnly => "changes only what the provider does",
            Change::InPlace => "is applied in place",
            Change::Rollout => "replaces the nodes by a rolling update",
            Change::Restore => "can restore the cluster from a snapshot",
            Change::NewScaleSet => "replaces the nodes by a rolling update, into a new scale set",
            Change::Replace => "replaces the resource",
            Change::Refuse => "is refused",
        };
        format!("{subject} {predicate}.")
    };
    let exceptions = policy.exceptions.iter().map(|(condition, change)| sentence(condition.subject, *change));
    let otherwise = sentence(if policy.exceptions.is_empty() { "An edit" } else { "Any other edit" }, policy.change);
    Some(format!("*{}*", Vec::from_iter(exceptions.chain([otherwise])).join(" ")))
}

fn page(title: &str, schema: &Schema, example: &str, last_section: &str) -> String {
    let (description, example) = (schema.description, read(format!("examples/reference/{example}.tf")));
    let text = description.replace('\n', " ");
    let summary = serde_json::json!(text.split_inclusive(". ").next().unwrap_or_default().trim_end());
    format!(
        "---\n{STAMP}\npage_title: \"{title}\"\ndescription: {summary}\n---\n\n# {title}\n\n{description}\n\n\
         ## Example\n\n```terraform\n{example}```\n\n{}{last_section}",
        markdown(schema, &what_an_edit_does)
    )
}

const STATESTORE_IMPORT: &str = "
An import takes every setting from Azure, with these limits. It fails if the caller may not read the role assignments or
the private endpoints.

| Setting | Limit | What happens |
|---|---|---|
| `timeouts` | Azure does not have it | It has its default until the next apply |
| `tags` | A tag that equals one of `default_tags` is left out, as is one that only the vault or only the storage account has. One that a policy puts on both is taken | The plan shows each tag that it adds or removes. Others stay |
| `deletion_protection` | A statestore that was last updated before protection was recorded in Azure has no record | It is imported as `false`. Set it, and apply |
| `reader_object_ids` | Roles that others assigned are left out. On such an older statestore, a reader cannot be told from someone who applied it, so all but the importing caller are taken | A reader loses its roles only if the plan shows its removal |
| `create_role_assignments` | It is `false` if none of the provider's assignments is left | Set it to `true`, and the apply grants them again |
";

const CLUSTER_IMPORT: &str = "
An import takes every setting that the last apply wrote, except those that could hold a secret: Azure does not store them.
Write them into the configuration yourself. The plan warns of any that it lacks. A cluster that has lost its servers'
scale set cannot be imported: apply with `etcd_snapshot_restore` instead.

| Not imported | If the configuration lacks it |
|---|---|
| `control_plane.rke2_config`, `pre_userdata`, `post_userdata` | The plan announces that the servers are replaced without it. A key that all servers must share is refused |
| `manifests`, `helm_charts` | The apply leaves their objects alone. The plan after that names each for deletion |
";

const POOL_IMPORT: &str = "
An import takes every setting that the last apply wrote, except `rke2_config`, `pre_userdata` and `post_userdata`. Those
could hold a secret, so Azure does not store them. If the configuration lacks one that the pool has, the plan announces
that the agents are replaced without it.
";

/// The block that imports `name` by its identity, and the meaning of each attribute.
fn by_identity(name: &str) -> String {
    let schema = &super::plugin().identity_schemas()[name];
    let own = if name == "rke2_nodepool" { "POOL" } else { name.trim_start_matches("rke2_") }.to_uppercase();
    let line = |field: &Field| {
        let value = match field.name {
            "name" => format!("{own}_NAME"),
            other => other.trim_start_matches("resource_").to_uppercase(),
        };
        format!("    {:19} = {value:?}\n", field.name)
    };
    let required = schema.fields().iter().filter(|field| field.mode == Mode::Required);
    let row = |field: &Field| format!("| `{}` | {} |\n", field.name, field.description);
    format!(
        "From Terraform 1.12, by its identity:\n\n```terraform\nimport {{\n  to = {name}.example\n  identity = {{\n{}  }}\n}}\n```\n\n\
         | Identity | |\n|---|---|\n{}",
        String::from_iter(required.map(line)),
        String::from_iter(schema.fields().iter().map(row))
    )
}

/// An acceptance test imports by the id and by the identity that this gives.
fn import(name: &str) -> String {
    let (what, path, limits) = match name {
        "rke2_statestore" => ("its Key Vault", "Microsoft.KeyVault/vaults/VAULT_NAME", STATESTORE_IMPORT),
        "rke2_cluster" => {
            ("its internal load balancer", "Microsoft.Network/loadBalancers/CLUSTER_NAME-api", CLUSTER_IMPORT)
        }
        "rke2_nodepool" => {
            ("its scale set", "Microsoft.Compute/virtualMachineScaleSets/CLUSTER_NAME-POOL_NAME", POOL_IMPORT)
        }
        _ => panic!("say how {name} is imported"),
    };
    let identity = by_identity(name);
    format!(
        "\n## Import\n\nOnly what this provider has built can be imported. {identity}\nOr by its id, which is that of {what}:\n\n\
         ```terraform\nimport {{\n  to = {name}.example\n  \
         id = \"/subscriptions/SUBSCRIPTION_ID/resourceGroups/GROUP_NAME/providers/{path}\"\n}}\n```\n\n\
         Before Terraform 1.5, run `terraform import` with the same two values.\n{limits}"
    )
}

fn pages() -> BTreeMap<PathBuf, String> {
    let schemas = super::plugin().schemas();
    let kinds = [
        ("Resource", schemas.resources),
        ("Data Source", schemas.data_sources),
        ("Ephemeral Resource", schemas.ephemerals),
        ("Action", schemas.actions),
    ];
    let mut pages = BTreeMap::new();
    let mut contents = String::from("\n## Reference\n\n");
    for (folder, (kind, schemas)) in FOLDERS.into_iter().zip(kinds) {
        for (name, schema) in schemas {
            let (title, stem) = (format!("{name} ({kind})"), name.trim_start_matches("rke2_"));
            let example = format!("{}-{stem}", folder.trim_end_matches('s'));
            let import = if folder == "resources" { import(name) } else { String::new() };
            pages.insert(format!("{folder}/{stem}.md").into(), page(&title, &schema, &example, &import));
            contents += &format!("- [{title}]({folder}/{stem}.md)\n");
        }
    }
    pages.insert("index.md".into(), page("RKE2 Provider", &schemas.provider, "provider", &contents));
    pages
}

#[test]
fn the_pages_are_current() {
    let (docs, pages) = (root().join("docs"), pages());
    let mut stale: Vec<_> = FOLDERS.into_iter().flat_map(listing).filter(|path| !pages.contains_key(path)).collect();
    let differs = |path: &&PathBuf| fs::read_to_string(docs.join(path)).ok().as_ref() != pages.get(*path);
    stale.extend(pages.keys().filter(differs).cloned());
    if env::var_os("UPDATE_DOCS").is_none() {
        return assert!(stale.is_empty(), "{stale:?} in docs/ are stale. Run `make docs`.");
    }
    for name in stale {
        let path = docs.join(&name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        pages.get(&name).map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
    }
}

#[test]
fn everything_is_described() {
    fn undescribed(path: &str, ty: &tfplugin::Type, found: &mut Vec<String>) {
        for field in ty.fields() {
            let path = format!("{path}.{}", field.name);
            found.extend(field.description.is_empty().then(|| path.clone()));
            undescribed(&path, &field.ty, found);
        }
        ty.element().into_iter().for_each(|element| undescribed(path, element, found));
    }
    let schemas = super::plugin().schemas();
    let all = [schemas.resources, schemas.data_sources, schemas.ephemerals, schemas.actions].into_iter().flatten();
    let mut found = Vec::new();
    for (name, schema) in all.chain([("provider", schemas.provider)]) {
        found.extend(schema.description.is_empty().then(|| name.to_owned()));
        undescribed(name, &schema.ty, &mut found);
    }
    assert!(found.is_empty(), "{found:?} need a doc comment");
}

/// The Registry names a guide in its menu by this.
#[test]
fn each_guide_has_a_title() {
    for guide in listing("guides") {
        let text = read(Path::new("docs").join(&guide));
        let front_matter = text.strip_prefix("---\n").and_then(|rest| rest.split("\n---\n").next());
        assert!(front_matter.is_some_and(|lines| lines.contains("page_title: ")), "{guide:?} has no page_title");
    }
}
