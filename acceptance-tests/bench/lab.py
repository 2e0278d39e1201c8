"""A running sandbox, and configurations in it whose commands are measured."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TERRAFORM = ROOT / ".tools/bin/terraform"
GNU_TIME = "/usr/bin/time"

CONFIGURATIONS = {
    "quickstart": ROOT / "examples/quickstart",
    "pools": HERE / "pools",
    "azurerm": HERE / "azurerm",
    "random": HERE / "random",
}

# Tells the sandbox's environment, and keeps the sandbox up until its input ends.
KEEPER = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


class Failure(Exception):
    """A command failed, or did not build what it should have. No figure of that run counts."""


@dataclass(frozen=True)
class Cost:
    """What one command of Terraform's took."""

    seconds: float
    # Summed over the plugin's launches.
    cpu_seconds: float
    # The largest of the plugin's launches.
    peak_mib: float
    arm_requests: list[dict[str, Any]]

    @property
    def commands(self) -> int:
        return sum(request["method"] == "PUT" and "/runCommands/" in request["url"] for request in self.arm_requests)

    @property
    def throttled(self) -> int:
        return sum(request["status"] == 429 for request in self.arm_requests)


class Sandbox:
    def __init__(self, binaries: Path, folder: Path, environment: dict[str, str]) -> None:
        self.binaries, self.folder, self.environment = binaries, folder, environment

    def run(self, *command: str | Path, folder: Path | None = None) -> str:
        done = subprocess.run(command, cwd=folder, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            words = shlex.join(map(str, command))
            raise Failure(f"`{words}` exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
        return done.stdout

    def report(self) -> Any:
        return json.loads(self.run(self.binaries / "rke2-sandbox", "report", "--json"))

    def large_subnet(self) -> str:
        """Makes one for 32,000 VMs beside the usual one, and returns its id."""
        subnet = self.environment["TF_VAR_subnet_id"].rsplit("/", 1)[0] + "/large"
        body = json.dumps({"properties": {"addressPrefix": "10.0.128.0/17"}})
        self.run(self.binaries / "rke2-sandbox", "arm", "PUT", f"{subnet}?api-version=2024-05-01", body)
        return subnet

    def demand_ready(self, count: int, version: str) -> None:
        report = self.report()
        ready = sum(vm["ready"] and vm["rke2_version"] == version for vm in report["vms"])
        if (ready, len(report["vms"]), report["clusters_founded"], report["violations"]) != (count, count, 1, []):
            found = f"{ready} of {len(report['vms'])} are, with the violations {report['violations']}"
            raise Failure(f"{count} nodes of one cluster should be Ready on {version}. {found}")


@contextmanager
def sandbox(binaries: Path, speed: float | None = None) -> Iterator[Sandbox]:
    """A new world, which is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        folder = Path(scratch)
        options = [f"--state={folder / 'world'}", f"--mirror={ROOT / '.tools/mirror'}"]
        options += [f"--speed={speed}"] if speed else []
        command = [str(binaries / "rke2-sandbox"), "run", *options, "--", sys.executable, "-c", KEEPER]
        plain = {"PATH": os.environ["PATH"], "HOME": scratch, "CHECKPOINT_DISABLE": "1", "TF_IN_AUTOMATION": "1"}
        with subprocess.Popen(command, env=plain, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            line = process.stdout.readline() if process.stdout else b""
            if not line:
                raise Failure("The sandbox did not start.")
            yield Sandbox(binaries, folder, json.loads(line))
        if process.returncode != 0:
            raise Failure(f"The sandbox exited with {process.returncode}.")


class Workspace:
    """A configuration after `terraform init`."""

    def __init__(self, world: Sandbox, configuration: str, **variables: object) -> None:
        self.world, self.folder = world, Path(tempfile.mkdtemp(dir=world.folder))
        for file in CONFIGURATIONS[configuration].glob("*.tf"):
            shutil.copy(file, self.folder)
        self.set(**variables)
        self.terraform("init")

    def set(self, **variables: object) -> None:
        for name, value in variables.items():
            (self.folder / f"{name}.auto.tfvars.json").write_text(json.dumps({name: value}))

    def terraform(self, *arguments: str) -> float:
        """Returns the seconds that it took."""
        began = time.perf_counter()
        self.world.run(TERRAFORM, *arguments, "-no-color", folder=self.folder)
        return time.perf_counter() - began

    def cost(self, *arguments: str) -> Cost:
        """Runs the command with the plugin under GNU time, by way of a development override.

        Terraform does not hash such a plugin, which flatters a large one. So short commands are timed by `terraform`.
        """
        (plugin,) = self.folder.glob(".terraform/providers/*/*/*/*/*/terraform-provider-*")
        address = "/".join(plugin.parts[-6:-3])
        meter = Path(tempfile.mkdtemp(dir=self.world.folder))
        readings, wrapper, settings = meter / "readings", meter / plugin.name, meter / "terraformrc"
        timed = [GNU_TIME, "--quiet", "--append", f"--output={readings}", "--format=%U %S %M", str(plugin)]
        wrapper.write_text(f"#!/bin/sh\nexec {shlex.join(timed)}\n")
        wrapper.chmod(0o755)
        settings.write_text(f'provider_installation {{\n  dev_overrides {{\n    "{address}" = "{meter}"\n  }}\n}}\n')

        earlier = len(self.world.report()["requests"])
        began = time.perf_counter()
        self.world.run("env", f"TF_CLI_CONFIG_FILE={settings}", TERRAFORM, *arguments, "-no-color", folder=self.folder)
        seconds = time.perf_counter() - began
        requests = self.world.report()["requests"][earlier:]
        launches = [[float(word) for word in line.split()] for line in readings.read_text().splitlines()]
        return Cost(
            seconds,
            cpu_seconds=sum(user + system for user, system, _ in launches),
            peak_mib=max(kib for _, _, kib in launches) / 1024,
            arm_requests=[r for r in requests if r["caller"] == "client" and "//management." in r["url"]],
        )
