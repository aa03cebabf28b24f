// cuDNN's functions, and the descriptors that its graph API is made of.
#ifndef BELFRY_BACKENDS_CUDA_DESCRIPTOR_H_
#define BELFRY_BACKENDS_CUDA_DESCRIPTOR_H_

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include "belfry/backends/cuda/api.h"
#include "belfry/base/status.h"

namespace belfry::internal::cuda {

struct CudnnApi : ToolkitLibrary {
  CudnnApi() : ToolkitLibrary("libcudnn.so.9") {}

  BELFRY_IMPORT(cudnnBackendCreateDescriptor);
  BELFRY_IMPORT(cudnnBackendDestroyDescriptor);
  BELFRY_IMPORT(cudnnBackendExecute);
  BELFRY_IMPORT(cudnnBackendFinalize);
  BELFRY_IMPORT(cudnnBackendGetAttribute);
  BELFRY_IMPORT(cudnnBackendSetAttribute);
  BELFRY_IMPORT(cudnnCreate);
  BELFRY_IMPORT(cudnnDestroy);
  BELFRY_IMPORT(cudnnGetCudartVersion);
  BELFRY_IMPORT(cudnnGetErrorString);
  BELFRY_IMPORT(cudnnGetLastErrorString);
  BELFRY_IMPORT(cudnnGetVersion);
  BELFRY_IMPORT(cudnnSetStream);
};

inline const CudnnApi& Cudnn() { return Loaded<CudnnApi>(); }

// Unimplemented for what cuDNN does not take.
inline absl::Status Check(cudnnStatus_t result) {
  if (result == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::array<char, 512> detail{};
  Cudnn().cudnnGetLastErrorString(detail.data(), detail.size());
  const int category = CUDNN_STATUS_CATEGORY(result);
  const bool is_unsupported =
      category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
  return {is_unsupported ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
          absl::StrCat(Cudnn().cudnnGetErrorString(result), " ", detail.data())};
}

// Keeps its first error, and the descriptors that it was given.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    status_ = Check(Cudnn().cudnnBackendCreateDescriptor(type, &made));
    if (status_.ok()) descriptor_.reset(made, Cudnn().cudnnBackendDestroyDescriptor);
  }

  cudnnBackendDescriptor_t get() const { return descriptor_.get(); }
  const absl::Status& status() const { return status_; }

  template <typename T>
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  std::initializer_list<T> values) {
    return SetAll(name, type, std::span(values));
  }
  template <typename T>
  Descriptor& SetAll(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                     std::span<T> values) {
    if (status_.ok()) {
      status_ = Check(Cudnn().cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                                       static_cast<const void*>(values.data())));
    }
    return *this;
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values) {
    return Set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    return SetAll(name, {&part, 1});
  }
  Descriptor& SetAll(cudnnBackendAttributeName_t name, std::span<const Descriptor> parts) {
    std::vector<cudnnBackendDescriptor_t> raw;
    for (const Descriptor& part : parts) {
      status_.Update(part.status_);
      raw.push_back(parts_.emplace_back(part).get());
    }
    return SetAll(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(raw));
  }
  Descriptor& Finalize() {
    if (status_.ok()) status_ = Check(Cudnn().cudnnBackendFinalize(get()));
    return *this;
  }

  // Gives how many values there are. Without room for any, it only counts.
  template <typename T>
  absl::StatusOr<int64_t> Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                              std::span<T> values) const {
    BELFRY_RETURN_IF_ERROR(status_);
    int64_t count = 0;
    BELFRY_RETURN_IF_ERROR(Check(Cudnn().cudnnBackendGetAttribute(
        get(), name, type, std::ssize(values), &count, static_cast<void*>(values.data()))));
    return count;
  }

  // Up to `most` of the descriptors that an attribute holds.
  absl::StatusOr<std::vector<Descriptor>> GetParts(cudnnBackendAttributeName_t name,
                                                   cudnnBackendDescriptorType_t type,
                                                   int64_t most) const {
    std::vector<Descriptor> parts;
    std::vector<cudnnBackendDescriptor_t> raw;
    while (std::ssize(parts) < most) {
      BELFRY_RETURN_IF_ERROR(parts.emplace_back(type).status());
      parts.back().parts_.push_back(*this);
      raw.push_back(parts.back().get());
    }
    BELFRY_ASSIGN_OR_RETURN(const int64_t count,
                            Get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(raw)));
    parts.erase(parts.begin() + std::min(count, most), parts.end());
    return parts;
  }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> descriptor_;
  absl::Status status_;
};

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_DESCRIPTOR_H_
