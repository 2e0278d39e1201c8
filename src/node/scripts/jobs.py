"""Founding and restoring. Both run detached, as jobs whose outcome `status` reports."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Optional
from urllib.parse import quote

import cloud
import detached
import host
import isolation
import kube
import manifests
import nodes
import snapshots
import supervisor
from host import STATE, Failure, Json, Refusal

RECORD = STATE / "job.json"
JOIN = host.CONFIG / "config.yaml.d/20-join.yaml"
JOIN_ASIDE = STATE / JOIN.name
FETCHED = STATE / "snapshot.db"
FETCHED_RECORD = STATE / "snapshot.json"
RESET_LOG = STATE / "reset.log"
RESTARTED = STATE / "restarted.json"
BOOT_UNIT = "rke2-azure-boot.service"
# How long a job may take to get hold of its lock.
LAUNCHING = 60


def current() -> Optional[Json]:
    """The last job. One that neither holds the lock nor is about to has died, as in a reboot."""
    with open(STATE / "job.lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            alive = False
        except BlockingIOError:
            alive = True
        job = host.load(RECORD)
    if not job:
        return None
    if job["state"] == "running" and not alive and time.time() - job["launched"] > LAUNCHING:
        job.update(state="failed", message="the job was interrupted")
    return {key: job[key] for key in ("id", "state", "message")}


def is_running() -> bool:
    return (current() or {}).get("state") == "running"


def launch(job_id: str, *arguments: str) -> None:
    host.store(RECORD, id=job_id, state="running", message="", launched=time.time())
    try:
        detached.start("jobs", *arguments)
    except Failure as failure:
        host.store(RECORD, id=job_id, state="failed", message=str(failure))
        raise


def request_founding(request: Json) -> Json:
    with host.locked("launch.lock"):
        if not (is_running() or host.has_etcd_data()):
            if (STATE / "done/join").exists() or cloud.cluster_answers():
                raise Refusal(f"a cluster has answered at {host.settings()['server_url']}, so none is founded")
            manifests.stage(request.get("objects") or [])
            launch(request["id"], "found")
    return {}


def request_restore(request: Json) -> Json:
    with host.locked("launch.lock"):
        job = current()
        if job is None or job["id"] != request["id"] or job["state"] == "failed":
            refuse_beside_job()
            source, token = json.dumps(request.get("source")), request.get("token") or ""
            launch(request["id"], "restore", request["name"], source, token)
    return {}


def request_fetch(request: Json) -> Json:
    if host.load(FETCHED_RECORD).get("name") != request["name"]:
        refuse_beside_job()
    version = fetch(request["name"], request.get("source"))
    if request.get("token"):
        keep_token(request["token"])
    return dict(snapshots.secrets_of(request["name"], host.load(FETCHED_RECORD)), rke2_version=version)


def request_restart(request: Json) -> Json:
    refuse_beside_job()
    host.run("systemctl", "stop", BOOT_UNIT)
    # A node that has not joined yet has nothing to restart: its boot starts RKE2 once a cluster answers.
    if (STATE / "done/join").exists():
        rewind_boot()
        # Pods that have started since this restore are spared when an apply is repeated.
        if host.load(RESTARTED).get("id", "") != request.get("id"):
            stop_rke2()
            host.store(RESTARTED, id=request.get("id") or "")
        host.run("systemctl", "restart", "--no-block", host.rke2_unit())
    host.run("systemctl", "start", "--no-block", BOOT_UNIT)
    return {}


def stop_rke2() -> None:
    """With its containers, which outlive the unit.

    A restore takes etcd's revision back, and a controller that kept running would trust a cache from the future.
    """
    host.run(str(Path(host.rke2_program()).with_name("rke2-killall.sh")), timeout=500)


def refuse_beside_job() -> None:
    if is_running():
        raise Refusal("a found or restore job is running on this server")


def rewind_boot() -> None:
    """Makes the stopped boot wait for the Node and claim it again. Hooks that have succeeded do not repeat."""
    host.remove(STATE / "done/start", STATE / "done/finish", STATE / "message")
    host.store(STATE / "boot.json", state="running", phase="start")
    host.register()


def fetch(name: str, source: Optional[Json]) -> str:
    """Leaves the verified snapshot at FETCHED, and returns the RKE2 version that took it.

    The token of one from another `source` is kept with it, so that a restore which has begun needs no role there.
    """
    with host.locked("fetch.lock"):
        known = host.load(FETCHED_RECORD)
        is_known = (known.get("name"), known.get("source")) == (name, source)
        if is_known and FETCHED.exists() and snapshots.sha256(FETCHED) == known["sha256"]:
            return str(known["rke2_version"])
        host.remove(FETCHED_RECORD)
        try:
            options = ["--dump-header", "-", "--output", str(FETCHED)]
            reply = snapshots.call(f"read {name}", "/" + quote(name), options, (), cloud.ROLE_DELAY, source)
            head = snapshots.found(reply, f"snapshot {name}", source)
            lines = re.findall(r"^x-ms-meta-(\w+): *(\S*)", head, re.I | re.M)
            metadata = host.known_format({key.lower(): value for key, value in lines}, f"the snapshot {name}")
            # curl has compared the size with Content-Length.
            checksum = snapshots.sha256(FETCHED)
            if checksum != metadata.get("sha256"):
                raise Failure(
                    f"the snapshot {name} is truncated or damaged: its {FETCHED.stat().st_size} bytes have the "
                    f"checksum {checksum}, not {metadata.get('sha256')}. Choose another"
                )
            token = source and read_token(source["vault_url"], snapshots.token_of(name, metadata))
        except Failure:
            host.remove(FETCHED)
            raise
        version = str(metadata["rke2_version"])
        facts = dict(snapshots.secrets_of(name, metadata), sha256=checksum, rke2_version=version, token=token)
        host.store(FETCHED_RECORD, name=name, source=source, **facts)
        return version


def read_token(vault: str, secret: str) -> str:
    """Fails unless it opens the fetched snapshot."""
    token = cloud.read_secret(f"{vault.rstrip('/')}/secrets/{secret}")
    if not supervisor.opens(token, FETCHED):
        raise Failure(f"the secret {secret} does not open it. If that was overwritten, bring its earlier value back")
    return token


def keep_token(secret: str) -> None:
    """Keeps the token that opens the fetched snapshot with it."""
    token = read_token(host.settings()["vault"]["url"], secret)
    host.store(FETCHED_RECORD, **dict(host.load(FETCHED_RECORD), token=token))


@contextmanager
def without_server() -> Iterator[None]:
    """Should the job die here, boot.sh puts the file back before it starts RKE2."""
    if JOIN.exists():
        shutil.move(str(JOIN), str(JOIN_ASIDE))
    try:
        yield
    finally:
        shutil.move(str(JOIN_ASIDE), str(JOIN))


def start_alone() -> None:
    host.run("systemctl", "restart", "--no-block", host.rke2_unit())
    kube.await_object(kube.SYSTEM)


def found() -> None:
    authorities = host.known_format(json.loads(cloud.read_secret(cloud.secret_url("authorities"))), "the CAs' secret")
    for file in ("server-ca.crt", "server-ca.key", "client-ca.crt", "client-ca.key"):
        host.write(host.DATA / "server/tls" / file, authorities[file])
    with without_server():
        start_alone()


def restore(name: str, source: Optional[Json], token_secret: str) -> None:
    fetch(name, source)
    if token_secret:
        keep_token(token_secret)
    token = host.load(FETCHED_RECORD)["token"] if source or token_secret else None
    if token:
        snapshots.upload_from(snapshots.NEVER)
    host.run("systemctl", "stop", BOOT_UNIT)
    try:
        stop_rke2()
        rewind_boot()
        if token:
            host.write(supervisor.TOKEN, token)
        began = time.time()
        with without_server():
            reset()
            # Each start puts this node's agent token in it, which the snapshot may not have.
            host.remove(supervisor.PASSWD)
            start_alone()
            if source and isolation.is_copy(name):
                isolate(began)
            supervisor.yield_to_etcd(supervisor.PASSWD)
        # The snapshot may know this name from another disk. RKE2 stores this disk's password in its place.
        with kube.connect() as api:
            nodes.forget_password(api, host.node_name())
        host.remove(FETCHED_RECORD, FETCHED)
    finally:
        # It waits for this job's lock before it touches RKE2.
        host.run("systemctl", "start", "--no-block", BOOT_UNIT)


def isolate(began: float) -> None:
    with kube.connect() as api:
        has_lost_node = isolation.isolate(api, began)
    # A kubelet registers only when it starts.
    if has_lost_node:
        stop_rke2()
        # It now has this node's agent token, and RKE2 dies of a file that is newer than etcd's.
        host.remove(supervisor.PASSWD)
        start_alone()


def reset() -> None:
    # RKE2 leaves this flag to refuse a second reset in a row, which is just what a repeated restore is.
    host.remove(host.DATA / "server/db/reset-flag")
    options = ["--cluster-reset", f"--cluster-reset-restore-path={FETCHED}", snapshots.NOT_S3]
    command = [host.rke2_program(), "server", *options]
    # On a disk that has never run a server, RKE2 wants the token before it reads `token-file`.
    token = host.read(host.CONFIG / "token").strip()
    environment = dict(os.environ, HOME="/root", RKE2_TOKEN=token, **host.rke2_proxy_variables())
    # A file, since the containers that it starts would hold a pipe open.
    with open(RESET_LOG, "wb") as log:
        status = subprocess.call(command, stdout=log, stderr=log, env=environment, timeout=3600)
    if status != 0:
        raise Failure(f"rke2 --cluster-reset exited with status {status}: {host.last_line(host.read(RESET_LOG))}")


def main() -> None:
    with host.locked("job.lock"):
        job_id = host.load(RECORD)["id"]
        try:
            if sys.argv[1] == "found":
                found()
            else:
                restore(sys.argv[2], json.loads(sys.argv[3]), sys.argv[4])
        except Exception as error:
            host.store(RECORD, id=job_id, state="failed", message=host.describe(error))
            raise
        host.store(RECORD, id=job_id, state="done", message="")


if __name__ == "__main__":
    main()
