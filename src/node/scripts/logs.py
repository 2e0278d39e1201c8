"""The `logs` verb: a node's logs, redacted, gzipped and handed out in pieces.

Azure keeps 4 KB of each of a command's two streams, and a command takes half a minute, so a piece fills both. The logs
grow meanwhile, so all pieces are cut from one copy. That is in memory, since the trouble may be a full disk.
"""

import base64
import gzip
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import List, Tuple

import host
import status
from answers import redact
from diagnosis import BOOT_LOG, CHATTY
from host import Failure, Json, Refusal

COPIES = Path("/run/rke2-azure-logs")
KEPT_SECONDS = 3600
# For each stream. In base64 it leaves room for the answer's other fields.
PIECE = 2880
LONGEST_LINE = 4000


def end_of(path: Path, lines: int) -> str:
    # With some more, so that a key which begins just before them is still seen as one.
    return host.run("tail", f"--lines={lines + 100}", str(path)) if path.exists() else ""


def read(lines: int) -> List[Tuple[str, List[str]]]:
    try:
        options = (f"--unit={host.rke2_unit()}", f"--lines={lines + 100}", "--output=cat", "--no-pager")
        journal = host.run("journalctl", *options)
    except Failure as failure:
        journal = str(failure)
    found = [("boot", end_of(BOOT_LOG, lines)), ("RKE2", journal)]
    found += [(name, end_of(host.DATA / file, lines)) for name, file in CHATTY]
    return [(name, [line[:LONGEST_LINE] for line in redact(text).splitlines()]) for name, text in found]


def pack(lines: int, size: int) -> bytes:
    """At most so many `lines` of each log, and fewer of the longest until all take at most `size` bytes."""
    found = read(lines)
    while True:
        text: List[str] = []
        for name, log in found:
            text += [f"--- {name}" + (f" (the last {lines} lines)" if len(log) > lines else ""), *log[-lines:]]
        packed = gzip.compress("".join(line + "\n" for line in text).encode())
        if len(packed) <= size or lines == 1:
            return packed
        lines = min(lines, max(len(log) for _, log in found)) * 4 // 5 or 1


def logs(request: Json) -> Json:
    status.nonce()
    if not re.fullmatch("[0-9a-f]{1,32}", request["id"]):
        raise Refusal("the id is not hexadecimal")
    copy, offset = COPIES / request["id"], request["offset"]
    COPIES.mkdir(mode=0o700, exist_ok=True)
    for earlier in COPIES.iterdir():
        with suppress(FileNotFoundError):
            if earlier.stat().st_mtime < time.time() - KEPT_SECONDS:
                earlier.unlink()
    if offset == 0:
        copy.write_bytes(pack(max(request["lines"], 1), request["size"]))
    elif not copy.exists():
        raise Failure("its copy of the logs is gone, as after a reboot")
    packed = copy.read_bytes()
    data, spilled = packed[offset:][:PIECE], packed[offset + PIECE :][:PIECE]
    print(base64.b64encode(spilled).decode(), file=sys.stderr)
    return {"size": len(packed), "data": base64.b64encode(data).decode(), "spilled": len(spilled)}
