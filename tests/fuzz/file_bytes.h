// Files made byte by byte, which may say what no writer would.
#ifndef BELFRY_TESTS_FUZZ_FILE_BYTES_H_
#define BELFRY_TESTS_FUZZ_FILE_BYTES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace belfry::fuzz {

std::string LittleEndian(uint64_t value, int bytes);

std::string IdxFile(char type_code, const std::vector<uint32_t>& sizes, std::string_view elements);

// `descr` is as in "<f4", and `shape` as in "(2, 3)".
std::string NpyFile(std::string_view descr, std::string_view shape, std::string_view elements,
                    bool fortran_order = false, int version = 1);

struct ZipMember {
  std::string name;
  std::string content;
  bool deflated = false;
  std::optional<uint64_t> stated_size;  // Goes into a zip64 field, in place of the content's.
};

std::string ZipFile(const std::vector<ZipMember>& members);
// Mends the checksums of the members that are not deflated.
void SealZip(std::string& file);

// A safetensors file with Belfry's checksum and a checkpoint's metadata. `entries` is JSON.
std::string CheckpointFile(std::string_view entries, std::string_view elements);
// Mends the length of the header, and the checksum.
void SealCheckpoint(std::string& file);

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_FILE_BYTES_H_
