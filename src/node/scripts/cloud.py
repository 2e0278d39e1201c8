"""Azure as a VM sees it, through curl: the metadata service, the vault and the load balancer."""

import json
import random
import re
import tempfile
import time
from typing import Callable, NamedTuple, Sequence
from urllib.parse import urlencode

import host
from host import Failure

METADATA = "http://169.254.169.254/metadata"
ROLE_DELAY = 600
OUTAGE = 120


class Reply(NamedTuple):
    """`status` is 0 if no whole reply came, and `text` is then curl's reason."""

    status: int
    text: str

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def problem(self) -> str:
        """The status and Azure's error codes. The rest of a body is not trusted to be free of secrets."""
        codes = re.findall(r'(?:"(?:code|error)": ?"|<Code>|x-ms-error-code: )(\w+)', self.text)
        return " ".join([f"HTTP {self.status}"] + codes) if self.status else self.text


def curl(url: str, options: Sequence[str] = (), headers: Sequence[str] = ()) -> Reply:
    """Headers travel on standard input, which keeps tokens out of the process list."""
    command = ["curl", "--silent", "--show-error", "--globoff", "--connect-timeout", "5", "--speed-limit", "1"]
    command += ["--speed-time", "60", "--write-out", "%{http_code}", "--header", "@-", *options, url]
    result = host.attempt(command, "\n".join(headers), timeout=None)
    if result.returncode != 0:
        return Reply(0, host.last_line(result.stderr))
    return Reply(int(result.stdout[-3:]), result.stdout[:-3])


def persist(what: str, patience: float, request: Callable[[], Reply]) -> Reply:
    """Repeats a request that is refused for `patience` seconds, or unanswered for `OUTAGE` at most.

    Returns a success or a 404.
    """
    started = answered = time.monotonic()
    while True:
        reply = request()
        if reply.ok or reply.status == 404:
            return reply
        now = time.monotonic()
        answered = now if reply.status else answered
        if now - started > patience or now - answered > OUTAGE:
            remedy = "the identity's role and the firewall" if reply.status else "the node's DNS, routes and proxy"
            raise Failure(f"could not {what} for {now - started:.0f} s ({reply.problem()}): check {remedy}")
        # A thousand nodes may be asking the same vault.
        time.sleep(random.uniform(5, 15) if reply.status == 429 else random.uniform(1, 2))


def metadata(path: str, **query: str) -> Reply:
    reply = curl(f"{METADATA}/{path}?{urlencode(query)}", ["--noproxy", "*"], ["Metadata: true"])
    # Here a 404 means that the service is being updated.
    return reply._replace(status=503) if reply.status == 404 else reply


def vm_id() -> str:
    reply = persist("read the metadata service", OUTAGE, lambda: metadata("instance", **{"api-version": "2021-02-01"}))
    return str(json.loads(reply.text)["compute"]["vmId"]).lower()


def as_identity(audience: str, url: str, options: Sequence[str] = (), headers: Sequence[str] = ()) -> Reply:
    query = {"api-version": "2018-02-01", "resource": audience, "client_id": host.settings()["identity_client_id"]}
    token = metadata("identity/oauth2/token", **query)
    if not token.ok:
        return token
    return curl(url, options, [f"Authorization: Bearer {json.loads(token.text)['access_token']}", *headers])


def secret_url(key: str) -> str:
    return f"{host.settings()['vault']['url'].rstrip('/')}/secrets/{host.settings()['secrets'][key]}"


def call_vault(verb: str, url: str, options: Sequence[str] = ()) -> str:
    audience, headers = host.settings()["vault"]["audience"], ["Content-Type: application/json"]
    reply = persist(
        f"{verb} {url}", ROLE_DELAY, lambda: as_identity(audience, url + "?api-version=7.4", options, headers)
    )
    if not reply.ok:
        raise Failure(f"could not {verb} {url}: the vault has no such secret")
    return reply.text


def read_secret(url: str) -> str:
    return str(json.loads(call_vault("read", url))["value"])


def write_secret(url: str, value: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir=str(host.STATE)) as body:
        json.dump({"value": value}, body)
        body.flush()
        call_vault("write", url, ["--upload-file", body.name])


def cluster_answers() -> bool:
    """Nothing is trusted on this answer: RKE2 checks the server's CA against the token."""
    return curl(host.settings()["server_url"] + "/ping", ["--insecure", "--noproxy", "*", "--max-time", "2"]).ok
