//! The command `publish-issuer`.

use std::fs;
use std::path::Path;

use crate::engine::{Engine, identity};
use crate::error::{Error, Result};
use crate::spec::ClusterId;

/// Returns what to tell the user.
pub async fn publish(engine: &Engine, id: &ClusterId, folder: Option<&Path>) -> Result<String> {
    let identity::Issuer { url, documents, is_published } = identity::publish_issuer(engine, id).await?;
    let mut told = if is_published { format!("Published {url}\n") } else { String::new() };
    let Some(folder) = folder else {
        let detail = format!("You host {url}. Add --dir to get the files to upload there.");
        return if is_published { Ok(told) } else { Err(Error::refused("The issuer was not published", detail)) };
    };
    for (path, text) in documents {
        let file = folder.join(path);
        let written = fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, text));
        written
            .map_err(|error| Error::refused("The issuer was not published", format!("{}: {error}", file.display())))?;
        told += &format!("Wrote {}, for {url}/{path}\n", file.display());
    }
    Ok(told)
}
