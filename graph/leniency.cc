#include "belfry/graph/leniency.h"

#include <utility>

#include "belfry/base/log.h"

namespace belfry::internal {
namespace {

thread_local Leniency* current = nullptr;

}  // namespace

Leniency::Leniency() : outer_(std::exchange(current, this)) {}
Leniency::~Leniency() { current = outer_; }

void RefuseModel(const std::string& complaint) {
  if (current == nullptr) throw GraphError(complaint);
  if (current->told_.insert(complaint).second) Log("Warning: " + complaint);
}

}  // namespace belfry::internal
