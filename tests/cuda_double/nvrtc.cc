// A stand-in for NVRTC, whose "machine code" is its version and the source. With CUDA_DOUBLE_REGISTERS set, a kernel
// with more sums than that is said to spill.
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

struct Program {
  std::string source;
  std::string log;
};

constexpr int kInvalidOption = 5;

int give_size(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return 0;
}

int give(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = NVRTC_MAJOR;
  *minor = 99;
  return 0;
}

int nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/, int /*headers*/,
                       const char* const* /*texts*/, const char* const* /*names*/) {
  *program = new Program{"// " + std::to_string(NVRTC_MAJOR) + "\n" + source};
  return 0;
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  *program = nullptr;
  return 0;
}

int nvrtcCompileProgram(Program* program, int /*count*/, const char* const* options) {
  if (std::string(options[0]) == "--gpu-architecture=sm_990") {
    program->log = "nvrtc: error: invalid value for --gpu-architecture (-arch)";
    return kInvalidOption;
  }
  const std::string& source = program->source;
  int sums = 0;
  for (size_t at = 0; (at = source.find(" = 0.0f;\n", at + 1)) != std::string::npos;) ++sums;
  const char* registers = std::getenv("CUDA_DOUBLE_REGISTERS");
  const int spilled = registers == nullptr ? 0 : std::max(0, sums - std::stoi(registers));
  program->log = "ptxas info    : Function properties\n    0 bytes stack frame, " + std::to_string(4 * spilled) +
                 " bytes spill stores, 0 bytes spill loads\n";
  return 0;
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return give_size(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* to) { return give(program->log, to); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return give_size(program->source, size); }
int nvrtcGetCUBIN(Program* program, char* to) { return give(program->source, to); }
}
// NOLINTEND(readability-identifier-naming)
