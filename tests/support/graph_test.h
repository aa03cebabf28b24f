// A fixture with a current graph, a quiet log, and sessions that check themselves.
#ifndef BELFRY_TESTS_SUPPORT_GRAPH_TEST_H_
#define BELFRY_TESTS_SUPPORT_GRAPH_TEST_H_

#include <functional>
#include <string>
#include <vector>

#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/graph/scopes.h"
#include "belfry/tests/support/status_matchers.h"
#include "belfry/tests/support/tensors.h"

namespace belfry {

inline const SessionOptions kChecked{.plan = {.verify = true, .poison_memory = true}};

// The message of the GraphError that `build` throws, or "nothing was thrown".
inline std::string ErrorOf(const std::function<void()>& build) {
  try {
    build();
  } catch (const GraphError& error) {
    return error.what();
  }
  return "nothing was thrown";
}

// As an error names the calling line, or the one `offset` lines below.
inline std::string Line(int offset = 0,
                        std::source_location location = std::source_location::current()) {
  return absl::StrCat(location.file_name(), ":", location.line() + offset);
}

class GraphTest : public testing::Test {
 protected:
  std::vector<double> Eval(const Output& output, std::vector<Feed> feeds = {}) {
    return ValuesOf(Must(session.Run({{output}, {}, std::move(feeds)}))[0]);
  }

  std::vector<std::string> log;
  LogCapture capture{[this](std::string_view message) { log.emplace_back(message); }};
  Graph graph;
  GraphScope scope{graph};
  Session session = NewSession(graph, kChecked);
};

inline auto AreNear(const std::vector<double>& values, double tolerance = 1e-6) {
  return testing::Pointwise(testing::DoubleNear(tolerance), values);
}

}  // namespace belfry

// Expects `statement` to throw a GraphError whose message holds `text`.
#define EXPECT_GRAPH_ERROR(statement, text) \
  EXPECT_THAT(::belfry::ErrorOf([&] { statement; }), ::testing::HasSubstr(text))

#endif  // BELFRY_TESTS_SUPPORT_GRAPH_TEST_H_
