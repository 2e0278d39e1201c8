"""The verb `rotate`. Its request names secrets, and this node reads them from the vault."""

import hashlib
import json
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Dict, Optional

import authorities
import cloud
import encryption
import etcd
import host
import jobs
import kube
import snapshots
import supervisor
from host import STATE, Failure, Json, Refusal
from supervisor import PASSWD, TLS, TOKEN, password

NOTES = STATE / "rotation.json"
# What the supervisor still takes, between `commit` and its restart.
EARLIER_TOKEN = STATE / "earlier-token"
DATABASE = host.DATA / "server/db/etcd/member/snap/db"
UPLOADER = STATE.parent / "snapshots.py"
STAND_IN = f"""import subprocess, sys
def upload_scheduled():
    code = "import snapshots; snapshots.upload_scheduled()"
    subprocess.run([sys.executable, "-BEs", "-c", code], cwd="{STATE}/uploader", check=True)
"""


def noted(key: str) -> Any:
    return host.load(NOTES).get(key)


def note(**fields: Any) -> None:
    host.store(NOTES, **dict(host.load(NOTES), **fields))


def read(request: Json, key: str) -> str:
    return cloud.read_secret(f"{host.settings()['vault']['url'].rstrip('/')}/secrets/{request['secrets'][key]}")


def agent_token() -> str:
    return cloud.read_secret(cloud.secret_url("agent_token"))


def ca_hash(token: str) -> str:
    return token.partition("::")[0][len("K10") :]


def write_tokens(server: str, agent: str) -> None:
    host.write(host.CONFIG / "agent-token", password(agent))
    host.write(TOKEN, server)


def log_in(repair: Callable[[], None] = lambda: None) -> str:
    """The token that the supervisor takes. RKE2 may be down over a file that a step was cut off from saving."""

    def attempt() -> str:
        with suppress(Failure):
            supervisor.stored_files(host.read(TOKEN))
            return host.read(TOKEN)
        with suppress(Failure):
            supervisor.stored_files(host.read(EARLIER_TOKEN))
            return host.read(EARLIER_TOKEN)
        supervisor.yield_to_etcd(PASSWD, supervisor.CREDENTIALS / "ipsec.psk", encryption.CONFIG, encryption.STAGE)
        repair()
        raise Failure(f"RKE2 takes no token that this server has: see the log of {host.rke2_unit()}")

    return supervisor.eventually(attempt)


def hold(request: Json) -> None:
    read(request, "server_token")
    read(request, "authorities")
    # A command that Azure delivers late must not hold them for good.
    if not (noted("released") and request["id"].startswith(noted("released"))):
        snapshots.upload_from(snapshots.NEVER)


def revoke(request: Json) -> None:
    def attempt() -> None:
        with kube.connect() as api:
            for path in list(authorities.secret_paths(api, "type=bootstrap.kubernetes.io/token")):
                api.find("DELETE", path)
            if request["cas"]:
                authorities.resign_tokens(api)

    log_in()
    supervisor.eventually(attempt, 180)


def commit(request: Json) -> Json:
    if noted("committed") != request["id"]:
        server, agent = read(request, "server_token"), agent_token()
        cas = host.known_format(json.loads(read(request, "authorities")), "the CAs' secret")
        if password(host.read(TOKEN)) != password(server):
            host.write(EARLIER_TOKEN, host.read(TOKEN))
        login = log_in(lambda: write_tokens(server, agent) if supervisor.opens(server, DATABASE) else None)
        # RKE2 looks in etcd for what is sealed with this file's password, and an earlier try may have changed that.
        sealed_with = password(host.read(EARLIER_TOKEN) or server)
        host.write(PASSWD, f"{password(agent)},node,node,rke2:agent\n{sealed_with},server,server,rke2:server\n")
        if request["cas"]:
            host.write(supervisor.CREDENTIALS / "ipsec.psk", os.urandom(48).hex() + "\n")
        supervisor.save(login, server)
        write_tokens(server, agent)
        note(service_key=authorities.replace(login, cas) if request["cas"] else None, committed=request["id"])
    return {"service_key": noted("service_key")}


