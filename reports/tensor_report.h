// What `inspect` says about a checkpoint or another file of tensors.
#ifndef BELFRY_REPORTS_TENSOR_REPORT_H_
#define BELFRY_REPORTS_TENSOR_REPORT_H_

#include <string>

#include "belfry/formats/safetensors.h"

namespace belfry::internal {

std::string TensorsAsJson(const TensorFile& file, bool is_checkpoint);
std::string TensorsAsTable(const TensorFile& file, bool is_checkpoint, bool with_statistics);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_TENSOR_REPORT_H_
