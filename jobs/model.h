// The models that a program offers to a configuration.
#ifndef BELFRY_JOBS_MODEL_H_
#define BELFRY_JOBS_MODEL_H_

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "belfry/config/config.h"
#include "belfry/tasks/recipe.h"
#include "belfry/trainers/models.h"

namespace belfry {

using AnyModelDesc =
    std::variant<std::shared_ptr<const ModelDesc>, std::shared_ptr<const GanModelDesc>,
                 std::shared_ptr<const MultiLossModelDesc>>;

// A model under the name by which a configuration's key "model" chooses it.
class Model {
 public:
  // What a recipe does by code, which a stored graph does not keep.
  struct OwnCode {
    bool samples = false;
    bool callbacks = false;
    bool weights = false;
  };

  struct Instance {
    AnyModelDesc description;
    std::shared_ptr<const Recipe> recipe = std::make_shared<Recipe>();
    OwnCode own_code;
  };

  // `T` is a ModelDesc, a GanModelDesc or a MultiLossModelDesc. A constructor that takes a Config
  // gets the top section, and must read all of the model's keys.
  template <typename T>
  static Model Of(std::string name) {
    return Model(std::move(name), [](const Config& config) {
      std::shared_ptr<const T> model;
      if constexpr (std::constructible_from<T, const Config&>) {
        model = std::make_shared<T>(config);
      } else {
        model = std::make_shared<T>();
      }
      Instance instance{model};
      if constexpr (std::derived_from<T, Recipe>) {
        instance.recipe = model;
        instance.own_code = {!requires {
                               { &T::Samples } -> std::same_as<decltype(&Recipe::Samples)>;
                             },
                             !requires {
                               {
                                 &T::MakeCallbacks
                               } -> std::same_as<decltype(&Recipe::MakeCallbacks)>;
                             },
                             !requires {
                               {
                                 &T::InitializeWeights
                               } -> std::same_as<decltype(&Recipe::InitializeWeights)>;
                             }};
      }
      return instance;
    });
  }

  const std::string& name() const { return name_; }
  Instance Make(const Config& config) const { return make_(config); }

 private:
  Model(std::string name, std::function<Instance(const Config&)> make)
      : name_(std::move(name)), make_(std::move(make)) {}

  std::string name_;
  std::function<Instance(const Config&)> make_;
};

}  // namespace belfry

#endif  // BELFRY_JOBS_MODEL_H_
