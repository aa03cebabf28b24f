// Whether this machine has an NVIDIA driver at all. It needs none of CUDA's headers.
#ifndef BELFRY_BACKENDS_CUDA_PRESENCE_H_
#define BELFRY_BACKENDS_CUDA_PRESENCE_H_

namespace belfry::internal::cuda {

// Whether it works or not. False if an empty CUDA_VISIBLE_DEVICES hides all cards.
bool HasDriver();

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_PRESENCE_H_
