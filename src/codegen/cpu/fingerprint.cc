#include "codegen/cpu/fingerprint.h"

#include <link.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>

#include "kernel/host.h"

namespace steppe::codegen {
namespace {

std::string_view build_id_among(std::string_view notes, size_t alignment) {
  const auto aligned = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  Elf64_Nhdr note{};
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = aligned(sizeof note + note.n_namesz);
    if (start + note.n_descsz > notes.size()) break;
    const bool is_gnu = notes.substr(sizeof note, note.n_namesz) == std::string_view("GNU\0", 4);
    if (is_gnu && note.n_type == NT_GNU_BUILD_ID) return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min(aligned(start + note.n_descsz), notes.size()));
  }
  return {};
}

// Called for each binary in the process, until it finds the one that it is part of.
int find_build_id(dl_phdr_info* binary, size_t /*size*/, void* result) {
  const std::span segments(binary->dlpi_phdr, binary->dlpi_phnum);
  const std::uintptr_t here = reinterpret_cast<std::uintptr_t>(&find_build_id) - binary->dlpi_addr;
  const auto holds_this = [&](const Elf64_Phdr& s) { return s.p_type == PT_LOAD && here - s.p_vaddr < s.p_memsz; };
  if (std::ranges::none_of(segments, holds_this)) return 0;
  std::string_view& id = *static_cast<std::string_view*>(result);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(binary->dlpi_addr + segment.p_vaddr);
    id = build_id_among({notes, segment.p_memsz}, std::max<size_t>(segment.p_align, 4));
  }
  return 1;
}

// Lists carry their lengths, so different values give different bytes.
class Encoder {
 public:
  template <typename... Values>
    requires(std::has_unique_object_representations_v<Values> && ...)
  void add(const Values&... values) {
    (bytes_.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  }

  template <typename List>
  void add_list(const List& list) {
    add(list.size());
    for (const auto& element : list) add(element);
  }

  Fingerprint finish() const { return fingerprint(bytes_); }

 private:
  std::string bytes_;
};

Fingerprint compiler_fingerprint() {
  Encoder encoder;
  encoder.add_list(build_id());
  encoder.add_list(kernel::host_target(kernel::host_isa(), 1).processor);
  encoder.add(kernel::host_dots(kernel::host_isa()));
  return encoder.finish();
}

}  // namespace

Fingerprint fingerprint(std::string_view bytes) {
  const llvm::XXH128_hash_t hash =
      llvm::xxh3_128bits({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
  return {hash.high64, hash.low64};
}

std::string_view build_id() {
  static const std::string_view kId = [] {
    std::string_view id;
    dl_iterate_phdr(find_build_id, &id);
    return id;
  }();
  return kId;
}

// The bindings name every field, so a new one cannot be left out.
Fingerprint fingerprint(const kernel::Function& function, kernel::Isa isa) {
  static const Fingerprint kCompiler = compiler_fingerprint();
  const auto& [buffers, code, threads, shared_bytes] = function;
  Encoder encoder;
  encoder.add(kCompiler, isa, threads, shared_bytes, buffers.size());
  for (const auto& [element, space, written, is_streamed, start] : buffers)
    encoder.add(element, space, written, is_streamed, start);
  for (const auto& [opcode, op, type, operands, immediates] : code) {
    const auto& [element, lanes] = type;
    encoder.add(opcode, op, element, lanes);
    encoder.add_list(operands);
    encoder.add_list(immediates);
  }
  return encoder.finish();
}

}  // namespace steppe::codegen
