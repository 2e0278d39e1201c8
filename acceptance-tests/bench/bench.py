#!/usr/bin/env python3
"""Measures the provider beside its peers, and prints a table. docs/development/performance.md gives the method."""

from __future__ import annotations

import argparse
import os
import platform
import re
import sys
from pathlib import Path

import chain
from lab import GNU_TIME, Failure
from rows import MEASURES, Options, Row

VERDICTS = {True: "met", False: "**missed**", None: ""}


def machine() -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("measures", nargs="*", default=list(MEASURES), help="which to take")
    parser.add_argument("--binaries", type=Path, required=True, help="the folder of the provider and the sandbox")
    parser.add_argument("--runs", type=int, default=7, help="how often to time a short command")
    parser.add_argument("--create-speed", type=float, default=1, help="the sandbox's speed for `create`")
    parser.add_argument("--upgrade-speed", type=float, default=1, help="the sandbox's speed for timing `upgrade`")
    parser.add_argument("--scale-speed", type=float, default=20, help="the sandbox's speed for `scale` and `large`")
    parser.add_argument("--agents", type=int, nargs=2, default=[100, 1000], help="the two sizes for `scale`")
    given = parser.parse_args()
    if unknown := set(given.measures) - set(MEASURES):
        parser.error(f"{', '.join(unknown)} is none of {', '.join(MEASURES)}")
    if sys.platform != "linux" or not Path(GNU_TIME).exists():
        parser.error(f"this needs Linux, and GNU time at {GNU_TIME}")
    speeds = (given.create_speed, given.upgrade_speed, given.scale_speed)
    options = Options(given.binaries.resolve(), given.runs, *speeds, tuple(given.agents))

    show("Measure", "This provider", "Beside it", "Target", "")
    print("|---|---|---|---|---|")
    rows: list[Row] = []
    loads = []
    for name in given.measures:
        loads.append(f"{os.getloadavg()[0]:.1f} before `{name}`")
        try:
            measured = list(MEASURES[name](options))
        except Failure as failure:
            print(failure, file=sys.stderr)
            measured = [Row(f"`{name}`", "failed", target="no failure", met=False)]
        for row in measured:
            show(row.measure, row.ours, row.beside, row.target, VERDICTS[row.met])
        rows += measured
    for name, links in [("create", chain.create), ("upgrade", lambda: chain.upgrade(3, 3))]:
        if name in given.measures:
            print(f"\n{chain.table(links())}")
    print(f"\nOn {machine()}. The load was {', '.join(loads)}.")
    return int(any(row.met is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
