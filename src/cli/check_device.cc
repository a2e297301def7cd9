#include "cli/check_device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "base/files.h"
#include "cli/check_programs.h"
#include "compiler/compile_source.h"
#include "compiler/environment.h"
#include "compiler/explain/report.h"
#include "reference/compare.h"
#include "reference/random_arguments.h"
#include "runtime/gpu/device.h"
#include "stablehlo/read.h"

namespace steppe::cli {
namespace {

// A device with fewer would take minutes for the large programs.
constexpr int kFewestCoresForLarge = 8;

struct Outcome {
  bool passed = false;
  std::string verdict;
  std::string details;
};

Device device_to_check(const Options& options) {
  const std::vector<Device> all = devices();
  std::string name = compiler::device_name(options.device);
  if (name == "cpu" && options.device.empty() && all.size() > 1) name = all[1].name;
  if (name == "cpu")
    throw InputError("there is no GPU to check. With STEPPE_LOG=1, 'steppe devices' says why a driver is missing");
  // Opening it says what is wrong with one that is not listed.
  const std::string opened = compiler::settings_for({.device = name}).device->name();
  return *std::ranges::find(all, opened, &Device::name);
}

bool agrees_with_cpu(const std::string& source, std::span<const ArrayView> arguments, const Array& result) {
  const Array wanted = compile(source, {.device = "cpu"})(arguments)[0];
  const TensorType flat{result.type().element, {result.type().element_count()}};
  const std::vector<ArrayView> both{{result.data(), flat}, {wanted.data(), flat}};
  const Array is_close = compile(closeness_program(flat), {.device = "cpu"})(both)[0];
  return *static_cast<const bool*>(is_close.data());
}

Outcome check(const CheckProgram& given, const compiler::Settings& settings) {
  const bool takes_large = settings.gpu->cores >= kFewestCoresForLarge && !settings.gpu->is_processor;
  compiler::ProgramPointer program;
  std::vector<Array> arguments;
  std::vector<ArrayView> views;
  const auto run = [&](const std::string& source) {
    program = compiler::compile_source(source, given.name, settings);
    arguments = reference::random_arguments(program->executable.list().arguments, 0);
    views.resize(arguments.size());
    std::ranges::transform(arguments, views.begin(), &Array::view);
    return program->executable.call(views);
  };
  const std::vector<Array> results = run(given.small);
  const reference::Comparison comparison =
      reference::check_results(stablehlo::read_module(given.small), views, results);
  if (!comparison.passed()) return {false, "WRONG: " + comparison.results[0].description, compiler::describe(*program)};
  if (takes_large) {
    const Array result = run(given.large)[0];
    if (!agrees_with_cpu(given.large, views, result))
      return {false, "WRONG at the large size, against the CPU", compiler::describe(*program)};
  }
  compiler::Recording recording;
  recording.time(recording.enter(0, ""), program,
                 [&](runtime::Probe& probe) { program->executable.call(views, {}, &probe); });
  const compiler::Report report = compiler::report_of(recording.sections());
  double floor = 0;
  for (const compiler::KernelEntry* kernel : report.kernels())
    floor += kernel->timing ? kernel->timing->floor_seconds : 0;
  return {true,
          fmt::format("right; {} at the {} size, {} of the limit", compiler::seconds_text(report.seconds),
                      takes_large ? "large" : "small", compiler::percent_text(floor / report.seconds)),
          compiler::to_text(report)};
}

}  // namespace

bool check_device(const Options& options) {
  const Device device = device_to_check(options);
  const compiler::Settings settings = compiler::settings_for({.device = device.name, .tune = 0});
  const std::string path = options.output.empty() ? "steppe-check.txt" : options.output;
  std::string summary;
  std::string details;
  // The file is whole after each line, in case the next kernel takes the process down.
  const auto say = [&](std::string_view label, std::string_view text) {
    const std::string line = fmt::format("{:<22} {}\n", label, text);
    write_file(path, {summary += line, details});
    fmt::print("{}", line);
    std::fflush(stdout);
  };
  say("steppe", version());
  say(device.name, device.description);
  bool passed = true;
  for (const CheckProgram& program : check_programs()) {
    Outcome outcome;
    try {
      outcome = check(program, settings);
    } catch (const Error& error) {
      outcome.verdict = fmt::format("FAILED: {}", error.what());
    }
    passed = passed && outcome.passed;
    details += fmt::format("\n== {}\n{}", program.name, outcome.details);
    say(program.name, outcome.verdict);
  }
  say("check", passed ? "passed" : "FAILED");
  fmt::print("{:<22} {}\n", "wrote", path);
  return passed;
}

}  // namespace steppe::cli
