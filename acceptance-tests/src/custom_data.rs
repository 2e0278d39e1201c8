//! Reads the files out of a VM's custom data, as `docs/node-protocol.md` describes it.

use std::collections::BTreeMap;
use std::io::read_to_string;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::report::Vm;

#[derive(Deserialize)]
struct CloudConfig {
    write_files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    path: String,
    encoding: String,
    content: String,
}

impl Vm {
    /// The `#cloud-config` document.
    pub fn cloud_config(&self) -> String {
        String::from_utf8(BASE64_STANDARD.decode(&self.custom_data).unwrap()).unwrap()
    }

    /// The text of each file that it writes, by path.
    pub fn files(&self) -> BTreeMap<String, String> {
        let decode = |File { path, encoding, content }| {
            let bytes = BASE64_STANDARD.decode(content).unwrap();
            let text =
                if encoding == "b64" { read_to_string(&*bytes) } else { read_to_string(GzDecoder::new(&*bytes)) };
            (path, text.unwrap())
        };
        let config: CloudConfig = serde_saphyr::from_str(&self.cloud_config()).unwrap();
        config.write_files.into_iter().map(decode).collect()
    }
}
