// The public interface of steppe/steppe.h.
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "compiler/compile_source.h"
#include "compiler/environment.h"
#include "compiler/explain/recording.h"
#include "compiler/pipeline.h"
#include "runtime/gpu/device.h"
#include "steppe/steppe.h"

namespace steppe {

Program::Program(std::shared_ptr<const compiler::CompiledProgram> compiled) : compiled_(std::move(compiled)) {}

const std::vector<TensorType>& Program::argument_types() const { return compiled_->executable.list().arguments; }
const std::vector<TensorType>& Program::result_types() const { return compiled_->executable.list().results; }
std::string Program::explain() const { return explanation().text; }

Explanation Program::explanation() const {
  compiler::Recording recording;
  recording.add_uncalled(recording.enter(0, ""), compiled_);
  return compiler::explain(recording);
}

Explanation Program::profile(std::span<const ArrayView> arguments) const {
  compiler::Recording recording;
  recording.time(recording.enter(0, ""), compiled_,
                 [&](runtime::Probe& probe) { compiled_->executable.call(arguments, {}, &probe); });
  return compiler::explain(recording);
}

std::vector<Array> Program::operator()(std::span<const ArrayView> arguments,
                                       std::span<std::optional<Array>> donated) const {
  return compiled_->executable.call(arguments, donated);
}

Program compile(std::string_view source, const CompileOptions& options) {
  return Program(compiler::compile_source(source, options));
}

Program compile_file(const std::filesystem::path& path, const CompileOptions& options) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const std::ifstream file(path, std::ios::binary);
  if (!file || is_folder) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(is_folder ? EISDIR : errno)));
  }
  std::ostringstream text;
  text << file.rdbuf();
  CompileOptions named = options;
  if (named.source_name.empty()) named.source_name = path.string();
  return compile(text.view(), named);
}

std::vector<Device> devices() {
  std::vector<Device> all{{"cpu", compiler::describe(compiler::target_from_environment())}};
  for (auto& [name, description] : runtime::gpu::Device::list())
    all.push_back({std::move(name), std::move(description)});
  return all;
}

const compiler::CompiledProgram& compiler::compiled_of(const Program& program) { return *program.compiled_; }

std::string_view version() { return STEPPE_VERSION; }

}  // namespace steppe
