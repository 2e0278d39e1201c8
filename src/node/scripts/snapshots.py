"""etcd snapshots in Blob Storage. curl streams them from and to the disk."""

import calendar
import hashlib
import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Dict, Iterable, Iterator, List, Optional, Sequence
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import cloud
import host
import kube
from host import Failure, Json

FOLDER = host.DATA / "server/db/snapshots"
# Its time is that of the last pass of replica.py. Without it, the next is due.
REPLICATED = host.STATE / "replicated"
ON_DEMAND = "rke2-azure"
# With the user's `etcd-s3`, RKE2 would send our snapshots to their bucket, and look there for the one to restore.
NOT_S3 = "--etcd-s3=false"
STAMP = "%Y%m%dT%H%M%SZ"
# How long each server leaves a scheduled snapshot to the one before it.
TURN = 300
# How far apart two servers' snapshots of the same schedule can be.
SKEW = 30
# Has the time up to which scheduled snapshots are dealt with. A rotation sets that to NEVER.
PROGRESS = host.STATE / "uploaded.json"
NEVER = 1 << 40


def call(
    what: str,
    target: str,
    options: Sequence[str] = (),
    headers: Sequence[str] = (),
    patience: float = 60,
    store: Optional[Json] = None,
) -> cloud.Reply:
    """`store` names another container than the cluster's own."""
    store = store or host.settings()["snapshots"]
    audience = store["audience"]
    url, headers = store["container_url"].rstrip("/") + target, ["x-ms-version: 2021-08-06", *headers]

    def request() -> cloud.Reply:
        date = time.strftime("x-ms-date: %a, %d %b %Y %H:%M:%S GMT", time.gmtime())
        return cloud.as_identity(audience, url, options, [date, *headers])

    return cloud.persist(f"{what} in {store['container_url']}", patience, request)


def found(reply: cloud.Reply, what: str, store: Optional[Json] = None) -> str:
    if not reply.ok:
        raise Failure(f"{(store or host.settings()['snapshots'])['container_url']} has no {what} ({reply.problem()})")
    return reply.text


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def stored(key: str) -> Dict[str, str]:
    return {name: metadata.get(key, "") for name, metadata in listed().items()}


def listed(patience: float = 60, store: Optional[Json] = None) -> Dict[str, Dict[str, str]]:
    """The metadata of this incarnation's snapshots, by name. Other blobs are not ours to count or prune."""
    prefix, marker, values = host.settings()["incarnation"] + "/", "", {}
    while True:
        query = {"restype": "container", "comp": "list", "include": "metadata", "prefix": prefix}
        query.update({"marker": marker} if marker else {})
        reply = call("list the snapshots", "?" + urlencode(query), patience=patience, store=store)
        text = found(reply, "container", store)
        page = ElementTree.fromstring(text.encode())
        for blob in page.iter("Blob"):
            name = blob.findtext("Name", "")
            if re.fullmatch(re.escape(prefix) + r"\d{8}T\d{6}Z-[^/]+", name):
                values[name] = {entry.tag.lower(): entry.text or "" for entry in blob.findall("Metadata/*")}
        marker = page.findtext("NextMarker", "")
        if not marker:
            return values


def local() -> Dict[Path, int]:
    """When each finished snapshot on the disk was taken. RKE2 ends their names with the Unix time."""
    return {path: int(path.name.rpartition("-")[2]) for path in FOLDER.glob("*") if re.search(r"-\d+$", path.name)}


def is_on_demand(path: Path) -> bool:
    return path.name.startswith(ON_DEMAND + "-")


def upload(path: Path, taken: int, **notes: str) -> str:
    name = f"{host.settings()['incarnation']}/{time.strftime(STAMP, time.gmtime(taken))}-{host.node_name()}"
    metadata = {
        "format": host.FORMAT,
        "sha256": sha256(path),
        "rke2_version": host.settings()["rke2_version"],
        **{key: host.settings()["secrets"][key] for key in ("server_token", "authorities")},
        **{key: quote(value, safe=" ") for key, value in notes.items() if value},
    }
    put(name, path, metadata)
    host.remove(REPLICATED)
    return name


