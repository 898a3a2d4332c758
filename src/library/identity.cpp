#include "library/identity.h"

#include <algorithm>

#include "base/files.h"
#include "base/format.h"
#include "base/memory.h"
#include "engine/loaded_model.h"
#include "hub/checksum.h"

namespace infer {
namespace {

template <class T>
void add(hub::Checksum& hash, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    add(hash, uint64_t{value.size()});
    hash.add(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    hash.add({reinterpret_cast<const char*>(&value), sizeof value});
  } else {
    for (const typename T::value_type& item : value) add(hash, item);
  }
}

void add_rows(hub::Checksum& hash, const Tensor& tensor) {
  constexpr size_t kPlaces = 4;
  constexpr size_t kBytesInAPlace = 32 << 10;
  const size_t count = std::min(tensor.rows(), divide_up(kBytesInAPlace, tensor.row_bytes()));
  std::string rows(count * tensor.row_bytes(), '\0');
  for (size_t place = 0; place < kPlaces; ++place) {
    tensor.read_rows((tensor.rows() - count) * place / (kPlaces - 1), count, reinterpret_cast<std::byte*>(rows.data()));
    hash.add(rows);
  }
}

}  // namespace

std::string identity_of(const Checkpoint& checkpoint) {
  hub::Checksum hash;
  for (const auto& [key, value] : checkpoint.metadata.entries()) {
    if (key.starts_with("general.")) continue;  // a folder's name is among these
    add(hash, key);
    std::visit([&](const auto& content) { add(hash, content); }, value);
  }
  for (const Tensor& tensor : checkpoint.tensors) {
    add(hash, str("{} {} {}", tensor.name, join(tensor.shape, "x"), info(tensor.encoding).name));
    add_rows(hash, tensor);
    forget_pages(tensor.view, tensor.bytes());  // a few rows bring in whole huge pages
  }
  return hash.digits();
}

namespace {

std::string adapter_identity(const LoadedAdapter& adapter) {
  hub::Checksum hash;
  add(hash, adapter.scale);
  for (const auto& [name, factors] : adapter.factors) {
    add(hash, name);
    for (const Tensor* factor : {&factors.a, &factors.b})
      hash.add({reinterpret_cast<const char*>(factor->view.get()), factor->bytes()});
  }
  return hash.digits();
}

}  // namespace

std::vector<std::string> adapter_identities(const Model& model) {
  std::vector<std::string> all;
  for (const LoadedAdapter& adapter : internals(model)->adapters) all.push_back(adapter_identity(adapter));
  return all;
}

}  // namespace infer
