"""Joins headers into <name>.h, and compiles that for GCC's -include."""

def _precompiled_header(ctx):
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    compiled = ctx.actions.declare_file(header.basename + ".gch")
    toolchain = ctx.attr._toolchain[cc_common.CcToolchainInfo]
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    libraries = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            cc_toolchain = toolchain,
            feature_configuration = features,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
            system_include_directories = libraries.system_includes,
            use_pic = True,
        ),
    )
    ctx.actions.run_shell(
        inputs = depset(ctx.files.srcs, transitive = [libraries.headers]),
        outputs = [header, compiled],
        command = 'cat {} >{} && "$@"'.format(" ".join([src.path for src in ctx.files.srcs]), header.path),
        arguments = [toolchain.compiler_executable] + flags + ["-xc++-header", header.path, "-o", compiled.path],
        use_default_shell_env = True,
        progress_message = "Precompiling " + header.short_path,
    )
    return [CcInfo(compilation_context = cc_common.create_compilation_context(
        headers = depset([header, compiled], transitive = [libraries.headers]),
        system_includes = libraries.system_includes,
    ))]

precompiled_header = rule(
    implementation = _precompiled_header,
    attrs = {
        "copts": attr.string_list(doc = "GCC ignores the result in files that are optimized otherwise."),
        "deps": attr.label_list(providers = [CcInfo]),
        "srcs": attr.label_list(allow_files = [".h"]),
        "_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
)
