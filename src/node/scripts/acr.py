"""Logs in to Azure Container Registry with the VM's identity. Run by itself, it is the kubelet's credential provider.

Azure's own provider is a download of its own, which a node without the internet could not get.
"""

import json
import re
import shlex
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Optional
from urllib.parse import SplitResult, urlencode, urlsplit

import cloud
import host
from host import Failure, Json

NAME = "rke2-azure-acr"
# RKE2 looks here, and fapolicyd lets it run what it finds.
FOLDER = Path("/var/lib/rancher/credentialprovider")
REGISTRIES = host.CONFIG / "registries.yaml"
API = "credentialprovider.kubelet.k8s.io/v1"
USER = "00000000-0000-0000-0000-000000000000"
# A login lasts three hours.
RENEWAL = 1800


def source(name: str) -> Optional[SplitResult]:
    """Where the images of the host `name` come from, if that is an Azure registry and nothing else."""
    registries = host.settings().get("registries") or {}
    entry = registries.get("docker.io" if name == "index.docker.io" else name, registries.get("*")) or {}
    urls = [urlsplit(url) for url in entry.get("endpoints") or ["https://" + name]]
    is_alone = len({url[:2] for url in urls}) == 1 and not entry.get("password_url")
    is_azures = re.fullmatch(r"[a-z0-9-]+\." + re.escape(host.settings()["acr"]["suffix"]), urls[0].netloc)
    return urls[0] if is_alone and is_azures and urls[0].scheme == "https" else None


def post(registry: str, path: str, **fields: str) -> cloud.Reply:
    """Through a file, which keeps tokens out of the process list."""
    with tempfile.NamedTemporaryFile("w", dir=str(host.STATE)) as form:
        form.write(urlencode(dict(fields, service=registry)))
        form.flush()
        return cloud.curl(f"https://{registry}/oauth2/{path}", ["--max-time", "20", "--data-binary", "@" + form.name])


def exchange(registry: str) -> cloud.Reply:
    acr, client = host.settings()["acr"], host.settings()["identity_client_id"]
    query = {"api-version": "2018-02-01", "resource": acr["audience"], "client_id": client}
    reply = cloud.metadata("identity/oauth2/token", **query)
    if not reply.ok:
        return reply
    token = json.loads(reply.text)["access_token"]
    return post(registry, "exchange", grant_type="access_token", tenant=acr["tenant"], access_token=token)


def log_in(registry: str) -> Json:
    reply = exchange(registry)
    if not reply.ok:
        raise Failure(f"could not log in to {registry} ({reply.problem()}): check container_registry_ids")
    return {"username": USER, "password": json.loads(reply.text)["refresh_token"]}


def provide(request: Json) -> Json:
    name = request["image"].partition("/")[0]
    found = source(name)
    auth = {name: log_in(found.netloc)} if found else {}
    return {"apiVersion": API, "kind": "CredentialProviderResponse", "cacheKeyType": "Registry", "auth": auth}


def install() -> None:
    config, program = FOLDER / "config.yaml", FOLDER / "bin" / NAME
    if config.exists() and NAME not in host.read(config):
        raise Failure(f"{config} exists, and the kubelet takes only one: remove it, or container_registry_ids")
    patterns = ["*." + host.settings()["acr"]["suffix"]]
    for name in filter(source, host.settings().get("registries") or {}):
        # The kubelet's star stands for one label.
        stars = [".".join("*" * count) for count in range(1, 8)]
        patterns += {"*": stars, "docker.io": [name, "index.docker.io"]}.get(name, [name])
    provider = {"name": NAME, "apiVersion": API, "matchImages": patterns, "defaultCacheDuration": f"{RENEWAL}s"}
    document = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": [provider]}
    host.write(program, f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -BEs {shlex.quote(__file__)}\n")
    program.chmod(0o700)
    host.write(config, json.dumps(document))
    found = system_source()
    if found:
        await_role(found)
        # A registry that lets anybody pull may have no login for us.
        with suppress(Failure):
            lend_login(found.netloc)


def system_source() -> Optional[SplitResult]:
    """Where RKE2's own images come from, unless they are staged. Its path is the start of their names there."""
    airgap = host.settings().get("airgap")
    if airgap and not airgap.get("system_default_registry"):
        return None
    name, _, prefix = (airgap["system_default_registry"] if airgap else "docker.io").partition("/")
    found = source(name)
    return found._replace(path=re.sub(r"^/v2(/|$)", "", found.path) + "/" + prefix) if found else None


def await_role(found: SplitResult) -> None:
    """RKE2 exits if it cannot pull its runtime, and a new role takes minutes to arrive."""
    registry, version = found.netloc, host.settings()["rke2_version"].replace("+", "-")
    repository = "/".join([*filter(None, found.path.split("/")), "rancher/rke2-runtime"])
    scope = f"repository:{repository}:pull"

    def request() -> cloud.Reply:
        login = exchange(registry)
        if login.ok:
            token = json.loads(login.text)["refresh_token"]
            reply = post(registry, "token", grant_type="refresh_token", scope=scope, refresh_token=token)
        else:
            reply = cloud.curl(f"https://{registry}/oauth2/token?" + urlencode({"service": registry, "scope": scope}))
        if not reply.ok:
            return reply
        header = "Authorization: Bearer " + json.loads(reply.text)["access_token"]
        return cloud.curl(f"https://{registry}/v2/{repository}/manifests/{version}", [], [header])

    cloud.persist(f"pull from {registry}, which container_registry_ids must list,", cloud.ROLE_DELAY, request)


def lend_login(registry: str) -> None:
    """containerd pulls the pause image without the kubelet, once, and keeps it. So this login may expire."""
    try:
        document = json.loads(host.read(REGISTRIES) or "{}")
    except ValueError:
        # A hook's own file, which has to hold a login of its own.
        return
    document.setdefault("configs", {})[registry] = {"auth": log_in(registry)}
    host.write(REGISTRIES, json.dumps(document, ensure_ascii=False))


def renew() -> None:
    """For a node that waits long for its cluster."""
    found = system_source()
    if found and REGISTRIES.exists() and time.time() - REGISTRIES.stat().st_mtime > RENEWAL:
        REGISTRIES.touch()
        with suppress(Failure):
            lend_login(found.netloc)


if __name__ == "__main__":
    try:
        print(json.dumps(provide(json.load(sys.stdin))))
    except Failure as failure:
        # The kubelet logs this, and pulls without a login.
        sys.exit(str(failure))
