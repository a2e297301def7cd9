// Programs that keep their source, and so can be saved for any machine and any later release.
#pragma once

#include "compiler/pipeline.h"
#include "steppe/steppe.h"

namespace steppe::compiler::saved {

// Of a program's file in any form. That holds a billion weights as text.
constexpr std::int64_t kMostFileBytes = std::int64_t{8} << 30;

std::shared_ptr<const CompiledProgram> compile(std::string_view source, const CompileOptions& options);

// Needs: `compile` or `load` gave it.
void save(const CompiledProgram& program, const std::filesystem::path& path);

// From the contents of a file, which `options.source_name` names in errors.
std::shared_ptr<const CompiledProgram> load(std::string_view bytes, const CompileOptions& options);
std::string source_in(std::string_view bytes, std::string_view name);

}  // namespace steppe::compiler::saved
