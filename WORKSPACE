workspace(name = "belfry")

# Stands in for the rule sets that Bazel would otherwise download. See also .bazelrc.
local_repository(
    name = "rules_cc",
    path = "third_party/rules_stub",
)

load("//third_party:toolchain.bzl", "fuzz_toolchain")
load("//third_party:workspace.bzl", "belfry_dependencies")

belfry_dependencies()

fuzz_toolchain(name = "fuzz_toolchain")
