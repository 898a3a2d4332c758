// libFuzzer's entry points. run.sh sets the variables that name the target and a folder for its seeds.
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "base/error.h"
#include "base/log.h"
#include "tests/fuzz/targets.h"

namespace infer::test {
namespace {

FuzzTarget chosen_target() {
  log::set_level(log::Level::error);
  FuzzTargets targets = model_targets();
  targets.merge(output_targets());
  targets.merge(text_targets());
  targets.merge(protocol_targets());
  const char* name = std::getenv("INFER_FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) {
    for (const auto& known : targets) std::cout << known.first << '\n';
    std::exit(name == nullptr ? 0 : 2);
  }
  FuzzTarget target = targets[name]();
  if (const char* folder = std::getenv("INFER_FUZZ_SEEDS")) {
    for (size_t i = 0; i < target.seeds.size(); ++i) std::ofstream(str("{}/{}", folder, i)) << target.seeds[i];
  }
  return target;
}

const FuzzTarget& target() {
  static const FuzzTarget chosen = chosen_target();
  return chosen;
}

}  // namespace
}  // namespace infer::test

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  infer::test::target();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    infer::test::target().run(std::string(data, data + size));
  } catch (const infer::Error&) {
  } catch (const infer::UsageError&) {
  }
  return 0;
}
