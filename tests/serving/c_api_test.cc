// The C API, on a stored export of relu(x [[1, 2], [3, -4]] + [0.5, 1]).
#include <array>
#include <memory>
#include <span>
#include <thread>

#include "belfry/serving/c_api.h"
#include "gmock/gmock.h"

namespace belfry {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CApiTest : public testing::Test {
 protected:
  ~CApiTest() override { belfry_free_model(model); }

  BelfryModel* model = belfry_load("tests/serving/export-v1.belfry", nullptr, 0);
  const std::array<int64_t, 2> shape = {2, 2};
  const std::array<float, 4> values = {1, 0, 1, 1};
  BelfryTensor input = {nullptr, "f32", 2, shape.data(), values.data()};
};

TEST_F(CApiTest, DescribesAndRuns) {
  ASSERT_NE(model, nullptr) << belfry_last_error();
  const BelfryTensor* const port = belfry_input(model, 0);
  EXPECT_STREQ(port->dtype, "f32");
  EXPECT_THAT(std::span(port->shape, port->rank), ElementsAre(-1, 2));
  EXPECT_EQ(belfry_input(model, 1), nullptr);
  BelfryResults* const results = belfry_run(model, &input, 1);
  ASSERT_NE(results, nullptr) << belfry_last_error();
  const BelfryTensor* const result = belfry_result(results, 0);
  EXPECT_STREQ(result->name, belfry_output(model, 0)->name);
  EXPECT_THAT(std::span(static_cast<const float*>(result->data), 4), ElementsAre(1.5, 3, 4.5, 0));
  belfry_free_results(results);
}

TEST_F(CApiTest, EachThreadIsToldItsOwnError) {
  const auto error_of = [&](const BelfryTensor& given) -> std::string {
    return belfry_run(model, &given, 1) == nullptr ? belfry_last_error() : "none";
  };
  const std::array<int64_t, 2> huge = {INT64_MAX, 2};
  EXPECT_THAT(error_of({nullptr, "f16", 2, shape.data(), values.data()}),
              HasSubstr("input 0: its dtype"));
  EXPECT_THAT(error_of({nullptr, "f32", 99, shape.data(), values.data()}), HasSubstr("a shape"));
  EXPECT_THAT(error_of({nullptr, "f32", 2, huge.data(), values.data()}), HasSubstr("input 0"));
  EXPECT_THAT(error_of({nullptr, "f32", 2, shape.data(), nullptr}), HasSubstr("no data"));
  EXPECT_THAT(error_of({nullptr, "f32", 1, shape.data(), values.data()}),
              HasSubstr("it takes f32[?, 2]"));
  EXPECT_EQ(belfry_run(nullptr, &input, 1), nullptr);
  EXPECT_EQ(belfry_note(model, "absent"), nullptr);
  std::thread([] {
    EXPECT_EQ(belfry_load("missing.belfry", nullptr, 0), nullptr);
    EXPECT_THAT(belfry_last_error(), HasSubstr("missing.belfry"));
  }).join();
  EXPECT_THAT(belfry_last_error(), HasSubstr("no note"));
}

}  // namespace
}  // namespace belfry
