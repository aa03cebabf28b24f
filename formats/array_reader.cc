#include "belfry/formats/array_reader.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>

namespace belfry::internal {
namespace {

absl::StatusOr<Tensor> FromColumnMajor(const Tensor& stored) {
  const Shape& shape = stored.shape();
  int64_t strides[kMaxRank] = {1};
  for (int axis = 1; axis < shape.rank(); ++axis)
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  return CopyStrided(stored, 0, shape, strides);
}

// `runs` pieces of `run_bytes` each, which start `stride` bytes apart. Is read in one go.
class StridedSource final : public ByteSource {
 public:
  StridedSource(const ArrayReader::ReadAt& read_at, int64_t offset, int64_t runs, int64_t run_bytes,
                int64_t stride)
      : read_at_(read_at), offset_(offset), runs_(runs), run_bytes_(run_bytes), stride_(stride) {}

  absl::Status Read(std::span<std::byte> out) override {
    for (int64_t run = 0; run < runs_; ++run) {
      BELFRY_RETURN_IF_ERROR(
          read_at_(offset_ + run * stride_, out.subspan(run * run_bytes_, run_bytes_)));
    }
    return absl::OkStatus();
  }
  int64_t remaining() const override { return runs_ * run_bytes_; }

 private:
  const ArrayReader::ReadAt& read_at_;
  int64_t offset_;
  int64_t runs_;
  int64_t run_bytes_;
  int64_t stride_;
};

// Reads by system calls where it can: a disk that fails, or a file that is saved again, is then an
// error. In a mapping it would be SIGBUS, which costs a run its state.
class OpenFile {
 public:
  explicit OpenFile(FileSource file) : file_(std::move(file)) {
    fstat(file_.descriptor(), &opened_);
  }
  ~OpenFile() {
    if (mapping_ != MAP_FAILED) munmap(mapping_, opened_.st_size);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  // For reads that are too small and too many for a call each.
  absl::Status Map() {
    mapping_ = mmap(nullptr, opened_.st_size, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
    return mapping_ == MAP_FAILED ? absl::ErrnoToStatus(errno, "cannot map it") : absl::OkStatus();
  }

  absl::Status CheckUnchanged() const {
    struct stat now{};
    if (fstat(file_.descriptor(), &now) != 0) return absl::ErrnoToStatus(errno, "cannot read it");
    if (now.st_size == opened_.st_size && now.st_mtim.tv_sec == opened_.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == opened_.st_mtim.tv_nsec) {
      return absl::OkStatus();
    }
    return absl::AbortedError("it was written to while it was in use");
  }

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const {
    offset += opened_.st_size - file_.remaining();
    if (mapping_ != MAP_FAILED) {
      std::copy_n(static_cast<const std::byte*>(mapping_) + offset, out.size(), out.begin());
      return absl::OkStatus();
    }
    while (!out.empty()) {
      const ssize_t count = pread(file_.descriptor(), out.data(), out.size(), offset);
      if (count == 0) return CutShortError();
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return absl::ErrnoToStatus(errno, "cannot read it");
      out = out.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

 private:
  FileSource file_;
  struct stat opened_{};
  void* mapping_ = MAP_FAILED;
};

Element ElementOf(DType dtype) {
  for (const Element element : {Element::kF32, Element::kF64, Element::kI32, Element::kI64}) {
    if (DTypeOfElement(element) == dtype) return element;
  }
  return Element::kU8;
}

}  // namespace

absl::Status ArrayLayout::CheckSize(int64_t bytes) const {
  BELFRY_RETURN_IF_ERROR(shape.Check());
  const int64_t needed = shape.num_elements() * StoredSize(element);
  if (bytes == needed) return absl::OkStatus();
  if (bytes > needed) return Invalid(bytes - needed, " bytes trail its array");
  return absl::DataLossError(
      absl::StrCat("the file is cut short: an array ", shape, " needs ", needed, " bytes"));
}

absl::StatusOr<Tensor> ReadArray(ByteSource& source, const ArrayLayout& layout) {
  BELFRY_ASSIGN_OR_RETURN(Tensor array,
                          ReadElements(source, layout.element, layout.order, layout.shape));
  if (layout.column_major) return FromColumnMajor(array);
  return array;
}

ArrayReader::ArrayReader(Tensor array, Element stored)
    : layout_{.element = stored, .shape = array.shape()}, array_(std::move(array)) {}

ArrayReader::ArrayReader(const Tensor& array) : ArrayReader(array, ElementOf(array.dtype())) {}

ArrayReader::ArrayReader(std::string name, ArrayLayout layout, ReadAt read_at, Check check)
    : name_(std::move(name)),
      layout_(std::move(layout)),
      read_at_(std::move(read_at)),
      check_(std::move(check)) {}

absl::StatusOr<ArrayReader> ArrayReader::OfFile(std::string name, ArrayLayout layout,
                                                FileSource file) {
  const auto open = std::make_shared<OpenFile>(std::move(file));
  if (layout.column_major) BELFRY_RETURN_IF_ERROR(open->Map());
  return ArrayReader(std::move(name), std::move(layout), std::bind_front(&OpenFile::ReadAt, open),
                     std::bind_front(&OpenFile::CheckUnchanged, open));
}

ArrayReader::Check ArrayReader::UnchangedCheck(FileSource file) {
  return std::bind_front(&OpenFile::CheckUnchanged, std::make_shared<OpenFile>(std::move(file)));
}

absl::StatusOr<Tensor> ArrayReader::Rows(int64_t first, int64_t count) const {
  if (!read_at_) return array_.Rows(first, count);
  BELFRY_RETURN_IF_ERROR(WithContext(check_(), name_));
  ArrayLayout part = layout_;
  part.shape[0] = count;
  const int64_t size = StoredSize(part.element);
  const int64_t row = part.shape.Subshape(1, part.shape.rank()).num_elements();
  StridedSource source =
      part.column_major
          ? StridedSource(read_at_, first * size, row, count * size, layout_.shape[0] * size)
          : StridedSource(read_at_, first * row * size, 1, count * row * size, 0);
  return InFile(name_, ReadArray(source, part));
}

}  // namespace belfry::internal
