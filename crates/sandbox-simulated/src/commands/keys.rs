//! The steps of `rotate` that change the keys which Secrets are stored under.

use anyhow::{Context, ensure};
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{Credentials, ENCRYPTION_CONFIG, ENCRYPTION_STATE, Key, Kind};
use sandbox_nodes::encoding::{sha256, to_base64};

use super::request::{Answer, refuse_unless};
use crate::session::Session;
use crate::state::world::World;

/// How often an API server looks at its encryption configuration, in seconds.
const RELOAD: u64 = 60;

pub(super) async fn run(session: &Session, step: &str, id: &str) -> Answer<()> {
    let vm = &session.vm;
    if step == "load_keys" {
        if session.change(|world| world.copy_keys(vm)).await? {
            session.simulation.pause(RELOAD).await;
        }
        return Ok(session.change(|world| world.reload_keys(vm)).await?);
    }
    refuse_unless(["add_key", "use_key", "drop_keys"].contains(&step), "no such step")?;
    Ok(session.change(|world| world.edit_keys(vm, step, &format!("key-{id}"))).await?)
}

impl World {
    fn edit_keys(&mut self, vm: &VmId, step: &str, name: &str) -> anyhow::Result<()> {
        let (id, (provider, old)) = (self.call_supervisor(vm)?, self.machines[vm].held.files.keys());
        let position = old.iter().position(|key| key.name == name).with_context(|| format!("there is no key {name}"));
        let mut keys = old.clone();
        match step {
            "add_key" if position.is_ok() => {}
            "add_key" => keys.push(Key { name: name.into(), secret: to_base64(&sha256(self.guid())[..32]) }),
            "use_key" => keys[..=position?].rotate_right(1),
            _ => {
                keys = vec![keys.remove(position?)];
                let (store, loaded) = (&self.local_cluster(vm)?.1.store, self.loaded(vm).cloned().unwrap_or_default());
                ensure!(store.can_be_read_with(&loaded), "failed to decrypt a Secret: no matching key");
                self.cluster(id).store.secret_keys = loaded.all(Kind::EncryptionKeys).iter().take(1).cloned().collect();
            }
        }
        if keys != old {
            let now = self.write_time();
            self.machine(vm).held.files.write_keys(&provider, &keys, now);
        }
        self.put_token(vm, &self.password(vm))
    }

    /// Says whether the API server has yet to load them.
    fn copy_keys(&mut self, vm: &VmId) -> anyhow::Result<bool> {
        let id = self.call_supervisor(vm)?;
        let (store, files) = (&self.clusters[&id].store, &self.machines[vm].held.files);
        let served = if store.opens_with(&self.password(vm)) { &store.bootstrap } else { files }.clone();
        let held = &mut self.machine(vm).held;
        held.files
            .0
            .extend(served.0.into_iter().filter(|(path, _)| [ENCRYPTION_CONFIG, ENCRYPTION_STATE].contains(&&**path)));
        let on_disk = Credentials::of(&held.files);
        let is_new =
            held.loaded.as_ref().is_none_or(|it| it.all(Kind::EncryptionKeys) != on_disk.all(Kind::EncryptionKeys));
        self.take_stock(id);
        Ok(is_new)
    }

    fn reload_keys(&mut self, vm: &VmId) -> anyhow::Result<()> {
        let (id, held) = (self.local_cluster(vm)?.0, &mut self.machine(vm).held);
        let keys = Credentials::of(&held.files).all(Kind::EncryptionKeys).to_vec();
        held.loaded.get_or_insert_default().0.insert(Kind::EncryptionKeys, keys);
        self.take_stock(id);
        self.agenda.wake();
        Ok(())
    }
}
