"""RKE2's supervisor on this server, which alone can write the files that etcd keeps for all servers."""

import base64
import hashlib
import json
import mmap
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Optional, TypeVar

import cloud
import host
from host import Failure, Json

URL = "https://127.0.0.1:9345/v1-rke2"
TLS = host.DATA / "server/tls"
CREDENTIALS = host.DATA / "server/cred"
PASSWD = CREDENTIALS / "passwd"
TOKEN = host.CONFIG / "token"
PATIENCE = 600

Result = TypeVar("Result")


def password(token: str) -> str:
    return token.strip().rpartition(":")[2]


def opens(token: str, database: Path) -> bool:
    """Whether a snapshot, or etcd's own file, has had RKE2's files sealed with this token."""
    key = "/bootstrap/" + hashlib.sha256(password(token).encode()).hexdigest()[:12]
    with open(database, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(key.encode()) >= 0


def call(token: str, path: str, body: Optional[Json] = None) -> str:
    """A GET, or a PUT of `body`. The supervisor takes only the token that it was started with."""
    login = base64.b64encode(f"server:{password(token)}".encode()).decode()
    options = ["--cacert", str(TLS / "server-ca.crt"), "--noproxy", "*"]
    with tempfile.NamedTemporaryFile("w", dir=str(host.STATE)) as file:
        if body is not None:
            json.dump(body, file)
            file.flush()
            options += ["--upload-file", file.name]
        reply = cloud.curl(URL + path, options, [f"Authorization: Basic {login}"])
    if not reply.ok:
        raise Failure(f"RKE2 did not answer {path} ({reply.problem()}): see the log of {host.rke2_unit()}")
    return reply.text


def stored_files(token: str) -> Json:
    """By RKE2's names for them."""
    files = json.loads(call(token, "/server-bootstrap"))
    return {name: base64.b64decode(file["Content"] or "").decode() for name, file in files.items()}


def save(login: str, token: str) -> None:
    """Stores all of this disk's files in etcd, sealed with `token`."""
    call(login, "/token", {"newToken": password(token)})


def yield_to_etcd(*paths: Path) -> None:
    """RKE2 does not start beside a file that differs from etcd's and is newer. It replaces one that is older."""
    for path in paths:
        with suppress(FileNotFoundError):
            os.utime(path, (0, 0))


def eventually(attempt: Callable[[], Result], patience: float = PATIENCE) -> Result:
    deadline = time.monotonic() + patience
    while True:
        try:
            return attempt()
        except Failure as failure:
            if time.monotonic() > deadline:
                raise Failure(f"after {patience / 60:.0f} minutes, {failure}") from None
        time.sleep(2)
