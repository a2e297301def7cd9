#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/setting.h"
#include "pjrt/buffer.h"
#include "pjrt/client.h"
#include "pjrt/compile_options.h"
#include "pjrt/element_code.h"
#include "pjrt/event.h"
#include "pjrt/table.h"
#include "steppe/steppe.h"

namespace steppe::pjrt {

using abi::List;
using abi::list_of;
using namespace std::string_view_literals;

// What the caller can ask about a program, in the forms that it reads.
struct Executable {
  explicit Executable(const Program& program) : explanation(program.explain()) {
    for (const TensorType& type : program.result_types()) {
      elements.push_back(code_of(type.element));
      joined_shapes.insert(joined_shapes.end(), type.shape.begin(), type.shape.end());
      ranks.push_back(type.shape.size());
    }
    memory_kinds.assign(ranks.size(), list_of(kMemoryKind).data);
    memory_kind_sizes.assign(ranks.size(), kMemoryKind.size());
  }
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  std::string explanation;
  abi::NamedValue analysis = {.name = list_of("explain"sv),
                              .kind = abi::NamedValue::Kind::kText,
                              .items = explanation.data(),
                              .item_count = explanation.size()};
  std::vector<abi::ElementCode> elements;
  std::vector<std::int64_t> joined_shapes;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
};

// Any number of threads may run it at once, and calls that are under way outlast drop().
class LoadedExecutable {
 public:
  LoadedExecutable(Client* client, Program program) : client_(client), program_(std::move(program)) {}

  Client& client() const { return *client_; }

  Program program() {
    const std::scoped_lock lock(mutex_);
    if (!program_) throw InputError("the executable has been deleted");
    return *program_;
  }

  void drop() {
    const std::scoped_lock lock(mutex_);
    program_.reset();
  }

  bool is_dropped() {
    const std::scoped_lock lock(mutex_);
    return !program_;
  }

 private:
  Client* client_;
  std::mutex mutex_;
  std::optional<Program> program_;
};

namespace {

// XLA's DeviceAssignmentProto for one replica of one computation, on device 0.
constexpr std::string_view kDeviceAssignment = "\x08\x01\x10\x01\x1a\x03\x0a\x01\x00"sv;
constexpr abi::LogicalDevice kLogicalDevice = {0, 0};
constexpr std::int64_t kUnknownSize = -1;

void compile_source(abi::Compile& arguments) {
  const std::string_view format = view_of(arguments.source->format);
  if (format != "mlir") throw Unsupported(fmt::format("the program's format is {}, expected 'mlir'", quote(format)));
  const DeviceCounts counts = read_device_counts(view_of(arguments.options));
  require_one_device(counts.replicas, counts.partitions);
  arguments.executable = new LoadedExecutable(arguments.client, compile(view_of(arguments.source->code)));
}

void execute(const abi::Execute& call) {
  if (call.device_count != 1) {
    throw InputError(fmt::format("the call has arguments for {} devices, but Steppe has one", call.device_count));
  }
  std::vector<Storage> held;  // in case another thread deletes an argument
  std::vector<ArrayView> views;
  held.reserve(call.argument_count);
  views.reserve(call.argument_count);
  for (Buffer* buffer : std::span(call.argument_lists[0], call.argument_count)) {
    views.push_back({held.emplace_back(buffer->storage()).get(), buffer->type()});
  }
  std::vector<Array> results = call.executable->program()(views);

  // The caller gets everything or nothing.
  std::vector<std::unique_ptr<Buffer>> buffers;
  buffers.reserve(results.size());
  for (Array& result : results)
    buffers.push_back(std::make_unique<Buffer>(&call.executable->client(), std::move(result)));
  if (call.finished != nullptr) call.finished[0] = new Event;
  for (size_t i = 0; i < buffers.size(); ++i) call.result_lists[0][i] = buffers[i].release();
}

void define_description_functions(Table& table) {
  table.command<"Executable_Destroy", Executable>([](Executable* executable) { delete executable; });
  table.query<"Executable_Name", Executable, abi::Text>([](Executable&) { return list_of("main"sv); });
  table.constant<"Executable_NumReplicas", size_t{1}>();
  table.constant<"Executable_NumPartitions", size_t{1}>();
  table.constant<"Executable_SizeOfGeneratedCodeInBytes", kUnknownSize>();
  table.query<"Executable_NumOutputs", Executable, size_t>([](Executable& self) { return self.ranks.size(); });
  table.query<"Executable_OutputElementTypes", Executable, List<abi::ElementCode>>(
      [](Executable& self) { return list_of(self.elements); });
  table.query<"Executable_OutputDimensions", Executable, abi::ResultShapes>([](Executable& self) {
    return abi::ResultShapes{self.ranks.size(), self.joined_shapes.data(), self.ranks.data()};
  });
  table.query<"Executable_OutputMemoryKinds", Executable, abi::ResultMemoryKinds>([](Executable& self) {
    return abi::ResultMemoryKinds{self.ranks.size(), self.memory_kinds.data(), self.memory_kind_sizes.data()};
  });
  table.query<"Executable_GetCostAnalysis", Executable, abi::SizeFirstList<abi::NamedValue>>(
      [](Executable& self) { return abi::SizeFirstList<abi::NamedValue>{1, &self.analysis}; });
}

}  // namespace

void define_executable_functions(Table& table) {
  using Loaded = LoadedExecutable;
  table.define<"Client_Compile", abi::Compile>([](auto& arguments) { compile_source(arguments); });
  table.define<"LoadedExecutable_Execute", abi::Execute>([](auto& arguments) { execute(arguments); });
  table.command<"LoadedExecutable_Destroy", Loaded>([](Loaded* self) { delete self; });
  table.command<"LoadedExecutable_Delete", Loaded>([](Loaded* self) { self->drop(); });
  table.query<"LoadedExecutable_IsDeleted", Loaded, bool>([](Loaded& self) { return self.is_dropped(); });
  table.query<"LoadedExecutable_GetExecutable", Loaded, Executable*>(
      [](Loaded& self) { return new Executable(self.program()); });
  table.query<"LoadedExecutable_AddressableDevices", Loaded, List<Device*>>(
      [](Loaded& self) { return self.client().devices(); });
  table.query<"LoadedExecutable_AddressableDeviceLogicalIds", Loaded, List<abi::LogicalDevice>>(
      [](Loaded&) { return List<abi::LogicalDevice>{&kLogicalDevice, 1}; });
  table.query<"LoadedExecutable_GetDeviceAssignment", Loaded, abi::LentList<char>>(
      [](Loaded&) { return abi::LentList<char>{list_of(kDeviceAssignment)}; });
  define_description_functions(table);
}

}  // namespace steppe::pjrt
