"""Runs clang-tidy on each source file as an action of its own, so that Bazel caches it."""

def _flags(ctx, compilation, toolchain):
    args = ctx.actions.args()
    args.add_all(["-std=c++20", "-DNDEBUG", "-nostdinc++", "-w"])
    args.add_all(compilation.defines, format_each = "-D%s")
    args.add_all(compilation.local_defines, format_each = "-D%s")
    args.add_all(compilation.includes, format_each = "-I%s")
    args.add_all(compilation.quote_includes, before_each = "-iquote")
    args.add_all(compilation.system_includes, before_each = "-isystem")

    # The pinned compiler's standard libraries, with clang's own intrinsics in place of GCC's.
    for folder in toolchain.built_in_include_directories:
        if "/include/c++" in folder:
            args.add("-isystem", folder)
        elif folder.endswith("/sysroot/usr/include"):
            args.add("--sysroot=" + folder.removesuffix("/usr/include"))
    return args

def _clang_tidy(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    compilation = target[CcInfo].compilation_context
    flags = _flags(ctx, compilation, ctx.attr._toolchain[cc_common.CcToolchainInfo])
    sources = getattr(ctx.rule.files, "srcs", [])
    stamps = []
    for source in sources:
        if not source.is_source or source.extension != "cc":
            continue
        stamp = ctx.actions.declare_file("%s.tidy/%s.ok" % (target.label.name, source.short_path))
        ctx.actions.run_shell(
            inputs = depset(sources + [ctx.file._config], transitive = [compilation.headers]),
            outputs = [stamp],
            command = 'stamp=$1; shift; out=$("$@" 2>&1) && touch "$stamp" || { echo "$out"; exit 1; }',
            arguments = [stamp.path, ctx.attr.clang_tidy, "--quiet", source.path, "--", flags],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy,
    attrs = {
        "clang_tidy": attr.string(doc = "The program's path."),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
)
