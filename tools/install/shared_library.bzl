"""Links every object behind a library into lib<name>.so, whether or not anything calls it."""

def _shared_library(ctx):
    toolchain = ctx.attr._toolchain[cc_common.CcToolchainInfo]
    inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    objects = [file for input in inputs for library in input.libraries for file in library.pic_objects]
    flags = [flag for input in inputs for flag in input.user_link_flags]
    linked = cc_common.link(
        name = ctx.label.name,
        actions = ctx.actions,
        cc_toolchain = toolchain,
        feature_configuration = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain),
        compilation_outputs = cc_common.create_compilation_outputs(pic_objects = depset(objects)),
        output_type = "dynamic_library",
        user_link_flags = flags + [
            "-Wl,-soname,lib%s.so" % ctx.label.name,
            "-Wl,-z,defs",
            # Or else a program's copies of inline functions, perhaps unoptimized, would replace ours.
            "-Wl,-Bsymbolic-functions",
        ],
    ).library_to_link
    return [DefaultInfo(files = depset([linked.resolved_symlink_dynamic_library or linked.dynamic_library]))]

shared_library = rule(
    implementation = _shared_library,
    attrs = {
        "library": attr.label(providers = [CcInfo]),
        "_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
)
