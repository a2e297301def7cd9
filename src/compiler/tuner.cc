#include "compiler/tuner.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "base/hash.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/text.h"
#include "compiler/back_end.h"
#include "compiler/blank_call.h"
#include "compiler/progress_bar.h"
#include "compiler/tuning_record.h"

namespace steppe::compiler {
namespace {

using Choice = std::string;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kMostBytes = 2 << 29;
// The first run of new code finds its caches cold, and any run may be interrupted.
constexpr int kChances = 2;
// One lucky run in a hundred candidates must not unseat the best.
constexpr int kConfirmingRounds = 7;
constexpr int kMostLostRounds = 2;
constexpr double kLeastGain = 1.02;
// A kernel keeps its data for this long before another gets a turn.
constexpr double kTurnSeconds = 0.5;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Of all that decides what a schedule does.
uint64_t hash_of(const schedule::Schedule& schedule) {
  uint64_t hash = 0;
  const auto add = [&](auto... numbers) { ((hash = hash_combine(hash, static_cast<uint64_t>(numbers))), ...); };
  for (const Step& step : schedule.list.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) continue;
    add(launch->parallel_axes, launch->parts, launch->threads);
    for (const GridAxis& axis : launch->grid) add(axis.extent, axis.block, axis.count);
    for (const Stage& stage : launch->stages) {
      add(kernel::hash_of(schedule.functions[stage.function]), stage.watched_axes);
      for (int64_t parameter : stage.parameters) add(parameter);
    }
  }
  return hash;
}

// The search for one kernel.
struct Contest {
  std::unique_ptr<schedule::ChoiceSpace> space;
  std::string key;
  double cycles = 0;  // predicted, for all its places in the program
  TuningRecord record;

  std::optional<runtime::Executable> best;
  double best_seconds = kInfinity;
  bool has_new_best = true;  // whose neighbours are not queued yet
  std::deque<Choice> starts;
  std::deque<Choice> neighbours;
  std::set<std::string> seen_choices;
  std::set<uint64_t> seen_code;
  double spent = 0;
  bool is_over = false;
};

class Tuner {
 public:
  Tuner(const ir::Graph& graph, const BackEnd& back_end, const Tuning& tuning, const KernelCache& cache)
      : back_end_(back_end), tuning_(tuning), cache_(cache), start_(tuning.clock()) {
    for (auto& space : back_end.tunables(graph)) enter(std::move(space));
    statistics_.kernels = static_cast<int>(contests_.size());
  }

  Tuned run() && {
    while (Contest* contest = neediest()) take_turn(*contest);
    Tuned tuned;
    for (Contest& contest : contests_) {
      TuningRecord& record = contest.record;
      if (record.budget < tuning_.seconds) {
        record.budget = tuning_.seconds;
        remember(contest);
      }
      if (!record.choice) continue;
      ++statistics_.improved;
      tuned.choices[contest.key] = {
          *record.choice, fmt::format("by tuning among {} candidates; {:.2f} times as fast as the cost model's choice",
                                      record.candidates, record.gain)};
    }
    tuned.statistics = statistics_;
    return tuned;
  }

 private:
  double elapsed() const { return tuning_.clock() - start_; }
  // Nothing can stop the compiler, so a candidate starts only if there is time for the slowest so far.
  bool has_time() const { return elapsed() + longest_build_ < tuning_.seconds; }

  void enter(std::unique_ptr<schedule::ChoiceSpace> space) {
    const double cycles = space->cycles();
    Contest contest{std::move(space)};
    contest.key = contest.space->key();
    const auto [number, is_new] = numbers_.try_emplace(contest.key, contests_.size());
    if (is_new) {
      if (auto record = cache_.disk ? load_record(*cache_.disk, back_end_.machine(), contest.key) : std::nullopt)
        contest.record = *std::move(record);
      contest.is_over = contest.record.budget >= tuning_.seconds;
      statistics_.remembered += contest.is_over ? 1 : 0;
      contests_.push_back(std::move(contest));
    }
    contests_[number->second].cycles += cycles;
  }

  void remember(const Contest& contest) const {
    if (cache_.disk) store_record(*cache_.disk, back_end_.machine(), contest.key, contest.record);
  }

  // Each kernel's share of the time follows its share of the program's.
  Contest* neediest() {
    const auto need = [](const Contest& contest) {
      return contest.is_over ? 0 : contest.cycles / (contest.spent + kTurnSeconds);
    };
    const auto found = std::ranges::max_element(contests_, {}, need);
    return found == contests_.end() || found->is_over || !has_time() ? nullptr : &*found;
  }

  void take_turn(Contest& contest) {
    const double start = elapsed();
    if (!contest.best) open(contest);
    while (!contest.is_over && has_time() && elapsed() - start < kTurnSeconds) {
      const std::optional<Choice> choice = next_choice(contest);
      contest.is_over = !choice;
      if (choice) challenge(contest, *choice);
    }
    contest.spent += elapsed() - start;
  }

