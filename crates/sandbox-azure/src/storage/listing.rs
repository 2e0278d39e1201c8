//! List Blobs.

use std::fmt::Write;

use quick_xml::escape::escape;

use crate::clock::http_date;
use crate::state::contents::{Blob, Container};
use crate::wire::{Call, Reply};

pub fn list(call: &Call, container: &Container, page_size: Option<usize>) -> Reply {
    let [prefix, marker] = ["prefix", "marker"].map(|name| call.parameter(name).unwrap_or_default());
    let size =
        call.parameter("maxresults").and_then(|size| size.parse().ok()).unwrap_or(5000).min(page_size.unwrap_or(5000));
    let with_metadata = call.parameter("include").is_some_and(|include| include.contains("metadata"));
    let mut blobs = container.blobs.iter().filter(|(name, _)| name.starts_with(prefix) && name.as_str() >= marker);
    let page: String = blobs.by_ref().take(size).map(|(name, blob)| element(name, blob, with_metadata)).collect();
    let next =
        blobs.next().map_or("<NextMarker />".into(), |(name, _)| format!("<NextMarker>{}</NextMarker>", escape(name)));
    // Azure's XML starts with a byte order mark.
    let xml = format!(
        "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?><EnumerationResults ServiceEndpoint=\"https://{}/\" \
         ContainerName=\"{}\"><Blobs>{page}</Blobs>{next}</EnumerationResults>",
        call.host,
        escape(&call.path[1..]),
    );
    Reply::bytes(200, "application/xml", xml)
}

fn element(name: &str, blob: &Blob, with_metadata: bool) -> String {
    let properties = [
        ("Creation-Time", http_date(blob.created)),
        ("Last-Modified", http_date(blob.modified)),
        ("Etag", blob.etag.clone()),
        ("Content-Length", blob.size().to_string()),
        ("Content-Type", blob.content_type.clone()),
        ("BlobType", blob.type_name().into()),
    ];
    let metadata =
        if with_metadata { format!("<Metadata>{}</Metadata>", fields(&blob.metadata)) } else { String::new() };
    format!("<Blob><Name>{}</Name><Properties>{}</Properties>{metadata}</Blob>", escape(name), fields(properties))
}

fn fields(fields: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    fields.into_iter().fold(String::new(), |mut xml, (name, value)| {
        let _ = write!(xml, "<{0}>{1}</{0}>", name.as_ref(), escape(value.as_ref()));
        xml
    })
}
