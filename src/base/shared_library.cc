#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace steppe {

std::optional<SharedLibrary> SharedLibrary::open(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(handle, name);
  }
  return std::nullopt;
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw InputError(fmt::format("{} is too old for Steppe: it lacks {}", name_, symbol));
  return address;
}

}  // namespace steppe
