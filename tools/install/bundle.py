"""Brings along the shared libraries that our binaries take from the conda environment."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

# The machine's own must serve, so the program opens them at run time.
NEVER_BUNDLED = re.compile(r"lib(mpi|open-pal|pmix|cuda|cublas|cudnn|nccl|nvrtc|nvidia)")

# Ours, but so large that the program opens them only once it needs them.
OPENED_AT_RUN_TIME = re.compile(r"lib(archive|arrow|crypto|curl|icui18n)\.so\.\d+")

NOTICE = """# Third-party libraries

`lib/belfry` holds these builds from conda-forge, stripped and with their run paths changed, and
`include/belfry-abseil` holds Abseil's headers. The folders beside this page have the packages' licence files.

| Package | Version | Build | Licence | Files |
|---|---|---|---|---|
"""


def needed_libraries(binaries: list[Path], environment: Path) -> set[Path]:
    """Those of the environment, direct or not, by the names that the loader looks for."""
    report = subprocess.check_output(["ldd", *binaries], env={"PATH": os.defpath}, text=True)
    if missing := re.search(r"(\S+) => not found", report):
        sys.exit(f"The build needs {missing[1]}, which is missing.")
    loaded = [Path(path) for path in re.findall(r" => (.*) \(0x", report)]
    for path in loaded:
        if NEVER_BUNDLED.match(path.name):
            sys.exit(f"The build links {path.name}, which must be opened at run time instead.")
    folder = environment / "lib"
    return {folder / path.name for path in loaded if path.parent.samefile(folder)}


def opened_libraries(environment: Path) -> list[Path]:
    return [path for path in (environment / "lib").iterdir() if OPENED_AT_RUN_TIME.fullmatch(path.name)]


def make_relocatable(binary: Path, libraries: Path, environment: Path) -> None:
    binary.chmod(0o755)
    subprocess.check_call([environment / "bin/x86_64-conda-linux-gnu-strip", "--strip-debug", binary])
    # RPATH beats LD_LIBRARY_PATH, where an older libstdc++ often is. RUNPATH would not.
    run_path = f"$ORIGIN/{os.path.relpath(libraries, binary.parent)}"
    subprocess.check_call(["patchelf", "--force-rpath", "--set-rpath", run_path, binary])


def licence_files(package: dict[str, Any], environment: Path) -> list[Path]:
    installed = [environment / file for file in package["files"] if file.startswith("share/licenses/")]
    downloaded = Path(package["extracted_package_dir"], "info/licenses").rglob("*")
    return [path for path in [*installed, *downloaded] if path.is_file()]


def write_notices(libraries: set[Path], environment: Path, folder: Path) -> None:
    """Lists the packages that `libraries` come from, and copies their licences."""
    rows = []
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        names = sorted(path.name for path in libraries if f"lib/{path.name}" in package["files"])
        if not names:
            continue
        cells = [package[key] for key in ("name", "version", "build", "license")] + [", ".join(names)]
        rows.append(f"| {' | '.join(cells)} |\n")
        licences = licence_files(package, environment)
        if not licences:
            print(f"Warning: conda's package cache has no licence file of {package['name']}.", file=sys.stderr)
        for licence in licences:
            (folder / package["name"]).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(licence, folder / package["name"] / licence.name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(NOTICE + "".join(rows))
