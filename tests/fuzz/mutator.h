// What mutations that know a format draw on. libFuzzer makes the changes to bytes.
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
  // `seeds` must outlive this.
  Mutator(uint64_t seed, const std::vector<std::string>& seeds) : random_(seed), seeds_(seeds) {}

  void MutateBytes(std::string& input);

  int64_t Below(int64_t bound) { return random_.Below(bound); }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  // `items` must not be empty.
  template <typename Items>
  auto& Pick(Items& items) {
    return items[Below(std::ssize(items))];
  }
  const std::string& AnySeed() { return Pick(seeds_); }
  // A neighbour of `old`, a small number, or one at the edge of a type or of a limit.
  int64_t IntegerFor(int64_t old);

 private:
  RandomStream random_;
  const std::vector<std::string>& seeds_;
};

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_MUTATOR_H_
