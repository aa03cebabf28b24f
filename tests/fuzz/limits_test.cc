// Gives each parser input past its documented limits, in a child process with little memory.
#include <sys/resource.h>

#include <fstream>
#include <iostream>

#include "belfry/config/config_tree.h"
#include "belfry/data/csv_row.h"
#include "belfry/data/list_file.h"
#include "belfry/formats/idx.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz.h"
#include "belfry/graph/graph_file.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/fuzz/file_bytes.h"
#include "belfry/trainers/loop/checkpoint.h"

namespace belfry::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;
constexpr int64_t kSpareMemory = 64 * kMiB;

std::string Repeated(std::string_view piece, int64_t count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

auto ReadWholeNpz(const fs::path& file) { return ReadNpz(file); }

// Lets the address space grow by `spare` bytes from what it is.
bool CapMemory(int64_t spare) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * getpagesize() + spare;
  const rlimit cap{bytes, bytes};
  return pages > 0 && setrlimit(RLIMIT_AS, &cap) == 0;
}

class LimitsTest : public testing::Test {
 protected:
  fs::path File(std::string_view content) const { return scratch_.Write("input", content); }

  // Zeros, which take no room on the disk, follow `start` up to `size`.
  fs::path SparseFile(std::string_view start, int64_t size) const {
    fs::path file = File(start);
    fs::resize_file(file, size);
    return file;
  }

  template <typename Reader>
  static void ExpectRefusal(Reader read, const fs::path& file, const std::string& message,
                            int64_t spare = kSpareMemory) {
    const auto read_under_cap = [&] {
      if (!CapMemory(spare)) _exit(1);
      std::cerr << MessageOf(read(file));
      _exit(0);
    };
    EXPECT_EXIT(read_under_cap(), testing::ExitedWithCode(0), testing::HasSubstr(message));
  }

 private:
  Scratch scratch_;
};

TEST_F(LimitsTest, TheCapHolds) {
  ExpectRefusal(ReadIdx, SparseFile(IdxFile(8, {kGiB}, ""), 8 + kGiB), "out of memory");
}

TEST_F(LimitsTest, Graph) {
  const auto read = [](const fs::path& file) { return LoadGraph(file, AllOps()); };
  const auto node = [&](const std::string& fields) {
    return File("format_version: 1 graph { nodes { op: 'Placeholder' " + fields + " } }");
  };
  const std::string named = "name: 'x' device: 'cpu:0' ";
  const auto shaped = [&](const std::string& sizes) {
    return node(named + "attrs { name: 'dtype' text: 'f32' } " +
                "attrs { name: 'shape' integers { values: [" + sizes + "] } }");
  };
  ExpectRefusal(read, SparseFile("\x08\x01", kGiB + 1), "limit of 1073741824 bytes");
  ExpectRefusal(read, node("device: 'cpu:0' name: '" + std::string(4097, 'x') + "'"),
                "limit is 4096");
  ExpectRefusal(read, shaped("1, 1, 1, 1, 1, 1, 1, 1, 1"), "limit is 8");
  ExpectRefusal(read, shaped("1048576, 1048577"), "limit of 2^40 elements");
  ExpectRefusal(read, node(named + Repeated("attrs {} ", 257)), "over 256 attributes");
  ExpectRefusal(read, node("name: 'x' device: 'cpu:1024'"), "up to 1023");
  // The schema is shallower than the limit on nesting, so it is the schema that refuses.
  ExpectRefusal(read, node(Repeated("attrs { ", kMiB)), "no field named \"attrs\"");
  ExpectRefusal(read,
                node(named + "attrs { name: 'value' tensor { type { dtype: 'u8' shape: " +
                     absl::StrCat(1024 * kGiB) + " } } }"),
                "comes with 0 bytes");
}

TEST_F(LimitsTest, Checkpoint) {
  const auto shaped = [&](std::string_view sizes, int64_t bytes) {
    return File(CheckpointFile(absl::StrCat(R"("w":{"dtype":"U8","shape":[)", sizes,
                                            R"(],"data_offsets":[0,)", bytes, "]}"),
                               ""));
  };
  ExpectRefusal(ReadCheckpoint, SparseFile(LittleEndian(100'000'001, 8), kGiB), "limit of 100 MB");
  ExpectRefusal(ReadCheckpoint, File(LittleEndian(100'000'000, 8)), "cut short");
  ExpectRefusal(ReadCheckpoint, shaped(Repeated("1,", kMiB) + "1", 1), "over 8 numbers");
  ExpectRefusal(ReadCheckpoint, shaped("1048576,1048577", 1), "limit of 2^40 elements");
  ExpectRefusal(ReadCheckpoint, shaped("1024,1048576", kGiB), "needs 1073741824 bytes");
  ExpectRefusal(ReadCheckpoint, shaped(Repeated("[", kMiB), 1), "a list where none belongs");
}

