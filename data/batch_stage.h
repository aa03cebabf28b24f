// The stage that stacks samples into batches.
#ifndef BELFRY_DATA_BATCH_STAGE_H_
#define BELFRY_DATA_BATCH_STAGE_H_

#include "belfry/data/stage.h"

namespace belfry::internal {

class BatchStage final : public FlowStage {
 public:
  // Gives up to `rows` rows of each batch, from `first_row` on.
  BatchStage(FlowStagePtr input, int64_t batch_size, Remainder remainder, int64_t first_row,
             int64_t rows);

  absl::StatusOr<FlowEntry> Get(const FlowRequest& request) const override;

 private:
  // The input's entry, or if batches must be full and it is skipped, one that stands in for it.
  absl::StatusOr<FlowEntry> GetSample(const FlowRequest& request) const;

  FlowStagePtr input_;
  int64_t batch_size_;
  Remainder remainder_;
  int64_t first_row_;
  int64_t rows_;
};

}  // namespace belfry::internal

#endif  // BELFRY_DATA_BATCH_STAGE_H_