def adopt(request: Json) -> None:
    if not host.has_etcd_data():
        raise Refusal("this server has no etcd data, and none may join during a rotation")
    server = read(request, "server_token")
    if noted("adopted") != request["id"]:
        agent = agent_token()
        # An upload that was under way may have undone it.
        hold(request)
        renew_uploader()
        settings = dict(host.settings(), secrets=dict(host.settings()["secrets"], **request["secrets"]))
        host.write(host.GIVEN / "node.json", json.dumps(settings))
        write_tokens(server, agent)
        stop(request["cas"])
        if request["cas"]:
            host.write(TLS / "dynamic-cert-regenerate", "")
        host.remove(PASSWD)
        host.run("systemctl", "start", "--no-block", host.rke2_unit())
    supervisor.eventually(lambda: check_adopted(server, request["cas"]))
    note(adopted=request["id"])
    if request["cas"]:
        authorities.await_root_ca()
    resume_boot()


def stop(with_containers: bool) -> None:
    if with_containers:
        jobs.stop_rke2()
    else:
        host.run("systemctl", "stop", host.rke2_unit(), timeout=300)


def check_adopted(token: str, cas: bool) -> None:
    if hashlib.sha256(host.read(TLS / "server-ca.crt").encode()).hexdigest() != ca_hash(token):
        raise Failure(f"RKE2 has not taken the new CAs from etcd: see the log of {host.rke2_unit()}")
    with kube.connect() as api:
        api.get(kube.SYSTEM, timeout=10)
        if cas:
            authorities.renew_serving(api)
    supervisor.stored_files(token)
    if host.attempt(["systemctl", "is-active", "--quiet", host.rke2_unit()]).returncode != 0 or not etcd.is_healthy():
        raise Failure(f"RKE2 or its etcd member has not come back: see the log of {host.rke2_unit()}")


def renew_uploader() -> None:
    """That of release 0.1.0 does not say which token opens a snapshot. Its other modules stay as they are."""
    if "server_token" not in host.read(UPLOADER):
        shutil.rmtree(STATE / "uploader", ignore_errors=True)
        shutil.copytree(Path(__file__).parent, STATE / "uploader")
        host.write(UPLOADER, STAND_IN)


def resume_boot() -> None:
    """One that has given up waiting for RKE2."""
    boot = host.load(STATE / "boot.json")
    if (boot["state"], boot["phase"]) == ("failed", "start"):
        host.run("systemctl", "restart", "--no-block", jobs.BOOT_UNIT)


def adopt_on_agent() -> None:
    """An agent that has joined shows its certificate, and needs a password only when that is of no more use."""
    token, earlier = agent_token(), host.read(TOKEN)
    if token != earlier:
        is_cut_off = ca_hash(token) != ca_hash(earlier) or noted("restart") == "containers"
        note(restart="containers" if is_cut_off else None if (STATE / "done/start").exists() else "unit")
        host.write(TOKEN, token)
    # Before that, the boot has yet to start RKE2.
    if noted("restart") and (STATE / "done/join").exists():
        stop(noted("restart") == "containers")
        host.run("systemctl", "start", "--no-block", host.rke2_unit())
    note(restart=None)
    resume_boot()


def release(request: Json) -> None:
    admin = host.read(host.CONFIG / "rke2.yaml")
    api_url = str(host.settings()["api_url"])
    kubeconfig = re.sub(r"https://(127\.0\.0\.1|\[::1\]|localhost):\d+", lambda _: api_url, admin)
    cloud.write_secret(cloud.secret_url("kubeconfig"), kubeconfig)
    host.remove(EARLIER_TOKEN)
    if snapshots.is_held():
        snapshots.upload_from(int(time.time()))
    note(released=request["id"])


def key_name(request: Json) -> str:
    return f"key-{request['id']}"


STEPS: Dict[str, Callable[[Json], Optional[Json]]] = {
    "hold": hold,
    "revoke": revoke,
    "commit": commit,
    "adopt": adopt,
    "release": release,
    "add_key": lambda request: encryption.add(log_in(), key_name(request)),
    "use_key": lambda request: encryption.use(log_in(), key_name(request)),
    "drop_keys": lambda request: encryption.drop_others(log_in(), key_name(request)),
    "load_keys": lambda _: encryption.load(log_in()),
}


def rotate(request: Json) -> Json:
    step = request["step"]
    if step not in (STEPS if host.is_server() else ["adopt"]):
        raise Refusal(f"this node has no step {step}")
    jobs.refuse_beside_job()
    # Deleting a command need not end it.
    with host.locked("rotation.lock"):
        if host.is_server():
            return STEPS[step](request) or {}
        adopt_on_agent()
        return {}
