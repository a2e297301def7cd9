// Gathers the programs that some work ran, with their times, for one explanation.
#pragma once

#include <map>
#include <variant>

#include "compiler/pipeline.h"
#include "steppe/steppe.h"

namespace steppe::compiler {

using ProgramPointer = std::shared_ptr<const CompiledProgram>;

struct RecordedProgram {
  ProgramPointer program;
  std::vector<runtime::StepTime> steps;  // summed over its calls; empty if it was not timed
  std::string timing;                    // on what it was timed, or why not
};

// Work that a front end did itself between programs.
struct OutsideWork {
  std::string text;
  std::string origin;
  std::string cause;
  double seconds = 0;
};

struct RecordedSection {
  std::string title;  // may be empty
  int calls = 0;
  std::vector<std::variant<RecordedProgram, OutsideWork>> items;
};

class Recording {
 public:
  // A key tells apart sections, or pieces of outside work, that read the same. Gives the section's number.
  int enter(int64_t key, std::string title);
  void add(int section, int64_t key, OutsideWork work);

  // `call` runs the program with a probe. It is called again, for a steadier figure, where nothing can tell.
  void time(int section, const ProgramPointer& program, const std::function<void(runtime::Probe&)>& call);
  // Times it on blank arguments, where that is safe and brief.
  void add_uncalled(int section, const ProgramPointer& program);

  const std::vector<RecordedSection>& sections() const { return sections_; }

  // For a front end that others call, such as the JAX plugin: the recording that this thread's programs go to, if any.
  static Recording*& of_this_thread();

 private:
  template <typename Item>
  Item& item(int section, int64_t key, Item fresh);

  std::vector<RecordedSection> sections_;
  std::map<int64_t, int> section_numbers_;
  std::map<std::pair<int, int64_t>, size_t> item_numbers_;
};

Explanation explain(const Recording& recording);

// As text, without running or measuring anything.
std::string describe(const CompiledProgram& program);

// Such as "AMD EPYC, avx2, 2 threads".
std::string describe(const kernel::CpuTarget& target);

}  // namespace steppe::compiler
