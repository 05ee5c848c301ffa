#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/result.h"

namespace canopy::test {

std::filesystem::path source_folder();
std::filesystem::path build_folder();
// Third-party data that is not part of the project: ../shared/data, beside the checkout.
std::filesystem::path shared_data();

// Skips the test if shared_data() is absent, except in CI, where that is a failure.
#define REQUIRE_SHARED_DATA()                                                             \
  if (!std::filesystem::exists(canopy::test::shared_data())) {                            \
    ASSERT_EQ(std::getenv("CI"), nullptr) << canopy::test::shared_data() << " is absent"; \
    GTEST_SKIP() << "needs the third-party data in " << canopy::test::shared_data();      \
  }

// The error's text, or a text that says there was none.
template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "(no error)" : result.error().what();
}

// A fresh folder, removed with its content at the end of the scope.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace canopy::test
