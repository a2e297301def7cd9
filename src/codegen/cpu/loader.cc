#include "codegen/cpu/loader.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "codegen/cpu/library.h"
#include "codegen/cpu/linker.h"
#include "codegen/cpu/matrix_permission.h"

namespace steppe::codegen {
namespace {

constexpr int kRunnable = PROT_READ | PROT_EXEC;

[[noreturn]] void fail_memory() {
  throw Error(fmt::format("cannot get executable memory for generated code: {}", std::strerror(errno)));
}

// Linux allows a process about 65,000 mappings. All pages here, used or free, have the same protection except while
// one is written, so a chunk stays one mapping whatever it holds.
class CodePages {
 public:
  std::byte* take(size_t size) {
    const std::scoped_lock lock(mutex_);
    auto run = std::ranges::find_if(free_, [&](const auto& entry) { return entry.second >= size; });
    if (run == free_.end()) run = add_chunk(std::max(size, kChunkBytes));
    run->second -= size;
    std::byte* pages = run->first + run->second;
    if (run->second == 0) free_.erase(run);
    return pages;
  }

  void give_back(std::byte* pages, size_t size) {
    madvise(pages, size, MADV_DONTNEED);
    const std::scoped_lock lock(mutex_);
    if (const auto after = free_.extract(pages + size)) size += after.mapped();
    const auto next = free_.lower_bound(pages);
    if (next != free_.begin() && std::prev(next)->first + std::prev(next)->second == pages) {
      std::prev(next)->second += size;
    } else {
      free_.emplace_hint(next, pages, size);
    }
  }

 private:
  using Runs = std::map<std::byte*, size_t>;
  static constexpr size_t kChunkBytes = size_t{8} << 20;

  // Linux merges neighbouring mappings again only if their pages have one record of origin. The first write makes it.
  Runs::iterator add_chunk(size_t size) {
    void* chunk = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED) fail_memory();
    madvise(chunk, size, MADV_NOHUGEPAGE);
    static_cast<volatile char*>(chunk)[size - 1] = 0;
    if (mprotect(chunk, size, kRunnable) != 0) {
      munmap(chunk, size);
      fail_memory();
    }
    return free_.emplace(static_cast<std::byte*>(chunk), size).first;
  }

  std::mutex mutex_;
  Runs free_;
};

CodePages& code_pages() {
  // Never destroyed: code may be dropped while the process exits.
  static CodePages& instance = *new CodePages;
  return instance;
}

void bind_imports(std::byte* slots, size_t count) {
  for (std::byte* slot = slots; count > 0; --count, slot += sizeof(std::uint64_t)) {
    std::uint64_t position = 0;
    std::memcpy(&position, slot, sizeof position);
    STEPPE_INVARIANT(position < library_symbols().size());
    const auto address = reinterpret_cast<std::uintptr_t>(library_symbols()[position].address);
    std::memcpy(slot, &address, sizeof address);
  }
}

// The image with its imports as positions again. It is made only when a program is saved.
std::string unbound_copy(const std::byte* pages, size_t size, size_t imports) {
  std::string image(reinterpret_cast<const char*>(pages), size);
  for (char* slot = image.data() + sizeof(ImageHeader); imports > 0; --imports, slot += sizeof(std::uint64_t)) {
    const void* address = nullptr;
    std::memcpy(static_cast<void*>(&address), slot, sizeof address);
    const std::span symbols = library_symbols();
    const std::uint64_t position = std::ranges::find(symbols, address, &LibrarySymbol::address) - symbols.begin();
    std::memcpy(slot, &position, sizeof position);
  }
  return image;
}

void require_matrix_registers() {
  const std::error_code refusal = request_matrix_registers();
  if (!refusal) return;
  throw MatricesRefused(fmt::format(
      "Linux refuses this process AMX's registers ({})",
      refusal == std::errc::no_space_on_device ? "a thread's signal stack is too small for them" : refusal.message()));
}

}  // namespace

NativeCode load_image(std::string_view image) {
  ImageHeader header{};
  STEPPE_INVARIANT(image.size() > sizeof header);
  std::memcpy(&header, image.data(), sizeof header);
  STEPPE_INVARIANT(header.entry < image.size() && header.imports < header.entry / sizeof(std::uint64_t));
  if (header.uses_matrices != 0) require_matrix_registers();

  static const size_t kPageBytes = sysconf(_SC_PAGESIZE);
  const size_t size = (image.size() + kPageBytes - 1) / kPageBytes * kPageBytes;
  std::shared_ptr<std::byte> pages(code_pages().take(size),
                                   [size](std::byte* done) { code_pages().give_back(done, size); });
  if (mprotect(pages.get(), size, PROT_READ | PROT_WRITE) != 0) fail_memory();
  std::memcpy(pages.get(), image.data(), image.size());
  bind_imports(pages.get() + sizeof header, header.imports);
  if (mprotect(pages.get(), size, kRunnable) != 0) fail_memory();
  const auto entry = reinterpret_cast<decltype(NativeCode::entry)>(pages.get() + header.entry);
  return {entry, pages, size, header.spills,
          [pages, bytes = image.size(), header] { return unbound_copy(pages.get(), bytes, header.imports); }};
}

}  // namespace steppe::codegen
