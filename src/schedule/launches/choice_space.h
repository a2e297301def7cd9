// The ways to run one compute, each as a program of its own that can be timed.
#pragma once

#include "schedule/launches/schedule.h"

namespace steppe::schedule {

// A choice is a text that only this build reads. No choice stands for the cost model's.
class ChoiceSpace {
 public:
  ChoiceSpace() = default;
  ChoiceSpace(const ChoiceSpace&) = delete;
  ChoiceSpace& operator=(const ChoiceSpace&) = delete;
  virtual ~ChoiceSpace() = default;

  virtual std::string key() const = 0;
  // Of all kinds, the best predicted first.
  virtual std::vector<std::string> starts() = 0;
  // Those one change away, in the same order. Needs: `starts` was called.
  virtual std::vector<std::string> neighbours(const std::optional<std::string>& choice) const = 0;
  // The cycles that the cost model would predict for one, as a function of its coefficients. Needs: the space lives.
  virtual std::function<double(std::span<const double>)> pricer(const std::string& choice) const = 0;
  // Every such program has the same arguments and results.
  virtual Schedule build(const std::optional<std::string>& choice) = 0;
};

// A compute that is worth tuning.
struct Tunable {
  std::unique_ptr<ChoiceSpace> space;
  double cycles = 0;
};

}  // namespace steppe::schedule
