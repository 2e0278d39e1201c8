"""Sends the API server's audit log to Blob Storage, each line once, and counts the lines that are lost.

A timer runs it, and the `flush` verb. It works in /run, which is memory, so that it goes on when the disk is full.
"""

import gzip
import hashlib
import re
import shutil
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Dict, Iterator, List

import cloud
import host
import kube
from host import Failure, Json

LOGS = host.DATA / "server/logs"
WORK = Path("/run/rke2-azure-audit")
# The second outlives a reboot, if the disk had room for it.
PROGRESS = (WORK / "audit.json", host.STATE / "audit.json")
TROUBLE = "rke2-azure/audit-trouble"

# About how much of the log one blob holds.
BATCH = 8 << 20
# What is left of the disk for etcd, before earlier files are given up.
RESERVE = 1 << 30
# In seconds: how long uploads fail before that is told, how long a drop is, and how often the API is asked in any case.
QUIET, MEMORY, ROUTINE = 60, 24 * 3600, 300


class Progress:
    """`files` has each file by its id: how far it is `sent`, how far it was `seen`, and the `unsent` lines between."""

    def __init__(self) -> None:
        saved = host.load(PROGRESS[0]) or host.load(PROGRESS[1])
        self.files: Dict[str, Dict[str, int]] = saved.get("files", {})
        # The blob that may or may not have been stored. It is tried again as it was, so that no line is in two.
        self.batch: Json = saved.get("batch", {})
        self.dropped: int = saved.get("dropped", 0)
        self.dropped_at: float = saved.get("dropped_at", 0)
        self.failure: Json = saved.get("failure", {})
        # The API server's own count of lines that it could not write, and when that process started.
        self.unwritten: List[float] = saved.get("unwritten", [0, 0])
        self.told: Json = saved.get("told", {})

    def save(self) -> None:
        for path in PROGRESS:
            try:
                host.store(path, **vars(self))
            except OSError:
                host.remove(*path.parent.glob(f".{path.name}.*"))

    def drop(self, lines: int) -> None:
        if lines > 0:
            self.dropped, self.dropped_at = self.dropped + lines, time.time()

    def unsent(self) -> int:
        return sum(file["unsent"] for file in self.files.values())

    def trouble(self) -> str:
        texts = [f"{self.dropped} audit lines were dropped"] if time.time() - self.dropped_at < MEMORY else []
        if self.failure and time.time() - self.failure["since"] >= QUIET:
            texts.append(f"audit lines cannot be uploaded: {self.failure['reason']}")
        return ", and ".join(texts)


@contextmanager
def tracked() -> Iterator[Progress]:
    WORK.mkdir(mode=0o700, exist_ok=True)
    with host.locked(str(WORK / "lock")):
        progress = Progress()
        try:
            yield progress
        finally:
            progress.save()


def earlier_files() -> List[Path]:
    """Oldest first: their names hold the time."""
    return sorted(LOGS.glob("audit-*.log"))


@contextmanager
def surveyed(progress: Progress) -> Iterator[Dict[str, BinaryIO]]:
    """Opens the files, oldest first, and counts what is new in them and what went with those that are gone.

    The API server renames them, and the disk uses inodes again. So a file's id is a hash of its first event.
    """
    with ExitStack() as stack:
        opened: List[BinaryIO] = []
        # The live one first. If it is renamed now, it is found twice instead of not at all.
        with suppress(FileNotFoundError):
            opened.append(stack.enter_context(open(LOGS / "audit.log", "rb")))
        for path in reversed(earlier_files()):
            with suppress(FileNotFoundError):
                opened.append(stack.enter_context(open(path, "rb")))
        firsts = [(file.readline(), file) for file in reversed(opened)]
        files = {hashlib.sha256(line).hexdigest()[:12]: file for line, file in firsts if line.endswith(b"\n")}
        for name in set(progress.files) - set(files):
            progress.drop(progress.files.pop(name)["unsent"])
        for name, file in files.items():
            count(file, progress.files.setdefault(name, {"sent": 0, "seen": 0, "unsent": 0}))
        yield files


def count(file: BinaryIO, marks: Dict[str, int]) -> None:
    size = file.seek(0, 2)
    # A crash takes what had not reached the disk.
    if size < marks["seen"]:
        marks.update(sent=min(marks["sent"], size), seen=min(marks["sent"], size), unsent=0)
    file.seek(marks["seen"])
    for line in file:
        # The last may be half written.
        if not line.endswith(b"\n"):
            break
        marks.update(seen=marks["seen"] + len(line), unsent=marks["unsent"] + 1)


