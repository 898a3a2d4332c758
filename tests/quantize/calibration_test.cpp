#include "quantize/calibration.h"

#include "formats/gguf.h"
#include "quantize/corpus.h"
#include "quantize/evaluation.h"
#include "tests/support/models.h"

namespace infer {
namespace {

class Calibrating : public ::testing::Test {
 protected:
  /// From rounding this one matrix.
  double divergence(const Tensor& rounded_matrix) const {
    Checkpoint changed = loaded_.checkpoint;
    // As floats, so that the inputs are not rounded too.
    test::tensor(changed, rounded_matrix.name) =
        Tensor::of_floats(rounded_matrix.name, rounded_matrix.shape, rounded_matrix.decode_all());
    write_gguf(changed, scratch_ / "changed.gguf");
    Engine reference(model_);
    Engine engine(Model(scratch_ / "changed.gguf"));
    return evaluate(engine, &reference, corpus_.chunks(), quiet_).divergence->mean;
  }

  Tensor calibrated(Calibration& calibration, const Tensor& matrix) {
    return calibration.rounded(matrix, *target_).in_memory();
  }

  const Progress quiet_ = [](std::string_view /*what*/, uint64_t /*done*/, uint64_t /*total*/) {};
  Model model_{test::fixture("models/qwen3.gguf")};
  const LoadedModel& loaded_ = *internals(model_);
  Corpus corpus_ = generate_corpus(model_, 32, 64, {}, quiet_);
  const Writable* target_ = find_writable(Encoding::q4_0);
  Machine machine_{2};
  test::Scratch scratch_;
};

TEST_F(Calibrating, PredictsTheDivergenceThatIsThenMeasured) {
  Calibration calibration(loaded_, corpus_.chunks(), machine_, {}, quiet_);
  for (const char* name : {"token_embd.weight", "blk.0.attn_output.weight", "blk.1.ffn_up.weight", "output.weight"}) {
    const Tensor& matrix = test::tensor(loaded_.checkpoint, name);
    const double ratio = calibration.costs(matrix, {&target_, 1})[0] / divergence(calibrated(calibration, matrix));
    EXPECT_GT(ratio, 0.6) << name;
    EXPECT_LT(ratio, 2.2) << name;  // the damping is a loss that only other text would show
  }
}

TEST_F(Calibrating, KeepingStatisticsChangesNothing) {
  const Tensor& early = test::tensor(loaded_.checkpoint, "blk.0.ffn_up.weight");
  std::vector<std::vector<float>> results;
  for (const uint64_t kept_bytes : {0, 1 << 30}) {
    Calibration calibration(loaded_, corpus_.chunks(), machine_, {.kept_bytes = kept_bytes}, quiet_);
    calibration.costs(test::tensor(loaded_.checkpoint, "output.weight"), {&target_, 1});
    results.push_back(calibrated(calibration, early).decode_all());
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST_F(Calibrating, WorksWithoutGradients) {
  Calibration calibration(loaded_, corpus_.chunks(), machine_, {.uses_gradients = false}, quiet_);
  const Tensor& matrix = test::tensor(loaded_.checkpoint, "blk.0.attn_output.weight");
  const Tensor blind =
      rounded(matrix, *target_, std::make_shared<Loss>(Loss::of_squares({}, matrix.columns())), machine_);
  EXPECT_LT(divergence(calibrated(calibration, matrix)), 0.9 * divergence(blind));
  const Writable* const targets[] = {target_, find_writable(Encoding::q8_0)};
  for (const char* name : {"blk.1.ffn_up.weight", "token_embd.weight"}) {
    const std::vector<double> costs = calibration.costs(test::tensor(loaded_.checkpoint, name), targets);
    EXPECT_GT(costs[0], 50 * costs[1]);
    EXPECT_GT(costs[1], 0);
  }
}

}  // namespace
}  // namespace infer
