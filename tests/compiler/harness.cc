#include "compiler/harness.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "compiler/dynamic_program.h"
#include "kernel/host.h"
#include "reference/compare.h"
#include "stablehlo/read.h"
#include "support/arrays.h"

namespace steppe::test {
namespace {

using kernel::Isa;

// What the runtime's own allocator gives the arena and the scratch.
constexpr int64_t kWorkspaceAlignment = 64;

// While one exists, a fatal signal prints its text before taking its usual course.
class LastWords {
 public:
  explicit LastWords(const std::string& text) {
    current = &text;
    struct sigaction action = {};
    action.sa_handler = speak;
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &previous[i]);
  }
  ~LastWords() { restore(); }
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;

 private:
  static constexpr std::array kSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

  static void restore() {
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous[i], nullptr);
  }

  // On return the faulting instruction runs again, or abort goes on, and meets the previous handler.
  static void speak(int /*signal*/) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, current->data(), current->size());
    restore();
  }

  static inline const std::string* current = nullptr;
  static inline std::array<struct sigaction, kSignals.size()> previous;
};

uint64_t setting(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoull(text);
}

testing::AssertionResult judge(const stablehlo::Module& module, const runtime::Executable& executable,
                               const std::vector<Array>& arguments, GuardSide guard, const std::string& context) {
  const std::vector<Array> results = run_guarded(executable, arguments, guard);
  const reference::Comparison comparison = reference::check_results(module, views_of(arguments), results);
  if (comparison.passed()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\n" << comparison.description() << context;
}

}  // namespace

testing::internal::ParamGenerator<uint64_t> test_seeds(uint64_t count) {
  const uint64_t first = setting("STEPPE_TEST_FIRST_SEED", 0);
  return testing::Range(first, first + setting("STEPPE_TEST_SEEDS", count));
}

std::vector<kernel::CpuTarget> test_targets(int threads) {
  std::vector<kernel::CpuTarget> targets;
  for (Isa isa : {Isa::kSse2, Isa::kAvx2, Isa::kAvx512}) {
    if (isa <= kernel::host_isa()) targets.push_back(kernel::host_target(isa, threads));
  }
  kernel::CpuTarget& split = targets.emplace_back(kernel::host_target(Isa::kAvx2, threads));
  split.vector_bytes = 64;
  split.vector_registers = 32;
  split.mask_registers = true;
  split.dots = kernel::kVectorDots;
  return targets;
}

Trial trial_for_seed(uint64_t seed) {
  // The seed's digits in a mixed radix, so that every combination comes up. Only the target depends on the host.
  const std::vector<kernel::CpuTarget> targets = test_targets(1 + static_cast<int>(seed / 12 % 3));
  Trial trial = {.settings = {.target = targets[seed / 3 % 4 % targets.size()]},
                 .guard = (seed + (seed / 36)) % 2 == 0 ? GuardSide::kEnd : GuardSide::kStart,
                 .seed = seed,
                 .data = data_for_seed(seed)};
  if (seed % 3 != 0) trial.settings.schedule_seed = seed;
  return trial;
}

std::string describe(const Trial& trial) {
  const kernel::CpuTarget& target = trial.settings.target;
  const std::optional<uint64_t>& schedule = trial.settings.schedule_seed;
  if (trial.settings.gpu) {
    return fmt::format("seed {}, {}: as for {}, schedule seed {}", trial.seed, name_of(trial.data),
                       trial.settings.gpu->name, schedule.value_or(0));
  }
  return fmt::format("seed {}, {}: {} with {}-byte vectors, {} threads, {}, guard at the {}", trial.seed,
                     name_of(trial.data), name_of(target.isa), target.vector_bytes, target.threads,
                     schedule ? fmt::format("schedule seed {}", *schedule) : "the cheapest schedule",
                     trial.guard == GuardSide::kEnd ? "end" : "start");
}

std::vector<Array> run_guarded(const runtime::Executable& executable, const std::vector<Array>& arguments,
                               GuardSide side) {
  std::mutex mutex;
  std::vector<std::pair<std::string, std::shared_ptr<GuardedBuffer>>> buffers;
  const auto allocate = [&](std::string name, int64_t bytes, int64_t alignment) {
    const std::scoped_lock lock(mutex);
    return buffers.emplace_back(std::move(name), std::make_shared<GuardedBuffer>(bytes, side, alignment)).second;
  };

  std::vector<const void*> inputs;
  for (const Array& argument : arguments) {
    const int64_t bytes = argument.type().byte_size();
    const auto buffer = allocate(fmt::format("argument {}", inputs.size()), bytes, 1);
    std::copy_n(static_cast<const std::byte*>(argument.data()), bytes, buffer->data());
    buffer->make_read_only();
    inputs.push_back(buffer->data());
  }
  std::vector<void*> outputs;
  for (const TensorType& type : executable.list().results) {
    outputs.push_back(allocate(fmt::format("result {}", outputs.size()), type.byte_size(), 1)->data());
  }
  executable.run(inputs, outputs, [&](int64_t bytes) {
    const auto buffer = allocate(fmt::format("a workspace of {} bytes", bytes), bytes, kWorkspaceAlignment);
    return std::shared_ptr<void>(buffer, buffer->data());
  });

  for (const auto& [name, buffer] : buffers) {
    if (!buffer->margins_intact()) throw std::runtime_error("the code wrote beside " + name);
  }
  std::vector<Array> results;
  for (const TensorType& type : executable.list().results) {
    const auto* output = static_cast<const std::byte*>(outputs[results.size()]);
    std::copy_n(output, type.byte_size(), static_cast<std::byte*>(results.emplace_back(type).data()));
  }
  return results;
}

testing::AssertionResult agrees_with_reference(std::string_view source, const Trial& trial,
                                               const std::vector<Array>& arguments) {
  std::string context = fmt::format("{}\n{}\n", describe(trial), source);
  const LastWords last_words(context);
  try {
    const stablehlo::Module module = stablehlo::read_module(source);
    const compiler::CompiledProgram compiled = compiler::compile_module(module, trial.settings);
    context += describe(compiled);
    return judge(module, compiled.executable, arguments, trial.guard, context);
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << error.what() << "\n" << context;
  }
}

testing::AssertionResult agrees_with_reference(std::string_view source, const Trial& trial) {
  return agrees_with_reference(source, trial, arguments_for(stablehlo::read_module(source), trial.data, trial.seed));
}

testing::AssertionResult agrees_with_reference(std::string_view source, const Trial& trial,
                                               compiler::DynamicProgram& program,
                                               const std::vector<TensorType>& types) {
  std::string context = describe(trial) + "\nat";
  for (const TensorType& type : types) context += " " + to_string(type);
  context += fmt::format("\n{}\n", source);
  const LastWords last_words(context);
  try {
    const stablehlo::Module module = stablehlo::read_module(source, types);
    const compiler::DynamicProgram::Call call = program.prepare(types);
    context += describe(*call.plan);
    return judge(module, call.executable, arguments_for(module, trial.data, trial.seed), trial.guard, context);
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << error.what() << "\n" << context;
  }
}

}  // namespace steppe::test
