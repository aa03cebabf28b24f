"""Has the C++ files of a folder compiled as one.

Most of a file's time goes to headers and templates that its neighbours use too, so this nearly
halves a build. The price is that their private names must differ.
"""

JoinedInfo = provider("What a joined file is made of.", fields = ["sources"])

def _joined_file(ctx):
    joined = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [joined],
        command = """out=$1; shift; for file; do echo "#line 1 \\"$file\\""; cat "$file"; done >"$out" """,
        arguments = [file.path for file in [joined] + ctx.files.srcs],
        progress_message = "Joining " + joined.short_path,
    )
    return [DefaultInfo(files = depset([joined])), JoinedInfo(sources = ctx.files.srcs)]

_joined = rule(implementation = _joined_file, attrs = {"srcs": attr.label_list(allow_files = [".cc"])})

def joined_sources(name, srcs):
    """Declares a joined file for each folder that has several of a library's sources.

    Args:
      name: The library's.
      srcs: Its files.

    Returns:
      What the library compiles in their place.
    """
    result = [src for src in srcs if not src.endswith(".cc")]
    folders = {}
    for src in srcs:
        if src.endswith(".cc"):
            folders.setdefault(src.rpartition("/")[0], []).append(src)
    for folder, files in folders.items():
        if len(files) == 1:
            result.append(files[0])
            continue
        target = "_".join([part for part in [name] + folder.split("/") + ["joined"] if part])
        _joined(name = target, srcs = files)
        result.append(":" + target)
    return result
