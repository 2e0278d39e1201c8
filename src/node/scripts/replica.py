"""Copies the snapshots, and the tokens that open them, to a second statestore.

Any server may make a pass at any time: each copies only what is missing. A pass is kept short, and raises nothing, so
that a replica which fails holds up no upload. See "The replica" in docs/development/node-protocol.md.
"""

import json
import tempfile
import time
from contextlib import suppress
from typing import Dict, List, Optional, Set
from urllib.parse import quote

import cloud
import host
import snapshots
from host import Failure, Json

INTERVAL = 600
RENEWAL = 12 * 3600
COPY = host.STATE / "replica.db"


class Pass:
    def __init__(self, patience: float, seconds: float) -> None:
        self.store = host.settings()["snapshots"]["replica"]
        self.patience, self.deadline = max(patience, 10), time.monotonic() + patience + seconds
        self.tokens: Set[str] = set()
        self.errors: List[str] = []
        self.left = 0

    def secret(self, vault: str, name: str, body: Optional[Json] = None) -> Json:
        """Reads it, or with `body` writes it. Empty if there is none."""
        url, audience = f"{vault}/secrets/{name}", host.settings()["vault"]["audience"]
        with tempfile.NamedTemporaryFile("w", dir=str(host.STATE)) as file:
            json.dump(body, file)
            file.flush()
            options, headers = ["--upload-file", file.name] if body else [], ["Content-Type: application/json"]
            reply = cloud.persist(
                f"{'write' if body else 'read'} {url}",
                self.patience,
                lambda: cloud.as_identity(audience, url + "?api-version=7.4", options, headers),
            )
        if body and not reply.ok:
            raise Failure(f"could not write {url} ({reply.problem()})")
        return dict(json.loads(reply.text)) if reply.ok else {}

    def copy_token(self, name: str) -> None:
        if name not in self.tokens and not self.secret(self.store["vault_url"], name):
            token = self.secret(host.settings()["vault"]["url"], name)
            if not token:
                raise Failure(f"neither vault has the secret {name}")
            self.secret(self.store["vault_url"], name, {"value": token["value"], "tags": token.get("tags") or {}})
        self.tokens.add(name)

    def copy_snapshot(self, name: str, metadata: Dict[str, str]) -> None:
        target = "/" + quote(name)
        try:
            # It may have been pruned since it was listed.
            if snapshots.call(f"read {name}", target, ["--output", str(COPY)]).ok:
                if snapshots.sha256(COPY) != metadata.get("sha256"):
                    raise Failure(f"the snapshot {name} is damaged, and was not copied")
                snapshots.put(name, COPY, metadata, self.patience, self.store)
        finally:
            host.remove(COPY)

    def run(self) -> None:
        copies, originals = snapshots.listed(self.patience, self.store), snapshots.listed()
        both = {**copies, **originals}
        # Before there is any snapshot, this shows whether the vault works.
        self.copy_token(cloud.secret_url("server_token").rpartition("/")[2])
        for name in sorted(both, reverse=True):
            if time.monotonic() > self.deadline:
                self.left += name not in copies
                continue
            try:
                self.copy_token(snapshots.token_of(name, both[name]))
                if name not in copies:
                    self.copy_snapshot(name, both[name])
            except Failure as failure:
                self.errors.append(str(failure))
        # The snapshot that is about to be restored may be the oldest.
        if both and not (self.errors or self.left or both[max(both)].get("reason") == "restore"):
            for name in snapshots.surplus(both, max(both)):
                if name not in originals:
                    snapshots.call(f"prune {name}", "/" + quote(name), ["--request", "DELETE"], store=self.store)

    def report(self, error: Optional[str]) -> None:
        """Every write is a version that stays, so there are few."""
        own, name, vault = host.settings()["vault"]["url"], self.store["report"], self.store["vault_url"]
        last = self.secret(own, name).get("tags") or {}
        is_due = time.time() - int(last.get("time", 0)) > RENEWAL
        if is_due or (last.get("vault"), "error" in last) != (vault, bool(error)):
            tags = {"format": str(host.FORMAT), "vault": vault, "time": str(int(time.time()))}
            tags.update({"error": error[:256]} if error else {})
            self.secret(own, name, {"value": "The tags say how copying to the replica goes.", "tags": tags})


def make_pass(patience: float = 0, seconds: float = 60) -> Json:
    work, error = Pass(patience, seconds), None
    with host.locked("replica.lock"):
        # First, so that an upload during the pass asks for another.
        snapshots.REPLICATED.touch()
        try:
            work.run()
        except Exception as failure:
            work.errors.append(host.describe(failure))
        if work.errors:
            error = f"{host.node_name()}: {work.errors[0]}"
        try:
            work.report(error)
        except Exception as failure:
            error = error or f"{host.node_name()}: {host.describe(failure)}"
        if error or work.left:
            host.remove(snapshots.REPLICATED)
    return {"left": work.left, "error": error}


def tend() -> None:
    with suppress(FileNotFoundError):
        if 0 <= time.time() - snapshots.REPLICATED.stat().st_mtime < INTERVAL:
            return
    print(make_pass()["error"] or "", end="")


def request(request: Json) -> Json:
    if not snapshots.has_replica():
        raise host.Refusal("this server was built without a replica")
    return make_pass(request.get("patience") or 0, 600)
