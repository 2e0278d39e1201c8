"""Which crates go into a binary, as a bill of materials and as a file of their licences."""

from __future__ import annotations

import json
import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True, order=True)
class Crate:
    name: str
    version: str
    licence: str
    folder: Path
    is_ours: bool

    @property
    def url(self) -> str:
        """Its package URL. Ours are on no registry, where another crate may have the same name."""
        return f"pkg:{'generic' if self.is_ours else 'cargo'}/{self.name}@{self.version.replace('+', '%2B')}"

    def component(self, kind: str) -> dict[str, Any]:
        return {
            "type": kind,
            "bom-ref": self.url,
            "name": self.name,
            "version": self.version,
            "purl": self.url,
            "licenses": [{"expression": self.licence}],
        }


def cargo(*arguments: str) -> str:
    command = [os.environ.get("CARGO", "cargo"), *arguments, "--locked"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


@cache
def crates_for(target: str) -> dict[tuple[str, str], Crate]:
    packages = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))["packages"]
    return {
        (package["name"], package["version"]): Crate(
            package["name"],
            package["version"],
            # Old crates write "MIT/Apache-2.0", which is no SPDX expression.
            re.sub(r"\s*/\s*", " OR ", package["license"] or ""),
            Path(package["manifest_path"]).parent,
            package["source"] is None,
        )
        for package in packages
    }


class Inventory:
    """What is linked into one package's binary for one target. Macros, build scripts and tests are left out."""

    def __init__(self, package: str, target: str) -> None:
        tree = cargo(
            "tree", f"--package={package}", f"--target={target}", "--edges=normal,no-proc-macro", "--prefix=depth"
        )
        self.needs: dict[Crate, set[Crate]] = {}
        ancestors: list[Crate] = []
        for depth, name, version in re.findall(r"^(\d+)(\S+) v(\S+)", tree, re.MULTILINE):
            crate = crates_for(target)[name, version]
            ancestors[int(depth) :] = [crate]
            self.needs.setdefault(crate, set())
            if len(ancestors) > 1:
                self.needs[ancestors[-2]].add(crate)
        self.root = ancestors[0]

    def bill_of_materials(self) -> str:
        """In CycloneDX. It has no time and no serial number, so the same sources give the same bytes."""
        bill = {
            "bomFormat": "CycloneDX",
            "specVersion": "1.5",
            "version": 1,
            "metadata": {"component": self.root.component("application")},
            "components": [crate.component("library") for crate in sorted(self.needs) if crate != self.root],
            "dependencies": [
                {"ref": crate.url, "dependsOn": sorted(need.url for need in self.needs[crate])}
                for crate in sorted(self.needs)
            ],
        }
        return json.dumps(bill, indent=2) + "\n"


def notices(*inventories: Inventory) -> str:
    """Every other author's crate with its licence, then each licence file that those crates carry, once."""
    crates = sorted({crate for inventory in inventories for crate in inventory.needs if not crate.is_ours})
    holders: dict[str, list[str]] = {}
    for crate in crates:
        # A crate that wraps a C library keeps that library's licence one folder down.
        for file in sorted([*crate.folder.glob("*"), *crate.folder.glob("*/LICENSE")]):
            if file.is_file() and file.name.upper().startswith(("LICENSE", "LICENCE", "COPYING", "NOTICE")):
                text = file.read_text(encoding="utf-8", errors="replace").strip()
                holders.setdefault(text, []).append(f"{crate.name} {crate.version}")
    listing = "".join(f"{crate.name} {crate.version}: {crate.licence}\n" for crate in crates)
    texts = "".join(f"\n{'=' * 80}\n{', '.join(names)}\n\n{text}\n" for text, names in holders.items())
    return f"This program contains these crates.\n\n{listing}{texts}"
