#include "belfry/formats/cifar.h"

#include <array>

#include "belfry/formats/byte_source.h"

namespace belfry {
namespace {

using internal::FileSource;

constexpr int kSide = 32;
constexpr int kPlane = kSide * kSide;
constexpr int kPixelBytes = 3 * kPlane;

struct Layout {
  int label_bytes;
  int classes;
  int64_t records;
};

absl::StatusOr<Layout> ReadLayout(const std::filesystem::path& path) {
  BELFRY_ASSIGN_OR_RETURN(FileSource source, FileSource::Open(path));
  const int64_t size = source.remaining();
  BELFRY_ASSIGN_OR_RETURN(const uint64_t first_byte, source.ReadLittleEndian(1));
  if (first_byte == 0x80) {
    return Invalid("it is of CIFAR's pickled Python edition; download the binary edition instead");
  }
  for (const auto& [label_bytes, classes] : {std::pair(1, 10), std::pair(2, 100)}) {
    const int record = label_bytes + kPixelBytes;
    if (size % record == 0) return Layout{label_bytes, classes, size / record};
  }
  return absl::DataLossError(absl::StrCat("it is cut short, or not a CIFAR file: ", size,
                                          " bytes are no whole number of records"));
}

absl::Status ReadRecords(const std::filesystem::path& path, const Layout& layout, Tensor images,
                         Tensor labels) {
  BELFRY_ASSIGN_OR_RETURN(FileSource source, FileSource::Open(path));
  uint8_t* out = images.values<uint8_t>().data();
  std::array<uint8_t, kPixelBytes> planes;
  for (int32_t& label : labels.values<int32_t>()) {
    BELFRY_ASSIGN_OR_RETURN(const uint64_t bytes, source.ReadLittleEndian(layout.label_bytes));
    label = static_cast<int32_t>(bytes >> 8 * (layout.label_bytes - 1));
    if (label >= layout.classes) {
      return Invalid("it is damaged, or not a CIFAR file: a record has the label ", label);
    }
    BELFRY_RETURN_IF_ERROR(source.Read(std::as_writable_bytes(std::span(planes))));
    for (int pixel = 0; pixel < kPlane; ++pixel) {
      for (int channel = 0; channel < 3; ++channel) *out++ = planes[channel * kPlane + pixel];
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Datapoint> ReadCifar(const std::vector<std::filesystem::path>& paths) {
  std::vector<Layout> layouts;
  int64_t total = 0;
  for (const std::filesystem::path& path : paths) {
    BELFRY_ASSIGN_OR_RETURN(layouts.emplace_back(), internal::InFile(path, ReadLayout(path)));
    total += layouts.back().records;
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor images, Tensor::Allocate({kU8, {total, kSide, kSide, 3}}));
  BELFRY_ASSIGN_OR_RETURN(Tensor labels, Tensor::Allocate({kI32, {total}}));
  int64_t first = 0;
  for (size_t i = 0; i < paths.size(); ++i) {
    const int64_t count = layouts[i].records;
    BELFRY_RETURN_IF_ERROR(WithContext(
        ReadRecords(paths[i], layouts[i], images.Rows(first, count), labels.Rows(first, count)),
        paths[i].string()));
    first += count;
  }
  return Datapoint{std::move(images), std::move(labels)};
}

}  // namespace belfry
