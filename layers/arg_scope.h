// Defaults for the layers that are applied while a guard lives.
#ifndef BELFRY_LAYERS_ARG_SCOPE_H_
#define BELFRY_LAYERS_ARG_SCOPE_H_

#include <tuple>
#include <utility>

namespace belfry {

// ArgScope<ConvOptions> defaults({.kernel = 4, .stride = 2});
//
// The call beats the innermost scope, which beats the outer ones and then the layer's default.
// `Options` is a struct of optional fields, whose fields() ties them all.
template <typename Options>
class [[nodiscard]] ArgScope {
 public:
  [[nodiscard]] explicit ArgScope(Options options)
      : options_(Resolve(std::move(options))), outer_(std::exchange(innermost, this)) {}
  ~ArgScope() { innermost = outer_; }
  ArgScope(const ArgScope&) = delete;
  ArgScope& operator=(const ArgScope&) = delete;

  // `options`, with the fields that it leaves open taken from the scopes.
  static Options Resolve(Options options) {
    if (innermost == nullptr) return options;
    auto own = options.fields();
    const auto outer = innermost->options_.fields();
    [&]<size_t... kField>(std::index_sequence<kField...>) {
      ((std::get<kField>(own) ? void() : void(std::get<kField>(own) = std::get<kField>(outer))),
       ...);
    }(std::make_index_sequence<std::tuple_size_v<decltype(own)>>());
    return options;
  }

 private:
  static inline thread_local ArgScope* innermost = nullptr;

  Options options_;
  ArgScope* outer_;
};

}  // namespace belfry

#endif  // BELFRY_LAYERS_ARG_SCOPE_H_
