"""The `apply` verb: a set of objects, applied in place. Of the last list, only what the request names is pruned."""

import json
import time
from itertools import accumulate
from pathlib import Path
from typing import Any, Dict, List, Optional, Set, Tuple
from urllib.parse import quote

import answers
import deferred
import host
import kube
import references
from host import Failure, Json, Refusal
from kube import Api

LABEL = "rke2-azure/set"
FIRST = ("Namespace", "CustomResourceDefinition")
# How long a CustomResourceDefinition of the same set gets to be served.
ESTABLISHING = 10
# Helm trusts only the roots that it is given, so this ConfigMap gets the host's own beside the user's.
ROOTS = "rke2-azure-roots"
SYSTEM_ROOTS = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
# What the API says of an object that needs a pod or a controller to run first.
TOO_EARLY = (
    "failed calling webhook",
    "error looking up service account",
    "status unknown for quota",
    "not yet ready to handle request",
)
# How many bytes of the answer the rejected objects, and those that wait, may take.
REJECTED_ROOM = 2400
WAITING_ROOM = 600
UNREAD_ROOM = 800


class Rejection(Failure):
    """The API has judged an object itself, so that trying again cannot help."""


class Kinds:
    """Where the API serves each kind. Asks once for each group and version."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.served: Dict[str, List[Json]] = {}

    def path(self, reference: Json) -> Optional[str]:
        version = reference["apiVersion"]
        root = ("/apis/" if "/" in version else "/api/") + quote(version)
        if root not in self.served:
            self.served[root] = (self.api.find("GET", root) or {}).get("resources") or []
        for resource in self.served[root]:
            if resource["kind"] == reference["kind"] and "/" not in resource["name"]:
                scope = f"/namespaces/{quote(reference['namespace'], safe='')}" if resource["namespaced"] else ""
                return f"{root}{scope}/{resource['name']}/{quote(reference['name'], safe='')}"
        return None

    def any_path(self, reference: Json) -> Optional[str]:
        """An object outlives the version in which it was written."""
        path = self.path(reference)
        if path or not api_group(reference):
            return path
        versions = (self.api.find("GET", "/apis/" + quote(api_group(reference))) or {}).get("versions") or []
        return next(filter(None, (self.path(dict(reference, apiVersion=it["groupVersion"])) for it in versions)), None)

    def await_path(self, reference: Json) -> Optional[str]:
        deadline = time.monotonic() + ESTABLISHING
        while self.path(reference) is None and time.monotonic() < deadline:
            time.sleep(1)
            self.served.clear()
        return self.path(reference)


def reference_to(thing: Json) -> Json:
    metadata = thing["metadata"]
    place = {"namespace": metadata.get("namespace") or "default", "name": metadata["name"]}
    return dict(place, apiVersion=thing["apiVersion"], kind=thing["kind"])


def api_group(reference: Json) -> str:
    return str(reference["apiVersion"].rpartition("/")[0])


def identity(reference: Json) -> str:
    """The same in every version of the kind."""
    return "/".join((api_group(reference), reference["kind"], reference["namespace"], reference["name"]))


def describe(reference: Json) -> str:
    """As the plan names it: `describe` in workloads.rs."""
    kind = ".".join(filter(None, (reference["kind"], api_group(reference))))
    namespace = "" if reference["namespace"] == "default" else reference["namespace"] + "/"
    return f"{kind} {namespace}{reference['name']}"


def put(api: Api, path: str, thing: Json) -> bool:
    """Returns False if the object has to wait: for its namespace, or for a webhook or a controller to run."""
    query = "?fieldManager=rke2-azure&force=true&fieldValidation=Strict"
    status, reply = api.call("PATCH", path + query, thing, "apply-patch+yaml")
    if status < 300:
        return True
    message = reply.get("message", "").strip()
    if status == 404 or any(sign in message for sign in TOO_EARLY):
        return False
    # A field that is unknown or of another type comes back as an internal error.
    is_judged = status in (400, 403, 405, 413, 422) or "failed to create typed patch object" in message
    if thing["kind"] == "Secret":
        # The API quotes the values that it rejects.
        fields = [cause.get("field") for cause in (reply.get("details") or {}).get("causes") or []]
        hint = ", ".join(filter(None, fields)) or "its fields, and that each value in data is a string in base64"
        message = f"the reason is withheld, since it may quote the Secret: check {hint}"
    raise Rejection(message) if is_judged else kube.rejection("PATCH", path, status, {"message": message})


def record(api: Api, name: str, listed: List[Json], **outcome: str) -> None:
    data = dict(outcome, format=str(host.FORMAT), objects=json.dumps(listed))
    thing = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rke2-azure-" + name}, "data": data}
    if not put(api, deferred.record_path(name), thing):
        raise Failure(f"the API did not take the ConfigMap rke2-azure-{name}")


def applied_digest(api: Api, name: str, present: List[str]) -> Optional[str]:
    """Deferred objects live on one server's disk, so the set is no longer whole once that server has gone.

    A record with `kept` or `rejected` has its digest only for that server, which would otherwise drop them as outdated.
    """
    last = deferred.read_record(api, name)
    is_lost = "deferred_on" in last and last["deferred_on"] not in present
    is_whole = not ("kept" in last or "rejected" in last or is_lost)
    return last.get("digest") if is_whole else None


def apply(api: Api, request: Json) -> Json:
    name = request["set"]
    if name not in deferred.SETS:
        raise Refusal(f"there is no set {name}")
    objects = sorted(request["objects"], key=lambda thing: thing["kind"] not in FIRST)
    for thing in objects:
        thing["metadata"]["labels"] = dict(thing["metadata"].get("labels") or {}, **{LABEL: name})
        if (name, thing["kind"], thing["metadata"]["name"]) == ("addons", "ConfigMap", ROOTS):
            thing["data"]["system.pem"] = next(filter(None, (host.read(Path(path)) for path in SYSTEM_ROOTS)), "")
    wanted = {identity(reference): reference for reference in map(reference_to, objects)}
    named = {describe(reference_to(thing)): thing for thing in objects}
    lacking, unread = references.fill(api, named, request.get("references") or [])
    from_vault = {reference["object"] for reference in request.get("references") or []}

    with host.locked("apply.lock"):
        before = json.loads(deferred.read_record(api, name).get("objects", "[]"))
        dropped = [reference for reference in before if identity(reference) not in wanted]
        # Recorded first and without a digest, so that a run that is cut short leaves nothing unlisted.
        record(api, name, dropped + list(wanted.values()))
        deferred.replace(name, None, {})
        kinds = Kinds(api)
        ready = [thing for thing in objects if describe(reference_to(thing)) not in {**lacking, **unread}]
        waiting, rejected = put_all(kinds, ready, from_vault)
        rejected = [account(*entry) for entry in lacking.items()] + rejected
        if rejected and name == "addons":
            raise Failure("the Kubernetes API rejected {object}: {message}".format(**rejected[0]))
        # What was to take an object's place may be among the rejected.
        announced = [] if rejected else request.get("prune") or []
        kept = prune(kinds, name, dropped, list(wanted.values()), announced)
        deferred.replace(name, request["digest"], waiting)
        notes = {"deferred_on": host.node_name()} if waiting else {}
        notes.update({"kept": str(len(kept))} if kept else {})
        notes.update({"rejected": str(len(rejected))} if rejected else {})
        record(api, name, kept + list(wanted.values()), digest=request["digest"], **notes)
    answer = {
        "deferred": len(waiting),
        "waiting": fitting([describe(reference_to(thing)) for thing in waiting.values()], WAITING_ROOM),
        "rejected": fitting(rejected, REJECTED_ROOM),
    }
    if unread:
        answer["unread"] = fitting([account(*entry) for entry in unread.items()], UNREAD_ROOM)
    return dict(answer, kept=fitting(sorted(map(describe, kept)), answers.LIMIT - 60 - len(json.dumps(answer))))


def account(name: str, reason: str) -> Json:
    """Only ASCII, so that one always fits."""
    return {"object": name, "message": answers.redact(reason).encode("ascii", "backslashreplace").decode()[:500]}


def fitting(entries: List[Any], room: int) -> List[Any]:
    """As many as fit in so many bytes of an answer."""
    sizes = accumulate(len(json.dumps(entry)) + 1 for entry in entries)
    return [entry for entry, size in zip(entries, sizes) if size < room]


def put_all(kinds: Kinds, objects: List[Json], from_vault: Set[str]) -> Tuple[Dict[str, Json], List[Json]]:
    """Tries each once. Returns those that have to wait, by identity, and the rejected ones with the API's reasons."""

    def specs(kind: str) -> List[Json]:
        return [thing["spec"] for thing in objects if thing["kind"] == kind and isinstance(thing.get("spec"), dict)]

    defined = [(it.get("group"), (it.get("names") or {}).get("kind")) for it in specs("CustomResourceDefinition")]
    promised = [chart.get("targetNamespace") for chart in specs("HelmChart") if chart.get("createNamespace")]
    promised += [it["namespace"] for it in map(reference_to, objects) if describe(it) in from_vault]
    waiting, rejected = {}, []
    for thing in objects:
        reference = reference_to(thing)
        is_new = (api_group(reference), thing["kind"]) in defined
        path = kinds.await_path(reference) if is_new else kinds.path(reference)
        if reference["namespace"] in promised:
            promised = [namespace for namespace in promised if namespace != reference["namespace"]]
            create_namespace(kinds.api, reference["namespace"])
        try:
            if path is None or not put(kinds.api, path, thing):
                # What waits is written to the disk.
                if describe(reference) in from_vault:
                    raise Rejection("its namespace, or a webhook that admits Secrets, is not there yet")
                waiting[identity(reference)] = thing
        except Rejection as rejection:
            rejected.append(account(describe(reference), str(rejection)))
    return waiting, rejected


