"""Objects that `apply` could not create yet. RKE2 keeps trying the files in its manifests folder."""

import hashlib
import json
from typing import Dict, Optional

import host
import kube
from host import Json

SETS = ("addons", "user")


def record_path(name: str) -> str:
    return f"{kube.SYSTEM}/configmaps/rke2-azure-{name}"


def read_record(api: kube.Api, name: str) -> Json:
    """What the cluster knows of the set's last `apply`."""
    found = api.find("GET", record_path(name))
    return host.known_format(found["data"], f"the ConfigMap rke2-azure-{name}") if found else {}


def replace(name: str, digest: Optional[str], objects: Dict[str, Json]) -> None:
    """One file for each object, by its identity, so that none holds up another. Deleting a file deletes nothing."""
    host.remove(*host.MANIFESTS.glob(f"rke2-azure-{name}-*.yaml"), host.STATE / f"deferred-{name}.json")
    if objects:
        host.store(host.STATE / f"deferred-{name}.json", digest=digest)
    for identity, thing in objects.items():
        file = f"rke2-azure-{name}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.yaml"
        host.write(host.MANIFESTS / file, json.dumps(thing, ensure_ascii=False))


def drop_outdated() -> None:
    """After another server has applied a newer set, RKE2 here would bring the old one back at its next start."""
    with host.locked("apply.lock"):
        for name in SETS:
            ours = host.load(host.STATE / f"deferred-{name}.json")
            if ours:
                with kube.connect() as api:
                    if read_record(api, name).get("digest") != ours["digest"]:
                        replace(name, None, {})
