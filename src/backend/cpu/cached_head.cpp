#include "backend/cpu/cached_head.h"

#include <utility>

#include "base/memory.h"

namespace infer::cpu {
namespace {

struct Storage {
  CacheElement element;
  size_t bits;
  bool is_scaled;
};

Storage storage_of(CacheEncoding encoding, bool in_integers) {
  if (encoding == CacheEncoding::q4) return {CacheElement::int4, 4, true};
  if (encoding == CacheEncoding::q8) return {CacheElement::int8, 8, true};
  if (encoding == CacheEncoding::f32) return {CacheElement::f32, 32, false};
  return {in_integers ? CacheElement::int16 : CacheElement::f16, 16, in_integers};
}

}  // namespace

HeadPlan plan_head(const Kernels& kernels, size_t size, CacheEncoding keys, CacheEncoding values,
                   bool values_are_keys) {
  if (values_are_keys) values = keys;
  const auto is_float = [](CacheEncoding each) { return each == CacheEncoding::f16 || each == CacheEncoding::f32; };
  const bool in_integers = kernels.integer_attention.attend != nullptr && !is_float(keys) && !is_float(values);
  const Storage of_keys = storage_of(keys, in_integers);
  const Storage of_values = storage_of(values, in_integers);

  HeadPlan plan = {in_integers ? kernels.integer_attention : kernels.float_attention,
                   {size, {of_keys.element}, {of_values.element}, values_are_keys},
                   0,
                   of_keys.is_scaled,
                   of_values.is_scaled};
  const auto place = [&](size_t bits) { return std::exchange(plan.bytes, plan.bytes + kPagePositions * bits / 8); };
  plan.head.keys.elements = place(size * of_keys.bits);
  if (!values_are_keys) plan.head.values.elements = place(size * of_values.bits);
  plan.head.keys.scales = place(of_keys.is_scaled ? 32 : 0);
  plan.head.values.scales = values_are_keys ? plan.head.keys.scales : place(of_values.is_scaled ? 32 : 0);
  return plan;
}

RowFormat row_format(CacheEncoding encoding, size_t size) {
  const Storage storage = storage_of(encoding, false);
  return {storage.element, size, round_up(size * storage.bits / 8, kHeadStep)};
}

}  // namespace infer::cpu
