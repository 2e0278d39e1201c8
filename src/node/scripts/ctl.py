"""Reads a Run Command's request, checks its guards, runs its verb and prints the answer."""

import base64
import gzip
import json
import os
import time
from typing import Callable, Dict, Tuple

import answers
import audit
import diagnosis
import drain
import etcd
import host
import issuer
import jobs
import kube
import logs
import manifests
import nodes
import on_demand
import replica
import rotation
import sealing
import status
import withdrawal
from host import Json, Refusal
from kube import Api


def remove(api: Api, request: Json) -> Json:
    if request.get("member"):
        etcd.remove(request["member"], request.get("successor"), request["members"], bool(request.get("dead")))
    elif request.get("keep") is not None:
        nodes.delete_others(api, request["keep"])
    else:
        nodes.delete(api, [request["prefix"].lower() + suffix for suffix in request["nodes"]])
    return {}


LOOKING: Dict[str, Callable[[Json], Json]] = {
    "status": status.status,
    "wait": status.wait,
    "diagnose": diagnosis.diagnose,
    "logs": logs.logs,
}
ON_THIS_NODE: Dict[str, Callable[[Json], Json]] = {
    "found": jobs.request_founding,
    "fetch": jobs.request_fetch,
    "restore": jobs.request_restore,
    "replicate": replica.request,
    "restart": jobs.request_restart,
    "rotate": rotation.rotate,
    "withdraw": withdrawal.request,
    "flush": audit.flush,
}
ON_THE_CLUSTER: Dict[str, Callable[[Api, Json], Json]] = {
    "drain": drain.drain,
    "mark": nodes.mark,
    "publish": issuer.publish,
    "remove": remove,
    "apply": manifests.apply,
    "snapshot": on_demand.snapshot,
}


def take_call() -> Tuple[str, Json]:
    """Also clears the parameters from the environment, where RKE2 looks for settings of the same prefix."""
    given = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("RKE2_")}
    is_sealed = "RKE2_SEALED_0" in given
    prefix = "RKE2_SEALED_" if is_sealed else "RKE2_REQUEST_"
    count = sum(name.startswith(prefix) for name in given)
    packed = base64.b64decode("".join(given[f"{prefix}{index}"] for index in range(count)))
    request = json.loads(gzip.decompress(sealing.unseal(packed) if is_sealed else packed))
    return given["RKE2_VERB"], host.known_format(request, "the request")


def perform(verb: str, request: Json) -> Json:
    if verb in LOOKING:
        return LOOKING[verb](request)
    if verb not in ON_THIS_NODE and verb not in ON_THE_CLUSTER:
        raise Refusal(f"there is no verb {verb}")
    if request.get("nonce") != status.nonce():
        raise Refusal("the nonce is not this disk's: the command was meant for an earlier one")
    if time.time() > (request.get("expires") or 0):
        raise Refusal("the command has expired")
    if verb not in ("restart", "rotate") and not host.is_server():
        raise Refusal(f"{verb} needs a server, and this node is an agent")
    if not status.is_installed():
        raise status.Booting()
    if verb in ON_THIS_NODE:
        return ON_THIS_NODE[verb](request)
    with kube.connect() as api:
        uid = status.cluster_uid(api)
        if request.get("uid") != uid:
            raise Refusal(f"this server belongs to another cluster: the uid of its kube-system is {uid}")
        return ON_THE_CLUSTER[verb](api, request)


def answer() -> Json:
    try:
        verb, request = take_call()
        return dict(perform(verb, request), result="ok", **status.afterwards(request.get("then")))
    except status.Booting:
        return {"result": "booting"}
    except Exception as error:
        return {"result": "refused" if isinstance(error, Refusal) else "failed", "message": host.describe(error)}


if __name__ == "__main__":
    print(answers.render(answer()))
