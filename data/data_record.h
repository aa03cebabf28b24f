// What a run has decided about its data, so that every later command decides the same.
#ifndef BELFRY_DATA_DATA_RECORD_H_
#define BELFRY_DATA_DATA_RECORD_H_

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/data/pixel_range.h"

namespace belfry::internal {

// Of one source of samples. What is empty has not been decided yet.
struct DataDecisions {
  std::vector<std::string> class_names;  // By label.
  bool labels_are_numbers = false;       // Rather than places in a list of names.
  std::optional<PixelRange> pixel_range;
  bool has_fine_levels = false;       // An array's values lie between the 256 levels of that range.
  std::vector<std::string> held_out;  // Samples' names.
  std::map<std::string, std::string> checksums;  // Of those, by name, if their source gives any.

  bool operator==(const DataDecisions&) const = default;
};

struct DataRecord {
  // Release 1.0.0 kept no record. The decisions of its runs are made again by its rules, once.
  bool began_without_record = false;
  double holdout = 0;  // The share that the configuration asked for when the run last trained.
  // In the order in which the model's code opens or splits its data.
  std::deque<DataDecisions> sources;

  bool operator==(const DataRecord&) const = default;
};

// As JSON.
std::string FormatDataRecord(const DataRecord& record);
absl::StatusOr<DataRecord> ParseDataRecord(std::string_view json);

// What the command at hand does with the data.
struct DataUse {
  bool trains = true;           // Only then may classes be added, or samples be held out anew.
  bool is_other_data = false;   // Not from the path that the run has used so far.
  bool holds_out_more = false;  // Than the run has so far, of what may be the same data.
};

// While it lives, OpenDataset(), OpenImagePairs() and HoldOut() on this thread follow `record`, and
// add what it lacks. It is a scope so that it reaches through a model's own Samples().
class [[nodiscard]] DataRecordScope {
 public:
  DataRecordScope(DataRecord& record, DataUse use);
  ~DataRecordScope();
  DataRecordScope(const DataRecordScope&) = delete;
  DataRecordScope& operator=(const DataRecordScope&) = delete;

 private:
  friend class DataContext;

  DataRecord& record_;
  DataUse use_;
  size_t sources_opened_ = 0;
  DataRecordScope* outer_;
};

// What one source is opened with: the scope's next decisions, or outside a scope none so far.
class DataContext {
 public:
  DataContext();
  DataContext(const DataContext&) = delete;
  DataContext& operator=(const DataContext&) = delete;

  DataDecisions& decided() { return *decided_; }
  bool is_recorded() const { return decided_ != &own_; }
  DataUse use() const { return use_; }
  bool began_without_record() const { return began_without_record_; }

 private:
  DataDecisions own_;
  DataDecisions* decided_ = &own_;
  DataUse use_;
  bool began_without_record_ = false;
};

}  // namespace belfry::internal

#endif  // BELFRY_DATA_DATA_RECORD_H_
