"""Turns the output of `bazel aquery --output=jsonproto`, on stdin, into a compilation database, on stdout.

Usage: compile_commands.py EXECUTION_ROOT CHECKOUT
"""

import json
import sys
from pathlib import Path


def entry(arguments: list[str], execution_root: Path, checkout: Path) -> dict[str, object]:
    """Names the source in the checkout, where an editor has it open."""
    at = arguments.index("-c") + 1
    if (checkout / arguments[at]).exists():
        arguments[at] = str(checkout / arguments[at])
    file = arguments[at]
    # GCC's precompiled header and this flag mean nothing to clangd.
    if "-include" in arguments:
        prelude = arguments.index("-include")
        del arguments[prelude : prelude + 2]
    arguments = [word for word in arguments if word != "-fno-canonical-system-headers"]
    return {"directory": str(execution_root), "file": file, "arguments": arguments}


def main(execution_root: Path, checkout: Path) -> None:
    actions = json.load(sys.stdin)["actions"]
    json.dump([entry(action["arguments"], execution_root, checkout) for action in actions], sys.stdout, indent=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
