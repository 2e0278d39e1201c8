"""The steps of boot.sh and of the timer that read JSON or call an API. The argument names the step."""

import json
import re
import shlex
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import cloud
import host
import kube
from host import Failure, Json


def print_settings() -> None:
    """As shell assignments, every value quoted."""
    settings = host.settings()
    airgap = settings.get("airgap") or {}
    values = {
        "ROLE": settings["role"],
        "VERSION": settings["rke2_version"],
        "CNI": settings["cni"],
        "MULTUS": json.dumps(settings.get("multus", False)),
        "CIS_PROFILE": json.dumps(settings["cis_profile"]),
        "SELINUX": json.dumps(settings["selinux"]),
        "ARTIFACT_URL": airgap.get("artifact_url", "").rstrip("/"),
        "SYSTEM_REGISTRY": airgap.get("system_default_registry") or "",
    }
    for file, checksum in (airgap.get("checksums") or {}).items():
        values[f"CHECKSUMS[{shlex.quote(file)}]"] = checksum
    values.update(("export " + name, value) for name, value in host.proxy_variables().items())
    sys.stdout.buffer.write("".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items()).encode())


def write_proxy() -> None:
    """RKE2 hands these on to containerd, the kubelet, its static pods and chart jobs."""
    variables = host.rke2_proxy_variables()
    lines = [f"{name}={shlex.quote(value)}\n" for name, value in variables.items() if name.isupper()]
    if lines:
        host.write(Path("/etc/default/rke2-" + host.settings()["role"]), "".join(lines))


def write_secrets() -> None:
    token = cloud.read_secret(cloud.secret_url("agent_token"))
    if host.is_server():
        # A server stores `agent-token` as it is, and compares agents' passwords with it.
        host.write(host.CONFIG / "agent-token", token.split("::node:", 1)[-1])
        token = cloud.read_secret(cloud.secret_url("server_token"))
    host.write(host.CONFIG / "token", token)
    if host.settings().get("registries"):
        # JSON is YAML in which no text can take another type.
        host.write(host.CONFIG / "registries.yaml", json.dumps(registries(), ensure_ascii=False))
    if "acr" in host.settings():
        import acr

        acr.install()


def registries() -> Json:
    """A password goes to a registry's mirrors if it has any, and never on to the registry behind them."""
    mirrors, configs = {}, {}
    for name, registry in host.settings()["registries"].items():
        endpoints = registry.get("endpoints") or []
        if endpoints:
            mirrors[name] = {"endpoint": endpoints}
        elif not registry.get("password_url"):
            # The embedded mirror shares the images of each registry that is named here.
            mirrors[name] = {}
        if registry.get("password_url"):
            # A secret that was set from a file often ends in a line break.
            password = cloud.read_secret(registry["password_url"]).rstrip("\r\n")
            own = [name, "registry-1.docker.io"] if name == "docker.io" else [name]
            for address in [urlsplit(endpoint).netloc for endpoint in endpoints] or own:
                configs[address] = {"auth": {"username": registry.get("username") or "", "password": password}}
    return {"mirrors": mirrors, "configs": configs}


def await_cluster() -> None:
    """A founder sees its own etcd data: an internal load balancer does not serve a backend its own calls."""
    while True:
        if "acr" in host.settings():
            import acr

            acr.renew()
        if host.has_etcd_data() or cloud.cluster_answers():
            return
        time.sleep(1)


def await_node() -> None:
    kube.await_object(f"{kube.NODES}/{host.node_name()}")
    host.remove(host.REGISTRATION)


def finish() -> None:
    settings = host.settings()
    if host.is_server():
        admin = host.read(host.CONFIG / "rke2.yaml")
        kubeconfig = re.sub(r"https://(127\.0\.0\.1|\[::1\]|localhost):\d+", lambda _: settings["api_url"], admin)
        cloud.write_secret(cloud.secret_url("kubeconfig"), kubeconfig)
    vm_id = cloud.vm_id()
    # The API may be away for a moment, as when a hook restarts RKE2 or etcd changes its leader.
    deadline = time.monotonic() + kube.START_LIMIT
    while True:
        try:
            return claim_node(vm_id)
        except Failure:
            if time.monotonic() > deadline:
                raise
        time.sleep(2)


def claim_node(vm_id: str) -> None:
    with kube.connect() as api:
        labels, taints = kube.owned(api.get(f"{kube.NODES}/{host.node_name()}"))
        labels += host.settings().get("labels") or {}
        taints += [kube.taint_id(kube.parse_taint(taint)) for taint in host.settings().get("taints") or []]
        api.annotate(host.node_name(), {kube.BOOTED: vm_id, kube.OWNED: kube.ownership(labels, taints)})


def tend() -> None:
    """A server's work of every minute. Agents do not carry these modules."""
    import deferred
    import snapshots

    try:
        snapshots.upload_scheduled()
    finally:
        if snapshots.has_replica():
            import replica

            replica.tend()
        deferred.drop_outdated()


STEPS = {
    "settings": print_settings,
    "proxy": write_proxy,
    "secrets": write_secrets,
    "register": host.register,
    "join": await_cluster,
    "start": await_node,
    "finish": finish,
    "tend": tend,
}

if __name__ == "__main__":
    try:
        STEPS[sys.argv[1]]()
    except Failure as failure:
        if sys.argv[1] != "tend":
            host.write(host.STATE / "message", str(failure))
        sys.exit(str(failure))
