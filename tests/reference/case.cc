#include "belfry/tests/reference/case.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_join.h"
#include "belfry/base/device_name.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/formats/safetensors.h"

namespace belfry::replay {
namespace {

using nlohmann::json;

constexpr int64_t kMaxFileBytes = 1 << 14;
constexpr int64_t kMaxSize = 1 << 20;

// The members of one JSON object. A missing or wrong one throws std::invalid_argument.
class Fields {
 public:
  Fields(const json& object, std::string prefix) : object_(object), prefix_(std::move(prefix)) {}

  int64_t Integer(const std::string& key, int64_t low = 1, int64_t high = kMaxSize) {
    const json& value = At(key);
    if (!value.is_number_integer() || value < low || value > high) {
      Refuse(key, absl::StrCat("a whole number from ", low, " to ", high));
    }
    return value.get<int64_t>();
  }

  double Number(const std::string& key) {
    if (!At(key).is_number()) Refuse(key, "a number");
    return At(key).get<double>();
  }

  double Number(const std::string& key, double fallback) {
    return object_.contains(key) ? Number(key) : fallback;
  }

  bool Flag(const std::string& key) {
    if (!object_.contains(key)) return false;
    if (!At(key).is_boolean()) Refuse(key, "true or false");
    return At(key).get<bool>();
  }

  std::string Choice(const std::string& key, const std::vector<std::string>& choices) {
    const json& value = At(key);
    if (!value.is_string() || std::ranges::count(choices, value.get<std::string>()) == 0) {
      Refuse(key, "one of " + absl::StrJoin(choices, ", "));
    }
    return value.get<std::string>();
  }

  Fields Object(const std::string& key) {
    if (!At(key).is_object()) Refuse(key, "an object");
    return {At(key), prefix_ + key + "."};
  }

  void LogUnused() const {
    for (const auto& [key, value] : object_.items()) {
      if (!used_.contains(key)) Log("The key " + NameOf(key) + " has no effect on this case.");
    }
  }

  [[noreturn]] void Refuse(const std::string& key, const std::string& wanted) {
    const json& value = At(key);
    throw std::invalid_argument(NameOf(key) + " must be " + wanted + ", not " +
                                (value.is_structured() ? value.type_name() : value.dump()));
  }

 private:
  std::string NameOf(const std::string& key) const { return json(prefix_ + key).dump(); }

  const json& At(const std::string& key) {
    if (!object_.contains(key)) throw std::invalid_argument(NameOf(key) + " is missing");
    used_.insert(key);
    return object_.at(key);
  }

  const json& object_;
  std::string prefix_;
  std::set<std::string> used_;
};

OptimizerPtr OptimizerOf(Fields& fields) {
  const std::string kind = fields.Choice("kind", {"sgd", "momentum", "rmsprop", "adam"});
  const double rate = fields.Number("lr");
  if (kind == "sgd") return Sgd(rate);
  if (kind == "momentum") return Momentum(rate, fields.Number("momentum"));
  if (kind == "rmsprop") {
    const RmsPropOptions usual;
    return RmsProp(rate,
                   {fields.Number("decay", usual.decay), fields.Number("epsilon", usual.epsilon)});
  }
  const AdamOptions usual;
  return Adam(rate, {fields.Number("beta1", usual.beta1), fields.Number("beta2", usual.beta2),
                     fields.Number("epsilon", usual.epsilon)});
}

Settings SettingsOf(Fields& fields) {
  Settings settings{.model = fields.Choice("model", {"dcgan", "wgan_gp", "dorefa"})};
  const bool is_gan = settings.model != "dorefa";
  std::vector<std::string> trainers = {"simple", "parameter_server", "replicated", "async"};
  if (is_gan) trainers.insert(trainers.begin(), {"gan", "separate_gan"});
  settings.trainer = fields.Choice("trainer", trainers);
  settings.towers = static_cast<int>(
      fields.Integer("towers", 1, settings.trainer == "simple" ? 1 : DeviceName::kMaxIndex + 1));
  settings.batch = fields.Integer("batch");
  settings.steps = fields.Integer("steps", 0);
  settings.side = fields.Integer("side");
  settings.channels = fields.Integer("channels");
  settings.filters = fields.Integer("filters");
  settings.kernel = fields.Integer("kernel");
  settings.sync_bn = fields.Flag("sync_bn");
  if (is_gan) {
    if (settings.side % 4 != 0) fields.Refuse("side", "a multiple of 4 for a GAN");
    settings.z = fields.Integer("z");
  } else {
    settings.bits_w = static_cast<int>(fields.Integer("bits_w", 1, 32));
    settings.bits_a = static_cast<int>(fields.Integer("bits_a", 1, 32));
  }
  Fields optimizer = fields.Object("optimizer");
  settings.optimizer = OptimizerOf(optimizer);
  optimizer.LogUnused();
  fields.LogUnused();
  return settings;
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, ' ');
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) return Invalid("cannot read ", path.string());
  if (!file.eof()) return Invalid(path.string(), " has more than ", kMaxFileBytes, " bytes");
  text.resize(file.gcount());
  return text;
}

}  // namespace

absl::StatusOr<Settings> ParseSettings(std::string_view text) {
  try {
    const json object = json::parse(text);
    if (!object.is_object()) return Invalid("it must hold a JSON object");
    Fields fields(object, "");
    return SettingsOf(fields);
  } catch (const std::exception& error) {
    return Invalid(error.what());
  }
}

absl::StatusOr<Case> ReadCase(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "case.json";
  BELFRY_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  const absl::StatusOr<Settings> settings = ParseSettings(text);
  BELFRY_RETURN_IF_ERROR(WithContext(settings.status(), path.string()));
  BELFRY_ASSIGN_OR_RETURN(TensorFile start, ReadSafetensors(folder / "start.safetensors"));
  BELFRY_ASSIGN_OR_RETURN(TensorFile batches, ReadSafetensors(folder / "batches.safetensors"));
  return Case{*settings, std::move(start.tensors), std::move(batches.tensors)};
}

}  // namespace belfry::replay
