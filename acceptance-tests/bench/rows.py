"""The measures. Each builds what it needs in a new sandbox, and judges its figures against their target."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chain
from lab import Cost, Failure, Sandbox, Workspace, sandbox

VERSION, NEXT_VERSION = "v1.35.7+rke2r1", "v1.36.3+rke2r1"
APPLY = ("apply", "-auto-approve")
# It exits with 2 unless the plan is empty.
EMPTY_PLAN = ("plan", "-detailed-exitcode")
POOLS = 10


@dataclass(frozen=True)
class Options:
    binaries: Path
    runs: int
    create_speed: float
    upgrade_speed: float
    scale_speed: float
    agents: tuple[int, int]


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    beside: str = ""
    target: str = ""
    met: bool | None = None


def medians(runs: int, *commands: Callable[[], float]) -> list[float]:
    """The commands take turns, so that a change in the machine's load meets them all. The first turn only warms up."""
    turns = [[command() for command in commands] for _ in range(runs + 1)]
    return [statistics.median(times) for times in zip(*turns[1:])]


def share(measure: str, ours: float, peer: str, theirs: float, limit: float) -> Row:
    ratio = ours / theirs
    return Row(
        measure, f"{ours:.2f} s", f"{peer} {theirs:.2f} s; ratio {ratio:.2f}", f"at most {limit}", ratio <= limit
    )


def at_most(measure: str, ours: float, unit: str, limit: int, beside: str = "") -> Row:
    return Row(measure, f"{ours:.0f}{unit}", beside, f"at most {limit}{unit}", ours <= limit)


def kinds(world: Sandbox) -> Counter[str]:
    return Counter(resource["type"].lower() for resource in world.report()["resources"])


def validate(options: Options) -> Iterator[Row]:
    with sandbox(options.binaries) as world:
        a, b, c = (Workspace(world, name) for name in ["quickstart", "azurerm", "random"])
        ours, azurerm, random = medians(
            options.runs,
            lambda: a.terraform("validate"),
            lambda: b.terraform("validate"),
            lambda: c.terraform("validate"),
        )
    yield share("`validate`", ours, "azurerm", azurerm, 0.15)
    yield share("`validate`", ours, "random", random, 1)


def plan(options: Options) -> Iterator[Row]:
    with sandbox(options.binaries) as our_world, sandbox(options.binaries) as their_world:
        ours, theirs = Workspace(our_world, "quickstart"), Workspace(their_world, "azurerm")
        our_create, their_create = ours.cost(*APPLY), theirs.cost(*APPLY)
        our_world.demand_ready(5, VERSION)
        if kinds(our_world) != kinds(their_world):
            raise Failure(f"The peer builds other resources.\nOurs: {kinds(our_world)}\nIts: {kinds(their_world)}")
        times = medians(options.runs, lambda: ours.terraform(*EMPTY_PLAN), lambda: theirs.terraform(*EMPTY_PLAN))
        our_plan, their_plan = ours.cost(*EMPTY_PLAN), theirs.cost(*EMPTY_PLAN)
    yield share("`plan`, nothing changed", times[0], "azurerm", times[1], 0.15)
    our_peak, their_peak = max(our_create.peak_mib, our_plan.peak_mib), max(their_create.peak_mib, their_plan.peak_mib)
    yield at_most("Peak memory, quickstart", our_peak, " MiB", 30, f"azurerm {their_peak:.0f} MiB")
    beside = f"azurerm {len(their_plan.arm_requests)}"
    yield at_most("ARM requests in a refresh, quickstart", len(our_plan.arm_requests), "", 20, beside)


def create(options: Options) -> Iterator[Row]:
    speed = options.create_speed
    with sandbox(options.binaries, speed) as our_world, sandbox(options.binaries, speed) as their_world:
        ours = Workspace(our_world, "pools", pools=1, agents_per_pool=10)
        theirs = Workspace(their_world, "azurerm", agents_per_pool=10)
        # Both mostly sleep, so they can run at once.
        with ThreadPoolExecutor() as threads:
            our_time, their_time = threads.map(lambda workspace: workspace.terraform(*APPLY), [ours, theirs])
        our_world.demand_ready(13, VERSION)
    measure = f"Create of 3 servers and 10 agents, `--speed {speed:g}`"
    yield share(f"{measure}, to Ready", our_time, "the chain", chain.seconds(chain.create()) / speed, 1.08)
    yield Row(f"{measure}, bare resources", "", f"azurerm {their_time:.0f} s")


