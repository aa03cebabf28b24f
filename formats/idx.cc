#include "belfry/formats/idx.h"

#include <algorithm>

#include "belfry/formats/elements.h"
#include "belfry/formats/gzip.h"

namespace belfry {
namespace internal {
namespace {

using Code = std::pair<char, Element>;
constexpr Code kCodes[] = {{0x08, Element::kU8},  {0x09, Element::kI8},  {0x0b, Element::kI16},
                           {0x0c, Element::kI32}, {0x0d, Element::kF32}, {0x0e, Element::kF64}};

absl::StatusOr<Tensor> Read(const std::filesystem::path& path) {
  BELFRY_ASSIGN_OR_RETURN(GzipSource source, GzipSource::Open(path));
  BELFRY_ASSIGN_OR_RETURN(const std::string magic, source.ReadString(4));
  const Code* code = std::ranges::find(kCodes, magic[2], &Code::first);
  if (magic[0] != 0 || magic[1] != 0 || code == std::end(kCodes)) {
    return Invalid("it is not an IDX file");
  }
  const int rank = static_cast<uint8_t>(magic[3]);
  BELFRY_ASSIGN_OR_RETURN(const Tensor dims,
                          ReadElements(source, Element::kU32, ByteOrder::kBig, {rank}));
  BELFRY_ASSIGN_OR_RETURN(Tensor array, ReadElements(source, code->second, ByteOrder::kBig,
                                                     Shape(dims.values<int64_t>())));
  BELFRY_RETURN_IF_ERROR(source.ExpectEnd());
  return array;
}

}  // namespace
}  // namespace internal

absl::StatusOr<Tensor> ReadIdx(const std::filesystem::path& path) {
  return internal::InFile(path, internal::Read(path));
}

}  // namespace belfry
