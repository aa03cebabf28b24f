"""The macros that every BUILD file of the project uses."""

load(":joined_sources.bzl", "joined_sources")

_CHECKS = [
    "-Wall",
    "-Wextra",
    "-Werror",
    "-Wno-missing-field-initializers",  # Fires on designated initializers.
    "-Wno-maybe-uninitialized",  # Fires inside Abseil's containers.
    "-Wno-subobject-linkage",  # Takes the parts of a joined file for headers.
]

# A warning must not stop the build of a workspace that depends on Belfry.
_WARNINGS = _CHECKS + (["-Wno-error"] if Label(":rules.bzl").repo_name else [])

UNOPTIMIZED = ["-O0", "-U_FORTIFY_SOURCE"]

# Folders, lowest first. Each may depend only on those before it.
_FOLDERS = [
    "proto",
    "base",
    "graph",
    "ops",
    "layers",
    "runtime",
    "backends",
    "formats",
    "data",
    "trainers",
    "networks",
    "onnx",
    "serving",
    "config",
    "metrics",
    "reports",
    "tasks",
    "jobs",
    "bench/workloads",
    "cli",
    "api",
    "examples",
    "bench",
    "tests",
]

def _visible_to_later_folders():
    package = native.package_name()
    folder = package if package in _FOLDERS else package.split("/")[0]
    return ["//%s:__subpackages__" % name for name in _FOLDERS[_FOLDERS.index(folder):]]

def _prelude(copts, testonly):
    """The options and the dependency for the precompiled header that suits `copts`, if any does."""
    if "-O0" in copts and not testonly:
        return [], []
    name = "for_tests" if "-O0" in copts else "for_light_sources" if "-O1" in copts else "for_sources"

    # GCC would silently parse the text instead, in three times the time.
    return ["-Winvalid-pch", "-include", "tools/%s.h" % name], ["//tools:" + name]

def belfry_library(name, srcs = [], copts = [], implementation_deps = [], joined = True, **kwargs):
    """A library whose headers are included as "belfry/<folder>/<file>". See joined_sources.bzl."""
    kwargs.setdefault("include_prefix", "belfry/" + native.package_name())
    include, prelude = _prelude(copts, kwargs.get("testonly"))
    native.cc_library(
        name = name,
        srcs = joined_sources(name, srcs) if joined and not kwargs.get("testonly") else srcs,
        copts = _WARNINGS + copts + include,
        implementation_deps = implementation_deps + prelude,
        linkstatic = True,
        visibility = _visible_to_later_folders(),
        **kwargs
    )

def belfry_binary(name, copts = [], deps = [], **kwargs):
    include, prelude = _prelude(copts, kwargs.get("testonly"))
    native.cc_binary(
        name = name,
        copts = _WARNINGS + copts + include,
        deps = deps + prelude,
        visibility = _visible_to_later_folders(),
        **kwargs
    )

def belfry_test(name, deps = [], srcs = None, size = "medium", uses_gpus = False, **kwargs):
    """A GoogleTest program made from `name`.cc. Unoptimized, which compiles three times as fast."""
    include, prelude = _prelude(UNOPTIMIZED, testonly = True)
    native.cc_test(
        name = name,
        size = size,
        env = {} if uses_gpus else {"CUDA_VISIBLE_DEVICES": ""},
        srcs = srcs or [name + ".cc"],
        copts = _WARNINGS + UNOPTIMIZED + include,
        deps = deps + prelude + ["//tests/support:status_matchers"],
        **kwargs
    )

def belfry_proto_library(name, src):
    """The C++ classes of one schema, included as "belfry/proto/<stem>.pb.h"."""
    stem = src.split(":")[-1].removesuffix(".proto")
    native.genrule(
        name = name + "_source",
        srcs = [src],
        outs = [stem + ".pb.h", stem + ".pb.cc"],
        cmd = "$(location @conda//:protoc) -I$$(dirname $<) --cpp_out=$(RULEDIR) $<",
        tools = ["@conda//:protoc"],
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        include_prefix = "belfry/proto",
        linkstatic = True,
        visibility = _visible_to_later_folders(),
        deps = ["@conda//:protobuf"],
    )

def cpp_of_page(name, page, out):
    """Joins the C++ blocks of a Markdown page into the file `out`, so that tests can compile them."""
    native.genrule(
        name = name,
        srcs = [page],
        outs = [out],
        cmd = "awk '/^```/ { code = ($$0 == \"```cpp\"); next } code' $< > $@",
    )
