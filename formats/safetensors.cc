#include "belfry/formats/safetensors.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/formats/elements.h"
#include "belfry/formats/safetensors_header.h"
#include "belfry/formats/safetensors_internal.h"

namespace belfry {
namespace internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxHeaderBytes = 100'000'000;
constexpr int kLengthBytes = 8;

// A checksummed header opens with this and eight hex digits.
constexpr std::string_view kChecksumOpening = R"({"__metadata__":{"checksum":"crc32c:)";
constexpr std::string_view kChecksumKey = "checksum";
constexpr size_t kChecksumDigits = 8;

enum class Checksum { kNo, kYes };

constexpr std::pair<std::string_view, Element> kElements[] = {
    {"F32", Element::kF32},   {"F64", Element::kF64}, {"I32", Element::kI32},
    {"I64", Element::kI64},   {"U8", Element::kU8},   {"F16", Element::kF16},
    {"BF16", Element::kBF16}, {"I8", Element::kI8},   {"I16", Element::kI16},
    {"U16", Element::kU16},   {"U32", Element::kU32}, {"U64", Element::kU64},
    {"BOOL", Element::kBool}};

std::string LengthField(uint64_t length) {
  return {reinterpret_cast<const char*>(&length), kLengthBytes};
}

absl::crc32c_t ChecksumAroundDigits(std::string_view header) {
  absl::crc32c_t crc = absl::ComputeCrc32c(LengthField(header.size()));
  crc = absl::ExtendCrc32c(crc, kChecksumOpening);
  return absl::ExtendCrc32c(crc, header.substr(kChecksumOpening.size() + kChecksumDigits));
}

std::string Digits(absl::crc32c_t crc) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(crc), absl::kZeroPad8));
}

// Sums the bytes as they are stored, before any is widened.
class SummingSource final : public ByteSource {
 public:
  SummingSource(ByteSource& source, absl::crc32c_t crc) : source_(source), crc_(crc) {}

  absl::Status Read(std::span<std::byte> out) override {
    BELFRY_RETURN_IF_ERROR(source_.Read(out));
    crc_ = absl::ExtendCrc32c(crc_, {reinterpret_cast<const char*>(out.data()), out.size()});
    return absl::OkStatus();
  }
  int64_t remaining() const override { return source_.remaining(); }
  absl::crc32c_t crc() const { return crc_; }

 private:
  ByteSource& source_;
  absl::crc32c_t crc_;
};

std::string NotSupported(const SafetensorsHeader::Entry& entry) {
  return absl::StrCat("the dtype ", Quoted(entry.dtype), " is not supported");
}

// With `may_skip`, gives nothing for a dtype that is not known.
absl::StatusOr<std::optional<Tensor>> ReadEntry(ByteSource& source,
                                                const SafetensorsHeader::Entry& entry,
                                                int64_t offset, bool may_skip) {
  if (entry.offsets[0] > offset) return Invalid("there is a hole in front of its data");
  if (entry.offsets[0] < offset) return Invalid("its data overlaps another tensor's");
  if (entry.offsets[1] < offset) return Invalid("its data ends before it starts");
  const auto* known = std::ranges::find(kElements, std::string_view(entry.dtype),
                                        &std::pair<std::string_view, Element>::first);
  if (known == std::end(kElements)) {
    if (!may_skip) return Invalid(NotSupported(entry));
    BELFRY_RETURN_IF_ERROR(source.Skip(entry.offsets[1] - offset));
    return std::nullopt;
  }
  const Shape shape(entry.shape);
  BELFRY_RETURN_IF_ERROR(shape.Check());
  const int64_t bytes = shape.num_elements() * StoredSize(known->second);
  if (entry.offsets[1] - offset != bytes) {
    return Invalid(entry.dtype, shape, " needs ", bytes, " bytes, but its offsets span ",
                   entry.offsets[1] - offset);
  }
  return ReadElements(source, known->second, ByteOrder::kLittle, shape);
}

absl::StatusOr<TensorFile> ReadTensors(ByteSource& source, std::string_view json,
                                       UnsupportedArrays* unsupported) {
  BELFRY_ASSIGN_OR_RETURN(SafetensorsHeader header, ParseSafetensorsHeader(json));
  std::vector<const decltype(header.entries)::value_type*> in_file_order;
  for (const auto& named : header.entries) in_file_order.push_back(&named);
  std::ranges::stable_sort(in_file_order, [](const auto* a, const auto* b) {
    return a->second.offsets < b->second.offsets;
  });

  TensorFile file{.metadata = std::move(header.metadata)};
  int64_t offset = 0;
  for (const auto* named : in_file_order) {
    auto tensor = ReadEntry(source, named->second, offset, unsupported != nullptr);
    if (!tensor.ok()) return WithContext(tensor.status(), "tensor ", Quoted(named->first));
    if (*tensor) {
      file.tensors[named->first] = **std::move(tensor);
    } else if (unsupported != nullptr) {
      (*unsupported)[named->first] = NotSupported(named->second);
    }
    offset = named->second.offsets[1];
  }
  if (source.remaining() != 0) return Invalid(source.remaining(), " bytes trail the last tensor");
  return file;
}

