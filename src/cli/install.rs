//! Copies the running binary into a filesystem mirror.

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Error, Result};

const ADDRESS: &str = "terraform.local/rke2-azure/rke2";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns the path of the copy.
pub fn install(mirror: Option<PathBuf>) -> Result<PathBuf> {
    let default = match cfg!(windows) {
        true => env::var_os("APPDATA").map(|folder| Path::new(&folder).join("terraform.d")),
        false => env::home_dir().map(|folder| folder.join(".terraform.d")),
    };
    let Some(mirror) = mirror.or(default.map(|folder| folder.join("plugins"))) else {
        return Err(Error::refused("There is no home folder", "Name a mirror with --dir."));
    };
    let folder = mirror.join(ADDRESS).join(VERSION).join(platform());
    let target = folder.join(format!("terraform-provider-rke2_v{VERSION}{}", consts::EXE_SUFFIX));
    copy_self(&mirror, &folder, &target)
        .map_err(|error| Error::refused("The provider was not installed", format!("{}: {error}", target.display())))?;
    Ok(target)
}

/// By way of another name, since the target may be running, or be this very file.
fn copy_self(mirror: &Path, folder: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let partial = mirror.join(format!(".rke2-{}", std::process::id()));
    fs::copy(env::current_exe()?, &partial)?;
    fs::rename(partial, target)
}

/// As Go names it.
fn platform() -> String {
    let os = if consts::OS == "macos" { "darwin" } else { consts::OS };
    let architecture = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{os}_{architecture}")
}
