#include "codegen/cpu/linker.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "codegen/cpu/library.h"

namespace steppe::codegen {
namespace {

// Each section starts a cache line, so a loop's place in its lines does not depend on the imports before it.
constexpr size_t kSectionAlignment = 64;

// An indirect jump through the slot at a 32-bit distance, and two traps.
constexpr std::string_view kStub("\xFF\x25\0\0\0\0\xCC\xCC", 8);
constexpr size_t kStubDistanceAt = 2;

template <typename Record>
std::vector<Record> records_in(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
  return records;
}

std::uint64_t library_position(std::string_view name) {
  const std::span<const LibrarySymbol> library = library_symbols();
  const auto found = std::ranges::find_if(library, [&](const LibrarySymbol& symbol) { return name == symbol.name; });
  if (found == library.end()) STEPPE_BUG(fmt::format("generated code calls the unknown function {}", name));
  return found - library.begin();
}

// LLVM's own linkers map each object apart, and take longer than a small function takes to come from the cache.
class Linker {
 public:
  explicit Linker(std::string_view object) : object_(object) {
    const Elf64_Ehdr header = records_in<Elf64_Ehdr>(object.substr(0, sizeof(Elf64_Ehdr))).at(0);
    sections_ = records_in<Elf64_Shdr>(object.substr(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
    const auto table = std::ranges::find(sections_, SHT_SYMTAB, &Elf64_Shdr::sh_type);
    STEPPE_INVARIANT(table != sections_.end());
    symbols_ = records_in<Elf64_Sym>(contents(*table));
    names_ = contents(sections_.at(table->sh_link));
  }

  std::string link(std::string_view entry_name, Spills spills, bool uses_matrices) && {
    image_.resize(sizeof(ImageHeader));
    add_imports();
    add_sections();
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_RELA || !starts_.contains(section.sh_info)) continue;
      for (const Elf64_Rela& relocation : records_in<Elf64_Rela>(contents(section))) {
        relocate(relocation, starts_.at(section.sh_info) + relocation.r_offset);
      }
    }
    const auto entry = std::ranges::find_if(symbols_, [&](const Elf64_Sym& symbol) {
      return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && name_of(symbol) == entry_name;
    });
    STEPPE_INVARIANT(entry != symbols_.end());
    put(0, ImageHeader{static_cast<std::uint32_t>(offset_of(*entry)), static_cast<std::uint32_t>(imports_.size()),
                       spills, uses_matrices ? 1U : 0U});
    return std::move(image_);
  }

 private:
  struct Import {
    size_t slot;
    size_t stub;
  };

  std::string_view contents(const Elf64_Shdr& section) const {
    return object_.substr(section.sh_offset, section.sh_size);
  }

  std::string_view name_of(const Elf64_Sym& symbol) const {
    return names_.substr(symbol.st_name, names_.find('\0', symbol.st_name) - symbol.st_name);
  }

  size_t offset_of(const Elf64_Sym& symbol) const { return starts_.at(symbol.st_shndx) + symbol.st_value; }

  template <typename Value>
  void put(size_t offset, const Value& value) {
    if (offset + sizeof value > image_.size()) image_.resize(offset + sizeof value);
    std::memcpy(&image_[offset], &value, sizeof value);
  }

  void put_distance(size_t place, size_t target, std::int64_t addend) {
    const std::int64_t distance = static_cast<std::int64_t>(target - place) + addend;
    STEPPE_INVARIANT(std::in_range<std::int32_t>(distance));
    put(place, static_cast<std::int32_t>(distance));
  }

  // The library may lie further away than a call reaches, so calls go through a stub.
  void add_imports() {
    for (size_t i = 1; i < symbols_.size(); ++i) {
      if (symbols_[i].st_shndx != SHN_UNDEF) continue;
      imports_[i].slot = image_.size();
      put(image_.size(), library_position(name_of(symbols_[i])));
    }
    for (auto& [symbol, import] : imports_) {
      import.stub = image_.size();
      image_ += kStub;
      put_distance(import.stub + kStubDistanceAt, import.slot, -4);
    }
  }

  void add_sections() {
    for (size_t i = 0; i < sections_.size(); ++i) {
      const Elf64_Shdr& section = sections_[i];
      if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_type == SHT_X86_64_UNWIND) continue;
      STEPPE_INVARIANT(section.sh_type == SHT_PROGBITS && (section.sh_flags & SHF_WRITE) == 0);
      const size_t alignment = std::max(section.sh_addralign, kSectionAlignment);
      image_.resize((image_.size() + alignment - 1) / alignment * alignment);
      starts_[i] = image_.size();
      image_ += contents(section);
    }
  }

  void relocate(const Elf64_Rela& relocation, size_t place) {
    const size_t symbol = ELF64_R_SYM(relocation.r_info);
    size_t target = 0;
    switch (const size_t type = ELF64_R_TYPE(relocation.r_info)) {
      case R_X86_64_PC32:
      case R_X86_64_PLT32:
        target = imports_.contains(symbol) ? imports_.at(symbol).stub : offset_of(symbols_.at(symbol));
        break;
      case R_X86_64_GOTPCREL:
      case R_X86_64_GOTPCRELX:
      case R_X86_64_REX_GOTPCRELX: target = imports_.at(symbol).slot; break;
      default: STEPPE_BUG(fmt::format("generated code has a relocation of type {}", type));
    }
    put_distance(place, target, relocation.r_addend);
  }

  std::string_view object_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
  std::string_view names_;
  std::map<size_t, Import> imports_;  // by symbol
  std::map<size_t, size_t> starts_;   // by section
  std::string image_;
};

}  // namespace

std::string link_image(std::string_view object, std::string_view entry_name, Spills spills, bool uses_matrices) {
  return Linker(object).link(entry_name, spills, uses_matrices);
}

}  // namespace steppe::codegen
