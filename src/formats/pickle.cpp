#include "formats/pickle.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <utility>
#include <variant>

#include "formats/checkpoint.h"
#include "formats/limits.h"

namespace infer {
namespace {

/// It bounds the memory. A tensor takes about thirty.
constexpr size_t kMostInstructions = 4 << 20;
constexpr size_t kMostTensors = 1 << 17;
constexpr size_t kLongestName = 1024;

constexpr std::string_view kDictionary = "collections.OrderedDict";
constexpr std::string_view kTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kTypedTensor = "torch._utils._rebuild_tensor_v3";
constexpr std::string_view kParameter = "torch._utils._rebuild_parameter";

/// All that a pickle may name.
struct Global {
  std::string_view name;
  std::string_view type;
};

constexpr Global kGlobals[] = {{kDictionary},
                               {kTensor},
                               {kTypedTensor},
                               {kParameter},
                               {"torch.storage.UntypedStorage", "U8"},
                               {"torch.FloatStorage", "F32"},
                               {"torch.HalfStorage", "F16"},
                               {"torch.BFloat16Storage", "BF16"},
                               {"torch.DoubleStorage", "F64"},
                               {"torch.LongStorage", "I64"},
                               {"torch.IntStorage", "I32"},
                               {"torch.ShortStorage", "I16"},
                               {"torch.CharStorage", "I8"},
                               {"torch.ByteStorage", "U8"},
                               {"torch.BoolStorage", "BOOL"},
                               {"torch.float8_e4m3fn", "F8_E4M3"}};

/// Objects refer to each other by their numbers, so no nesting can exhaust the stack.
using Items = std::vector<uint32_t>;

struct Dictionary {
  Items items;  ///< keys and values in turn
};

/// A call that would make a tensor.
struct Rebuild {
  uint32_t arguments;
  bool is_typed;
};

/// The first stands for None, flags and floats, whose values never matter. Items are a tuple or a list.
using Object = std::variant<std::monostate, int64_t, std::string_view, const Global*, Items, Dictionary, Rebuild>;

class Unpickler {
 public:
  Unpickler(std::string_view pickle, const std::string& path) : rest_(pickle), path_(path) {}

  std::vector<TensorRecord> read() {
    for (size_t count = 0; !rest_.starts_with('.'); ++count) {
      if (count == kMostInstructions) throw refusal(str("has over {} instructions", kMostInstructions));
      run(next(1)[0]);
    }
    const Items& items = as<Dictionary>(pop()).items;
    if (items.size() / 2 > kMostTensors) throw refusal(str("has over {} entries", kMostTensors));
    std::vector<TensorRecord> records;
    for (size_t i = 0; i < items.size(); i += 2) records.push_back(record_of(name_at(items[i]), items[i + 1]));
    return records;
  }

 private:
  void run(char code) {
    switch (code) {
      case '\x80': next(1); return;  // the protocol
      case '\x95': next(8); return;  // a frame
      case '(': return marks_.push_back(stack_.size());
      case 'G': next(8); [[fallthrough]];
      case 'N':
      case '\x88':
      case '\x89': return push({});
      case 'K': return push(int64_t{number<uint8_t>()});
      case 'M': return push(int64_t{number<uint16_t>()});
      case 'J': return push(int64_t{number<int32_t>()});
      case '\x8a': return push(long_number(next(number<uint8_t>())));
      case 'U':
      case '\x8c': return push(next(number<uint8_t>()));
      case 'X': return push(next(number<uint32_t>()));
      case 'c': {
        const std::string_view module = line();
        return push(global(module, line()));
      }
      case '\x93': {
        const Items both = pop(2);
        return push(global(name_at(both[0]), name_at(both[1])));
      }
      case ')':
      case ']': return push(Items());
      case '\x85': return push(pop(1));
      case '\x86': return push(pop(2));
      case '\x87': return push(pop(3));
      case 't': return push(pop_to_mark());
      case '}': return push(Dictionary());
      case 'a': return append(pop(1), false);
      case 'e': return append(pop_to_mark(), false);
      case 's': return append(pop(2), true);
      case 'u': return append(pop_to_mark(), true);
      case 'q': return remember(number<uint8_t>());
      case 'r': return remember(number<uint32_t>());
      case '\x94': return remember(memo_.size());
      case 'h': return recall(number<uint8_t>());
      case 'j': return recall(number<uint32_t>());
      case 'Q': return;         // a storage's id stands for it
      case 'b': pop(); return;  // a dictionary's attributes
      case 'R': return call(pop(2));
      default: throw refusal(str("has the instruction {:#04x}", static_cast<uint8_t>(code)));
    }
  }

