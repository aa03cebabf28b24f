"""Prints what a parser of HTML finds in a report: its tags, its pictures' sizes, and its text."""

import base64
import html.parser
import pathlib
import struct
import sys


class Reader(html.parser.HTMLParser):
    def handle_starttag(self, tag, attrs):
        found = dict(attrs)
        print(
            "tag", tag, found.get("class", ""), "points", found.get("d", "").count("L") + found.get("d", "").count("M")
        )
        if "src" in found:
            png = base64.b64decode(found["src"].removeprefix("data:image/png;base64,"), validate=True)
            print("picture", *struct.unpack(">II", png[16:24]))

    def handle_data(self, data):
        if data.strip():
            print("text", data.strip())


Reader().feed(pathlib.Path(sys.argv[1]).read_text(encoding="utf-8"))
