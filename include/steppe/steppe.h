#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "steppe/array.h"
#include "steppe/error.h"
#include "steppe/types.h"

namespace steppe {

namespace compiler {
struct CompiledProgram;
}

struct CompileOptions {
  std::string device;       // empty: STEPPE_DEVICE, else "cpu"
  std::string source_name;  // how errors name the source
};

// A compiled program. Copies share its code, and any number of threads may call it at once.
class Program {
 public:
  const std::vector<TensorType>& argument_types() const;
  const std::vector<TensorType>& result_types() const;

  // Throws InputError for arguments of the wrong number, shape or type. If the program marks argument i as donated
  // and donated[i] holds the array that it views, a result may take that array over, and then leaves donated[i] empty.
  // Nothing else may use such an array or its copies.
  std::vector<Array> operator()(std::span<const ArrayView> arguments,
                                std::span<std::optional<Array>> donated = {}) const;

  // Each kernel with its source ops, schedule, operations and bytes. The text is for people, and may change.
  std::string explain() const;

 private:
  friend Program compile(std::string_view source, const CompileOptions& options);
  explicit Program(std::shared_ptr<const compiler::CompiledProgram> compiled);

  std::shared_ptr<const compiler::CompiledProgram> compiled_;
};

// Compiles the function `main` of a StableHLO module. Throws InputError for a malformed or unsupported program.
Program compile(std::string_view source, const CompileOptions& options = {});
Program compile_file(const std::filesystem::path& path, const CompileOptions& options = {});

struct Device {
  std::string name;  // for CompileOptions::device
  std::string description;
};

std::vector<Device> devices();
std::string_view version();

}  // namespace steppe