def put(name: str, path: Path, metadata: Json, patience: float = 60, store: Optional[Json] = None) -> None:
    headers = ["x-ms-blob-type: BlockBlob"] + [f"x-ms-meta-{key}: {value}" for key, value in metadata.items()]
    reply = call(f"store {name}", "/" + quote(name), ["--upload-file", str(path)], headers, patience, store)
    found(reply, "container", store)


def token_of(name: str, metadata: Json) -> str:
    """The secret of the server token that opens a snapshot."""
    return secrets_of(name, metadata)["server_token"]


def has_replica() -> bool:
    return bool(host.settings()["snapshots"].get("replica"))


def secrets_of(name: str, metadata: Dict[str, str]) -> Dict[str, str]:
    """The secrets that a snapshot was taken under, of which the first opens it. Release 0.1.0 did not name them."""
    first = {"server_token": "server-token-", "authorities": "authorities-"}
    return {key: metadata.get(key) or prefix + name.partition("/")[0] for key, prefix in first.items()}


def upload_from(taken: int) -> None:
    with host.locked("snapshot.lock"):
        host.store(PROGRESS, taken=taken)


def is_held() -> bool:
    return host.load(PROGRESS).get("taken") == NEVER


def prune(newest: str) -> None:
    delete(surplus(listed(), newest))


def surplus(blobs: Dict[str, Dict[str, str]], newest: str) -> List[str]:
    """The snapshots of one change count once. `newest` stays even if a wrong clock has named others later."""
    groups = {name: metadata.get("change") or name for name, metadata in blobs.items()}
    order = [groups.get(name) for name in [newest, *sorted(groups, reverse=True)]]
    kept = sorted(set(order), key=order.index)[: max(host.settings()["snapshots"]["retention"], 1)]
    return [name for name, group in groups.items() if group not in kept]


def delete(names: Iterable[str]) -> None:
    for name in names:
        call(f"prune {name}", "/" + quote(name), ["--request", "DELETE"])


@contextmanager
def reported() -> Iterator[None]:
    """Keeps the outcome on this server's Node, where `status` on any server finds it."""
    error = None
    try:
        yield
    except (Failure, OSError) as failure:
        error = f"{time.strftime(STAMP, time.gmtime())} {host.node_name()}: {failure}"
        raise
    finally:
        with suppress(Failure), kube.connect() as api:
            api.annotate(host.node_name(), {kube.SNAPSHOT_ERROR: error})


def place_in_line() -> int:
    """Among the servers, by name. A server that cannot tell goes first: a second copy does no harm."""
    with suppress(Failure), kube.connect() as api:
        servers = api.get(kube.NODES + "?labelSelector=node-role.kubernetes.io/control-plane", timeout=10)["items"]
        return sum(server["metadata"]["name"] < host.node_name() for server in servers)
    return 0


def upload_scheduled() -> None:
    """Every server takes each scheduled snapshot. The first in line uploads it, and the others stand in."""
    handled = host.load(PROGRESS).get("taken", 0)
    fresh = [(taken, path) for path, taken in local().items() if taken > handled and not is_on_demand(path)]
    if not fresh:
        return
    cutoff = time.time() + SKEW - TURN * place_in_line()
    due = [snapshot for snapshot in fresh if snapshot[0] <= cutoff]
    if not due:
        return
    taken, path = max(due)
    with host.locked("snapshot.lock"), reported():
        scheduled = [name for name, reason in stored("reason").items() if reason == "scheduled"]
        copies = [name for name in scheduled if abs(taken_at(name) - taken) < SKEW]
        prune(copies[0] if copies else upload(path, taken, reason="scheduled"))
        host.store(PROGRESS, taken=taken)


def taken_at(name: str) -> int:
    return calendar.timegm(time.strptime(name.partition("/")[2].partition("-")[0], STAMP))
