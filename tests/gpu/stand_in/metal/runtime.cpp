// A stand-in for Metal and the Objective-C runtime, which knows the messages that our driver sends. A message to a dead
// object, a buffer that is not resident, or a missing fence ends the test, and kernels without a barrier between them
// run in reverse. These variables change the device:
//   STAND_IN_MACOS (the major version), and STAND_IN_AFTER (command buffers until it fails).
#include <dlfcn.h>
#include <unistd.h>

#include <cstdarg>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "kernels/blocks/half.h"
#include "tests/gpu/stand_in/memory.h"

namespace {

using stand_in::require;
using Word = uintptr_t;

constexpr size_t kDeviceBytes = 512 << 20;

struct Size {
  size_t width, height, depth;
};

struct Dispatch {
  void (*run_thread)(const void* parameters, const unsigned* place) = nullptr;
  std::vector<std::max_align_t> parameters;
  Size workgroups{};
  size_t threads = 0;
};

/// Of any class. An encoder is the same object as its command buffer.
struct Object {
  std::string kind;
  int references = 1;
  std::string text;        ///< of a string or an error, or the path of a library
  std::span<char> memory;  ///< of a buffer
  bool is_borrowed = false;
  std::map<size_t, unsigned> constants;         ///< of a function
  Dispatch next;                                ///< of a pipeline or an encoder
  std::vector<std::vector<Dispatch>> together;  ///< between barriers
  std::set<Object*> added, resident;            ///< of a residency set or an encoder
  std::set<Object*> sets;                       ///< of a queue and its command buffers
  bool has_waited = false, has_updated = false, is_ended = false, has_failed = false;
};

std::set<Object*> alive;
std::vector<std::vector<Object*>> pools;
std::vector<Object*> committed;
std::set<Object*> queued_sets;
long command_buffers = 0;
const std::map<size_t, unsigned>* loading_constants = nullptr;

Object* make(std::string kind) { return *alive.insert(new Object{std::move(kind)}).first; }

Object* pooled(std::string kind, std::string text = "") {
  require(!pools.empty(), "there is no autorelease pool");
  Object* const object = pools.back().emplace_back(make(std::move(kind)));
  object->text = std::move(text);
  return object;
}

Object* known(Object* object, std::string_view kind = "") {
  require(alive.contains(object) && (kind.empty() || object->kind == kind), "an object is dead, or of another class");
  return object;
}

void let_go(Object* object) {
  if (--object->references > 0) return;
  for (const Object* set : queued_sets) require(!set->resident.contains(object), "a resident buffer was released");
  if (object->kind == "buffer" && !object->is_borrowed) stand_in::release(object->memory);
  queued_sets.erase(object);
  alive.erase(object);
  delete object;
}

Object* the_device() {
  static Object* const device = make("device");
  return device;
}

std::filesystem::path own_file(std::string_view kind) {
  static int count = 0;
  return std::filesystem::temp_directory_path() /
             ("metal-" + std::to_string(getpid()) + "-" + std::to_string(++count)) += kind;
}

/// The library's path, or nothing if the source does not compile.
std::string compiled(const std::string& source) {
  const std::filesystem::path input = own_file(".metal");
  const std::filesystem::path output = own_file(".txt");
  std::ofstream(input) << source;
  std::string path;
  if (std::system((COMPILE " <" + input.string() + " >" + output.string()).c_str()) == 0)
    std::getline(std::ifstream(output), path);
  remove(input);
  remove(output);
  return path;
}

Object* compile(const std::string& source, Object** error) {
  static std::map<std::string, std::string> paths;  // each engine opens the device again
  std::string& path = paths[source];
  if (path.empty()) path = compiled(source);
  if (path.empty()) {
    *error = pooled("error", "it does not compile");
    return nullptr;
  }
  Object* const library = make("library");
  library->text = path;
  return library;
}

/// Each function has its own copy of the library, whose constants are set as it is loaded.
Object* specialize(const Object& library, const Object& constants) {
  const std::filesystem::path copy = own_file(".so");
  std::filesystem::copy_file(library.text, copy);
  loading_constants = &constants.constants;
  void* const handle = dlopen(copy.c_str(), RTLD_NOW);
  remove(copy);
  if (handle == nullptr) stand_in::fail(dlerror());
  Object* const function = make("function");
  function->next.run_thread = reinterpret_cast<decltype(Dispatch::run_thread)>(dlsym(handle, "run_thread"));
  return function;
}

void commit(Object* commands) {
  require(commands->is_ended, "an encoder is open");
  require(committed.empty() || (committed.back()->has_updated && commands->has_waited), "command buffers may overlap");
  // Each opening of the device has its own queue and set.
  for (const Object* set : commands->sets) require(set->resident == set->added, "a residency set was not committed");
  for (Object* object : alive) {
    const auto has_it = [&](const Object* set) { return set->added.contains(object); };
    require(object->kind != "buffer" || commands->resident.contains(object) || std::ranges::any_of(queued_sets, has_it),
            "a buffer is not resident");
  }
  committed.push_back(commands);
}

void run_committed() {
  for (Object* commands : std::exchange(committed, {})) {
    commands->has_failed = ++command_buffers > stand_in::setting("STAND_IN_AFTER", 1L << 60);
    for (std::vector<Dispatch>& together : commands->together) {
      for (; !together.empty() && !commands->has_failed; together.pop_back()) {
        const Dispatch& each = together.back();
        const auto run = [&] {
          stand_in::Thread& own = *stand_in::current;
          own.has_waited = true;
          const unsigned place[] = {own.number,       own.workgroup.x,  own.workgroup.y, own.workgroup.z,
                                    own.workgroups.x, own.workgroups.y, own.workgroups.z};
          each.run_thread(each.parameters.data(), place);
        };
        const Size& grid = each.workgroups;
        stand_in::run_grid(
            run,
            {static_cast<unsigned>(grid.width), static_cast<unsigned>(grid.height), static_cast<unsigned>(grid.depth)},
            each.threads, 0);
      }
    }
  }
}

/// Linux passes a variadic function's arguments as it does any other's.
struct Message {
  Object& self;
  std::string_view name;
  va_list& arguments;

