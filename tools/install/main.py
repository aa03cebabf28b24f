"""Usage: main.py install|archive DESTINATION ENVIRONMENT. install.sh calls it after the build."""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import layout
import prefix


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_archive(tree: Path, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with prefix.replacing(file) as partial, tarfile.open(partial, "w:gz", compresslevel=6) as archive:
        archive.add(tree, tree.name, filter=owned_by_root)


def main(command: str, destination: Path, environment: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, f"belfry-{layout.version()}")
        # Whoever may enter the prefix may use the install.
        os.umask(0o022)
        layout.assemble(tree, environment)
        prefix.write_manifest(tree, prefix.files_under(tree))
        if command == "install":
            prefix.install(tree, destination)
        else:
            write_archive(tree, destination)
    print(f"Wrote Belfry {layout.version()} to {destination}.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
    except prefix.Taken as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        sys.exit(f"Cannot {sys.argv[1]}: {error}")
