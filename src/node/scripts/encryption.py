"""The key that encrypts Secrets. A new one is added, then used, and then left alone, each time on all servers.

So every API server can read every Secret at every moment, and every snapshot has the keys of its own.
"""

import base64
import hashlib
import json
import os
import re
import time
from typing import Callable, List

import authorities
import host
import kube
import nodes
import supervisor
from host import Failure, Json, Refusal

CONFIG = supervisor.CREDENTIALS / "encryption-config.json"
# RKE2's stage and the file's hash, which `rke2 secrets-encrypt` goes by.
STAGE = supervisor.CREDENTIALS / "encryption-state.json"
ANNOTATION = "rke2.io/encryption-config-hash"
WRITTEN = host.STATE / "encryption.json"
LOADED = r"^(?:process_start_time|\w+_automatic_reload_last_timestamp)_seconds(?:{.*status=\"success\".*})? (\S+)$"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def put(config: str) -> None:
    """Notes when the content changed, which the file's own time does not tell."""
    if config != host.read(CONFIG):
        since = time.time()
        host.write(CONFIG, config)
        host.store(WRITTEN, digest=digest(config), since=since)


def change(login: str, stage: str, edit: Callable[[List[Json], List[Json]], None]) -> None:
    """`edit` is given etcd's providers, and the keys of the first that has any."""
    config = json.loads(supervisor.stored_files(login)["EncryptionConfig"])
    providers = config["resources"][0]["providers"]
    edit(providers, next(kind["keys"] for provider in providers for kind in provider.values() if kind))
    text = json.dumps(config, separators=(",", ":"))
    try:
        put(text)
        os.utime(CONFIG)
        host.write(STAGE, f"{stage}-{digest(text)}")
        supervisor.save(login, login)
    except Failure:
        supervisor.yield_to_etcd(CONFIG, STAGE)
        raise


def add(login: str, name: str) -> None:
    def edit(_: List[Json], keys: List[Json]) -> None:
        if all(key["name"] != name for key in keys):
            keys.append({"name": name, "secret": base64.b64encode(os.urandom(32)).decode()})

    change(login, "prepare", edit)


def use(login: str, name: str) -> None:
    def edit(_: List[Json], keys: List[Json]) -> None:
        keys.sort(key=lambda key: bool(key["name"] != name))
        if keys[0]["name"] != name:
            raise Refusal(f"the key {name} has not been added")

    change(login, "rotate", edit)


def drop_others(login: str, name: str) -> None:
    def edit(providers: List[Json], keys: List[Json]) -> None:
        if keys[0]["name"] != name:
            raise Refusal(f"the key {name} is not in use")
        rewrite_secrets()
        del keys[1:]
        providers[:] = [it for it in providers if all(not kind or kind["keys"] is keys for kind in it.values())]

    change(login, "reencrypt_finished", edit)


def rewrite_secrets() -> None:
    """The API server stores a Secret that has not changed if it was under another key than the first."""
    with kube.connect() as api:

        def rewrite(path: str) -> None:
            supervisor.eventually(lambda: api.find("PATCH", path, {}, media="merge-patch+json"), 60)

        paths = supervisor.eventually(lambda: list(authorities.secret_paths(api)), 60)
        # In pieces, so that a webhook which turns every Secret away does not cost a minute for each.
        for start in range(0, len(paths), 64):
            nodes.in_parallel(rewrite, paths[start : start + 64])


def load(login: str) -> None:
    """Does for these two files what a start of RKE2 would, and waits until the API server has seen them."""
    files = supervisor.stored_files(login)
    put(files["EncryptionConfig"])
    host.write(STAGE, files["EncryptionHash"])
    written = host.load(WRITTEN)
    since = written["since"] if written.get("digest") == digest(host.read(CONFIG)) else CONFIG.stat().st_mtime

    is_rotating = not files["EncryptionHash"].startswith("reencrypt_finished")

    def check() -> None:
        with kube.connect() as api:
            api.annotate(host.node_name(), {ANNOTATION: files["EncryptionHash"]})
            metrics = api.get("/metrics")["message"]
        # Nothing depends on when it forgets a key.
        if is_rotating and max(map(float, re.findall(LOADED, metrics, re.M)), default=0) < since:
            raise Failure("the API server has not loaded the encryption keys: see its log")

    supervisor.eventually(check)
