"""Makes an answer fit Azure's 4 KB of output, with no secret in it."""

import json
import re
from contextlib import suppress
from typing import Any, Dict, List

import host
from host import Json

LIMIT = 4000
PROSE = ("message", "cluster_error", "snapshot_error", "audit_trouble")
# RKE2's tokens, JSON web tokens, and what follows the head of a PEM key or a kubeconfig's key field.
SECRET_SHAPES = r"K10[0-9a-f]{64}::\S+|eyJ[\w-]+\.[\w.-]+|-----BEGIN [A-Z ]*PRIVATE KEY[^-]*-----[^-]*|key-data: \S+"
# A SAS signature, the login in a URL, and a bearer token.
SECRET_PARTS = r"(?<=[?&]sig=)[^&\s]+|(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|(?<=Bearer )[\w.~+/=-]{16,}"


def known_secrets() -> List[str]:
    secrets = [host.read(host.CONFIG / file).strip().rpartition(":")[2] for file in ("token", "agent-token")]
    # A hook may have put YAML of its own there.
    with suppress(ValueError, KeyError):
        configs = json.loads(host.read(host.CONFIG / "registries.yaml"))["configs"]
        secrets += [config["auth"]["password"] for config in configs.values()]
    return sorted(filter(None, secrets), key=len, reverse=True)


def redact(text: str) -> str:
    """Hooks and RKE2 may log anything."""
    return re.sub("|".join([SECRET_SHAPES, SECRET_PARTS, *map(re.escape, known_secrets())]), "[redacted]", text)


def fitting(reasons: Dict[str, List[str]], length: int) -> Dict[str, List[str]]:
    """As many nodes as fit in `length` bytes, each under its reason."""
    kept: Dict[str, List[str]] = {}
    for reason, suffixes in reasons.items():
        text = redact(reason)[:250]
        count = (length - len(json.dumps([kept, text]))) // len('"--b000000",')
        if count > 0:
            kept.setdefault(text, []).extend(suffixes[:count])
    return kept


def shortened(value: Any, length: int, key: str = "") -> Any:
    if key == "reasons":
        return fitting(value, length)
    if isinstance(value, dict):
        return {name: shortened(field, length, name) for name, field in value.items()}
    if key in PROSE and value is not None:
        return redact(value)[:length]
    # The provider asks again once it has removed those that it was told of.
    return value[: length // 5] if key == "strays" else value


def render(answer: Json) -> str:
    # An order's own answer is not shortened to make room for a status, which can be asked for again.
    for length in (1500,) if "status" in answer else (1500, 600, 200, 60, 10):
        line = json.dumps(dict(shortened(answer, length), format=host.FORMAT), separators=(",", ":"))
        if len(line) + 1 < LIMIT:
            return line
    if "status" in answer:
        return render({name: field for name, field in answer.items() if name != "status"})
    return render({"result": "failed", "message": f"the answer would take {len(line)} bytes, and Azure keeps {LIMIT}"})
