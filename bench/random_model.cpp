// Writes a GGUF file with a published model's shapes and random weights.
#include "library/random_model.h"

#include <cstdio>

#include "base/error.h"
#include "formats/gguf.h"

int main(int count, char** arguments) {
  using namespace infer;
  try {
    if (count != 4) throw UsageError("give SHAPE TYPE OUT.gguf, such as: llama-3.2-1b Q4_K_M model.gguf");
    write_gguf(random_checkpoint(arguments[1], arguments[2]), arguments[3]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
