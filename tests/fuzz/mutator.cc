#include "belfry/tests/fuzz/mutator.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace belfry::fuzz {
namespace {

constexpr int kEdgeBits[] = {7, 8, 10, 15, 16, 20, 24, 30, 31, 32, 40, 62, 63};
constexpr std::string_view kOddNumbers[] = {
    "nan", "inf", "-inf", "1e308", "1e-320", "-0", "0.5", "0x10", "99999999999999999999"};
constexpr char kDigits[] = "0123456789";

struct Piece {
  size_t at;
  size_t size;
};

// The longest run of characters around `at` that all `belong`.
template <typename Predicate>
Piece Around(std::string_view text, size_t at, Predicate belong) {
  size_t end = at;
  while (at > 0 && belong(text[at - 1])) --at;
  while (end < text.size() && belong(text[end])) ++end;
  return {at, end - at};
}

Piece WordAround(std::string_view text, size_t at) {
  return Around(text, at, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

// With its line end.
Piece LineAround(std::string_view text, size_t at) {
  const Piece line = Around(text, at, [](char c) { return c != '\n'; });
  return {line.at, line.size + 1};
}

}  // namespace

Mutator::Mutator(uint64_t seed, const std::vector<std::string>& corpus,
                 std::vector<std::string> dictionary)
    : random_(seed), corpus_(corpus), dictionary_(std::move(dictionary)) {}

void Mutator::MutateBytes(std::string& input) {
  for (int64_t left = OneIn(2) ? 1 : 1 + Below(4); left > 0; --left) MutateOnce(input);
}

int64_t Mutator::IntegerFor(int64_t old) {
  const uint64_t nudge = Below(3) - 1;  // Unsigned, so that sums wrap.
  if (OneIn(3)) return static_cast<int64_t>(old + nudge);
  if (OneIn(2)) return OneIn(4) ? Below(70) : Below(11) - 2;
  const uint64_t edge = (uint64_t{1} << Pick(kEdgeBits)) + nudge;
  return static_cast<int64_t>(OneIn(4) ? -edge : edge);
}

std::string Mutator::AnyWord() {
  if (!dictionary_.empty() && OneIn(2)) return Pick(dictionary_);
  const std::string& other = AnyInput();
  const Piece word = WordAround(other, Below(std::ssize(other) + 1));
  return other.substr(word.at, word.size);
}

void Mutator::ReplaceDecimal(std::string& input, size_t from) {
  size_t at = input.find_first_of(kDigits, from);
  if (at == std::string::npos) at = input.find_first_of(kDigits);
  if (at == std::string::npos) return;
  const Piece number = Around(input, at, [](char c) { return absl::ascii_isdigit(c) || c == '-'; });
  int64_t old = 0;
  const bool is_odd = !absl::SimpleAtoi(input.substr(number.at, number.size), &old) || OneIn(8);
  input.replace(number.at, number.size,
                is_odd ? std::string(Pick(kOddNumbers)) : absl::StrCat(IntegerFor(old)));
}

void Mutator::ReplaceBinaryInteger(std::string& input, size_t at) {
  std::string field = input.substr(at, size_t{1} << Below(4));
  const bool big_endian = OneIn(2);
  if (big_endian) std::ranges::reverse(field);
  int64_t value = 0;
  std::memcpy(&value, field.data(), field.size());
  value = IntegerFor(value);
  std::memcpy(field.data(), &value, field.size());
  if (big_endian) std::ranges::reverse(field);
  input.replace(at, field.size(), field);
}

void Mutator::MutateOnce(std::string& input) {
  if (input.empty()) input = AnyWord() + " ";
  const size_t at = Below(std::ssize(input));
  const size_t length = 1 + Below(int64_t{1} << Below(7));
  const std::string& other = AnyInput();
  const size_t other_at = Below(std::ssize(other) + 1);
  switch (Below(14)) {
    case 0:
      input[at] ^= 1 << Below(8);
      break;
    case 1:
      input[at] = Below(256);
      break;
    case 2:
      input.insert(at, 1, Below(256));
      break;
    case 3:
      input.erase(at, OneIn(8) ? std::string::npos : length);
      break;
    case 4: {
      const std::string piece = input.substr(at, length);
      for (int64_t left = 1 + Below(int64_t{1} << Below(8)); left > 0; --left) {
        input.insert(at, piece);
      }
      break;
    }
    case 5:
      input.replace(at, OneIn(2) ? length : 0, other, other_at, length);
      break;
    case 6:
      input.replace(at, std::string::npos, other, other_at);
      break;
    case 7:
      input.insert(at, AnyWord());
      break;
    case 8: {
      const Piece word = WordAround(input, at);
      input.replace(word.at, word.size, AnyWord());
      break;
    }
    case 9: {
      const Piece line = LineAround(other, other_at);
      input.insert(LineAround(input, at).at, other, line.at, line.size);
      break;
    }
    case 10: {
      const Piece line = LineAround(input, at);
      input.erase(line.at, line.size);
      break;
    }
    case 11:
      ReplaceBinaryInteger(input, at);
      break;
    default:
      ReplaceDecimal(input, at);
  }
}

}  // namespace belfry::fuzz
