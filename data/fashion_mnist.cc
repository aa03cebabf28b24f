#include "belfry/data/fashion_mnist.h"

#include "belfry/data/fetch.h"

namespace belfry {

absl::StatusOr<std::filesystem::path> FashionMnistFolder() {
  const internal::PublicDataset dataset = {
      .title = "Fashion-MNIST",
      .files = {{"train-images-idx3-ubyte", 47040016, 0xb4f29f28},
                {"train-labels-idx1-ubyte", 60008, 0x741a4657},
                {"t10k-images-idx3-ubyte", 7840016, 0x678fe0b1},
                {"t10k-labels-idx1-ubyte", 10008, 0x80142c1f}},
      .debian_package = "dataset-fashion-mnist",
      .debian_folder = "/usr/share/datasets/fashion-mnist",
      .publisher_url = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/"};
  return internal::FetchIntoCache(dataset, "fashion-mnist");
}

}  // namespace belfry
