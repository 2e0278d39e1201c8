"""A client that uses a cluster's API without pause, and prints what it sees until it is killed.

usage: witness.py HOST:PORT NAME

`ack OBJECT SECONDS` says that the API acknowledged the creation of a ConfigMap, and when. `listed COUNT` gives the
ready pods of the Deployment `web`, and `ready COUNT` the same after every change to one of them. The working directory
holds the PEM files.
"""

import contextlib
import http.client
import itertools
import json
import ssl
import sys
import threading
import time
from typing import Any

DEFAULT = "/api/v1/namespaces/default"
PODS = f"{DEFAULT}/pods?labelSelector=app%3Dweb"
PAUSE = 0.2
PATIENCE = 2
FAILURES = (OSError, http.client.HTTPException, ValueError)


def connect(timeout: float) -> http.client.HTTPSConnection:
    while True:
        # The files may be halfway through a change.
        with contextlib.suppress(ssl.SSLError):
            context = ssl.create_default_context(cafile="ca.pem")
            context.load_cert_chain("client.pem", "key.pem")
            return http.client.HTTPSConnection(sys.argv[1], timeout=timeout, context=context)
        time.sleep(PAUSE)


def say(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def write() -> None:
    """Keeps its connection, as clients do, until a write fails on it."""
    connection = connect(PATIENCE)
    for number in itertools.count():
        name = f"{sys.argv[2]}-{number}"
        try:
            body = json.dumps({"metadata": {"name": name}})
            connection.request("POST", f"{DEFAULT}/configmaps", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            reply.read()
            acknowledged = reply.status == http.client.CREATED
        except FAILURES:
            acknowledged = False
        if acknowledged:
            say(f"ack {name} {time.monotonic()}")
        else:
            connection.close()
            connection = connect(PATIENCE)
        time.sleep(PAUSE)


def is_ready(pod: dict[str, Any]) -> bool:
    conditions = pod["status"].get("conditions", [])
    ready = any(found["type"] == "Ready" and found["status"] == "True" for found in conditions)
    return ready and "deletionTimestamp" not in pod["metadata"]


def watch() -> None:
    """Each watch goes on from the last version seen, so no change is missed while the API is away.

    A new API server has no history from before its start. Then the pods are listed again, as any client would.
    """
    pods: dict[str, bool] = {}
    version = None
    while True:
        connection = connect(2 * PATIENCE)
        try:
            if version is None:
                connection.request("GET", PODS)
                listed = json.load(connection.getresponse())
                pods = {pod["metadata"]["uid"]: is_ready(pod) for pod in listed["items"]}
                version = listed["metadata"]["resourceVersion"]
                say(f"listed {sum(pods.values())}")
            connection.request("GET", f"{PODS}&watch=1&timeoutSeconds={PATIENCE}&resourceVersion={version}")
            for event in map(json.loads, connection.getresponse()):
                if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    if event.get("object", event).get("code") == http.client.GONE:
                        version = None
                    break
                pod = event["object"]
                version = pod["metadata"]["resourceVersion"]
                pods[pod["metadata"]["uid"]] = event["type"] != "DELETED" and is_ready(pod)
                say(f"ready {sum(pods.values())}")
        except (*FAILURES, KeyError):
            pass
        connection.close()
        time.sleep(PAUSE)


if __name__ == "__main__":
    threading.Thread(target=write, daemon=True).start()
    watch()
