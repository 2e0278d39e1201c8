"""Cuts a copy loose from the cluster whose snapshot it was restored from."""

import time

import host
import kube
import nodes
from kube import Api

VOLUMES = "/api/v1/persistentvolumes"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"


def is_copy(snapshot: str) -> bool:
    return bool(snapshot.partition("/")[0] != host.settings()["incarnation"])


def isolate(api: Api, began: float) -> bool:
    """Spares only a Node that this server has registered since the restore `began`. Returns whether its own is gone."""
    # First: these name the source's disks, and a claim may be released at any moment.
    retain = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}
    volumes = [f"{VOLUMES}/{nodes.name(volume)}" for volume in api.get(VOLUMES)["items"]]
    nodes.in_parallel(lambda path: api.find("PATCH", path, retain, media="merge-patch+json"), volumes)

    own, since = host.node_name(), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began))
    created = {nodes.name(node): node["metadata"]["creationTimestamp"] for node in nodes.list_all(api)}
    theirs = [name for name in created if name != own or created[name] < since]
    nodes.in_parallel(lambda name: nodes.forget_password(api, name), theirs)
    attachments = [f"{ATTACHMENTS}/{nodes.name(it)}" for it in api.get(ATTACHMENTS)["items"]]
    nodes.in_parallel(lambda path: erase(api, path), attachments + [f"{kube.NODES}/{name}" for name in theirs])
    return own in theirs


def erase(api: Api, path: str) -> None:
    """Its finalizers stand for work on the source's VMs, which is not the copy's to do."""
    api.find("DELETE", path)
    api.find("PATCH", path, {"metadata": {"finalizers": None}}, media="merge-patch+json")
