#include "belfry/serving/c_api.h"

#include <algorithm>
#include <array>
#include <deque>
#include <exception>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/serving/predictor.h"

namespace belfry {
namespace {

// Of a fixed size, so that a lack of memory can be reported too.
thread_local std::array<char, 4096> last_error;

void SetError(std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = 0;
}

// `work` gives a pointer, or a status.
template <typename Work>
auto Guarded(Work work) noexcept -> typename std::invoke_result_t<Work>::value_type {
  try {
    const auto result = work();
    if (result.ok()) return *result;
    SetError(result.status().message());
  } catch (const std::exception& error) {
    SetError(error.what());
  } catch (...) {
    SetError("an exception of an unknown type");
  }
  return nullptr;
}

// Owns what its views point to, but for the data.
class TensorViews {
 public:
  void Add(const std::string& name, DType dtype, const Shape& shape, const void* data) {
    Entry& entry = entries_.emplace_back(name, std::string(DTypeName(dtype)),
                                         Integers(shape.begin(), shape.end()));
    entry.view = {entry.name.c_str(), entry.dtype.c_str(), shape.rank(), entry.shape.data(), data};
  }

  const BelfryTensor* At(int32_t index) const {
    if (index >= 0 && index < std::ssize(entries_)) return &entries_[index].view;
    SetError("there is no tensor at that index");
    return nullptr;
  }

 private:
  struct Entry {
    std::string name;
    std::string dtype;
    Integers shape;
    BelfryTensor view{};
  };

  std::deque<Entry> entries_;
};

absl::StatusOr<Tensor> CopyOf(const BelfryTensor& given) {
  const std::optional<DType> dtype = ParseDType(given.dtype == nullptr ? "" : given.dtype);
  if (!dtype) return Invalid("its dtype must be f32, f64, i32, i64 or u8");
  if (given.rank < 0 || given.rank > kMaxRank || (given.rank > 0 && given.shape == nullptr)) {
    return Invalid("it needs a shape of up to ", kMaxRank, " sizes");
  }
  const std::span<const int64_t> sizes(given.shape, given.rank);
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
    return Invalid("a size is negative");
  const TensorType type = {*dtype, Shape(sizes)};
  BELFRY_RETURN_IF_ERROR(type.shape.Check());
  BELFRY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  if (given.data == nullptr && type.bytes() > 0) return Invalid("it has no data");
  std::copy_n(static_cast<const std::byte*>(given.data), type.bytes(), tensor.bytes().begin());
  return tensor;
}

template <typename Owner>
const BelfryTensor* ViewOf(const Owner* owner, const TensorViews Owner::* views, int32_t index) {
  if (owner != nullptr) return (owner->*views).At(index);
  SetError("the model or the results are NULL");
  return nullptr;
}

}  // namespace
}  // namespace belfry

struct BelfryModel {
  belfry::Predictor predictor;
  belfry::TensorViews inputs;
  belfry::TensorViews outputs;
};

struct BelfryResults {
  std::vector<belfry::Tensor> tensors;
  belfry::TensorViews views;
};

using namespace belfry;

// NOLINTBEGIN(readability-identifier-naming): they are C's.
BelfryModel* belfry_load(const char* path, const char* device, int32_t threads) {
  return Guarded([&]() -> absl::StatusOr<BelfryModel*> {
    if (path == nullptr) return Invalid("the path is NULL");
    BELFRY_ASSIGN_OR_RETURN(const DeviceName name,
                            DeviceName::Parse(device == nullptr ? "cpu:0" : device));
    BELFRY_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Load(path, {name, threads}));
    auto model = std::make_unique<BelfryModel>(predictor);
    for (const InputSpec& port : predictor.inputs())
      model->inputs.Add(port.name, port.dtype, port.shape, nullptr);
    for (const InputSpec& port : predictor.outputs())
      model->outputs.Add(port.name, port.dtype, port.shape, nullptr);
    return model.release();
  });
}

void belfry_free_model(BelfryModel* model) { delete model; }

const BelfryTensor* belfry_input(const BelfryModel* model, int32_t index) {
  return ViewOf(model, &BelfryModel::inputs, index);
}

const BelfryTensor* belfry_output(const BelfryModel* model, int32_t index) {
  return ViewOf(model, &BelfryModel::outputs, index);
}

const char* belfry_note(const BelfryModel* model, const char* name) {
  return Guarded([&]() -> absl::StatusOr<const char*> {
    if (model == nullptr || name == nullptr) return Invalid("the model or the name is NULL");
    const auto note = model->predictor.notes().find(name);
    if (note == model->predictor.notes().end())
      return Invalid("there is no note ", internal::Quoted(name));
    return note->second.c_str();
  });
}

BelfryResults* belfry_run(const BelfryModel* model, const BelfryTensor* inputs, int32_t count) {
  return Guarded([&]() -> absl::StatusOr<BelfryResults*> {
    if (model == nullptr || (inputs == nullptr && count > 0))
      return Invalid("the model or the inputs are NULL");
    Datapoint batch;
    for (int32_t i = 0; i < count; ++i) {
      const absl::StatusOr<Tensor> tensor = CopyOf(inputs[i]);
      BELFRY_RETURN_IF_ERROR(WithContext(tensor.status(), "input ", i));
      batch.push_back(*tensor);
    }
    auto results = std::make_unique<BelfryResults>();
    BELFRY_ASSIGN_OR_RETURN(results->tensors, model->predictor.Run(batch));
    for (size_t i = 0; i < results->tensors.size(); ++i) {
      const Tensor& tensor = results->tensors[i];
      results->views.Add(model->predictor.outputs()[i].name, tensor.dtype(), tensor.shape(),
                         tensor.bytes().data());
    }
    return results.release();
  });
}

const BelfryTensor* belfry_result(const BelfryResults* results, int32_t index) {
  return ViewOf(results, &BelfryResults::views, index);
}

void belfry_free_results(BelfryResults* results) { delete results; }

const char* belfry_last_error() { return last_error.data(); }
// NOLINTEND(readability-identifier-naming)
