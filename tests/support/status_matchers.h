// Assertions on absl::Status and absl::StatusOr.
#ifndef BELFRY_TESTS_SUPPORT_STATUS_MATCHERS_H_
#define BELFRY_TESTS_SUPPORT_STATUS_MATCHERS_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "belfry/base/status.h"

namespace belfry {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value of a result. An error fails the test by throwing.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// The message of an error, or "OK".
template <typename Result>
std::string MessageOf(const Result& result) {
  return result.ok() ? "OK" : std::string(StatusOf(result).message());
}

}  // namespace belfry

#define EXPECT_OK(result) EXPECT_EQ(::belfry::MessageOf(result), "OK")
#define ASSERT_OK(result) ASSERT_EQ(::belfry::MessageOf(result), "OK")
// Expects an error whose message holds `text`.
#define EXPECT_ERROR(result, text) \
  EXPECT_THAT(::belfry::MessageOf(result), ::testing::HasSubstr(text))

#endif  // BELFRY_TESTS_SUPPORT_STATUS_MATCHERS_H_
