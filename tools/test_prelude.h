// What tests include besides prelude.h.
#include "gmock/gmock.h"
#include "gtest/gtest.h"
