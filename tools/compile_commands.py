"""Turns the output of `bazel aquery --output=jsonproto`, on stdin, into a compilation database, on stdout.

Usage: compile_commands.py EXECUTION_ROOT CHECKOUT
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def sources_of(compiled: Path) -> list[str]:
    """The files that tools/joined_sources.bzl made it of, if any."""
    return re.findall(r'^#line 1 "(.+)"$', compiled.read_text(), re.MULTILINE) if compiled.exists() else []


def entries(arguments: list[str], execution_root: Path, checkout: Path) -> Iterator[dict[str, object]]:
    """Names each source in the checkout, where an editor has it open."""
    # GCC's precompiled header and this flag mean nothing to clangd.
    if "-include" in arguments:
        prelude = arguments.index("-include")
        del arguments[prelude : prelude + 2]
    arguments = [word for word in arguments if word != "-fno-canonical-system-headers"]
    at = arguments.index("-c") + 1
    for source in sources_of(execution_root / arguments[at]) or [arguments[at]]:
        file = str(checkout / source) if (checkout / source).exists() else source
        yield {
            "directory": str(execution_root),
            "file": file,
            "arguments": [*arguments[:at], file, *arguments[at + 1 :]],
        }


def main(execution_root: Path, checkout: Path) -> None:
    actions = json.load(sys.stdin)["actions"]
    database = [entry for action in actions for entry in entries(action["arguments"], execution_root, checkout)]
    json.dump(database, sys.stdout, indent=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
