// The tensors that the subcommands know by name. recipe.h says what they are.
#ifndef BELFRY_TASKS_TENSOR_NAMES_H_
#define BELFRY_TASKS_TENSOR_NAMES_H_

namespace belfry::internal {

inline constexpr char kSamples[] = "samples";
inline constexpr char kPrediction[] = "prediction";
inline constexpr char kReversePrediction[] = "reverse_prediction";
inline constexpr char kLogits[] = "logits";
inline constexpr char kFeatures[] = "features";
inline constexpr char kNoise[] = "z";
inline constexpr char kStyles[] = "styles";
inline constexpr char kTruncation[] = "truncation";

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_TENSOR_NAMES_H_
