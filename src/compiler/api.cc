// The public interface of steppe/steppe.h.
#include "base/files.h"
#include "compiler/compile_source.h"
#include "compiler/dynamic_program.h"
#include "compiler/environment.h"
#include "compiler/explain/recording.h"
#include "compiler/saved/program.h"
#include "runtime/arguments.h"
#include "runtime/gpu/device.h"
#include "steppe/steppe.h"

namespace steppe {
namespace {

CompileOptions named_after(const std::filesystem::path& path, CompileOptions options) {
  if (options.source_name.empty()) options.source_name = path.string();
  return options;
}

compiler::DynamicProgram::Call prepare(const compiler::CompiledProgram& program, std::span<const ArrayView> arguments) {
  runtime::check_arguments(arguments, program.executable.list().arguments);
  std::vector<TensorType> types;
  types.reserve(arguments.size());
  for (const ArrayView& argument : arguments) types.push_back(argument.type);
  return program.dynamic->prepare(types);
}

compiler::ProgramPointer reported(const compiler::DynamicProgram::Call& call) {
  return std::make_shared<const compiler::CompiledProgram>(program_at(*call.plan, call.sizes));
}

}  // namespace

Program::Program(std::shared_ptr<const compiler::CompiledProgram> compiled) : compiled_(std::move(compiled)) {}

const std::vector<TensorType>& Program::argument_types() const { return compiled_->executable.list().arguments; }
const std::vector<TensorType>& Program::result_types() const { return compiled_->executable.list().results; }
std::string Program::explain() const { return explanation().text; }

Explanation Program::explanation() const {
  const auto last = compiled_->dynamic ? compiled_->dynamic->last_call() : std::nullopt;
  if (compiled_->dynamic && !last)
    throw InputError("the program has dynamic sizes, and no plan before its first call: profile it with arguments");
  compiler::Recording recording;
  recording.add_uncalled(recording.enter(0, ""), last ? reported(*last) : compiled_);
  return compiler::explain(recording);
}

Explanation Program::profile(std::span<const ArrayView> arguments) const {
  const compiler::ProgramPointer program = compiled_->dynamic ? reported(prepare(*compiled_, arguments)) : compiled_;
  compiler::Recording recording;
  recording.time(recording.enter(0, ""), program,
                 [&](runtime::Probe& probe) { program->executable.call(arguments, {}, &probe); });
  return compiler::explain(recording);
}

std::vector<Array> Program::operator()(std::span<const ArrayView> arguments,
                                       std::span<std::optional<Array>> donated) const {
  if (compiled_->dynamic) return prepare(*compiled_, arguments).executable.call(arguments, donated);
  return compiled_->executable.call(arguments, donated);
}

void Program::save(const std::filesystem::path& path) const { compiler::saved::save(*compiled_, path); }

Program compile(std::string_view source, const CompileOptions& options) {
  return compiler::ProgramAccess::wrap(compiler::saved::compile(source, options));
}

Program compile_file(const std::filesystem::path& path, const CompileOptions& options) {
  return compile(read_file(path, compiler::saved::kMostFileBytes), named_after(path, options));
}

Program load(const std::filesystem::path& path, const CompileOptions& options) {
  return compiler::ProgramAccess::wrap(
      compiler::saved::load(read_file(path, compiler::saved::kMostFileBytes), named_after(path, options)));
}

std::vector<Device> devices() {
  std::vector<Device> all{{"cpu", compiler::describe(compiler::target_from_environment())}};
  for (auto& [name, description] : runtime::gpu::Device::list())
    all.push_back({std::move(name), std::move(description)});
  return all;
}

std::string_view version() { return STEPPE_VERSION; }

}  // namespace steppe
