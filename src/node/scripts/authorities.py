"""New CAs and a new service account key. Those that the vault does not hold are made here, and go only to etcd."""

import base64
import hashlib
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator
from urllib.parse import quote

import host
import kube
import supervisor
from host import Failure, Json
from kube import Api
from supervisor import TLS

OURS = {"ServerCA": "server-ca", "ClientCA": "client-ca"}
MADE_HERE = {"RequestHeaderCA": "rke2-request-header", "ETCDServerCA": "etcd-server", "ETCDPeerCA": "etcd-peer"}
SERVING = kube.SYSTEM + "/secrets/rke2-serving"
# RKE2 tells by the key's identifier that a certificate is another CA's. The host's own openssl.cnf plays no part.
CONFIG = """[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, digitalSignature, keyEncipherment, keyCertSign
subjectKeyIdentifier = hash
[leaf]
keyUsage = critical, digitalSignature, keyEncipherment
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
"""


@contextmanager
def workshop(more_config: str = "") -> Iterator[str]:
    """A folder with `config`, and a new `key` in the form in which RKE2 writes its own."""
    with tempfile.TemporaryDirectory(dir=str(host.STATE)) as folder:
        host.write(Path(folder, "config"), CONFIG + more_config)
        host.run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", folder + "/key")
        yield folder


def encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def der(pem: str) -> bytes:
    return base64.b64decode("".join(pem.split("-----")[2].split()))


def replace(login: str, from_vault: Json) -> Json:
    """Stores them in etcd, for each server's next start. Returns the service account key's public half."""
    files = {}
    for name, file in OURS.items():
        files[name], files[name + "Key"] = from_vault[file + ".crt"], from_vault[file + ".key"]
    for name, subject in MADE_HERE.items():
        with workshop() as folder:
            options = ("-key", folder + "/key", "-config", folder + "/config", "-extensions", "ca", "-days", "3653")
            files[name] = host.run("openssl", "req", "-x509", *options, "-subj", f"/CN={subject}-ca@{time.time():.0f}")
            files[name + "Key"] = host.read(Path(folder, "key"))
    with workshop() as folder:
        host.run("openssl", "genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048", "-out", folder + "/key")
        files["ServiceKey"], public = host.read(Path(folder, "key")), web_key(folder + "/key")
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    body = {name: {"Timestamp": now, "Content": encode(text)} for name, text in files.items()}
    supervisor.call(login, "/cert/cacerts?force=true", body)
    return public


def web_key(path: str) -> Json:
    """As the API server will list it."""

    def encoded(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    key_id = hashlib.sha256(der(host.run("openssl", "pkey", "-pubout", "-in", path))).digest()
    modulus = bytes.fromhex(host.run("openssl", "rsa", "-noout", "-modulus", "-in", path).partition("=")[2].strip())
    return {"use": "sig", "kty": "RSA", "kid": encoded(key_id), "alg": "RS256", "n": encoded(modulus), "e": "AQAB"}


def renew_serving(api: Api) -> None:
    """Supervisors share their certificate through a Secret, which wins over the one that each makes as it starts."""
    secret = api.find("GET", SERVING, timeout=10)
    if secret is None:
        return
    names = [name for key, name in kube.annotations(secret).items() if key.startswith("listener.cattle.io/cn-")]
    listed = ", ".join(("IP:" if ":" in name or name.replace(".", "").isdigit() else "DNS:") + name for name in names)
    ca = str(TLS / "server-ca.crt")
    with workshop(f"subjectAltName = {listed}\n") as folder:
        key, config, request, present = (f"{folder}/{name}" for name in ("key", "config", "request", "present"))
        host.write(Path(present), base64.b64decode(secret["data"]["tls.crt"]).decode())
        if host.attempt(["openssl", "verify", "-CAfile", ca, present]).returncode == 0:
            return
        host.run("openssl", "req", "-new", "-key", key, "-config", config, "-subj", "/O=rke2/CN=rke2", "-out", request)
        issuer = ("-CA", ca, "-CAkey", str(TLS / "server-ca.key"), "-set_serial", f"{time.time() * 1e6:.0f}")
        options = ("-days", "365", "-extfile", config, "-extensions", "leaf")
        certificate = host.run("openssl", "x509", "-req", "-in", request, *issuer, *options)
        data = {"tls.crt": encode(certificate + host.read(Path(ca))), "tls.key": encode(host.read(Path(key)))}
    fingerprint = host.attempt(["openssl", "x509", "-noout", "-fingerprint", "-sha1"], certificate).stdout
    notes = {"listener.cattle.io/fingerprint": "SHA1=" + fingerprint.rpartition("=")[2].strip().replace(":", "")}
    api.find("PATCH", SERVING, {"metadata": {"annotations": notes}, "data": data}, media="merge-patch+json")


def await_root_ca() -> None:
    """A pod reads `kube-root-ca.crt` once. A webhook on agents that are cut off can hold it back, so this gives up."""

    def check() -> None:
        ca = host.read(TLS / "server-ca.crt").strip()
        with kube.connect() as api:
            active = api.get("/api/v1/namespaces?fieldSelector=status.phase=Active")["items"]
            copies = api.get("/api/v1/configmaps?fieldSelector=metadata.name=kube-root-ca.crt")["items"]
        stale = {copy["metadata"]["namespace"] for copy in copies if ca not in copy.get("data", {}).get("ca.crt", "")}
        if any(namespace["metadata"]["name"] in stale for namespace in active):
            raise Failure("Kubernetes has not published the new CA")

    with suppress(Failure):
        supervisor.eventually(check, 180)


def secret_paths(api: Api, selector: str = "") -> Iterator[str]:
    marker = ""
    while True:
        page = api.get(f"/api/v1/secrets?limit=100&fieldSelector={quote(selector)}&continue={quote(marker, safe='')}")
        for secret in page["items"]:
            yield "/api/v1/namespaces/{namespace}/secrets/{name}".format(**secret["metadata"])
        marker = page["metadata"].get("continue")
        if not marker:
            return


def resign_tokens(api: Api) -> None:
    """Kubernetes fills in a token that is missing. One that cannot be taken out is of no use to anybody."""
    for path in list(secret_paths(api, "type=kubernetes.io/service-account-token")):
        api.call("PATCH", path, {"data": {"token": None}}, "merge-patch+json")
