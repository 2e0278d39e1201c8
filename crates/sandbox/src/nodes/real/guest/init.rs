//! A VM's init. It says one line when its namespaces exist, reads one when it has a network, says another when commands
//! can run, and ends with its input.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail};
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, mount_bind_recursive, unmount};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{cloud_init, sysctl, systemd};
use crate::nodes::real::files;
use crate::nodes::real::host::image::make_read_only;
use crate::nodes::real::layout::{self, under};

pub async fn run(arguments: Vec<String>) -> anyhow::Result<u8> {
    let [disk, shared] = &arguments[..] else { bail!("only the sandbox starts a VM's init") };
    enter(Path::new(disk), Path::new(shared)).context("mounting the disk")?;
    let vm = super::vm()?;
    rustix::system::sethostname(vm.computer_name.as_bytes())?;
    if vm.image.os == "sles" {
        // SLES keeps it on a subvolume, which moves RKE2 to /opt/rke2.
        mount_bind("/usr/local", "/usr/local")?;
    }
    sysctl::replace_kernel()?;

    let mut input = BufReader::new(tokio::io::stdin()).lines();
    println!("created");
    input.next_line().await?;
    systemd::manager::boot().await?;
    println!("up");
    tokio::spawn(cloud_init::run(vm));
    while input.next_line().await?.is_some() {}
    Ok(0)
}

/// Makes the disk the root. Of the host, only what is shared and a few harmless devices stay in sight.
fn enter(disk: &Path, shared: &Path) -> anyhow::Result<()> {
    let at = |path: &str| under(disk, path);
    mount_bind(disk, disk)?;
    mount_bind_recursive(shared, at(layout::SHARED))?;
    make_read_only(&at(layout::SHARED))?;
    mount("proc", at("/proc"), "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)?;
    for directory in ["/run", "/dev"] {
        mount("tmpfs", at(directory), "tmpfs", MountFlags::empty(), c"mode=755")?;
    }
    for directory in ["/run/lock", "/dev/shm"] {
        fs::create_dir(at(directory))?;
    }
    for device in ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"] {
        fs::write(at(device), "")?;
        mount_bind(device, at(device))?;
    }
    for (name, target) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        files::link(format!("/proc/self/fd{target}"), at("/dev").join(name))?;
    }
    std::env::set_current_dir(disk)?;
    rustix::process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(std::env::set_current_dir("/")?)
}
