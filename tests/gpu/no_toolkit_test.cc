// Takes the place of toolkit_test.cc in a build without CUDA.
#include "belfry/tests/support/status_matchers.h"

TEST(ToolkitTest, All) { GTEST_SKIP() << "There is no CUDA toolkit."; }
