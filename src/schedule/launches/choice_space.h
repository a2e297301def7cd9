// The ways to run one compute, each as a program of its own that can be timed.
#pragma once

#include "schedule/launches/assemble.h"

namespace steppe::schedule {

// A choice is a text that only this build reads. No choice stands for the cost model's.
class ChoiceSpace {
 public:
  // Spaces may share the tensors, which have no nodes. Their arguments and results are overwritten, and they gain
  // temporaries.
  ChoiceSpace(std::shared_ptr<ir::Graph> tensors, ir::Compute flat)
      : graph_(std::move(tensors)), flat_(std::move(flat)) {}
  ChoiceSpace(const ChoiceSpace&) = delete;
  ChoiceSpace& operator=(const ChoiceSpace&) = delete;
  virtual ~ChoiceSpace() = default;

  virtual std::string key() const = 0;
  // Of the cost model's choice.
  virtual double cycles() const = 0;
  // Of all kinds, the best predicted first.
  virtual std::vector<std::string> starts() = 0;
  // Those one change away, in the same order. Needs: `starts` was called.
  virtual std::vector<std::string> neighbours(const std::optional<std::string>& choice) const = 0;
  // The cycles that the cost model would predict for one, as a function of its coefficients. Needs: the space lives.
  virtual std::function<double(std::span<const double>)> pricer(const std::string& choice) const = 0;
  // Every such program has the same arguments and results.
  Schedule build(const std::optional<std::string>& choice) { return assemble_alone(*graph_, flat_, plan(choice)); }

 protected:
  virtual std::vector<PlannedStep> plan(const std::optional<std::string>& choice) = 0;
  ir::Graph& graph() { return *graph_; }
  const ir::Compute& flat() const { return flat_; }

 private:
  std::shared_ptr<ir::Graph> graph_;
  ir::Compute flat_;
};

// Of the computes that are worth tuning.
using Tunables = std::vector<std::unique_ptr<ChoiceSpace>>;

}  // namespace steppe::schedule
