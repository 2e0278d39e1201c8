"""The Kubernetes API, through one `kubectl proxy` on a private socket, so that a request costs no process."""

import ctypes
import http.client
import json
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Tuple

import host
from host import Failure, Json

NODES = "/api/v1/nodes"
SYSTEM = "/api/v1/namespaces/kube-system"
BOOTED = "rke2-azure/booted"
OWNED = "rke2-azure/owned"
SNAPSHOT_ERROR = "rke2-azure/snapshot-error"

START_LIMIT = 1200
RESTART_LIMIT = 12
PR_SET_PDEATHSIG = 1


class Api:
    """Safe to share between threads."""

    def __init__(self, path: str) -> None:
        self.path = path

    def call(
        self, method: str, path: str, body: Optional[Json] = None, media: str = "json", timeout: float = 60
    ) -> Tuple[int, Json]:
        connection = http.client.HTTPConnection("localhost")
        try:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(self.path)
            connection.sock.settimeout(timeout)
            content = None if body is None else json.dumps(body, ensure_ascii=False).encode()
            connection.request(method, path, content, {"Content-Type": "application/" + media})
            reply = connection.getresponse()
            text = reply.read()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"the Kubernetes API did not answer {method} {path}: {error}") from None
        finally:
            connection.close()
        return reply.status, json.loads(text) if text.startswith(b"{") else {"message": text.decode(errors="replace")}

    def find(self, method: str, path: str, body: Optional[Json] = None, **options: Any) -> Optional[Json]:
        """The reply, or None if the object is not there."""
        status, reply = self.call(method, path, body, **options)
        if status >= 300 and status != 404:
            raise rejection(method, path, status, reply)
        return None if status == 404 else reply

    def get(self, path: str, timeout: float = 60) -> Json:
        reply = self.find("GET", path, timeout=timeout)
        if reply is None:
            raise Failure(f"the Kubernetes API has no {path}")
        return reply

    def annotate(self, node: str, annotations: Dict[str, Optional[str]]) -> None:
        patch = {"metadata": {"annotations": annotations}}
        if self.find("PATCH", f"{NODES}/{node}", patch, media="merge-patch+json") is None:
            raise Failure(f"the Node {node} does not exist")


def rejection(method: str, path: str, status: int, reply: Json) -> Failure:
    return Failure(f"the Kubernetes API answered {method} {path} with {status}: {reply.get('message', '').strip()}")


@contextmanager
def connect() -> Iterator[Api]:
    """As the administrator on a server, and as the kubelet on an agent."""
    config = host.CONFIG / "rke2.yaml" if host.is_server() else host.DATA / "agent/kubelet.kubeconfig"
    kubectl = host.DATA / "bin/kubectl"
    if not (config.exists() and kubectl.exists()):
        raise Failure("RKE2 has not started")
    with tempfile.TemporaryDirectory() as folder, open(folder + "/log", "wb") as log:
        command = [
            str(kubectl),
            "--kubeconfig",
            str(config),
            "proxy",
            f"--unix-socket={folder}/api",
            "--disable-filter",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, preexec_fn=die_with_parent) as proxy:
            try:
                # It prints one line once it listens.
                if not (proxy.stdout and proxy.stdout.readline()):
                    raise Failure("kubectl did not start: " + host.last_line(host.read(Path(log.name))))
                yield Api(folder + "/api")
            finally:
                proxy.kill()


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def await_object(path: str) -> None:
    """Waits for a starting RKE2 to serve `path`."""
    deadline = time.monotonic() + START_LIMIT
    while True:
        try:
            with connect() as api:
                api.get(path, timeout=10)
            return
        except Failure as failure:
            restarts = host.run("systemctl", "show", "--property=NRestarts", "--value", host.rke2_unit())
            if int(restarts.strip() or 0) >= RESTART_LIMIT:
                raise Failure(f"RKE2 keeps exiting: see the log of {host.rke2_unit()}") from None
            if time.monotonic() > deadline:
                raise Failure(f"RKE2 was not up after {START_LIMIT // 60} minutes: {failure}") from None
        time.sleep(1)


def annotations(thing: Json) -> Dict[str, str]:
    return thing["metadata"].get("annotations") or {}


def parse_taint(text: str) -> Json:
    """From `key[=value]:Effect`."""
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def taint_id(taint: Json) -> str:
    """A Node has at most one taint of a key and an effect."""
    return f"{taint['key']}:{taint['effect']}"


def owned(node: Json) -> Tuple[List[str], List[str]]:
    """The label keys and taint ids that are ours to remove."""
    if OWNED not in annotations(node):
        return [], []
    record = host.known_format(json.loads(annotations(node)[OWNED]), OWNED)
    return record["labels"], record["taints"]


def ownership(labels: List[str], taints: List[str]) -> str:
    record = {"format": host.FORMAT, "labels": sorted(set(labels)), "taints": sorted(set(taints))}
    return json.dumps(record, sort_keys=True)
