"""What an install holds, and where. docs/install.md has the same as a table."""

import re
import shutil
from pathlib import Path

import bundle

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILT = ROOT / ".build/bin"

# They keep their paths under share/belfry, so that the pages' links to each other work.
SHARED_FILES = [
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "README.md",
    "docs/**/*.md",
    "examples/**/*.jpg",
    "examples/**/*.md",
    "examples/**/*.png",
    "examples/**/*.yaml",
    "proto/*.proto",
    "starter/*",
]


def version() -> str:
    (found,) = re.findall(r'kVersion\[\] = "(\d+\.\d+\.\d+)";', (ROOT / "api/version.h").read_text())
    return found


def copy(source: Path, target: Path) -> None:
    """Leaves the permissions behind: Bazel's outputs are read-only."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def copy_matches(source: Path, pattern: str, target: Path) -> None:
    for file in filter(Path.is_file, source.glob(pattern)):
        copy(file, target / file.relative_to(source))


def write_cmake_package(folder: Path, linked: list[str]) -> None:
    folder.mkdir(parents=True)
    for template in HERE.glob("*.cmake.in"):
        text = template.read_text().replace("@VERSION@", version()).replace("@LINKED@", "\n    ".join(linked))
        (folder / template.stem).write_text(text)


def assemble(tree: Path, environment: Path) -> None:
    """Fills the new folder `tree` from the build and from its conda environment."""
    program, library = BUILT / "examples/belfry", BUILT / "tools/install/libbelfry.so"
    # The headers' inline code calls Abseil. All of it comes along, since all of its headers do.
    abseil = [path for path in environment.glob("lib/libabsl_*.so.*") if not path.is_symlink()]
    unlinked = [*abseil, *bundle.opened_libraries(environment)]
    needed = bundle.needed_libraries([program, library, *unlinked], environment) | set(unlinked)

    private = tree / "lib/belfry"
    binaries = {program: tree / "bin/belfry", library: tree / "lib/libbelfry.so"}
    for source, target in (binaries | {path: private / path.name for path in needed}).items():
        copy(source, target)
        bundle.make_relocatable(target, private, environment)
    bundle.write_notices(needed, environment, tree / "share/belfry/third-party")

    copy_matches(BUILT / "tools/install/include", "**/*", tree / "include")
    copy_matches(environment / "include", "absl/**/*", tree / "include/belfry-abseil")
    for pattern in SHARED_FILES:
        copy_matches(ROOT, pattern, tree / "share/belfry")
    write_cmake_package(tree / "lib/cmake/Belfry", [*sorted(path.name for path in abseil), "libstdc++.so.6"])
