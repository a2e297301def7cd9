#include "codegen/cpu/backend.h"

#include <llvm-c/Target.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/TypeBasedAliasAnalysis.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "codegen/cpu/dots.h"
#include "codegen/cpu/spill_counter.h"
#include "kernel/host.h"

namespace steppe::codegen {
namespace {

// clang-format off
constexpr auto kSkippedPasses = std::to_array<std::string_view>({
    // For constructs that kernels never contain.
    "atomic-expand", "callbrprepare", "dwarf-eh-prepare", "expand-ir-insts", "expand-memcmp", "expand-reductions",
    "gc-lowering", "indirectbr-expand", "livedebugvalues", "mergeicmps", "objc-arc-contract",
    "partially-inline-libcalls", "post-inline-ee-instrument", "pre-isel-intrinsic-lowering", "replace-with-veclib",
    "safe-stack", "scalarize-masked-mem-intrin", "scoped-noalias-aa", "shadow-stack-gc-lowering", "stack-coloring",
    "x86-cf-opt", "x86-lower-amx-intrinsics", "x86-lower-amx-type", "x86-lvi-load", "x86-slh",
    // Kernels come with their addresses formed and their instructions in order.
    "canon-freeze", "loop-reduce", "interleaved-access", "x86-partial-reduction", "machine-combiner", "machine-sink",
    "lrshrink", "machine-scheduler", "post-RA-sched", "x86-cmov-conversion", "early-ifcvt",
    // These cost time and gain nothing on vector loops.
    "consthoist", "detect-dead-lanes", "early-tailduplication", "machine-latecleanup", "machinelicm",
    "postra-machine-sink", "regallocscoringpass", "rename-independent-subregs", "shrink-wrap", "stack-frame-layout",
    "tailduplication", "x86-avoid-sfb", "x86-domain-reassignment", "x86-fixup-leas", "x86-optimize-leas"});
// clang-format on

// LLVM has no option for most of its back end's passes, so they are dropped as it adds them.
class ShortPassList : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const std::string_view name = info == nullptr ? "" : std::string_view(info->getPassArgument());
    if (std::ranges::count(kSkippedPasses, name) != 0) return;
    if (name == "prologepilog") PassManager::add(make_spill_counter(spills).release());
    PassManager::add(owned.release());
  }

  Spills spills;
};

std::unique_ptr<llvm::TargetMachine> make_machine(kernel::Isa isa) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
  const llvm::Triple triple("x86_64-unknown-linux-gnu");
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) STEPPE_BUG(error);
  constexpr std::array kLevels{"x86-64", "x86-64-v3", "x86-64-v4"};
  const std::string features = features_for(kernel::host_dots(isa));
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, kLevels.at(static_cast<size_t>(isa)), features, {}, llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

// Setting up a machine and its passes costs more than compiling a small function, so both are kept.
class Backend {
 public:
  Backend(kernel::Isa isa, Output output) : machine_(make_machine(isa)) {
    // Without a C library, no pass turns arithmetic into a call.
    llvm::TargetLibraryInfoImpl library(machine_->getTargetTriple());
    library.disableAllFunctions();
    passes_.add(new llvm::TargetLibraryInfoWrapperPass(library));
    passes_.add(llvm::createTargetTransformInfoWrapperPass(machine_->getTargetIRAnalysis()));
    passes_.add(llvm::createTypeBasedAAWrapperPass());
    passes_.add(llvm::createPromoteMemoryToRegisterPass());
    passes_.add(llvm::createEarlyCSEPass());
    passes_.add(llvm::createCFGSimplificationPass());
    passes_.add(llvm::createLICMPass());
    const auto type =
        output == Output::kAssembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
    const bool failed = machine_->addPassesToEmitFile(passes_, stream_, nullptr, type);
    STEPPE_INVARIANT(!failed);
  }

  MachineCode run(llvm::Module& module) {
    static const std::string kProcessor = kernel::host_target(kernel::host_isa(), 1).processor;
    module.setTargetTriple(machine_->getTargetTriple());
    module.setDataLayout(machine_->createDataLayout());
    for (llvm::Function& function : module) {
      if (function.isDeclaration()) continue;
      function.addFnAttr("tune-cpu", kProcessor);
      function.addFnAttr("prefer-vector-width", "512");
    }
    bytes_.clear();
    passes_.spills = {};
    passes_.run(module);
    return {std::string(bytes_), passes_.spills};
  }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::SmallString<0> bytes_;
  llvm::raw_svector_ostream stream_{bytes_};
  ShortPassList passes_;
};

// Holds as many back ends as have run at once.
class Pool {
 public:
  std::unique_ptr<Backend> take(kernel::Isa isa) {
    {
      const std::scoped_lock lock(mutex_);
      if (auto found = idle_.extract(isa)) return std::move(found.mapped());
    }
    return std::make_unique<Backend>(isa, Output::kObjectFile);
  }

  void put_back(kernel::Isa isa, std::unique_ptr<Backend> backend) {
    const std::scoped_lock lock(mutex_);
    idle_.emplace(isa, std::move(backend));
  }

 private:
  std::mutex mutex_;
  std::multimap<kernel::Isa, std::unique_ptr<Backend>> idle_;
};

}  // namespace

MachineCode run_backend(LLVMModuleRef module, kernel::Isa isa, Output output) {
  if (output == Output::kAssembly) return Backend(isa, output).run(*llvm::unwrap(module));
  // Never destroyed: LLVM's own statics may go first at exit.
  static Pool& pool = *new Pool;
  std::unique_ptr<Backend> backend = pool.take(isa);
  MachineCode object = backend->run(*llvm::unwrap(module));
  pool.put_back(isa, std::move(backend));
  return object;
}

}  // namespace steppe::codegen
