#include "compiler/cost_sampler.h"

#include <algorithm>

#include "compiler/blank_call.h"
#include "compiler/compile_source.h"
#include "legalize/legalize.h"
#include "stablehlo/read.h"

namespace steppe::compiler {

CostSampler::CostSampler(std::string_view source, const CompileOptions& options)
    : settings_(settings_for(options)), back_end_(back_end_for(settings_)) {
  schedule::Tunables tunables =
      back_end_->tunables(optimized_graph(legalize::legalize(stablehlo::read_module(source)), settings_, *back_end_));
  if (!tunables.empty()) space_ = std::move(*std::ranges::max_element(tunables, {}, &schedule::ChoiceSpace::cycles));
}

std::vector<std::string> CostSampler::starts() { return space_ ? space_->starts() : std::vector<std::string>(); }

std::vector<double> CostSampler::measure(const std::vector<std::string>& choices, int rounds) {
  // The first run of each turn fills the caches.
  constexpr int kRunsInTurn = 2;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<runtime::Executable> programs;
  programs.reserve(choices.size());
  for (const std::string& choice : choices) programs.push_back(back_end_->link(space_->build(choice), {}).executable);
  BlankCall call(programs.at(0));
  std::vector<double> least(programs.size(), kInfinity);
  for (size_t run = 0; run < programs.size() * rounds * kRunsInTurn; ++run) {
    const size_t i = run / kRunsInTurn % programs.size();
    least[i] = std::min(least[i], call.time(programs[i]));
  }
  return least;
}

std::vector<double> CostSampler::predict(const std::vector<std::string>& choices,
                                         const std::vector<double>& coefficients) {
  std::vector<double> cycles;
  for (const std::string& choice : choices) {
    auto& pricer = pricers_[choice];
    if (!pricer) pricer = space_->pricer(choice);
    cycles.push_back(pricer(coefficients));
  }
  return cycles;
}

std::string CostSampler::describe(const std::string& choice) {
  const schedule::Schedule schedule = space_->build(choice);
  std::string text;
  for (const schedule::ReportLine& line : schedule.kernels.at(0).schedule) text += line.text + " | ";
  return text;
}

}  // namespace steppe::compiler
