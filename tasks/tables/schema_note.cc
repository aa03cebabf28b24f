// A table's schema as the note that runs and exports keep. docs/tasks.md describes it.
#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/tasks/json_notes.h"
#include "belfry/tasks/tables/columns.h"

namespace belfry::internal {
namespace {

// In the order of the enum.
const std::vector<std::string> kKinds = {"categories", "whole_numbers", "numbers", "dates"};

char CharOf(const Json& json, std::string_view allowed) {
  const std::string text = json;
  RequireOfNote(text.size() == 1 && allowed.find(text[0]) != std::string_view::npos,
                "a mark is unknown");
  return text[0];
}

Json ToJson(const Column& column) {
  Json modes = Json::array();
  for (const auto& [mean, deviation, share] : column.modes) {
    modes.push_back({{"mean", mean}, {"deviation", deviation}, {"share", share}});
  }
  const NumberStyle& style = column.style;
  return {{"name", column.name},
          {"kind", NameOf(column.kind, kKinds)},
          {"texts", column.texts},
          {"modes", modes},
          {"shares", column.shares},
          {"least", column.least},
          {"greatest", column.greatest},
          {"decimal_mark", std::string(1, style.decimal_mark)},
          {"group_mark", style.group_mark},
          {"decimals", style.decimals},
          {"pads_decimals", style.pads_decimals},
          {"is_scientific", style.is_scientific},
          {"prefix", style.prefix},
          {"suffix", style.suffix},
          {"date_format", style.date_format}};
}

Column FromJson(const Json& json) {
  Column column{.name = json.at("name"),
                .kind = Named<Column::Kind>(json.at("kind"), kKinds),
                .texts = json.at("texts"),
                .shares = json.at("shares"),
                .style = {.decimal_mark = CharOf(json.at("decimal_mark"), ".,"),
                          .group_mark = json.at("group_mark"),
                          .decimals = json.at("decimals"),
                          .pads_decimals = json.at("pads_decimals"),
                          .is_scientific = json.at("is_scientific"),
                          .prefix = json.at("prefix"),
                          .suffix = json.at("suffix"),
                          .date_format = json.at("date_format")},
                .least = json.at("least"),
                .greatest = json.at("greatest")};
  for (const Json& mode : json.at("modes")) {
    column.modes.push_back({mode.at("mean"), mode.at("deviation"), mode.at("share")});
    RequireOfNote(column.modes.back().deviation > 0 && column.modes.back().share > 0,
                  "a mode is empty");
  }
  RequireOfNote(column.choices() > 0 && column.choices() == std::ssize(column.shares) &&
                    std::ranges::is_sorted(column.texts) && column.least <= column.greatest &&
                    column.style.decimals >= 0 && column.style.decimals <= 100,
                "a column's parts do not fit together");
  return column;
}

}  // namespace

std::string FormatSchema(const TableSchema& schema) {
  Json columns = Json::array();
  for (const Column& column : schema.columns) columns.push_back(ToJson(column));
  return FormatNote({{"separator", std::string(1, schema.separator)},
                     {"has_mark", schema.has_mark},
                     {"columns", columns}});
}

absl::StatusOr<TableSchema> ParseSchema(std::string_view json) {
  TableSchema schema;
  BELFRY_RETURN_IF_ERROR(ReadNote("table", json, [&](const Json& all) {
    schema = {CharOf(all.at("separator"), "\t;|,"), all.at("has_mark")};
    for (const Json& column : all.at("columns")) schema.columns.push_back(FromJson(column));
    RequireOfNote(!schema.columns.empty(), "it has no columns");
  }));
  return schema;
}

}  // namespace belfry::internal
