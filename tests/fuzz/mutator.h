// Seeded changes to bytes, and to the numbers and words in them.
#ifndef BELFRY_TESTS_FUZZ_MUTATOR_H_
#define BELFRY_TESTS_FUZZ_MUTATOR_H_

#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

#include "belfry/base/random.h"

namespace belfry::fuzz {

class Mutator {
 public:
  // Splices from `corpus`, which must outlive this and hold an input by the first mutation.
  Mutator(uint64_t seed, const std::vector<std::string>& corpus,
          std::vector<std::string> dictionary);

  // Makes one to four changes.
  void MutateBytes(std::string& input);

  int64_t Below(int64_t bound) { return random_.Below(bound); }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  // `items` must not be empty.
  template <typename Items>
  auto& Pick(Items& items) {
    return items[Below(std::ssize(items))];
  }
  const std::string& AnyInput() { return Pick(corpus_); }
  // A neighbour of `old`, a small number, or one at the edge of a type or of a limit.
  int64_t IntegerFor(int64_t old);

 private:
  void MutateOnce(std::string& input);
  void ReplaceDecimal(std::string& input, size_t from);
  void ReplaceBinaryInteger(std::string& input, size_t at);
  std::string AnyWord();

  RandomStream random_;
  const std::vector<std::string>& corpus_;
  std::vector<std::string> dictionary_;
};

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_MUTATOR_H_
