#include "codegen/cpu/loader.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#include <llvm/Support/MemoryBuffer.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/error.h"
#include "codegen/cpu/library.h"

namespace steppe::codegen {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) STEPPE_BUG(llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

// Each object gets a library of its own, so that it can be freed alone. All work happens on the calling thread.
class Linker {
 public:
  Linker()
      : session_(
            checked(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer_(session_),
        functions_(session_.createBareJITDylib("functions")) {
    // The lookup that fails only knows that it did. The reason comes here.
    session_.setErrorReporter([this](llvm::Error error) { last_error_ = llvm::toString(std::move(error)); });
    orc::SymbolMap symbols;
    for (const LibrarySymbol& symbol : library_symbols()) {
      symbols[session_.intern(symbol.name)] = {orc::ExecutorAddr::fromPtr(symbol.address),
                                               llvm::JITSymbolFlags::Exported};
    }
    check(functions_.define(orc::absoluteSymbols(std::move(symbols))));
  }

  orc::JITDylib* new_library() {
    const std::scoped_lock lock(mutex_);
    orc::JITDylib& library = session_.createBareJITDylib(std::to_string(libraries_made_++));
    library.addToLinkOrder(functions_);
    return &library;
  }

  orc::ExecutorAddr link(orc::JITDylib& library, std::string_view object, const char* entry_name) {
    const std::scoped_lock lock(mutex_);
    check(layer_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    auto entry = session_.lookup({&library}, entry_name);
    if (!entry) STEPPE_BUG(llvm::toString(entry.takeError()) + ": " + last_error_);
    return entry->getAddress();
  }

  void remove(orc::JITDylib* library) {
    const std::scoped_lock lock(mutex_);
    // This runs in a destructor, and a failure to unmap only keeps the pages.
    llvm::consumeError(session_.removeJITDylib(*library));
  }

 private:
  std::mutex mutex_;
  std::string last_error_;
  uint64_t libraries_made_ = 0;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  orc::JITDylib& functions_;
};

Linker& linker() {
  // Never destroyed: code may be dropped while the process exits.
  static Linker& instance = *new Linker;
  return instance;
}

}  // namespace

NativeCode load_object(std::string_view object, const char* entry_name) {
  std::shared_ptr<orc::JITDylib> library(linker().new_library(), [](orc::JITDylib* done) { linker().remove(done); });
  const auto entry = linker().link(*library, object, entry_name).toPtr<decltype(NativeCode::entry)>();
  return {entry, std::move(library)};
}

}  // namespace steppe::codegen
