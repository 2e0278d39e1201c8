"""The `publish` verb: the public keys of service account tokens, for Microsoft Entra ID to check them against."""

import json
import tempfile
import time

import cloud
import host
from host import Failure, Json
from kube import Api

KEYS = "openid/v1/jwks"
DISCOVERY = ".well-known/openid-configuration"


def publish(api: Api, request: Json) -> Json:
    """The keys go first, so that the discovery document never points at nothing."""
    keys = {"keys": api.get("/" + KEYS)["keys"]}
    keys["keys"] += [key for key in request.get("also") or [] if key not in keys["keys"]]
    site = request.get("site")
    if site:
        store(site, KEYS, keys)
        store(site, DISCOVERY, site["discovery"])
    return keys


def store(site: Json, name: str, document: Json) -> None:
    url = f"{site['container_url']}/{name}"
    headers = ["x-ms-version: 2021-08-06", "x-ms-blob-type: BlockBlob", "Content-Type: application/json"]
    with tempfile.NamedTemporaryFile("w", dir=str(host.STATE)) as body:
        json.dump(document, body)
        body.flush()

        def put() -> cloud.Reply:
            date = time.strftime("x-ms-date: %a, %d %b %Y %H:%M:%S GMT", time.gmtime())
            return cloud.as_identity(site["audience"], url, ["--upload-file", body.name], [date, *headers])

        reply = cloud.persist(f"store {url}", cloud.ROLE_DELAY, put)
    if not reply.ok:
        raise Failure(f"could not store {url}: there is no such container ({reply.problem()})")