TEST_F(LimitsTest, NpyAndNpz) {
  const std::pair<std::string, std::string> cases[] = {
      {NpyFile("|u1", "(" + std::string(kMiB, ' ') + ")", "x", false, 2), "limit of 1 MiB"},
      {NpyFile("|u1", "(" + Repeated("1,", 9) + ")", "x"), "limit is 8"},
      {NpyFile("|u1", "(1048576, 1048577)", "x"), "limit of 2^40 elements"},
      {NpyFile("|u1", "(1024, 1048576)", "x"), "needs 1073741824 bytes"}};
  for (const auto& [array, message] : cases) {
    ExpectRefusal(ReadNpy, File(array), message);
    ExpectRefusal(ReadWholeNpz, File(ZipFile({{"a.npy", array, /*deflated=*/true}})), message);
  }
  ExpectRefusal(ReadNpy, SparseFile(NpyFile("|u1", "()", "x"), kGiB), "bytes trail");
}

TEST_F(LimitsTest, ZipBombs) {
  const std::string bomb = NpyFile("|u1", "()", std::string(2 * kSpareMemory, '\0'));
  ExpectRefusal(ReadWholeNpz, File(ZipFile({{"a.npy", bomb, /*deflated=*/true}})), "bytes trail");
  // The archive backs up what the array's header claims.
  const std::string header = NpyFile("|u1", "(1024, 1048576)", "");
  for (const bool deflated : {false, true}) {
    ExpectRefusal(ReadWholeNpz, File(ZipFile({{"a.npy", header, deflated, header.size() + kGiB}})),
                  "more than the archive can hold");
  }
}

TEST_F(LimitsTest, Idx) {
  const std::pair<std::string, std::string> cases[] = {
      {IdxFile(8, std::vector<uint32_t>(9, 1), "x"), "limit is 8"},
      {IdxFile(8, {kMiB, kMiB + 1}, "x"), "limit of 2^40 elements"},
      {IdxFile(8, {100, kMiB}, "x"), "needs 104857600 bytes"}};
  for (const auto& [array, message] : cases) {
    ExpectRefusal(ReadIdx, File(array), message);
    ExpectRefusal(ReadIdx, File(Gzipped(array)), message);
  }
  const std::string four_gib = Repeated(Gzipped(std::string(kMiB, '\0')), 4096);
  ExpectRefusal(ReadIdx, File(Gzipped(IdxFile(8, {1}, "x")) + four_gib), "bytes trail");
}

TEST_F(LimitsTest, Configuration) {
  const auto read = internal::ReadConfigFile;
  std::string bomb = "k0: &k0 x\n";
  for (int i = 1; i < 12; ++i) {
    absl::StrAppend(&bomb, "k", i, ": &k", i, " [", Repeated(absl::StrCat("*k", i - 1, ","), 9),
                    "]\n");
  }
  ExpectRefusal(read, SparseFile("a: 1\n", kGiB), "limit of 1048576 bytes");
  ExpectRefusal(read, File(bomb), "20,000 values");
  ExpectRefusal(read, File("a: [" + Repeated("1,", 500'000) + "]"), "20,000 values");
  ExpectRefusal(read,
                File("a: &a " + std::string(kMiB / 2, 'x') + "\nb: [" + Repeated("*a,", 999) + "]"),
                "4 MiB");
  for (const char* opening : {"- ", "? "}) {
    ExpectRefusal(read, File("a:\n " + Repeated(opening, 500'000)), "16 levels");
  }
  // Where brackets could be a key, yaml-cpp queues all their tokens before it reports one. Only the
  // limit on the file's size bounds that.
  constexpr int64_t kForTokens = 384 * kMiB;
  ExpectRefusal(read, File("{a: [" + Repeated("1,", 500'000) + "]}"), "20,000 values", kForTokens);
  for (const char opening : {'[', '{'}) {
    ExpectRefusal(read, File(std::string(kMiB, opening)), "16 levels", kForTokens);
  }
}

TEST_F(LimitsTest, ListFile) {
  ASSERT_OK(internal::LoadCsvParser());  // Its code is larger than the memory to spare.
  const auto read = [](const fs::path& file) { return internal::ReadListFile(file, true); };
  ExpectRefusal(read, SparseFile("a.png,1\n", kGiB + 1), "limit of 1073741824 bytes");
  ExpectRefusal(read, File("a.png,16777216\n"), "from 0 to 16777215");
  ExpectRefusal(read, File("a.png,1\nb.png," + Repeated("x", 2 * kMiB)), "limit of 1 MiB");
  ExpectRefusal(read, File(Repeated("x\n", 1000) + "a.png,1\n"), "first 1,000 lines");
  ExpectRefusal(read, File(Repeated("x\n", 4 * kMiB) + "a.png,1\n"), "first 1,000 lines");
}

}  // namespace
}  // namespace belfry::fuzz
