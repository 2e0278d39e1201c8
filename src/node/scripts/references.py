"""The values that an `apply` refers to. They go from the vault to the API through memory alone, and into no answer."""

import base64
import json
import time
from typing import Dict, List, Tuple
from urllib.parse import quote

import cloud
import host
import kube
from host import Failure, Json
from kube import Api

SOURCES = "rke2-azure/sources"
CHART = "rke2-azure/chart"
# The refusals that no role's arrival ends, with their remedies.
LASTING = {
    "SecretDisabled": "enable that version, or write a new one",
    "ForbiddenByFirewall": "let the servers' subnet through the vault's firewall",
    "ForbiddenByConnection": "give the vault a private endpoint that the servers' network resolves",
}
# How long a vault that does not answer is tried, for Secrets that the cluster has already.
BRIEFLY = 15


class Vaults:
    """Reads each URL once. All share one time limit, however many there are."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.values: Dict[str, str] = {}

    def read(self, url: str, is_needed: bool) -> str:
        def request() -> cloud.Reply:
            reply = cloud.as_identity(host.settings()["vault"]["audience"], url + "?api-version=7.4")
            remedy = next((text for code, text in LASTING.items() if code in reply.problem()), "")
            if reply.status == 403 and (remedy or not is_needed):
                raise Failure(f"could not read {url} ({reply.problem()}): {remedy or 'check the role of the servers'}")
            return reply

        if url not in self.values:
            patience = (cloud.ROLE_DELAY if is_needed else BRIEFLY) - (time.monotonic() - self.started)
            reply = cloud.persist(f"read {url}", patience, request)
            if not reply.ok:
                raise Failure(f"could not read {url}: the vault has no such secret or version")
            self.values[url] = json.loads(reply.text)["value"]
        return self.values[url]


def encode(text: str) -> str:
    return base64.b64encode(text.encode("utf-8", "surrogatepass")).decode()


def shaped(reference: Json, value: str) -> str:
    if reference["form"] == "value":
        return value
    # A secret that was set from a file often ends in a line break.
    password = value.rstrip("\r\n")
    if reference["form"] == "password":
        return password
    return json.dumps({"auths": {reference["registry"]: {"auth": encode(f"{reference['username']}:{password}")}}})


def is_current(api: Api, secret: Json) -> bool:
    metadata = secret["metadata"]
    found = api.find("GET", f"/api/v1/namespaces/{quote(metadata['namespace'])}/secrets/{quote(metadata['name'])}")
    return found is not None and kube.annotations(found).get(SOURCES) == kube.annotations(secret)[SOURCES]


def fill(api: Api, objects: Dict[str, Json], references: List[Json]) -> Tuple[Dict[str, str], Dict[str, str]]:
    """Gives the Secrets among `objects` their values. Returns, by name, why each of the rest could not have them all:
    first those that the cluster lacks, then those that it has from the same sources.
    """
    vaults = Vaults()
    lacking: Dict[str, str] = {}
    unread: Dict[str, str] = {}
    for name in sorted({reference["object"] for reference in references}):
        secret = objects[name]
        is_needed = not is_current(api, secret)
        try:
            for reference in (it for it in references if it["object"] == name):
                value = shaped(reference, vaults.read(reference["url"], is_needed))
                secret.setdefault("data", {})[reference["key"]] = encode(value)
        except Failure as failure:
            (lacking if is_needed else unread)[name] = str(failure)
    return lacking, unread


def leave_to_chart(api: Api, path: str, metadata: Json) -> bool:
    """The job that uninstalls a chart cannot start without the chart's Secrets. So they go when the chart has."""
    release = (metadata.get("annotations") or {}).get(CHART)
    charts = "/apis/helm.cattle.io/v1/namespaces/kube-system/helmcharts/"
    chart = (api.find("GET", charts + quote(release, safe="")) or {}).get("metadata", {}) if release else {}
    if "deletionTimestamp" not in chart:
        return False
    owner = {"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "name": release, "uid": chart["uid"]}
    api.find("PATCH", path, {"metadata": {"ownerReferences": [owner]}}, media="merge-patch+json")
    return True
