// The CPU backend's step, and the stages that go once over each row.
#include <algorithm>
#include <cstring>
#include <map>

#include "backend/cpu.h"
#include "backend/cpu/context.h"
#include "backend/cpu/expert_stream.h"
#include "backend/cpu/instruction_sets.h"
#include "base/rounded_math.h"

namespace infer::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Graph& graph, const BackendOptions& options, const Kernels& kernels,
             std::shared_ptr<ThreadPool> pool)
      : pool_(std::move(pool)), context_(graph, options, kernels, *pool_) {
    if (options.expert_bytes > 0) context_.stream = &stream_.emplace(context_);
    for (const Graph::Node& node : graph.nodes()) {
      stages_.push_back(std::visit([&](const auto& op) { return plan(op); }, node.op));
    }
    context_.loading_pool.reset();
  }

  ByKind<size_t> page_bytes() const override { return context_.page_bytes; }

  void reserve_pages(const ByKind<size_t>& counts) override {
    for (const PageKind kind : kPageKinds) {
      std::vector<std::byte*>& pages = context_.pages[kind];
      const size_t pitch = round_up(context_.page_bytes[kind], memory_page_bytes());
      const size_t more = left_after(counts[kind], pages.size());
      if (pitch == 0 || more == 0) continue;
      // At once: asking page by page until the system refuses would leave other threads without memory meanwhile.
      std::byte* const first = page_memory_.emplace_back(more * pitch).data();
      for (size_t i = 0; i < more; ++i) pages.push_back(first + i * pitch);
    }
  }

  void copy_page(PageKind kind, uint32_t from, uint32_t to) override {
    const std::vector<std::byte*>& pages = context_.pages[kind];
    if (!pages.empty()) std::memcpy(pages[to], pages[from], context_.page_bytes[kind]);
  }

  PageContent page_content(PageKind kind, uint32_t page) override {
    return PageContent::in_memory(bytes_of(kind, page));
  }
  void discard_page(PageKind kind, uint32_t page) override { discard_memory(bytes_of(kind, page)); }

  void write(Value value, std::span<const float> rows) override { std::ranges::copy(rows, context_.row(value)); }

  void step(const Batch& batch) override {
    context_.batch = &batch;
    list_positions(batch, context_.positions);
    output_rows_ = batch.outputs.size();
    run_nodes(context_.graph, batch, [&](size_t n) { stages_[n](); });
  }

  std::span<const float> read(Value value) const override {
    const Graph::ValueShape& shape = context_.graph.shape(value);
    return {context_.row(value), (shape.selected ? output_rows_ : context_.positions.size()) * shape.width};
  }

 private:
  std::span<std::byte> bytes_of(PageKind kind, uint32_t page) const {
    if (context_.pages[kind].empty()) return {};
    return {context_.pages[kind][page], context_.page_bytes[kind]};
  }

  Stage plan(const auto& op) { return plan_stage(op, context_); }

  Stage plan(const Embed& op) {
    return [&op, &c = context_] {
      const Tensor& table = op.table;
      auto* stored = c.shared.get<std::byte>(c.rows(op.output) * table.row_bytes());
      c.for_each_row(op.output, [&](size_t t) {
        float* output = c.row(op.output, t);
        table.read_rows(op.by_position ? c.positions[t] : c.batch->tokens[t], 1, stored + t * table.row_bytes());
        decode(table.encoding, stored + t * table.row_bytes(), {output, table.columns()});
        c.kernels.combine({output, false, Nonlinearity::none, op.scale, nullptr,
                           op.residual ? c.row(*op.residual, t) : nullptr, output, table.columns()});
      });
    };
  }

  Stage plan(const Elementwise& op) {
    return [&op, &c = context_] {
      c.for_each_row(op.output, [&](size_t t) {
        const size_t width = c.graph.width(op.output);
        const bool is_repeated = c.graph.width(op.input) < width;
        const size_t run = is_repeated ? width / c.graph.width(op.input) : width;
        for (size_t first = 0; first < width; first += run) {
          const auto part = [&](const std::optional<Value>& value) {
            return value ? c.row(*value, t) + first : nullptr;
          };
          c.kernels.combine({c.row(op.input, t) + first / run, is_repeated, nonlinearity(op.activation), op.scale,
                             part(op.factor), part(op.residual), part(op.output), run, op.limit, op.factor_limit});
        }
      });
    };
  }

  Stage plan(const SelectColumns& op) {
    struct Run {
      Value source;
      size_t first, count;
    };
    std::vector<Run> runs;
    const size_t left = context_.graph.width(op.left);
    for (const size_t column : op.columns) {
      const Run next = column < left ? Run{op.left, column, 0} : Run{*op.right, column - left, 0};
      if (runs.empty() || runs.back().source != next.source || runs.back().first + runs.back().count != next.first)
        runs.push_back(next);
      ++runs.back().count;
    }
    return [&op, &c = context_, runs] {
      c.for_each_row(op.output, [&](size_t t) {
        float* output = c.row(op.output, t);
        for (const Run& run : runs) output = std::copy_n(c.row(run.source, t) + run.first, run.count, output);
        for (size_t i = 0; i < op.factors.size(); ++i) c.row(op.output, t)[i] *= op.factors[i];
      });
    };
  }

  Stage plan(const Norm& op) {
    return [&op, &c = context_] {
      c.for_each_row(op.output, [&](size_t t) {
        for (size_t first = 0; first < c.graph.width(op.input); first += op.size) {
          const float* input = c.row(op.input, t) + first;
          const float* gain = &op.gain[first % op.gain.size()];
          float* output = c.row(op.output, t) + first;
          if (op.clip != 0) {
            c.kernels.clip(input, op.size, op.clip, op.epsilon, gain, output);
          } else {
            c.kernels.normalize(input, op.size, op.centered, op.epsilon, gain, data_or_null(op.bias), output);
          }
        }
      });
    };
  }

  /// For each row, each rotated feature's cosine and then each one's sine.
  static void compute_cos_sin(Context& c, const RopeParameters& rope, float* cos_sin) {
    const size_t pairs = rope.frequencies.size();
    c.pool.for_each(c.positions.size(), [&](size_t t, size_t /*thread*/) {
      const float magnitude = rope.magnitude_at(c.positions[t]);
      const Segment& segment = c.batch->segment_of(t);
      for (size_t i = 0; i < pairs; ++i) {
        const float angle = segment.angle(rope, c.positions[t], i);
        float* first = cos_sin + 4 * pairs * t + (rope.neighbours ? 2 * i : i);
        float* second = first + (rope.neighbours ? 1 : pairs);
        first[0] = second[0] = math::cos(angle) * magnitude;
        second[2 * pairs] = math::sin(angle) * magnitude;
        first[2 * pairs] = -second[2 * pairs];
      }
    });
  }

  Stage plan(const Rope& op) {
    const size_t pairs = op.parameters->frequencies.size();
    const auto entry =
        cos_sin_.try_emplace(op.parameters.get(), context_.options.most_tokens * 4 * pairs * sizeof(float));
    return [&op, &c = context_, pairs, cos_sin = entry.first->second.data<float>(), is_first_use = entry.second] {
      if (is_first_use) compute_cos_sin(c, *op.parameters, cos_sin);
      c.for_each_row(op.output, [&](size_t t) {
        const float* cosines = cos_sin + 4 * pairs * t;
        for (size_t head = 0; head < c.graph.width(op.input); head += op.head_size) {
          const float* input = c.row(op.input, t) + head;
          float* output = c.row(op.output, t) + head;
          c.kernels.rotate(input, pairs, op.parameters->neighbours, cosines, cosines + 2 * pairs, output);
          std::copy(input + 2 * pairs, input + op.head_size, output + 2 * pairs);
        }
      });
    };
  }

  Stage plan(const SelectRows& op) {
    return [&op, &c = context_] {
      c.for_each_row(op.output, [&](size_t t) {
        std::copy_n(c.row(op.input, c.batch->outputs[t]), c.graph.width(op.input), c.row(op.output, t));
      });
    };
  }

  std::shared_ptr<ThreadPool> pool_;
  Context context_;
  std::optional<ExpertStream> stream_;
  std::vector<Stage> stages_;
  std::vector<Buffer> page_memory_;
  std::map<const RopeParameters*, Buffer> cos_sin_;
  size_t output_rows_ = 0;
};

}  // namespace
}  // namespace infer::cpu

namespace infer {

std::unique_ptr<Backend> make_cpu_backend(const Graph& graph, const BackendOptions& options,
                                          std::string_view instruction_set, size_t threads) {
  return make_cpu_backend(graph, options, instruction_set, std::make_shared<ThreadPool>(threads));
}

std::unique_ptr<Backend> make_cpu_backend(const Graph& graph, const BackendOptions& options,
                                          std::string_view instruction_set, std::shared_ptr<ThreadPool> pool) {
  return std::make_unique<cpu::CpuBackend>(graph, options, cpu::kernels_for(instruction_set), std::move(pool));
}

}  // namespace infer
