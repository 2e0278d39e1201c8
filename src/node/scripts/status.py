"""The verbs `status` and `wait`, which only look."""

import time
from contextlib import suppress
from typing import Dict, List, Optional, Set

import audit
import deferred
import drain
import host
import jobs
import kube
import manifests
import nodes
import sealing
from etcd import Etcd
from host import STATE, Failure, Json
from kube import Api, annotations

EXISTS, READY, CURRENT, LABELLED, CORDONED, DRAINED, SHIELDED, LEFTOVER = (1 << bit for bit in range(8))
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
MOST_STRAYS = 40


class Booting(Exception):
    """It is too early for this verb."""


def nonce() -> str:
    value = host.read(STATE / "nonce").strip()
    if not value:
        raise Booting()
    return value


def is_installed() -> bool:
    return (STATE / "done/install").exists()


def boot() -> Json:
    record = host.load(STATE / "boot.json")
    return {"state": record["state"], "phase": record["phase"]}


def cluster_uid(api: Api) -> str:
    return str(api.get(kube.SYSTEM, timeout=10)["metadata"]["uid"])


def is_initialized(node: Json) -> bool:
    is_tainted = any(taint["key"] == UNINITIALIZED for taint in node["spec"].get("taints") or [])
    return bool(node["spec"].get("providerID")) and not is_tainted


def flags(node: Json, vm_id: str, group: Json, occupied: Set[str]) -> int:
    booted = annotations(node).get(kube.BOOTED)
    ours = booted is not None and booted.startswith(vm_id.lower())
    revision = (node["metadata"].get("labels") or {}).get(nodes.REVISION)
    bits = {
        EXISTS: True,
        READY: ours and nodes.is_ready(node) and is_initialized(node),
        CURRENT: revision is not None and revision == group.get("revision"),
        LABELLED: not nodes.label_changes(node, group.get("labels") or {})
        and nodes.changed_taints(node, group.get("taints") or []) is None,
        CORDONED: nodes.is_cordoned(node) and nodes.CORDONED in annotations(node),
        DRAINED: nodes.is_cordoned(node) and nodes.name(node) not in occupied,
        SHIELDED: nodes.SHIELDED in annotations(node),
        LEFTOVER: booted is not None and not ours,
    }
    return sum(bit for bit, holds in bits.items() if holds)


def reasons(listed: Dict[str, Json]) -> Dict[str, List[str]]:
    """The suffixes of the Nodes that Kubernetes holds back, by why. One that is booting must be asked itself."""
    found: Dict[str, List[str]] = {}
    for suffix, node in listed.items():
        conditions = node.get("status", {}).get("conditions") or []
        ready: Json = next((it for it in conditions if it["type"] == "Ready"), {})
        if not nodes.is_ready(node):
            text = ": ".join(filter(None, (ready.get("reason"), ready.get("message")))) or "the kubelet is silent"
        elif not is_initialized(node):
            text = "the cloud controller has not initialised its Node"
        else:
            continue
        found.setdefault(text, []).append(suffix)
    return found


def read_cluster(group: Json) -> Json:
    with kube.connect() as api:
        uid = cluster_uid(api)
        members = Etcd().members()
        everyone = nodes.list_all(api)
        present = nodes.group(everyone, group["prefix"]) if group else {}
        listed = [entry.partition(":")[::2] for entry in group.get("nodes") or []]
        suffixes = {suffix for suffix, _ in listed}
        cordoned = [node for suffix, node in present.items() if suffix in suffixes and nodes.is_cordoned(node)]
        occupied = {pod["spec"]["nodeName"] for pod in drain.pods_to_evict(api, cordoned)}
        names = [nodes.name(node) for node in everyone]
        digests = {name: manifests.applied_digest(api, name, names) for name in deferred.SETS}
    bits = [flags(present[suffix], vm_id, group, occupied) if suffix in present else 0 for suffix, vm_id in listed]
    strays = [suffix for suffix, node in present.items() if suffix not in suffixes and not nodes.awaits_others(node)]
    explained = {suffix: node for suffix, node in present.items() if suffix in suffixes}
    # Each starts with its time.
    errors = [annotations(node).get(kube.SNAPSHOT_ERROR, "") for node in everyone]
    return {
        "uid": uid,
        "flags": bytes(bits).hex(),
        "strays": sorted(strays)[:MOST_STRAYS],
        **({"reasons": reasons(explained)} if group.get("explain") else {}),
        "members": members,
        "applied": {name: digest for name, digest in digests.items() if digest is not None},
        "snapshot_error": max(errors, default="") or None,
        **audit.troubles(everyone),
    }


def read_node() -> Json:
    return {"nonce": nonce(), "waited": 0, "boot": boot(), "etcd_data": host.has_etcd_data(), "job": jobs.current()}


def status(request: Json) -> Json:
    answer = dict(read_node(), cluster=None, cluster_error=None)
    try:
        if not host.is_server():
            raise Failure("this node is an agent")
        group = request.get("group") or {}
        # The flags of a large pool leave no room for it.
        if not group or nodes.in_group(host.node_name(), group["prefix"]):
            answer["key"] = sealing.public_key()
        answer["cluster"] = read_cluster(group)
    except Failure as failure:
        answer["cluster_error"] = str(failure)
    return answer


def is_ready(answer: Json, group: Json) -> bool:
    cluster = answer["cluster"]
    if cluster is None or not all(bits & READY for bits in bytes.fromhex(cluster["flags"])):
        return False
    if not (group and nodes.in_group(host.node_name(), group["prefix"])):
        return True
    voters = {member["node"] for member in cluster["members"] if member["healthy"] and not member["learner"]}
    return all(group["prefix"].lower() + entry.partition(":")[0] in voters for entry in group["nodes"])


def holds_here(until: str) -> bool:
    """For the conditions that need no look at the cluster."""
    node = read_node()
    state, job = node["boot"]["state"], (node["job"] or {}).get("state")
    before_join = node["boot"]["phase"] in ("prepare", "pre_userdata", "secrets", "install")
    conditions = {
        "installed": not before_join or state == "failed",
        "booted": state != "running" or job == "failed",
        "job": job != "running",
        "failed": "failed" in (state, job),
    }
    return bool(conditions[until])


def wait(request: Json) -> Json:
    started = time.monotonic()
    while True:
        looked = time.monotonic()
        over = looked - started >= request["timeout"]
        try:
            if request["until"] in ("ready", "joined"):
                has_failed = request["until"] == "joined" and holds_here("failed")
                answer = status(request)
                if over or has_failed or is_ready(answer, request.get("group") or {}):
                    break
            elif over or holds_here(request["until"]):
                answer = status(request)
                break
        except Booting:
            if over:
                raise
        # Looking at a large cluster takes long, and should not keep its server busy.
        time.sleep(min(max(1, time.monotonic() - looked), 10))
    return dict(answer, waited=int(time.monotonic() - started))


def afterwards(then: Optional[Json]) -> Json:
    """What an order's answer gains. The order has been carried out, so nothing here may make it count as failed."""
    with suppress(Exception):
        if then:
            return {"status": wait(then) if then.get("until") else status(then)}
    return {}
