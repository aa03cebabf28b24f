// No part of Belfry recurses over a graph.
#include <pthread.h>

#include "belfry/graph/graph_file.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

constexpr int kDepth = 100'000;

void* BuildDifferentiateStoreAndRun(void* /*argument*/) {
  const Graph graph;
  {
    const GraphScope scope(graph);
    const Variable start = GetVariable("start", {}, {ConstantInit(3)});
    Output x = start.Read();
    for (int i = 0; i < kDepth; ++i) x = -x;
    (Gradient(x, start) + x) | Named("result");
  }
  const Graph loaded = Must(ParseGraph(Must(SerializeGraph(graph)), AllOps()));
  EXPECT_EQ(Must(NewSession(loaded).Run({{Must(loaded.FindOutput("result"))}}))[0].At(0), 4);
  return nullptr;
}

TEST(Depth, AChainOfAHundredThousandFitsASmallStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_t thread = 0;
  ASSERT_EQ(pthread_create(&thread, &attributes, BuildDifferentiateStoreAndRun, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace belfry
