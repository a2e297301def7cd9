#include "compiler/tuning_record.h"

#include <fmt/core.h>

#include <locale>
#include <sstream>

namespace steppe::compiler {
namespace {

codegen::Fingerprint name_of(const std::string& machine, const std::string& key) {
  return codegen::fingerprint(fmt::format("tuning\n{}\n{}\n{}", codegen::build_id(), machine, key));
}

}  // namespace

std::optional<TuningRecord> load_record(const DiskCache& disk, const std::string& machine, const std::string& key) {
  const std::optional<std::string> text = disk.load(name_of(machine, key));
  if (!text) return std::nullopt;
  std::istringstream stream(*text);
  stream.imbue(std::locale::classic());
  TuningRecord record;
  std::string choice;
  stream >> record.budget >> record.candidates >> record.gain >> std::ws;
  if (std::getline(stream, choice)) record.choice = choice;
  return record;
}

void store_record(const DiskCache& disk, const std::string& machine, const std::string& key,
                  const TuningRecord& record) {
  disk.store(name_of(machine, key),
             fmt::format("{} {} {}\n{}", record.budget, record.candidates, record.gain, record.choice.value_or("")));
}

}  // namespace steppe::compiler
