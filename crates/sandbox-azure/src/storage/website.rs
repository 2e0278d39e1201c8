//! An account's static website: its switch, and its host, which serves the container `$web` to anybody.

use http::Method;
use quick_xml::escape::escape;
use serde::Deserialize;
use serde_json::{Value, json};

use super::blob::{self, error};
use super::{ACCOUNTS, WEBSITE, WEBSITE_CONTAINER, lifecycle, provide_website_container};
use crate::access::firewall;
use crate::json::{drop_nulls, text};
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply, not_modelled};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ServiceProperties {
    static_website: Option<Website>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Website {
    enabled: bool,
    index_document: Option<String>,
    error_document404_path: Option<String>,
}

/// Get and Set Blob Service Properties, of which only the website's are kept.
pub fn service_properties(world: &mut World, call: &Call, service: &str) -> Answer {
    if !call.is_write() {
        let site = &world.store.body(service)["properties"][WEBSITE];
        let documents = [("IndexDocument", "indexDocument"), ("ErrorDocument404Path", "errorDocument404Path")]
            .map(|(tag, key)| site[key].as_str().map(|name| format!("<{tag}>{}</{tag}>", escape(name))));
        let xml = format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?><StorageServiceProperties><StaticWebsite><Enabled>{}</Enabled>\
             {}</StaticWebsite></StorageServiceProperties>",
            site["enabled"] == true,
            documents.into_iter().flatten().collect::<String>()
        );
        return Ok(Reply::bytes(200, "application/xml", xml));
    }
    let sent: ServiceProperties =
        quick_xml::de::from_reader(&call.bytes[..]).map_err(|cause| error(400, "InvalidXmlDocument", cause))?;
    if let Some((site, entry)) = sent.static_website.zip(world.store.get_mut(service)) {
        let mut site = json!({
            "enabled": site.enabled,
            "indexDocument": site.index_document,
            "errorDocument404Path": site.error_document404_path,
        });
        drop_nulls(&mut site);
        entry.body["properties"][WEBSITE] = site;
    }
    provide_website_container(world, service);
    Ok(Reply::empty(202))
}

fn page(status: u16, code: &str) -> Reply {
    let html = format!("<!DOCTYPE html><html><head><title>{code}</title></head><body><h1>{code}</h1></body></html>");
    Reply::bytes(status, "text/html", html).with("x-ms-error-code", code)
}

pub fn serve(world: &mut World, call: &Call, account: &str) -> Answer {
    lifecycle::run(world);
    let account = world.store.named(ACCOUNTS.name, account).ok_or_else(|| not_modelled(call))?;
    let service = format!("{}/blobServices/default", account.id());
    let site: &Value = &world.store.body(&service)["properties"][WEBSITE];
    if !firewall::admits(account.properties(), &call.origin) {
        return Err(page(404, "WebContentNotFound"));
    } else if site["enabled"] != true {
        return Err(page(404, "WebsiteDisabled"));
    } else if !matches!(call.method, Method::GET | Method::HEAD) {
        return Err(page(405, "UnsupportedHttpVerb"));
    }
    let (container, path) = (format!("{service}/containers/{WEBSITE_CONTAINER}").to_ascii_lowercase(), &call.path[1..]);
    let index = format!("{path}/{}", text(&site["indexDocument"]));
    let mut names =
        [(path, true), (index.trim_start_matches('/'), true), (text(&site["errorDocument404Path"]), false)].into_iter();
    match names.find(|(name, _)| blob::find(world, &container, name).is_ok()) {
        Some((name, true)) => blob::get(world, call, &container, name),
        Some((name, false)) => Err(Reply { status: 404, ..blob::get(world, call, &container, name)? }),
        None => Err(page(404, "WebContentNotFound")),
    }
}
