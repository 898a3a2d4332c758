// Libraries that are opened at run time, so that the program starts without them.
#pragma once

#include <string>

namespace infer {

/// It stays open until the process ends.
class SharedLibrary {
 public:
  /// A function, which takes the type of the pointer that it is assigned to.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  /// `complaint` is the message of the Error if the library, or later one of its functions, is missing.
  SharedLibrary(const char* file, std::string complaint);

  static bool exists(const char* file) { return open(file) != nullptr; }

  Symbol operator[](const char* name) const;

 private:
  static void* open(const char* file);
  void* find(const char* name) const;

  void* handle_;
  std::string complaint_;
};

}  // namespace infer
