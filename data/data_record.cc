#include "belfry/data/data_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

thread_local DataRecordScope* current_scope = nullptr;

absl::StatusOr<DataRecord> FromJson(const Json& json) {
  if (const int version = json.at("version"); version > kVersion) {
    return Invalid("it has the version ", version, ", which needs a newer Belfry");
  }
  DataRecord record{.began_without_record = json.at("began_without_record"),
                    .holdout = json.at("holdout")};
  for (const Json& source : json.at("sources")) {
    DataDecisions& decided = record.sources.emplace_back();
    source.at("class_names").get_to(decided.class_names);
    source.at("labels_are_numbers").get_to(decided.labels_are_numbers);
    source.at("held_out").get_to(decided.held_out);
    source.at("checksums").get_to(decided.checksums);
    source.at("has_fine_levels").get_to(decided.has_fine_levels);
    const Json& range = source.at("pixel_range");
    if (range.is_null()) continue;
    decided.pixel_range = {range.at(0), range.at(1)};
    if (std::ranges::count(kPixelRanges, decided.pixel_range) == 0) {
      return absl::DataLossError("it is damaged: its pixel_range is none that Belfry knows");
    }
  }
  return record;
}

}  // namespace

std::string FormatDataRecord(const DataRecord& record) {
  Json sources = Json::array();
  for (const DataDecisions& decided : record.sources) {
    const std::optional<PixelRange>& range = decided.pixel_range;
    sources.push_back({{"class_names", decided.class_names},
                       {"labels_are_numbers", decided.labels_are_numbers},
                       {"pixel_range", range ? Json{range->black, range->white} : Json()},
                       {"has_fine_levels", decided.has_fine_levels},
                       {"held_out", decided.held_out},
                       {"checksums", decided.checksums}});
  }
  const Json json = {{"version", kVersion},
                     {"began_without_record", record.began_without_record},
                     {"holdout", record.holdout},
                     {"sources", sources}};
  return json.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

absl::StatusOr<DataRecord> ParseDataRecord(std::string_view json) {
  try {
    return FromJson(Json::parse(json));
  } catch (const Json::exception& error) {
    return absl::DataLossError(absl::StrCat("it is damaged: ", error.what()));
  }
}

DataRecordScope::DataRecordScope(DataRecord& record, DataUse use)
    : record_(record), use_(use), outer_(std::exchange(current_scope, this)) {}

DataRecordScope::~DataRecordScope() { current_scope = outer_; }

DataContext::DataContext() {
  if (current_scope == nullptr) return;
  DataRecord& record = current_scope->record_;
  if (current_scope->sources_opened_ == record.sources.size()) record.sources.emplace_back();
  decided_ = &record.sources[current_scope->sources_opened_++];
  use_ = current_scope->use_;
  began_without_record_ = record.began_without_record;
}

}  // namespace belfry::internal