  template <class T = size_t>
  T next() {
    return va_arg(arguments, T);
  }
};

Word word(const void* pointer) { return reinterpret_cast<Word>(pointer); }

std::optional<Word> to_device(Message& m) {
  if (m.name == "supportsFamily:") return m.next() != 0;
  if (m.name == "name") return word(pooled("string", "Metal stand-in"));
  if (m.name == "recommendedMaxWorkingSetSize" || m.name == "maxBufferLength") return kDeviceBytes;
  if (m.name == "currentAllocatedSize") {
    size_t bytes = 0;
    for (const Object* object : alive) bytes += object->memory.size();
    return bytes;
  }
  if (m.name == "newCommandQueue") return word(make("queue"));
  if (m.name == "newFence") return word(make("fence"));
  if (m.name == "newResidencySetWithDescriptor:error:") return word(make("set"));
  if (m.name == "newBufferWithLength:options:") {
    Object* const buffer = make("buffer");
    buffer->memory = stand_in::allocate(m.next());
    return word(buffer);
  }
  if (m.name == "newBufferWithBytesNoCopy:length:options:deallocator:") {
    Object* const buffer = make("buffer");
    buffer->memory = {m.next<char*>(), m.next()};
    buffer->is_borrowed = true;
    require((word(buffer->memory.data()) | buffer->memory.size()) % stand_in::kPage == 0,
            "borrowed memory is not whole pages");
    return word(buffer);
  }
  if (m.name == "newLibraryWithSource:options:error:") {
    const std::string& source = known(m.next<Object*>(), "string")->text;
    require(known(m.next<Object*>(), "MTLCompileOptions")->text == "exact", "fast arithmetic may reorder sums");
    return word(compile(source, m.next<Object**>()));
  }
  if (m.name != "newComputePipelineStateWithDescriptor:options:reflection:error:") return std::nullopt;
  Object* const pipeline = make("pipeline");
  pipeline->next = known(m.next<Object*>(), "MTLComputePipelineDescriptor")->next;
  return word(pipeline);
}

std::optional<Word> to_commands(Message& m) {
  Object& self = m.self;
  if (m.name == "computeCommandEncoderWithDispatchType:") return word(&self);
  if (m.name == "status") return self.has_failed ? 5 : 4;
  if (m.name == "error") return word(pooled("error", "the GPU has hung"));
  if (m.name == "useResources:count:usage:") {
    auto* const* const first = m.next<Object* const*>();
    self.resident.insert(first, first + m.next());
  } else if (m.name == "waitForFence:" || m.name == "updateFence:") {
    known(m.next<Object*>(), "fence");
    (m.name == "waitForFence:" ? self.has_waited : self.has_updated) = true;
  } else if (m.name == "memoryBarrierWithScope:") {
    self.together.emplace_back();
  } else if (m.name == "setComputePipelineState:") {
    self.next = known(m.next<Object*>(), "pipeline")->next;
  } else if (m.name == "setBytes:length:atIndex:") {
    const auto* const bytes = m.next<const void*>();
    const size_t count = m.next();
    require(count <= 4096, "too many bytes are set");
    self.next.parameters.resize(count / sizeof(std::max_align_t) + 1);
    std::memcpy(self.next.parameters.data(), bytes, count);
  } else if (m.name == "dispatchThreadgroups:threadsPerThreadgroup:") {
    self.next.workgroups = m.next<Size>();
    require(m.next<Size>().width == self.next.threads && !self.is_ended, "a dispatch is wrong");
    if (self.together.empty()) self.together.emplace_back();
    self.together.back().push_back(self.next);
  } else if (m.name == "endEncoding") {
    self.is_ended = true;
  } else if (m.name == "commit") {
    commit(&self);
  } else if (m.name == "waitUntilCompleted") {
    run_committed();
  } else {
    return std::nullopt;
  }
  return 0;
}

/// The messages that give nothing.
bool obey(Message& m) {
  Object& self = m.self;
  const std::string both = self.kind + " " + std::string(m.name);
  if (m.name == "release") {
    let_go(&self);
  } else if (both == "queue addResidencySet:") {
    queued_sets.insert(*self.sets.insert(known(m.next<Object*>(), "set")).first);
  } else if (both == "set addAllocation:") {
    self.added.insert(known(m.next<Object*>(), "buffer"));
  } else if (both == "set removeAllocation:") {
    self.added.erase(known(m.next<Object*>(), "buffer"));
  } else if (both == "set commit") {
    self.resident = self.added;
  } else if (both == "MTLCompileOptions setFastMathEnabled:") {
    self.text = (m.next<int>() & 255) == 0 ? "exact" : "";
  } else if (both == "MTLFunctionConstantValues setConstantValue:type:atIndex:") {
    const auto* const value = m.next<const unsigned*>();
    const bool is_bool = m.next() == 53;
    self.constants[m.next()] = is_bool ? *value & 255 : *value;
  } else if (both == "MTLComputePipelineDescriptor setComputeFunction:") {
    self.next.run_thread = known(m.next<Object*>(), "function")->next.run_thread;
  } else if (both == "MTLComputePipelineDescriptor setMaxTotalThreadsPerThreadgroup:") {
    self.next.threads = m.next();
  } else {
    return both == "set requestResidency" || both == "MTLCompileOptions setLanguageVersion:";
  }
  return true;
}

std::optional<Word> answer(Message& m) {
  Object& self = m.self;
  const std::string both = self.kind + " " + std::string(m.name);
  if (m.name == "retain") return ++self.references, word(&self);
  if (obey(m)) return 0;
  if (self.kind == "device") return to_device(m);
  if (self.kind == "commands") return to_commands(m);
  if (both == "class new") return word(make(self.text));
  if (both == "class stringWithUTF8String:") return word(pooled("string", m.next<const char*>()));
  if (both == "class processInfo") return word(pooled("process"));
  if (both == "process operatingSystemVersionString") return word(pooled("string", "stand-in"));
  if (both == "string UTF8String") return word(self.text.c_str());
  if (both == "array count") return 1;
  if (both == "array objectAtIndex:") return word(the_device());
  if (both == "buffer gpuAddress" || both == "buffer contents") return word(self.memory.data());
  if (both == "queue commandBuffer") {
    Object* const commands = pooled("commands");
    commands->sets = self.sets;
    return word(commands);
  }
  if (both == "error code") return 2;
  if (both == "error localizedDescription") return word(pooled("string", self.text));
  if (both != "library newFunctionWithName:constantValues:error:") return std::nullopt;
  require(known(m.next<Object*>(), "string")->text == "main0", "a function is not known");
  return word(specialize(self, *known(m.next<Object*>(), "MTLFunctionConstantValues")));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Word objc_msgSend(Object* receiver, const char* selector, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  if (receiver == nullptr) return 0;
  va_list arguments;
  va_start(arguments, selector);
  Message message = {*known(receiver), selector, arguments};
  const std::optional<Word> result = answer(message);
  va_end(arguments);
  require(result.has_value(), selector);
  return *result;
}

const char* sel_registerName(const char* name) { return name; }

Object* objc_getClass(const char* name) {
  if (name == std::string_view("MTLResidencySetDescriptor") && stand_in::setting("STAND_IN_MACOS", 15) < 15)
    return nullptr;
  static std::map<std::string, Object*> classes;
  Object*& found = classes[name];
  if (found == nullptr) (found = make("class"))->text = name;
  return found;
}

void* objc_autoreleasePoolPush() { return &pools.emplace_back(); }

void objc_autoreleasePoolPop(void* /*pool*/) {
  for (Object* object : pools.back()) let_go(known(object));
  pools.pop_back();
}

Object* MTLCopyAllDevices() { return make("array"); }

// For metal_stdlib.
unsigned stand_in_constant(unsigned number) { return loading_constants->at(number); }
unsigned stand_in_lane() { return stand_in::current->number % 32; }
void stand_in_barrier() { stand_in::await_workgroup(); }
float stand_in_from_half(uint16_t bits) { return static_cast<float>(infer::Half{bits}); }
uint16_t stand_in_to_half(float x) { return infer::Half::from(x).bits; }

const uint32_t* stand_in_exchange(const void* own, unsigned bytes) {
  stand_in::Offer offer{};
  std::memcpy(offer.data(), own, bytes);
  return stand_in::exchange(offer)->data();
}
}
// NOLINTEND(readability-identifier-naming)
