"""A group's Nodes: finding them, and changing their labels, taints and annotations."""

from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Dict, Iterable, List, Optional, TypeVar

import host
import kube
from host import Failure, Json, Refusal
from kube import Api, annotations

REVISION = "rke2-azure/revision"
# When `drain` began on the Node, and whether the cordon is its own.
DRAINING = "rke2-azure/draining-since"
CORDONED = "rke2-azure/cordoned"
# `ours` if we set NO_SCALE_DOWN, and `theirs` if it was there before and so must stay.
SHIELDED = "rke2-azure/shielded"
NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> List[Result]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, items))


def name(thing: Json) -> str:
    return str(thing["metadata"]["name"])


def list_all(api: Api) -> List[Json]:
    return list(api.get(kube.NODES)["items"])


def suffix(node: str) -> str:
    """With the mark of a group's second scale set."""
    return node[-9:] if node[:-6].endswith("--b") else node[-6:]


def in_group(node: str, prefix: str) -> bool:
    return len(node) > 6 and prefix.lower() in (node[:-6], node[: -len(suffix(node))])


def group(nodes: List[Json], prefix: str) -> Dict[str, Json]:
    """By suffix."""
    return {suffix(name(node)): node for node in nodes if in_group(name(node), prefix)}


def is_ready(node: Json) -> bool:
    conditions = node.get("status", {}).get("conditions") or []
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def is_cordoned(node: Json) -> bool:
    return bool(node["spec"].get("unschedulable"))


def change(api: Api, node: Json, patch_for: Callable[[Json], Optional[Json]]) -> Optional[Json]:
    """Patches the Node as it is now, even if others write to it meanwhile. Returns it, or None if it is gone."""
    path = f"{kube.NODES}/{name(node)}"
    for _ in range(10):
        patch = patch_for(node)
        if patch is None:
            return node
        patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
        status, reply = api.call("PATCH", path, patch, "merge-patch+json")
        if status < 300:
            return reply
        if status not in (404, 409):
            raise kube.rejection("PATCH", path, status, reply)
        current = api.find("GET", path)
        if current is None:
            return None
        node = current
    raise Failure(f"the Node {name(node)} kept changing while it was being patched")


def label_changes(node: Json, wanted: Dict[str, str]) -> Dict[str, Optional[str]]:
    present = node["metadata"].get("labels") or {}
    changes: Dict[str, Optional[str]] = {
        key: None for key in kube.owned(node)[0] if key in present and key not in wanted
    }
    changes.update((key, value) for key, value in wanted.items() if present.get(key) != value)
    return changes


def changed_taints(node: Json, wanted: List[str]) -> Optional[List[Json]]:
    """The Node's whole list as it should be, or None if it is right."""
    present = node["spec"].get("taints") or []
    ours = {kube.taint_id(taint): taint for taint in map(kube.parse_taint, wanted)}
    owned = set(kube.owned(node)[1]).union(ours)
    found = {kube.taint_id(taint): taint.get("value", "") for taint in present if kube.taint_id(taint) in owned}
    if found == {key: taint["value"] for key, taint in ours.items()}:
        return None
    return [taint for taint in present if kube.taint_id(taint) not in owned] + list(ours.values())


def shield_changes(node: Json, shield: bool) -> Dict[str, Optional[str]]:
    notes = annotations(node)
    if shield and notes.get(NO_SCALE_DOWN) != "true":
        return {NO_SCALE_DOWN: "true", SHIELDED: "ours"}
    if shield:
        return {SHIELDED: notes.get(SHIELDED, "theirs")}
    return {SHIELDED: None, NO_SCALE_DOWN: None} if notes.get(SHIELDED) == "ours" else {SHIELDED: None}


def mark(api: Api, request: Json) -> Json:
    wanted_labels, wanted_taints = request.get("labels") or {}, request.get("taints") or []
    ownership = kube.ownership(list(wanted_labels), [kube.taint_id(kube.parse_taint(text)) for text in wanted_taints])
    release = set(request.get("release") or [])

    def patch_for(node: Json) -> Optional[Json]:
        labels: Json = {}
        notes: Json = {}
        spec: Json = {}
        if kube.BOOTED in annotations(node):
            labels = label_changes(node, wanted_labels)
            notes = dict(shield_changes(node, bool(request.get("shield"))), **{kube.OWNED: ownership})
            taints = changed_taints(node, wanted_taints)
            spec = {} if taints is None else {"taints": taints}
        if suffix(name(node)) in release:
            notes.update({DRAINING: None, CORDONED: None})
            spec.update({"unschedulable": None} if CORDONED in annotations(node) else {})
        notes = {key: value for key, value in notes.items() if annotations(node).get(key) != value}
        return {"metadata": {"labels": labels, "annotations": notes}, "spec": spec} if labels or notes or spec else None

    in_parallel(lambda node: change(api, node, patch_for), group(list_all(api), request["prefix"]).values())
    return {}


def delete_others(api: Api, prefixes: List[str]) -> None:
    """Those that another cluster's snapshot has brought. A Node without our label is somebody else's."""

    def stays(node: str) -> bool:
        return any(in_group(node, prefix) for prefix in prefixes)

    if not stays(host.node_name()):
        raise Refusal("a server cannot delete its own Node")
    ours = [name(node) for node in list_all(api) if REVISION in (node["metadata"].get("labels") or {})]
    delete(api, [node for node in ours if not stays(node)])


def delete(api: Api, names: List[str]) -> None:
    if host.node_name() in names:
        raise Refusal("a server cannot delete its own Node")

    # The password goes first: once the Node is gone, nothing would show that it is left.
    def delete_one(node: str) -> None:
        forget_password(api, node)
        # The reply is the Node if finalizers hold it, and else a Status.
        held = api.find("DELETE", f"{kube.NODES}/{node}")
        if held and is_deleted(held):
            change(api, held, without_rke2_finalizers)

    in_parallel(delete_one, names)


def without_rke2_finalizers(node: Json) -> Optional[Json]:
    """They stand for removing the Node's etcd member, which is gone by now.

    RKE2 lifts them only once it has a leader, a minute after a restore, and never from a server that died early.
    """
    finalizers = node["metadata"].get("finalizers") or []
    others = [finalizer for finalizer in finalizers if not finalizer.startswith("wrangler.cattle.io/")]
    return {"metadata": {"finalizers": others}} if is_deleted(node) and others != finalizers else None


def is_deleted(node: Json) -> bool:
    return "deletionTimestamp" in node["metadata"]


def awaits_others(node: Json) -> bool:
    """Deleted, and held only by finalizers that are not ours to lift."""
    return is_deleted(node) and without_rke2_finalizers(node) is None


def forget_password(api: Api, node: str) -> None:
    """RKE2 turns away another disk under this name while it has the first one's password."""
    api.find("DELETE", f"{kube.SYSTEM}/secrets/{node}.node-password.rke2")
