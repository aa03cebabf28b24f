"""Fills the folder <name> with the headers of ours that the compiler reads for `roots`."""

# Bazel offers the header "belfry/a/b.h" as .../_virtual_includes/<target>/belfry/a/b.h.
_COPY = """
set -euo pipefail
folder=$1
shift
"$@" | grep -o '[^ ]*/_virtual_includes/[^ ]*' | sort -u | while read -r header; do
  install -D -m 644 "$header" "$folder/${header#*/_virtual_includes/*/}"
done
"""

def _public_headers(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    compilation = ctx.attr.library[CcInfo].compilation_context
    arguments = ctx.actions.args()
    arguments.add_all([folder.path, ctx.attr._toolchain[cc_common.CcToolchainInfo].compiler_executable])
    arguments.add_all(ctx.fragments.cpp.cxxopts + ["-MM", "-xc++", "/dev/null"])
    arguments.add_all(compilation.includes, format_each = "-I%s")
    arguments.add_all(compilation.system_includes, before_each = "-isystem")
    arguments.add_all(ctx.attr.roots, before_each = "-include")
    ctx.actions.run_shell(
        inputs = compilation.headers,
        outputs = [folder],
        command = _COPY,
        arguments = [arguments],
        use_default_shell_env = True,
        progress_message = "Collecting the public headers",
    )
    return [DefaultInfo(files = depset([folder]))]

public_headers = rule(
    implementation = _public_headers,
    attrs = {
        "library": attr.label(providers = [CcInfo]),
        "roots": attr.string_list(doc = "As a program includes them."),
        "_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
)
