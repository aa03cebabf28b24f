// Fashion-MNIST (Zalando Research, MIT licence), fetched on first use.
#ifndef BELFRY_DATA_FASHION_MNIST_H_
#define BELFRY_DATA_FASHION_MNIST_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace belfry {

// A folder with its four IDX files, verified. They come from the user's cache folder, else from
// Debian's package, installed or downloaded, else from the publisher; the log says when they are
// fetched. Safe for several processes at once. If all fails, the error says what to put where.
absl::StatusOr<std::filesystem::path> FashionMnistFolder();

}  // namespace belfry

#endif  // BELFRY_DATA_FASHION_MNIST_H_
