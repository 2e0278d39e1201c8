"""The longest chain of waits in a create and in an upgrade: what a provider that took no time at all would still need.

Each wait is read from the sandbox's source, so that the chain follows the sandbox. Whatever could overlap with these is
left out, such as the storage account, the roles' propagation, and the delivery of every Run Command.
"""

from __future__ import annotations

import re

from lab import ROOT, Failure


def wait(file: str, pattern: str) -> int:
    found = re.findall(pattern, (ROOT / "crates" / file).read_text())
    if len(found) != 1:
        raise Failure(f"{file} should match {pattern} once. Bring the chain up to date with the sandbox.")
    return int(found[0])


def azure(name: str) -> int:
    return wait("sandbox-azure/src/timings.rs", rf"const {name}: \w+ = (?:timing\(Style::\w+, )?(\d+)")


def node(file: str, pattern: str) -> int:
    return wait(f"sandbox-simulated/src/{file}.rs", pattern)


Link = tuple[str, str, int]


def create() -> list[Link]:
    """Terraform's graph puts the three resources in a row."""
    boot = azure("BOOT") + node("power", r"after\((\d+) \+ lag")
    install = node("boot", r"Prepare => session.simulation.pause\((\d+)") + node(
        "boot", r"\n +session.simulation.pause\((\d+)"
    )
    server, agent = node("rke2", r"\|server\| (\d+) \+"), node("rke2", r"server.map_or\((\d+)")
    promotion = node("membership", r"if learner.up \{ (\d+)")
    initialisation = node("rke2", r"after\((\d+), Program::Addons")
    return [
        ("`rke2_statestore`", "The vault is made", azure("VAULT_CREATE")),
        ("`rke2_cluster`", "The security groups are made", azure("NETWORK_WRITE")),
        ("", "The servers boot", boot),
        ("", "They prepare the host and install RKE2", install),
        ("", "RKE2 starts on the founder", server),
        ("", "RKE2 starts on the other two", server),
        ("", "etcd promotes them, one at a time", 2 * promotion),
        ("", "The cloud controller initialises the last Node", initialisation),
        ("", "Azure hears that the command which waited for it has ended", azure("COMMAND_REPORT")),
        ("`rke2_nodepool`", "The agents boot", boot),
        ("", "They prepare the host and install RKE2", install),
        ("", "RKE2 starts", agent),
        ("", "The cloud controller initialises their Nodes", initialisation),
        ("", "Azure hears that the command which waited for them has ended", azure("COMMAND_REPORT")),
    ]


def upgrade(servers: int, batches: int) -> list[Link]:
    """A surge of one server, and then `batches` of agents, each in the room that the last has left."""
    made = {what: seconds for _, what, seconds in create()}
    boot = made["The servers boot"] + made["They prepare the host and install RKE2"]
    initialisation = made["The cloud controller initialises their Nodes"]
    promotion = made["etcd promotes them, one at a time"] // 2
    drain = node("commands/changes", r"const GRACE_SECONDS: u64 = (\d+)")
    report, deletion, model = azure("COMMAND_REPORT"), azure("COMPUTE_DELETE"), azure("COMPUTE_UPDATE")

    def roll(resource: str, count: int, start: int) -> list[Link]:
        return [
            (resource, "The model is written", model),
            ("", f"New nodes boot and install RKE2, {count} times", count * boot),
            ("", "They start it, and are initialised", count * (start + initialisation)),
            ("", "Azure hears that they are Ready", count * report),
            ("", "The old nodes' pods end", count * drain),
            ("", "Azure hears of that", count * report),
            ("", "Their VMs are deleted", count * deletion),
        ]

    server = made["RKE2 starts on the founder"] + promotion
    return [*roll("`rke2_cluster`", servers, server), *roll("`rke2_nodepool`", batches, made["RKE2 starts"])]


def seconds(links: list[Link]) -> int:
    return sum(seconds for _, _, seconds in links)


def table(links: list[Link]) -> str:
    rows = [("Resource", "Wait", "Seconds"), ("---", "---", "--:"), *links, ("", "**The chain**", seconds(links))]
    return "\n".join(f"| {resource} | {what} | {length} |" for resource, what, length in rows)
