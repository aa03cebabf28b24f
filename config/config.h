// Typed access to the keys of a run's configuration.
#ifndef BELFRY_CONFIG_CONFIG_H_
#define BELFRY_CONFIG_CONFIG_H_

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace belfry {
namespace internal {
class ConfigDocument;
}  // namespace internal

// Both ends included.
template <typename T>
struct Bounds {
  T low = std::numeric_limits<T>::lowest();
  T high = std::numeric_limits<T>::max();
};

// One section of a configuration. Reading a key makes it a valid one, and puts its value into the
// run's config.yaml. A key that is absent gives `fallback`. So does a bad value: the run is then
// refused, with the value's line, once everything has been read.
class Config {
 public:
  explicit Config(internal::ConfigDocument& document) : document_(&document) {}

  Config Section(std::string_view key) const;
  bool Has(std::string_view key) const;

  int64_t Integer(std::string_view key, int64_t fallback, Bounds<int64_t> bounds = {}) const;
  double Number(std::string_view key, double fallback, Bounds<double> bounds = {}) const;
  bool Flag(std::string_view key, bool fallback) const;
  std::string Text(std::string_view key, std::string_view fallback) const;
  // The first choice is the fallback.
  std::string Choice(std::string_view key, const std::vector<std::string>& choices) const;

  // A list is written as [1, 2, 4] or as 1,2,4.
  std::vector<int64_t> Integers(std::string_view key, const std::vector<int64_t>& fallback,
                                Bounds<int64_t> bounds = {}) const;
  std::vector<double> Numbers(std::string_view key, const std::vector<double>& fallback,
                              Bounds<double> bounds = {}) const;
  std::vector<std::string> Texts(std::string_view key,
                                 const std::vector<std::string>& fallback) const;

  // The keys that this section was given, in their order. For a section whose keys are data.
  std::vector<std::string> Keys() const;

  // Refuses the run with "<file>:<line>: <key> <reason>".
  void Refuse(std::string_view key, std::string_view reason) const;

 private:
  std::vector<std::string> PathOf(std::string_view key) const;

  internal::ConfigDocument* document_;
  std::vector<std::string> path_;
};

}  // namespace belfry

#endif  // BELFRY_CONFIG_CONFIG_H_
