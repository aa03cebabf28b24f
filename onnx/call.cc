#include "belfry/onnx/call.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "belfry/base/text.h"
#include "belfry/onnx/onnx_file.h"
#include "belfry/proto/onnx.pb.h"

namespace belfry::internal::importing {
namespace {

using onnx::AttributeProto;

int64_t Within32Bits(int64_t value, std::string_view name) {
  if (value < INT32_MIN || value > INT32_MAX)
    Fail("its attribute ", Quoted(name), " cannot be ", value);
  return value;
}

[[noreturn]] void FailOnData(size_t input) {
  Fail("its input ", input,
       " depends on data, or on free sizes in a way that Belfry cannot follow, but a static graph "
       "must know it");
}

}  // namespace

const Value& Call::In(size_t input) const {
  if (!Has(input)) Fail("it lacks its input ", input);
  return inputs[input];
}

const Value& Call::In(size_t input, int least, int most) const {
  const Value& value = In(input);
  if (value.rank() < least || value.rank() > most)
    Fail("Belfry takes from ", least, " to ", most, " axes as its input ", input, ", not ",
         value.shape());
  return value;
}

Tensor Call::Known(size_t input) const {
  if (!In(input).is_known()) FailOnData(input);
  return *In(input).Known();
}

double Call::KnownNumber(size_t input) const {
  const Tensor value = Known(input);
  if (value.num_elements() != 1)
    Fail("its input ", input, " must be one number, not ", value.type());
  return value.At(0);
}

Integers Call::KnownIntegers(size_t input) const {
  const Tensor values = Known(input).Cast(kI64);
  return {values.values<int64_t>().begin(), values.values<int64_t>().end()};
}

Dims Call::Sizes(size_t input) const {
  if (std::optional<Dims> sizes = In(input).Sizes()) return *std::move(sizes);
  const Integers many = KnownIntegers(input);
  return {many.begin(), many.end()};
}

Dims Call::SizesOr(size_t input, std::string_view name) {
  if (Has(input)) return Sizes(input);
  const AttributeProto* const found = Find(name, AttributeProto::INTS);
  return found != nullptr ? Dims(found->ints().begin(), found->ints().end()) : Dims();
}

Integers Call::IntegersOr(size_t input, std::string_view name) {
  return Has(input) ? KnownIntegers(input) : List(name);
}

const AttributeProto* Call::Find(std::string_view name, int type) {
  Ignore(name);
  const auto found = attributes.find(name);
  if (found == attributes.end()) return nullptr;
  if (type != 0 && found->second->type() != type)
    Fail("its attribute ", Quoted(name), " must be of the type ",
         AttributeProto::AttributeType_Name(type));
  return found->second;
}

int64_t Call::Integer(std::string_view name, std::optional<int64_t> fallback) {
  if (const AttributeProto* const found = Find(name, AttributeProto::INT))
    return Within32Bits(found->i(), name);
  if (!fallback) Fail("it lacks the attribute ", Quoted(name));
  return *fallback;
}

double Call::Number(std::string_view name, double fallback) {
  const AttributeProto* const found = Find(name, AttributeProto::FLOAT);
  return found != nullptr ? found->f() : fallback;
}

std::string Call::Text(std::string_view name) {
  const AttributeProto* const found = Find(name, AttributeProto::STRING);
  return found != nullptr ? found->s() : "";
}

std::vector<std::string> Call::Texts(std::string_view name) {
  const AttributeProto* const found = Find(name, AttributeProto::STRINGS);
  if (found == nullptr) return {};
  return {found->strings().begin(), found->strings().end()};
}

std::string Call::Choice(std::string_view name, const std::vector<std::string>& choices) {
  std::string given = Text(name);
  if (given.empty()) return choices[0];
  if (std::ranges::count(choices, given) == 0)
    Fail("Belfry takes ", absl::StrJoin(choices, ", "), " as its ", name, ", not ", Quoted(given));
  return given;
}

Integers Call::List(std::string_view name) {
  Integers numbers;
  if (const AttributeProto* const found = Find(name, AttributeProto::INTS)) {
    for (const int64_t number : found->ints()) numbers.push_back(Within32Bits(number, name));
  }
  return numbers;
}

Integers Call::List(std::string_view name, size_t count, int64_t fallback, int64_t least) {
  constexpr int64_t kMost = 1 << 20;
  Integers numbers = List(name);
  if (numbers.empty()) numbers.assign(count, fallback);
  if (numbers.size() != count ||
      std::ranges::any_of(numbers, [&](int64_t n) { return n < least || n > kMost; })) {
    Fail("its attribute ", Quoted(name), " must be ", count, " numbers from ", least, " to ",
         kMost);
  }
  return numbers;
}

Tensor Call::TensorOf(std::string_view name) {
  const AttributeProto* const found = Find(name, 0);
  const auto list = [](const auto& numbers) {
    return Tensor::Of({numbers.size()}, std::vector(numbers.begin(), numbers.end()));
  };
  switch (found != nullptr ? found->type() : AttributeProto::UNDEFINED) {
    case AttributeProto::TENSOR:
      return OrFail(DecodeOnnxTensor(found->t(), file));
    case AttributeProto::FLOAT:
      return Tensor::Scalar(found->f());
    case AttributeProto::INT:
      return Tensor::Of<int64_t>({}, {found->i()});
    case AttributeProto::FLOATS:
      return list(found->floats());
    case AttributeProto::INTS:
      return list(found->ints());
    default:
      Fail("its attribute ", Quoted(name), " is no dense tensor of numbers");
  }
}

DType Call::DTypeOf(std::string_view name, std::optional<DType> fallback) {
  return !Has(name) && fallback ? *fallback : OrFail(DTypeOfOnnx(Integer(name)));
}

const onnx::GraphProto& Call::GraphOf(std::string_view name) {
  const AttributeProto* const found = Find(name, AttributeProto::GRAPH);
  if (found == nullptr) Fail("it lacks the attribute ", Quoted(name));
  return found->g();
}

void Call::RequireAllAsked() const {
  for (const auto& [name, attribute] : attributes) {
    if (!asked_.contains(name)) Fail("Belfry does not take its attribute ", Quoted(name));
  }
}

int Call::AxisAmong(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Fail("there is no axis ", axis, " among ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<bool> Call::Marked(const Integers& axes, int rank) {
  std::vector<bool> is_named(rank);
  for (const int64_t axis : axes) {
    if (is_named[AxisAmong(axis, rank)]) Fail("it names the axis ", axis, " twice");
    is_named[AxisAmong(axis, rank)] = true;
  }
  return is_named;
}

int64_t Fixed(const Dim& size, std::string_view what) {
  if (size.source) Fail("Belfry must know ", what, ", which the model leaves free");
  return size.size;
}

Dims Bounded(Dims sizes) {
  for (const Dim& size : sizes) {
    for (const int64_t number : {size.size, size.factor}) {
      if (number < -INT32_MAX || number > INT32_MAX)
        Fail("the size ", number, " is past the limit of 2^31");
    }
  }
  return sizes;
}

}  // namespace belfry::internal::importing
