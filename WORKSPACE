workspace(name = "belfry")

# Stands in for the rule sets that Bazel would otherwise download. See also .bazelrc.
local_repository(
    name = "rules_cc",
    path = "third_party/rules_stub",
)

load("//third_party:conda.bzl", "conda_libraries")
load("//third_party:cuda.bzl", "cuda_headers")

conda_libraries(name = "conda")

cuda_headers(name = "cuda")
