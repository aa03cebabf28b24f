// Runs Python with the real NumPy, Pillow, safetensors and TensorBoard.
#ifndef BELFRY_TESTS_INTEROP_PYTHON_H_
#define BELFRY_TESTS_INTEROP_PYTHON_H_

#include <cstdlib>
#include <string>
#include <vector>

#include "belfry/data/subprocess.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry {

// What Python printed, to stdout and stderr; a failure's message holds it too. The arguments are
// {"-c", code, ...}, or a script among the test's `data` by its path from the project's root.
inline absl::StatusOr<std::string> RunPython(std::vector<std::string> arguments) {
  const char* python = std::getenv("BELFRY_TEST_PYTHON");
  if (python == nullptr) return Invalid("BELFRY_TEST_PYTHON is not set; use ./run test");
  arguments.insert(arguments.begin(), {python, "-I", "-B"});
  const Scratch scratch;
  const absl::Status status = internal::RunProgram(arguments, ".", scratch / "log");
  if (!status.ok()) return WithContext(status, scratch.Read("log"));
  return scratch.Read("log");
}

}  // namespace belfry

#endif  // BELFRY_TESTS_INTEROP_PYTHON_H_
