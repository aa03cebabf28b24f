"""Usage: check.py code|names INSTALL. Holds the docs, and the code in those of each release, to an install.

`code` compiles every C++ block in the current folder. `names` looks for each name in the installed headers.
"""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ABOUT_INTERNALS = {"architecture.md", "cpu-kernels.md", "gpu-kernels.md", "testing.md"}


def cpp_blocks(page):
    return [code for language, code in BLOCK.findall(page.read_text()) if language == "cpp"]


def as_function(code, name):
    """A fragment that defines no function becomes the body of one."""
    if re.search(r"^(?!class |struct )\w.*\) \{$", code, re.MULTILINE):
        return code
    if "BELFRY_" in code:
        return f"absl::Status {name}() {{\n{code}return absl::OkStatus();\n}}\n"
    return f"auto {name}() {{\n{code}}}\n"


def sources_of(pages):
    """A page whose code has its own includes is one file. The fragments of all others share one."""
    programs, fragments = set(), f'#include "{HERE}/context.h"\n'
    for number, page in enumerate(pages):
        blocks = cpp_blocks(page)
        if any("#include" in code for code in blocks):
            programs.add("".join(blocks))
            continue
        functions = [f'#line 1 "{page}"\n' + as_function(code, f"Block{i}") for i, code in enumerate(blocks)]
        fragments += f"namespace page_{page.stem.replace('-', '_')}::n{number} {{\n{''.join(functions)}}}\n"
    return [fragments, *sorted(programs)]


def check_code(install, pages):
    def build(number, code):
        source = Path(f"page{number}.cc")
        source.write_text(code)
        command = ["g++", "-std=c++20", f"-I{install}/include", "-isystem", f"{install}/include/belfry-abseil", source]
        libraries = [install / "lib/libbelfry.so", *install.glob("lib/belfry/libabsl_*")]
        linking = [*libraries, install / "lib/belfry/libstdc++.so.6", "-o", source.stem]
        return subprocess.call([*command, *(linking if "int main(" in code else ["-fsyntax-only"])])

    sources = sources_of([*pages, *sorted(HERE.glob("release-*/*.md"))])
    with ThreadPoolExecutor(2) as pool:
        return any(list(pool.map(build, range(len(sources)), sources)))


def check_names(install, pages):
    headers = "".join(path.read_text() for path in (install / "include/belfry").rglob("*.h"))
    known = set(re.findall(r"\w+", re.sub(r"//.*", "", headers) + (HERE / "foreign_names.txt").read_text()))
    absent = []
    for page in (page for page in pages if page.name not in ABOUT_INTERNALS):
        own = set(re.findall(r"\w+", "".join(cpp_blocks(page))))
        text = BLOCK.sub("", page.read_text())
        if page.name in {"from-tensorpack.md", "by-hand.md"}:  # Their first columns are of other frameworks.
            text = re.sub(r"^\|[^|]*", "", text, flags=re.MULTILINE)
        shown = " ".join(re.findall(r"`([^`]+)`", text))
        names = set(re.findall(r"(?<![\w./-])(?:k[A-Z]\w+|[A-Z][a-z]\w*)\b(?![./-]\w)", shown)) - known - own
        paths = {path for path in re.findall(r"belfry/[\w/]+\.h", shown) if not (install / "include" / path).exists()}
        absent += [f"{page.name}: {name} is not installed" for name in sorted(names | paths)]
    print(*absent, sep="\n")
    return bool(absent)


if __name__ == "__main__":
    prefix = Path(sys.argv[2])
    shared = prefix / "share/belfry"
    manual = [shared / "README.md", *sorted(shared.glob("docs/*.md")), *sorted(shared.glob("examples/**/*.md"))]
    sys.exit({"code": check_code, "names": check_names}[sys.argv[1]](prefix, manual))
