//! Blobs and their bytes. A blob is a list of blocks, each kept in a file or in memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::{fs, io};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::clock::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    number: u64,
    size: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Blob {
    /// With the id that each was staged under, if any.
    pub blocks: Vec<(String, Block)>,
    #[serde(default)]
    pub is_append: bool,
    pub content_type: String,
    #[serde(default)]
    pub cache_control: Option<String>,
    pub metadata: BTreeMap<String, String>,
    pub etag: String,
    pub created: Millis,
    pub modified: Millis,
}

impl Blob {
    pub fn type_name(&self) -> &'static str {
        if self.is_append { "AppendBlob" } else { "BlockBlob" }
    }

    pub fn size(&self) -> usize {
        self.blocks.iter().map(|(_, block)| block.size).sum()
    }
}

/// Both maps are by a blob's name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Container {
    pub blobs: BTreeMap<String, Blob>,
    /// The blocks that are not committed yet, by their ids.
    pub staged: BTreeMap<String, BTreeMap<String, Block>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    /// By the container's id in lower case.
    pub containers: BTreeMap<String, Container>,
    written: u64,
    #[serde(skip)]
    directory: Option<PathBuf>,
    #[serde(skip)]
    memory: BTreeMap<u64, Bytes>,
}

impl Contents {
    pub fn keep_in(&mut self, directory: Option<PathBuf>) {
        self.directory = directory;
    }

    pub fn container(&mut self, id: &str) -> &mut Container {
        self.containers.entry(id.to_ascii_lowercase()).or_default()
    }

    pub fn write(&mut self, bytes: &Bytes) -> io::Result<Block> {
        self.written += 1;
        match &self.directory {
            Some(directory) => {
                fs::create_dir_all(directory)?;
                fs::write(directory.join(self.written.to_string()), bytes)?;
            }
            None => drop(self.memory.insert(self.written, bytes.clone())),
        }
        Ok(Block { number: self.written, size: bytes.len() })
    }

    /// Reads only the blocks that a range touches.
    pub fn read(&self, blob: &Blob, range: Range<usize>) -> io::Result<Vec<u8>> {
        let (mut bytes, mut start) = (Vec::with_capacity(range.len()), 0);
        for (_, block) in &blob.blocks {
            let part = range.start.saturating_sub(start)..range.end.saturating_sub(start).min(block.size);
            start += block.size;
            if !part.is_empty() {
                let whole = match &self.directory {
                    Some(directory) => fs::read(directory.join(block.number.to_string()))?.into(),
                    None => self.memory.get(&block.number).cloned().unwrap_or_default(),
                };
                bytes.extend_from_slice(whole.get(part).ok_or(io::ErrorKind::UnexpectedEof)?);
            }
        }
        Ok(bytes)
    }

    /// Replaces or deletes a blob, and frees the blocks that it no longer has.
    pub fn commit(&mut self, container: &str, name: &str, blob: Option<Blob>) {
        let container = self.container(container);
        let old = container.blobs.remove(name).into_iter().flat_map(|old| old.blocks).map(|(_, block)| block);
        let staged = container.staged.remove(name).unwrap_or_default().into_values();
        let is_kept = |block: &Block| blob.iter().flat_map(|blob| &blob.blocks).any(|(_, kept)| kept == block);
        let unused: Vec<_> = old.chain(staged).filter(|block| !is_kept(block)).collect();
        container.blobs.extend(blob.map(|blob| (name.to_owned(), blob)));
        for block in unused {
            self.memory.remove(&block.number);
            // A file that cannot be removed only takes up room.
            let _ = self.directory.as_ref().map(|directory| fs::remove_file(directory.join(block.number.to_string())));
        }
    }

    pub fn remove_container(&mut self, id: &str) {
        let container = self.container(id);
        let names: Vec<_> = container.blobs.keys().chain(container.staged.keys()).cloned().collect();
        names.iter().for_each(|name| self.commit(id, name, None));
        self.containers.remove(&id.to_ascii_lowercase());
    }
}
