"""Runs clang-tidy on each source file as an action of its own, so that Bazel caches it."""

load("//tools:joined_sources.bzl", "JoinedInfo")

def _flags(ctx, compilation):
    args = ctx.actions.args()
    prelude = "tests" if "tools/for_tests.h" in getattr(ctx.rule.attr, "copts", []) else "sources"
    args.add("--config=%s/flags.cfg" % ctx.attr.preludes)
    args.add("-include-pch", "%s/%s.pch" % (ctx.attr.preludes, prelude))
    args.add_all(compilation.defines, format_each = "-D%s")
    for define in getattr(ctx.rule.attr, "local_defines", []):
        args.add("-D" + define.replace("'", ""))
    args.add_all(compilation.includes, format_each = "-I%s")
    args.add_all(compilation.quote_includes, before_each = "-iquote")
    args.add_all(compilation.system_includes, before_each = "-isystem")
    return args

def _clang_tidy(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    private = getattr(ctx.rule.attr, "implementation_deps", [])
    compilation = cc_common.merge_compilation_contexts(compilation_contexts = [
        each[CcInfo].compilation_context
        for each in [target] + [dep for dep in private if dep.label.package != "tools"]
    ])
    flags = _flags(ctx, compilation)
    sources = [
        file
        for src in getattr(ctx.rule.attr, "srcs", [])
        for file in (src[JoinedInfo].sources if JoinedInfo in src else src.files.to_list())
    ]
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
        "preludes": attr.string(doc = "The folder that lint.sh fills with flags and precompiled headers."),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
