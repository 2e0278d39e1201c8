"""The `snapshot` verb. Apart from snapshots.py, which takes room in a server's custom data."""

import host
import replica
import snapshots
from host import Failure, Json
from kube import Api


def snapshot(_: Api, request: Json) -> Json:
    """Takes a snapshot now, and answers its name once it is stored."""
    with host.locked("snapshot.lock"):
        if snapshots.is_held():
            raise Failure("a rotation is under way, and no snapshot is taken until an apply has finished it")
        host.remove(*filter(snapshots.is_on_demand, snapshots.local()))
        options = ("--name", snapshots.ON_DEMAND, snapshots.NOT_S3)
        host.run(host.rke2_program(), "etcd-snapshot", "save", *options, timeout=600)
        saved = [(path, taken) for path, taken in snapshots.local().items() if snapshots.is_on_demand(path)]
        if not saved:
            raise Failure(f"RKE2 wrote no snapshot to {snapshots.FOLDER}: see the log of {host.rke2_unit()}")
        name = None
        try:
            with snapshots.reported():
                name = snapshots.upload(*saved[0], reason=request["reason"], change=request.get("change") or "")
                host.remove(saved[0][0])
                if request.get("change"):
                    drop_earlier_tries(name)
                # The snapshot that is about to be restored may be the oldest.
                if request["reason"] != "restore":
                    snapshots.prune(name)
        except Failure:
            if name is None:
                raise
    if snapshots.has_replica():
        replica.make_pass()
    return {"name": name}


def drop_earlier_tries(latest: str) -> None:
    """All but the first, which alone has the cluster as it was before the change."""
    changes = snapshots.stored("change")
    ours = changes.pop(latest, "")
    snapshots.delete(sorted(name for name, change in changes.items() if ours and change == ours)[1:])
