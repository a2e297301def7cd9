// libFuzzer's entry for the reader that STEPPE_FUZZ_READER names. It may refuse its input, but only by InputError.
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>

#include "base/setting.h"
#include "cli/npy.h"
#include "cli/npz.h"
#include "codegen/cpu/fingerprint.h"
#include "compiler/saved/code.h"
#include "compiler/saved/container.h"
#include "stablehlo/read.h"
#include "steppe/error.h"

namespace steppe::test {
namespace {

void read_program(std::string_view bytes) { stablehlo::read_module(bytes); }

void read_arrays(std::string_view bytes) {
  constexpr int64_t kMostBytes = 1 << 20;
  if (cli::is_zip(bytes)) {
    cli::decode_npz(bytes, "input", kMostBytes);
  } else {
    cli::decode_npy(bytes, "input");
  }
}

// The checksum is mended, or no change would get past it. The machine code is trusted, and so is not linked.
void read_saved_program(std::string_view bytes) {
  std::string mended(bytes.substr(0, bytes.size() - sizeof(codegen::Fingerprint)));
  const codegen::Fingerprint checksum = codegen::fingerprint(mended);
  mended.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  compiler::saved::decode(compiler::saved::read_sections(bytes.size() % 16 == 0 ? bytes : mended).code);
}

auto chosen_reader() {
  const std::map<std::string, void (*)(std::string_view)> readers = {
      {"text", read_program}, {"bytecode", read_program}, {"arrays", read_arrays}, {"saved", read_saved_program}};
  return readers.at(std::string(setting("STEPPE_FUZZ_READER")));
}

}  // namespace
}  // namespace steppe::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  static const auto read = steppe::test::chosen_reader();
  try {
    read({reinterpret_cast<const char*>(data), size});
  } catch (const steppe::InputError&) {
    return 0;
  }
  return 0;
}
