"""Offers a library to other workspaces, compiled our way whatever their options say."""

# The compiler of environment.yml and the options of .bazelrc, which other workspaces do not read.
_OPTIONS = {
    "//command_line_option:compilation_mode": "opt",
    "//command_line_option:copt": ["-ffp-contract=off"],
    "//command_line_option:cxxopt": ["-std=c++20"],
    "//command_line_option:extra_toolchains": ["@belfry_toolchain//:toolchain"],
    "//command_line_option:features": [],
    "//command_line_option:force_pic": True,
    "//command_line_option:per_file_copt": [],
}

def _our_options(_settings, _attr):
    return _OPTIONS

def _with_our_options(ctx):
    return [ctx.attr.library[0][CcInfo]]

_library_with_our_options = rule(
    implementation = _with_our_options,
    attrs = {
        "library": attr.label(
            cfg = transition(implementation = _our_options, inputs = [], outputs = _OPTIONS.keys()),
            providers = [CcInfo],
        ),
    },
    provides = [CcInfo],
)

def exported_library(name, library):
    """In Belfry's own workspace a plain alias, so that nothing is compiled twice."""
    if native.repo_name():
        _library_with_our_options(name = name, library = library, visibility = ["//visibility:public"])
    else:
        native.alias(name = name, actual = library, visibility = ["//visibility:public"])
