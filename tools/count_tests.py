"""Usage: count_tests.py BUILD_EVENTS BAZEL_STATUS. Prints `N passed, N failed` over all test cases."""

import collections
import json
import pathlib
import sys
import urllib.parse
from typing import Any
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "skipped" if case.find("skipped") is not None else "passed"


def count_program(result: dict[str, Any]) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for output in result.get("testActionOutput", []):
        path = pathlib.Path(urllib.parse.unquote(urllib.parse.urlparse(output["uri"]).path))
        if output["name"] == "test.xml" and path.exists():
            counts.update(outcome(case) for case in ElementTree.parse(path).iter("testcase"))
    if result["status"] != "PASSED":  # A crash leaves no failed case behind.
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main(events: pathlib.Path, status: int) -> int:
    counts: collections.Counter[str] = collections.Counter()
    for event in map(json.loads, events.read_text().splitlines()):
        if "testResult" in event:
            counts += count_program(event["testResult"])
    if status:  # Nor does a failed build.
        counts["failed"] = max(counts["failed"], 1)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1]), int(sys.argv[2])))
