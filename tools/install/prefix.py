"""Copies an assembled tree into a prefix, which may hold an older install and other people's files."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

# Lists the files that are ours to replace or delete.
MANIFEST = Path("share/belfry/installed-files.txt")


class Taken(Exception):
    """Something that we did not install is in the way."""


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Gives a path to write, which then replaces `file` whole. A running program keeps the old file."""
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def files_under(tree: Path) -> set[Path]:
    return {path.relative_to(tree) for path in tree.rglob("*") if path.is_file()}


def read_manifest(prefix: Path) -> set[Path]:
    if not (prefix / MANIFEST).is_file():
        return set()
    files = {Path(line) for line in (prefix / MANIFEST).read_text().splitlines() if line}
    return {file for file in files if not file.is_absolute() and ".." not in file.parts}


def write_manifest(prefix: Path, files: set[Path]) -> None:
    (prefix / MANIFEST).parent.mkdir(parents=True, exist_ok=True)
    with replacing(prefix / MANIFEST) as partial:
        partial.write_text("".join(f"{file}\n" for file in sorted(files | {MANIFEST})))


def obstacles(prefix: Path, old: set[Path], new: set[Path]) -> list[Path]:
    folders = {prefix / folder for file in new for folder in file.parents}
    in_the_way = [folder for folder in folders if not folder.is_dir()] + [prefix / file for file in new - old]
    return sorted(filter(os.path.lexists, in_the_way))


def remove(prefix: Path, file: Path) -> None:
    """Also removes the folders that this empties."""
    (prefix / file).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in file.parents[:-1]:
            (prefix / folder).rmdir()


def install(tree: Path, prefix: Path) -> None:
    """Changes nothing if it raises Taken. After any other failure, a second call completes the install."""
    old, new = read_manifest(prefix), read_manifest(tree)
    if taken := obstacles(prefix, old, new):
        raise Taken(f"{taken[0]} is in the way, and no part of a Belfry install. Move it, or name another prefix.")
    write_manifest(prefix, old | new)
    for file in sorted(new - {MANIFEST}):
        (prefix / file).parent.mkdir(parents=True, exist_ok=True)
        with replacing(prefix / file) as partial:
            shutil.copy(tree / file, partial)
    for file in old - new:
        remove(prefix, file)
    write_manifest(prefix, new)
