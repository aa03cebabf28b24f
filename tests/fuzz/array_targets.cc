// The files that hold arrays: checkpoints, npy and npz, and IDX.
#include "absl/strings/str_format.h"
#include "belfry/formats/idx.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/npz_internal.h"
#include "belfry/formats/safetensors.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/fuzz/file_bytes.h"
#include "belfry/tests/fuzz/target.h"
#include "belfry/trainers/loop/checkpoint.h"

namespace belfry::fuzz {
namespace {

std::string SixElements(int bytes_each) {
  std::string bytes;
  for (int i = 0; i < 6 * bytes_each; ++i) bytes += static_cast<char>(i);
  return bytes;
}

// The copy also lets the sanitizer see that all the bytes are there.
void CheckArray(const Tensor& array) {
  Require(array.shape().Check().ok() && array.shape().is_known() && array.Clone().SameBits(array),
          absl::StrCat("an array was read as ", array.type()));
}

bool RunCheckpoint(const std::string& input, const Scratch& folder) {
  const std::filesystem::path file = folder.Write("checkpoint", input);
  const absl::StatusOr<TensorFile> unchecked = ReadSafetensors(file);
  const absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(file);
  if (!checkpoint.ok()) return false;
  Require(unchecked.ok(), "a checkpoint is no safetensors file: " + MessageOf(unchecked));
  for (const auto& [name, array] : checkpoint->variables) {
    CheckArray(array);
    Require(array.SameBits(unchecked->tensors.at(name)), "the two readers disagree on " + name);
  }
  return true;
}

// A change to an archive's bytes seldom leaves it whole, so this packs a changed array instead.
void MutateNumpy(std::string& input, Mutator& mutator) {
  const bool is_archive = input.starts_with("PK");
  mutator.MutateBytes(input);
  if (is_archive) return;
  ZipMember member{"a.npy", input, /*deflated=*/mutator.OneIn(2)};
  if (mutator.OneIn(4)) member.stated_size = mutator.IntegerFor(std::ssize(input));
  input = ZipFile({member});
}

void SealNumpy(std::string& input) {
  if (input.starts_with("PK")) return SealZip(input);
  if (input.size() < 12) return;
  const int length_bytes = input[6] == 1 ? 2 : 4;
  const size_t line_end = input.find('\n', 12);
  if (line_end == std::string::npos) return;
  input.replace(8, length_bytes, LittleEndian(line_end + 1 - 8 - length_bytes, length_bytes));
}

bool RunNumpy(const std::string& input, const Scratch& folder) {
  const std::filesystem::path file = folder.Write("arrays", input);
  if (const absl::StatusOr<Tensor> array = ReadNpy(file); array.ok()) {
    CheckArray(*array);
    return true;
  }
  const auto arrays = ReadNpz(file);
  if (!arrays.ok()) return false;
  for (const auto& [name, array] : *arrays) {
    CheckArray(array);
    Require(Must(internal::ReadNpzArray(file, name)).SameBits(array),
            "the two readers disagree on " + name);
  }
  return true;
}

// Packs a changed file, in one gzip member or two.
void MutateIdx(std::string& input, Mutator& mutator) {
  const bool is_packed = input.starts_with("\x1f\x8b");
  mutator.MutateBytes(input);
  if (is_packed) return;
  const size_t cut = mutator.Below(std::ssize(input) + 1);
  input = mutator.OneIn(2) ? Gzipped(input)
                           : Gzipped(input.substr(0, cut)) + Gzipped(input.substr(cut));
}

bool RunIdx(const std::string& input, const Scratch& folder) {
  const absl::StatusOr<Tensor> array = ReadIdx(folder.Write("array", input));
  if (array.ok()) CheckArray(*array);
  return array.ok();
}

}  // namespace

Target CheckpointTarget() {
  Target target{.dictionary = {"null", "true", "{}", "[]", "\"\"", ",", "\\u0000", "\\ud800",
                               "__metadata__", "F8_E4M3", R"("state/x":"1",)"},
                .seal = SealCheckpoint,
                .run = RunCheckpoint};
  const std::pair<std::string_view, int> dtypes[] = {
      {"F32", 4}, {"F64", 8}, {"I32", 4}, {"I64", 8}, {"U8", 1},  {"F16", 2}, {"BF16", 2},
      {"I8", 1},  {"I16", 2}, {"U16", 2}, {"U32", 4}, {"U64", 8}, {"BOOL", 1}};
  for (const auto& [dtype, size] : dtypes) {
    const std::string entries =
        absl::StrFormat(R"("conv/W":{"dtype":"%s","shape":[2,1,3],"data_offsets":[1,%d]},)"
                        R"("empty":{"dtype":"%s","shape":[0,5],"data_offsets":[1,1]},)"
                        R"("count":{"dtype":"U8","shape":[],"data_offsets":[0,1]})",
                        dtype, 1 + 6 * size, dtype);
    target.seeds.push_back(CheckpointFile(entries, "\7" + SixElements(size)));
  }
  return target;
}

Target NumpyTarget() {
  Target target{.dictionary = {"|O", "<U3", "[('a', '<f4')]", "L", "\"", "()", "1, ", "__MACOSX/"},
                .mutate = MutateNumpy,
                .seal = SealNumpy,
                .run = RunNumpy};
  for (const std::string_view descr :
       {"<f4", ">f8", "<i4", ">i8", "|u1", "<f2", "|i1", ">i2", "<u2", ">u4", "<u8", "|b1"}) {
    const std::string elements = SixElements(descr[2] - '0');
    const std::string plain = NpyFile(descr, "(2, 3)", elements);
    const std::string fortran = NpyFile(descr, "(3, 1, 2)", elements, /*fortran_order=*/true, 2);
    const std::string empty = NpyFile(descr, "(0, 4)", "", /*fortran_order=*/true, 3);
    const std::string archive = ZipFile({{"conv/W:0.npy", plain},
                                         {"b.npy", fortran, /*deflated=*/true},
                                         {"c.npy", empty, /*deflated=*/false, empty.size()}});
    target.seeds.insert(target.seeds.end(), {plain, fortran, empty, archive});
  }
  return target;
}

Target IdxTarget() {
  Target target{.mutate = MutateIdx, .run = RunIdx};
  for (const auto& [code, size] : {std::pair(8, 1), {9, 1}, {11, 2}, {12, 4}, {13, 4}, {14, 8}}) {
    const std::string file = IdxFile(code, {2, 1, 3}, SixElements(size));
    target.seeds.insert(target.seeds.end(),
                        {file, Gzipped(file), IdxFile(code, {6}, SixElements(size)),
                         IdxFile(code, {0, 28, 28}, "")});
  }
  return target;
}

}  // namespace belfry::fuzz
