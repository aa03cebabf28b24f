#include "belfry/formats/npy.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "belfry/base/file.h"
#include "belfry/base/text.h"
#include "belfry/formats/array_reader.h"
#include "belfry/formats/npy_internal.h"

namespace belfry {
namespace internal {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 1 << 20;

using Code = std::pair<std::string_view, Element>;
constexpr Code kCodes[] = {{"f4", Element::kF32}, {"f8", Element::kF64}, {"i4", Element::kI32},
                           {"i8", Element::kI64}, {"u1", Element::kU8},  {"f2", Element::kF16},
                           {"i1", Element::kI8},  {"i2", Element::kI16}, {"u2", Element::kU16},
                           {"u4", Element::kU32}, {"u8", Element::kU64}, {"b1", Element::kBool}};

// The text from the value of `key` on, in a Python dictionary. Empty if the key is absent.
std::string_view ValueOf(std::string_view dictionary, std::string_view key) {
  for (const std::string_view quote : {"'", "\""}) {
    const size_t at = dictionary.find(absl::StrCat(quote, key, quote));
    if (at == std::string_view::npos) continue;
    std::string_view rest = absl::StripAsciiWhitespace(dictionary.substr(at + key.size() + 2));
    if (absl::ConsumePrefix(&rest, ":")) return absl::StripAsciiWhitespace(rest);
  }
  return {};
}

template <typename... Pieces>
absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(absl::StrCat(pieces...));
}

absl::StatusOr<ArrayLayout> ParseHeader(std::string_view text) {
  absl::Status damaged = absl::DataLossError("its header is damaged");
  std::string_view descr = ValueOf(text, "descr");
  const std::string_view fortran_order = ValueOf(text, "fortran_order");
  const std::string_view shape = ValueOf(text, "shape");
  if (descr.starts_with('[')) return Unsupported("it holds records; save each field as an array");
  ArrayLayout header{.column_major = fortran_order.starts_with("True")};
  if (descr.empty() || !shape.starts_with('(') || shape.find(')') == std::string_view::npos ||
      !(header.column_major || fortran_order.starts_with("False"))) {
    return damaged;
  }

  descr = descr.substr(1, descr.find(descr[0], 1) - 1);
  if (descr.starts_with('>')) header.order = ByteOrder::kBig;
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  if (descr.starts_with('O')) {
    return Unsupported(
        "it holds pickled Python objects, which are not read; save arrays of numbers");
  }
  const Code* code = std::ranges::find(kCodes, descr, &Code::first);
  if (code == std::end(kCodes)) {
    return Unsupported("the dtype ", Quoted(descr.substr(0, 20)), " is not supported");
  }
  header.element = code->second;

  for (const std::string_view dim :
       absl::StrSplit(shape.substr(1, shape.find(')') - 1), ',', absl::SkipWhitespace())) {
    int64_t size = 0;
    // Python 2 wrote long numbers as "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(dim, "L"), &size) || size < 0) return damaged;
    header.shape.Append(size);
  }
  return header;
}

absl::StatusOr<ArrayReader> Open(const std::filesystem::path& path, int64_t min_bytes) {
  BELFRY_ASSIGN_OR_RETURN(FileSource source, FileSource::Open(path));
  BELFRY_ASSIGN_OR_RETURN(const ArrayLayout layout, ReadNpyHeader(source));
  if (source.remaining() >= min_bytes) {
    return ArrayReader::OfFile(path.string(), layout, std::move(source));
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor array, ReadArray(source, layout));
  return ArrayReader(std::move(array), layout.element);
}

}  // namespace

absl::StatusOr<ArrayLayout> ReadNpyHeader(ByteSource& source) {
  BELFRY_ASSIGN_OR_RETURN(const std::string magic, source.ReadString(kMagic.size() + 2));
  if (!magic.starts_with(kMagic)) return Invalid("it is not an npy file");
  const int version = static_cast<uint8_t>(magic[kMagic.size()]);
  if (version < 1 || version > 3) return Invalid("npy version ", version, " is not supported");
  BELFRY_ASSIGN_OR_RETURN(const uint64_t length, source.ReadLittleEndian(version == 1 ? 2 : 4));
  if (length > kMaxHeaderBytes) return Invalid("its header is past the limit of 1 MiB");
  BELFRY_ASSIGN_OR_RETURN(const std::string text, source.ReadString(length));
  BELFRY_ASSIGN_OR_RETURN(ArrayLayout layout, ParseHeader(text));
  BELFRY_RETURN_IF_ERROR(layout.CheckSize(source.remaining()));
  return layout;
}

absl::StatusOr<Tensor> ReadNpyFrom(ByteSource& source) {
  BELFRY_ASSIGN_OR_RETURN(const ArrayLayout layout, ReadNpyHeader(source));
  return ReadArray(source, layout);
}

absl::StatusOr<ArrayReader> OpenNpy(const std::filesystem::path& path, int64_t min_bytes) {
  return InFile(path, Open(path, min_bytes));
}

std::string NpyHeader(const TensorType& type) {
  std::string text =
      absl::StrCat("{'descr': '", type.dtype == kU8 ? "|" : "<", DTypeName(type.dtype).substr(0, 1),
                   SizeOf(type.dtype), "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(type.shape, ", "), type.shape.rank() == 1 ? "," : "", "), }");
  // Padded so that the elements start at a multiple of 64.
  const size_t front = kMagic.size() + 4;
  text.resize((front + text.size()) / 64 * 64 + 63 - front, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, text);
}

}  // namespace internal

absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path) {
  BELFRY_ASSIGN_OR_RETURN(auto source, internal::InFile(path, internal::FileSource::Open(path)));
  return internal::InFile(path, internal::ReadNpyFrom(source));
}

absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& array) {
  const std::string header = internal::NpyHeader(array.type());
  const std::string_view pieces[] = {header, internal::BytesOf(array)};
  return internal::WriteFileDurably(path, pieces);
}

}  // namespace belfry
