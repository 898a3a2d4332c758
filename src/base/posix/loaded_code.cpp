#include "base/loaded_code.h"

#include <dlfcn.h>
#ifdef __APPLE__
#include <mach-o/loader.h>
#else
#include <link.h>
#endif

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace infer {
namespace {

using Segments = std::vector<std::span<const std::byte>>;

/// Adds the read-only segments of the object that holds this function.
void add_object_of(const void* function, Segments& segments) {
#ifdef __APPLE__
  Dl_info object;
  if (dladdr(function, &object) == 0) return;
  const auto* start = static_cast<const std::byte*>(object.dli_fbase);
  const std::byte* next = start + sizeof(mach_header_64);
  for (uint32_t i = 0; i < reinterpret_cast<const mach_header_64*>(start)->ncmds; ++i) {
    const auto* command = reinterpret_cast<const segment_command_64*>(next);
    if (command->cmd == LC_SEGMENT_64 && std::string_view(command->segname) == SEG_TEXT)
      segments.emplace_back(start, command->filesize);  // it begins with the header
    next += command->cmdsize;
  }
#else
  auto visit = [&](const dl_phdr_info& object) {
    Segments own;
    for (const ElfW(Phdr) & header : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
      const auto* start = reinterpret_cast<const std::byte*>(object.dlpi_addr + header.p_vaddr);
      if (header.p_type == PT_LOAD && (header.p_flags & (PF_R | PF_W)) == PF_R)
        own.emplace_back(start, header.p_filesz);
    }
    const auto holds_it = [&](std::span<const std::byte> segment) {
      return reinterpret_cast<uintptr_t>(function) - reinterpret_cast<uintptr_t>(segment.data()) < segment.size();
    };
    if (std::ranges::any_of(own, holds_it)) segments.insert(segments.end(), own.begin(), own.end());
    return 0;
  };
  dl_iterate_phdr([](dl_phdr_info* object, size_t /*size*/,
                     void* given) { return (*static_cast<decltype(visit)*>(given))(*object); },
                  &visit);
#endif
}

}  // namespace

Segments loaded_code() {
  Segments segments;
  add_object_of(reinterpret_cast<const void*>(&add_object_of), segments);
  add_object_of(dlsym(RTLD_DEFAULT, "cosf"), segments);
  return segments;
}

}  // namespace infer