absl::StatusOr<TensorFile> Read(const fs::path& path, Checksum checksum,
                                UnsupportedArrays* unsupported) {
  BELFRY_ASSIGN_OR_RETURN(FileSource source, FileSource::Open(path));
  BELFRY_ASSIGN_OR_RETURN(const uint64_t length, source.ReadLittleEndian(kLengthBytes));
  if (length > kMaxHeaderBytes) {
    return Invalid("it is not a safetensors file, or its header is past the limit of 100 MB");
  }
  BELFRY_ASSIGN_OR_RETURN(const std::string header, source.ReadString(length));
  if (checksum == Checksum::kNo) return ReadTensors(source, header, unsupported);

  if (!header.starts_with(kChecksumOpening) || length < kChecksumOpening.size() + kChecksumDigits) {
    return absl::DataLossError("it has no checksum: it is damaged, or another program wrote it");
  }
  SummingSource summing(source, ChecksumAroundDigits(header));
  BELFRY_ASSIGN_OR_RETURN(TensorFile file, ReadTensors(summing, header, unsupported));
  if (Digits(summing.crc()) != header.substr(kChecksumOpening.size(), kChecksumDigits)) {
    return absl::DataLossError("the file is damaged: its checksum does not match");
  }
  file.metadata.erase(std::string(kChecksumKey));
  return file;
}

using NamedTensor = std::pair<const std::string, Tensor>;

absl::StatusOr<std::string> FormatHeader(const std::vector<const NamedTensor*>& tensors,
                                         const std::map<std::string, std::string>& metadata,
                                         Checksum checksum) {
  std::vector<std::string> pairs;
  if (checksum == Checksum::kYes) pairs.emplace_back(R"("checksum":"crc32c:00000000")");
  for (const auto& [key, value] : metadata) {
    if (checksum == Checksum::kYes && key == kChecksumKey) continue;
    BELFRY_ASSIGN_OR_RETURN(const std::string json_key, JsonString(key));
    BELFRY_ASSIGN_OR_RETURN(const std::string json_value, JsonString(value));
    pairs.push_back(absl::StrCat(json_key, ":", json_value));
  }
  std::vector<std::string> entries;
  if (!pairs.empty()) {
    entries.push_back(absl::StrCat("\"", kMetadataKey, "\":{", absl::StrJoin(pairs, ","), "}"));
  }
  int64_t offset = 0;
  for (const NamedTensor* named : tensors) {
    const auto& [name, tensor] = *named;
    if (name == kMetadataKey) return Invalid("no tensor can be named ", kMetadataKey);
    BELFRY_ASSIGN_OR_RETURN(const std::string json_name, JsonString(name));
    const int64_t end = offset + tensor.type().bytes();
    entries.push_back(absl::StrCat(json_name, R"(:{"dtype":")",
                                   absl::AsciiStrToUpper(DTypeName(tensor.dtype())),
                                   R"(","shape":[)", absl::StrJoin(tensor.shape(), ","),
                                   R"(],"data_offsets":[)", offset, ",", end, "]}"));
    offset = end;
  }
  std::string header = absl::StrCat("{", absl::StrJoin(entries, ","), "}");
  header.resize((header.size() + 7) / 8 * 8, ' ');
  if (header.size() > kMaxHeaderBytes) return Invalid("the header is past the limit of 100 MB");
  return header;
}

absl::Status Write(const fs::path& path, const TensorFile& file, Checksum checksum) {
  // Wide elements go first, which aligns every tensor without padding.
  std::vector<const NamedTensor*> tensors;
  for (const NamedTensor& named : file.tensors) tensors.push_back(&named);
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const NamedTensor* named) { return SizeOf(named->second.dtype()); });
  absl::StatusOr<std::string> header = FormatHeader(tensors, file.metadata, checksum);
  if (!header.ok()) return WithContext(header.status(), "cannot write ", path.string());

  if (checksum == Checksum::kYes) {
    absl::crc32c_t crc = ChecksumAroundDigits(*header);
    for (const NamedTensor* named : tensors) crc = absl::ExtendCrc32c(crc, BytesOf(named->second));
    header->replace(kChecksumOpening.size(), kChecksumDigits, Digits(crc));
  }
  const std::string length = LengthField(header->size());
  std::vector<std::string_view> pieces = {length, *header};
  for (const NamedTensor* named : tensors) pieces.push_back(BytesOf(named->second));
  return WriteFileDurably(path, pieces);
}

}  // namespace

absl::Status WriteChecksummedSafetensors(const fs::path& path, const TensorFile& file) {
  return Write(path, file, Checksum::kYes);
}

absl::StatusOr<TensorFile> ReadChecksummedSafetensors(const fs::path& path) {
  return InFile(path, Read(path, Checksum::kYes, /*unsupported=*/nullptr));
}

}  // namespace internal

absl::StatusOr<TensorFile> ReadSafetensors(const std::filesystem::path& path,
                                           UnsupportedArrays* unsupported) {
  return internal::InFile(path, internal::Read(path, internal::Checksum::kNo, unsupported));
}

absl::Status WriteSafetensors(const std::filesystem::path& path, const TensorFile& file) {
  return internal::Write(path, file, internal::Checksum::kNo);
}

// A length below 4 GiB, and then JSON.
bool internal::IsSafetensors(const std::filesystem::path& path) {
  std::array<char, 9> start{};
  if (std::error_code error; std::filesystem::is_regular_file(path, error)) {
    std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  }
  return std::string_view(&start[4], 5) == std::string_view("\0\0\0\0{", 5) ||
         path.extension() == ".safetensors";
}

}  // namespace belfry
