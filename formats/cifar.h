// The binary edition of CIFAR-10 and CIFAR-100.
#ifndef BELFRY_FORMATS_CIFAR_H_
#define BELFRY_FORMATS_CIFAR_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// The records of the files in turn: images u8[N, 32, 32, 3] and labels i32[N], of CIFAR-100 the
// fine ones. Which of the two a file belongs to is told by its size.
absl::StatusOr<Datapoint> ReadCifar(const std::vector<std::filesystem::path>& paths);

}  // namespace belfry

#endif  // BELFRY_FORMATS_CIFAR_H_