  void open(Contest& contest) {
    contest.best = build(contest, std::nullopt);
    const LaunchList& list = contest.best->list();
    double bytes = 0;
    for (const auto* types : {&list.arguments, &list.results}) {
      for (const TensorType& type : *types) bytes += static_cast<double>(type.byte_size());
    }
    if (bytes > kMostBytes) {
      log(LogLevel::kInfo, "tuning leaves out a kernel whose tensors take {:.1f} GiB", bytes / (1 << 30));
      contest.is_over = true;
      return;
    }
    ++statistics_.candidates;
    contest.record.candidates = std::max(1, contest.record.candidates);
    for (int i = 0; i <= kChances; ++i)
      contest.best_seconds = std::min(contest.best_seconds, time(contest, *contest.best, kInfinity));
    if (!has_time()) return;
    std::ranges::move(contest.space->starts(), std::back_inserter(contest.starts));
    // What a shorter tuning found stands unless something beats it.
    if (auto earlier = contest.record.choice ? build(contest, contest.record.choice) : std::nullopt) {
      contest.best = std::move(earlier);
      contest.best_seconds /= contest.record.gain;
    }
  }

  // Kinds of plans take turns with small changes to the best one.
  static std::optional<Choice> next_choice(Contest& contest) {
    if (std::exchange(contest.has_new_best, false)) {
      contest.neighbours.clear();
      std::ranges::move(contest.space->neighbours(contest.record.choice), std::back_inserter(contest.neighbours));
    }
    while (!contest.starts.empty() || !contest.neighbours.empty()) {
      const bool is_start =
          contest.neighbours.empty() || (!contest.starts.empty() && contest.seen_code.size() % 3 != 0);
      std::deque<Choice>& queue = is_start ? contest.starts : contest.neighbours;
      Choice choice = std::move(queue.front());
      queue.pop_front();
      if (contest.seen_choices.insert(choice).second) return choice;
    }
    return std::nullopt;
  }

  // Gives nothing for a duplicate.
  std::optional<runtime::Executable> build(Contest& contest, const std::optional<Choice>& choice) {
    const double start = elapsed();
    schedule::Schedule schedule = contest.space->build(choice);
    if (!contest.seen_code.insert(hash_of(schedule)).second) {
      ++statistics_.duplicates;
      return std::nullopt;
    }
    // Most candidates lose, so none goes to disk.
    runtime::Executable executable = back_end_.link(schedule, {cache_.memory}).executable;
    longest_build_ = std::max(0.8 * longest_build_, elapsed() - start);
    return executable;
  }

  void challenge(Contest& contest, const Choice& choice) {
    std::optional<runtime::Executable> rival = build(contest, choice);
    if (!rival) return;
    ++statistics_.candidates;
    ++contest.record.candidates;
    const double to_beat = contest.best_seconds / kLeastGain;
    double seconds = kInfinity;
    for (int i = 0; i < kChances && seconds == kInfinity; ++i) seconds = time(contest, *rival, to_beat);
    log(LogLevel::kDebug, "tuning: {} took {:.3f} ms against {:.3f}", choice, 1e3 * seconds,
        1e3 * contest.best_seconds);
    if (seconds == kInfinity) return;

    // The machine's speed drifts, so the two now take turns.
    const auto is_lost = [](double gain) { return gain < kLeastGain; };
    std::vector<double> gains;
    std::vector<double> best_times;
    while (std::ssize(gains) < kConfirmingRounds) {
      best_times.push_back(time(contest, *contest.best, kInfinity));
      if (best_times.back() == kInfinity) return;
      gains.push_back(best_times.back() / time(contest, *rival, best_times.back()));
      if (std::ranges::count_if(gains, is_lost) > kMostLostRounds) break;
    }
    contest.best_seconds = median(best_times);
    const double gain = median(gains);
    if (std::ranges::count_if(gains, is_lost) > kMostLostRounds) return;
    contest.best = std::move(rival);
    contest.best_seconds /= gain;
    contest.has_new_best = true;
    contest.record.choice = choice;
    contest.record.gain *= gain;
    remember(contest);
  }

  // Infinite if the run passes the limit or the deadline, where it is stopped.
  double time(const Contest& contest, const runtime::Executable& executable, double limit) {
    check_interrupt(Work::kDispensable);
    bar_.show(elapsed() / tuning_.seconds,
              fmt::format("{:.1f} of {:g} s, {} candidates for {}", elapsed(), tuning_.seconds, statistics_.candidates,
                          counted(contests_.size(), "kernel")));
    if (elapsed() >= tuning_.seconds) return kInfinity;
    if (std::exchange(owner_of_data_, &contest) != &contest) blank_call_.emplace(executable);
    runtime::Probe probe{tuning_.clock, start_ + tuning_.seconds};
    const double seconds = blank_call_->time(executable, probe, limit);
    ++statistics_.runs;
    statistics_.stopped_runs += probe.is_late ? 1 : 0;
    return probe.is_late || seconds > limit ? kInfinity : seconds;
  }

  const BackEnd& back_end_;
  const Tuning& tuning_;
  const KernelCache& cache_;
  double start_;
  std::deque<Contest> contests_;
  std::map<std::string, size_t> numbers_;
  double longest_build_ = 0;
  const Contest* owner_of_data_ = nullptr;
  std::optional<BlankCall> blank_call_;
  TuningStatistics statistics_;
  ProgressBar bar_;
};

}  // namespace

Tuned tune(const ir::Graph& graph, const BackEnd& back_end, const Tuning& tuning, const KernelCache& cache) {
  return Tuner(graph, back_end, tuning, cache).run();
}

}  // namespace steppe::compiler
