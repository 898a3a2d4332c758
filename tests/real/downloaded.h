// Tests of a published model. It is downloaded once, and they skip if that is not possible.
#pragma once

#include <gtest/gtest.h>

#include "base/error.h"
#include "hub/hub.h"

namespace infer::test {

class Downloaded : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      folder_ = hub::resolve(GetParam());
    } catch (const Error& error) {
      GTEST_SKIP() << "the model is not at hand: " << error.what();
    }
  }

  std::string folder_;
};

}  // namespace infer::test
