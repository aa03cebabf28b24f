// Arrays that stay in their files and are read by rows, so that they may be larger than memory.
#ifndef BELFRY_FORMATS_ARRAY_READER_H_
#define BELFRY_FORMATS_ARRAY_READER_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "belfry/formats/elements.h"

namespace belfry::internal {

// How a file holds an array.
struct ArrayLayout {
  Element element = Element::kU8;
  ByteOrder order = ByteOrder::kLittle;
  bool column_major = false;
  Shape shape;

  // Fails unless the shape is valid and the elements take exactly that many bytes.
  absl::Status CheckSize(int64_t bytes) const;
};

// Reads all of it, into row-major order.
absl::StatusOr<Tensor> ReadArray(ByteSource& source, const ArrayLayout& layout);

// Cheap to copy, and safe for several threads at once.
class ArrayReader {
 public:
  // Fills the span from an offset among the elements' bytes.
  using ReadAt = std::function<absl::Status(int64_t, std::span<std::byte>)>;
  // Fails once the file has been written to.
  using Check = std::function<absl::Status()>;

  // A smaller array is held in memory, which is faster and outlives its file.
  static constexpr int64_t kMinBytesLeftInFile = int64_t{32} << 20;

  ArrayReader() = default;
  // `stored` is what the file had, where reading has widened it.
  ArrayReader(Tensor array, Element stored);
  explicit ArrayReader(const Tensor& array);
  // Errors open with `name`.
  ArrayReader(std::string name, ArrayLayout layout, ReadAt read_at, Check check);

  // The elements are all that is left of `file`.
  static absl::StatusOr<ArrayReader> OfFile(std::string name, ArrayLayout layout, FileSource file);
  static Check UnchangedCheck(FileSource file);

  Element element() const { return layout_.element; }
  TensorType type() const { return {DTypeOfElement(layout_.element), layout_.shape}; }
  // As Tensor::Rows. The caller keeps within the first axis.
  absl::StatusOr<Tensor> Rows(int64_t first, int64_t count) const;

 private:
  std::string name_;
  ArrayLayout layout_;
  ReadAt read_at_;  // Empty for an array in memory.
  Check check_;
  Tensor array_;
};

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_ARRAY_READER_H_