def send(progress: Progress) -> None:
    """All that is there when it begins. A failure is noted, and ends it."""
    with surveyed(progress) as files:
        try:
            for name, file in files.items():
                while progress.files[name]["sent"] < progress.files[name]["seen"]:
                    send_batch(progress, name, file)
            progress.failure = {}
        except (Failure, OSError) as error:
            progress.failure = {"since": progress.failure.get("since", time.time()), "reason": str(error)}


def send_batch(progress: Progress, name: str, file: BinaryIO) -> None:
    marks = progress.files[name]
    place, left = f"{name}-{marks['sent']:010}", marks["seen"] - marks["sent"]
    file.seek(marks["sent"])
    if progress.batch.get("place") == place:
        lines = file.read(min(progress.batch["size"], left))
    else:
        lines = file.read(min(BATCH, left))
        lines += b"" if lines.endswith(b"\n") else file.readline()
        progress.batch = {"place": place, "size": len(lines), "time": time.time()}
        progress.save()
    stamp, total = time.strftime("%Y/%m/%d/%H%M%SZ", time.gmtime(progress.batch["time"])), lines.count(b"\n")
    blob = f"{host.settings()['cluster']}/{stamp}-{host.node_name()}-{place}.jsonl.gz"
    upload(blob, gzip.compress(lines, 6), format=host.FORMAT, lines=total, dropped=progress.dropped)
    marks.update(sent=marks["sent"] + len(lines), unsent=marks["unsent"] - total)


def upload(blob: str, content: bytes, **metadata: int) -> None:
    store = host.settings()["audit"]
    headers = ["x-ms-version: 2021-08-06", time.strftime("x-ms-date: %a, %d %b %Y %H:%M:%S GMT", time.gmtime())]
    headers += ["x-ms-blob-type: BlockBlob", "Content-Type: application/gzip", "If-None-Match: *"]
    headers += [f"x-ms-meta-{key}: {value}" for key, value in metadata.items()]
    with tempfile.NamedTemporaryFile(dir=str(WORK)) as body:
        body.write(content)
        body.flush()
        options = ["--max-time", "60", "--upload-file", body.name]
        reply = cloud.as_identity(store["audience"], f"{store['container_url']}/{blob}", options, headers)
    if not (reply.ok or reply.status == 412 or "BlobAlreadyExists" in reply.problem()):
        raise Failure(f"{store['container_url']}: {reply.problem()}")


def is_short_of_room() -> bool:
    return LOGS.exists() and shutil.disk_usage(str(LOGS)).free < RESERVE


def count_unwritten(api: kube.Api, progress: Progress) -> None:
    metrics = api.get("/metrics", timeout=5).get("message", "")

    def value(series: str) -> float:
        found = re.search(f"^{re.escape(series)} (\\S+)", metrics, re.MULTILINE)
        return float(found.group(1)) if found else 0

    errors, started = value('apiserver_audit_error_total{plugin="log"}'), value("process_start_time_seconds")
    progress.drop(int(errors - (progress.unwritten[0] if abs(progress.unwritten[1] - started) < 2 else 0)))
    progress.unwritten = [errors, started]


def tell(progress: Progress, is_due: bool) -> None:
    """Keeps the trouble on this server's Node, where `status` on any server finds it. Never holds up an upload long."""
    is_due = is_due or time.time() - progress.told.get("time", 0) > ROUTINE
    if not is_due and progress.trouble() == progress.told.get("text"):
        return
    with suppress(Failure), kube.connect() as api:
        if is_due:
            with suppress(Failure):
                count_unwritten(api, progress)
        text = progress.trouble()
        patch = {"metadata": {"annotations": {TROUBLE: text or None}}}
        if api.find("PATCH", f"{kube.NODES}/{host.node_name()}", patch, media="merge-patch+json", timeout=5):
            progress.told = {"text": text, "time": time.time()}


def tend() -> None:
    with tracked() as progress:
        send(progress)
        is_short = is_short_of_room()
        if is_short:
            for path in earlier_files():
                if is_short_of_room():
                    host.remove(path)
            with surveyed(progress):
                progress.told = {}
        tell(progress, is_short)


def flush(request: Json) -> Json:
    if not host.settings().get("audit"):
        return {"unsent": 0}
    deadline = time.monotonic() + request["patience"]
    while True:
        with tracked() as progress:
            send(progress)
        if not progress.failure:
            return {"unsent": 0}
        if time.monotonic() >= deadline:
            return {"unsent": progress.unsent(), "message": progress.failure["reason"]}
        time.sleep(2)


def troubles(nodes: List[Json]) -> Json:
    """For `status`."""
    texts = {node["metadata"]["name"]: kube.annotations(node).get(TROUBLE) for node in nodes}
    lines = [f"{name}: {text}" for name, text in sorted(texts.items()) if text]
    return {"audit_trouble": "; ".join(lines)} if lines else {}


if __name__ == "__main__":
    tempfile.tempdir = str(WORK)
    tend()