  void call(const Items& both) {
    const std::string_view name = as<const Global*>(both[0])->name;
    const Items& arguments = as<Items>(both[1]);
    if (name == kDictionary && arguments.empty()) return push(Dictionary());
    if (name == kTensor || name == kTypedTensor) return push(Rebuild{both[1], name == kTypedTensor});
    if (name == kParameter && !arguments.empty()) return push(as<Rebuild>(arguments[0]));
    throw refusal(str("calls {}", name));
  }

  TensorRecord record_of(std::string_view name, uint32_t object) {
    const auto* rebuild = std::get_if<Rebuild>(&objects_[object]);
    if (rebuild == nullptr) throw refusal(str("has the entry {}", quote(name)));
    const Items& arguments = as<Items>(rebuild->arguments);
    require(arguments.size() >= (rebuild->is_typed ? 7 : 4));
    const Items& storage = as<Items>(arguments[0]);
    require(storage.size() >= 3);
    TensorRecord record = {std::string(name),
                           as<const Global*>(rebuild->is_typed ? arguments[6] : storage[1])->type,
                           std::string(name_at(storage[2])),
                           size_at(arguments[1]),
                           sizes_at(arguments[2]),
                           sizes_at(arguments[3])};
    require(record.shape.size() == record.strides.size());
    return record;
  }

  const Global* global(std::string_view module, std::string_view name) const {
    const std::string whole = str("{}.{}", module, name);
    const Global* found = std::ranges::find(kGlobals, whole, &Global::name);
    if (found == std::end(kGlobals)) throw refusal(str("names {}", quote(whole)));
    return found;
  }

  Error refusal(std::string_view what) const {
    return Error("{} is refused: its pickle {}, and only tensors are read; get the model as safetensors", path_, what);
  }

  void require(bool holds) const {
    if (!holds) throw damaged_file(path_, "its pickle is not a list of tensors");
  }

  std::string_view next(size_t bytes) {
    require(bytes <= rest_.size());
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }

  std::string_view line() {
    const std::string_view text = next(rest_.find('\n'));
    next(1);
    return text;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, next(sizeof value).data(), sizeof value);
    return value;
  }

  /// What is negative or too large for a size becomes -1.
  static int64_t long_number(std::string_view bytes) {
    int64_t value = 0;
    if (bytes.size() > sizeof value || (!bytes.empty() && (bytes.back() & 0x80) != 0)) return -1;
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  template <class T>
  T& as(uint32_t object) {
    require(std::holds_alternative<T>(objects_[object]));
    return std::get<T>(objects_[object]);
  }

  std::string_view name_at(uint32_t object) {
    require(as<std::string_view>(object).size() <= kLongestName);
    return as<std::string_view>(object);
  }

  size_t size_at(uint32_t object) {
    require(as<int64_t>(object) >= 0);
    return as<int64_t>(object);
  }

  Shape sizes_at(uint32_t object) {
    require(as<Items>(object).size() <= kMostAxes);
    Shape sizes;
    for (const uint32_t item : as<Items>(object)) sizes.push_back(size_at(item));
    return sizes;
  }

  void push(Object object) {
    stack_.push_back(objects_.size());
    objects_.push_back(std::move(object));
  }

  Items pop(size_t count) {
    require(count <= stack_.size());
    Items last(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return last;
  }

  uint32_t pop() { return pop(1)[0]; }

  Items pop_to_mark() {
    require(!marks_.empty());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  uint32_t top() const {
    require(!stack_.empty());
    return stack_.back();
  }

  void append(const Items& more, bool are_pairs) {
    require(!are_pairs || more.size() % 2 == 0);
    Items& items = are_pairs ? as<Dictionary>(top()).items : as<Items>(top());
    items.insert(items.end(), more.begin(), more.end());
  }

  void remember(uint32_t key) { memo_[key] = top(); }

  void recall(uint32_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  std::string_view rest_;
  const std::string& path_;
  std::deque<Object> objects_;
  Items stack_;
  Items marks_;
  std::map<uint32_t, uint32_t> memo_;
};

}  // namespace

std::vector<TensorRecord> read_pickle(std::string_view pickle, const std::string& path) {
  return Unpickler(pickle, path).read();
}

}  // namespace infer