def upgraded(options: Options, speed: float, pools: int, agents: int) -> tuple[Cost, Cost]:
    """What it costs to create three servers and these pools, and to upgrade them by one minor version."""
    with sandbox(options.binaries, speed) as world:
        cluster = Workspace(world, "pools", pools=pools, agents_per_pool=agents)
        if pools * agents > 1000:
            cluster.set(large_subnet_id=world.large_subnet())
        made = cluster.cost(*APPLY)
        cluster.set(rke2_version=NEXT_VERSION)
        changed = cluster.cost(*APPLY)
        world.demand_ready(3 + pools * agents, NEXT_VERSION)
        return made, changed


def upgrade(options: Options) -> Iterator[Row]:
    made, changed = upgraded(options, 30, 1, 3)
    yield at_most("Commands to create 3 + 3, `--speed 30`", made.commands, "", 12)
    yield at_most("Commands to upgrade them", changed.commands, "", 32)
    yield at_most("ARM requests in that upgrade", len(changed.arm_requests), "", 1000)
    speed = options.upgrade_speed
    _, changed = upgraded(options, speed, 1, 3)
    forced = chain.seconds(chain.upgrade(3, 3)) / speed
    yield share(f"Upgrade of 3 + 3, `--speed {speed:g}`", changed.seconds, "the chain", forced, 1.15)


def large(options: Options) -> Iterator[Row]:
    _, changed = upgraded(options, options.scale_speed, 5, 1000)
    yield at_most("Peak memory, upgrading 5 pools of 1,000", changed.peak_mib, " MiB", 80)
    yield at_most("Requests throttled", changed.throttled, "", 0, f"of {len(changed.arm_requests):,}")


def is_next_page(request: dict[str, Any]) -> bool:
    return "skiptoken" in request["url"].lower()


def life_of_a_cluster(options: Options, agents: int) -> dict[str, Cost]:
    with sandbox(options.binaries, options.scale_speed) as world:
        cluster = Workspace(world, "pools", pools=POOLS, agents_per_pool=agents // POOLS)
        costs = {"Create": cluster.cost(*APPLY)}
        world.demand_ready(agents + 3, VERSION)
        costs["Refresh"] = cluster.cost(*EMPTY_PLAN)
        cluster.set(rke2_version=NEXT_VERSION)
        costs["Upgrade"] = cluster.cost(*APPLY)
        world.demand_ready(agents + 3, NEXT_VERSION)
        return costs


def scale(options: Options) -> Iterator[Row]:
    few, many = options.agents
    small, big = (life_of_a_cluster(options, agents) for agents in options.agents)
    sizes = f"{few:,} and {many:,} agents"
    yield at_most(f"Peak memory, {many:,} agents", max(cost.peak_mib for cost in big.values()), " MiB", 60)

    refreshes = [costs["Refresh"].arm_requests for costs in (small, big)]
    first = [sum(r["status"] != 429 and not is_next_page(r) for r in requests) for requests in refreshes]
    figures = " and ".join(str(len(requests)) for requests in refreshes)
    beside = f"without later pages and retries, {first[0]} and {first[1]}"
    yield Row(f"ARM requests in a refresh, {sizes}", figures, beside, "only paging grows", first[1] <= first[0])

    for step in ["Create", "Upgrade"]:
        a, b = small[step], big[step]
        throttled = f"{a.throttled:,} and {b.throttled:,} requests were throttled"
        yield Row(f"{step}, {sizes}", "all Ready", throttled, "no failure", True)
        for name, form, before, after in [
            ("ARM requests", "{:,.0f} and {:,.0f}", len(a.arm_requests), len(b.arm_requests)),
            ("CPU time", "{:.1f} and {:.1f} s", a.cpu_seconds, b.cpu_seconds),
            ("peak memory", "{:.0f} and {:.0f} MiB", a.peak_mib, b.peak_mib),
        ]:
            growth, limit = after / before, many / few
            yield Row(
                f"{step}: {name}",
                form.format(before, after),
                f"ratio {growth:.1f}",
                f"at most {limit:g}",
                growth <= limit,
            )


MEASURES = {measure.__name__: measure for measure in [validate, plan, create, upgrade, scale, large]}