def create_namespace(api: Api, name: str) -> None:
    """As the chart's job would, once it has a node. Like Helm's, it is in no set, and outlives the chart.

    If it exists, or the API will not have it, the objects that go in it tell the rest.
    """
    api.call("POST", "/api/v1/namespaces", {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})


def stage(objects: List[Json]) -> None:
    """Has a founding RKE2 create these ahead of its own charts, whose files sort after ours. `apply` takes over."""
    with host.locked("apply.lock"):
        deferred.replace("user", None, {identity(reference_to(thing)): thing for thing in objects})


def prune(kinds: Kinds, name: str, dropped: List[Json], wanted: List[Json], announced: List[str]) -> List[Json]:
    """Deletes the announced, last first, and returns the others that are still there and still this set's."""

    def place(reference: Json) -> str:
        """A kind without namespaces ignores the one that was written."""
        is_namespaced = f"/namespaces/{quote(reference['namespace'], safe='')}/" in (kinds.any_path(reference) or "")
        return identity(reference if is_namespaced else dict(reference, namespace=""))

    taken, kept = set(map(place, wanted if dropped else [])), []
    for reference in reversed(dropped):
        path = kinds.any_path(reference)
        if path is None or place(reference) in taken:
            continue
        metadata = (kinds.api.find("GET", path) or {}).get("metadata", {})
        if (metadata.get("labels") or {}).get(LABEL) != name or "deletionTimestamp" in metadata:
            continue
        if describe(reference) not in announced:
            kept.append(reference)
        elif not references.leave_to_chart(kinds.api, path, metadata):
            kinds.api.find("DELETE", path, {"propagationPolicy": "Background"})
    return kept[::-1]
