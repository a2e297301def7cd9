#include "pjrt/client.h"

#include <fmt/core.h>

#include <utility>

#include "compiler/compile_source.h"
#include "pjrt/table.h"
#include "steppe/steppe.h"

namespace steppe::pjrt {
namespace {

using abi::List;
using abi::list_of;
using abi::NamedValue;
using abi::Text;
using namespace std::string_view_literals;

constexpr abi::MemoryMethods kMemoryMethods = {
    .header = {sizeof(abi::MemoryMethods), nullptr},
    .instance_size = sizeof(void*),
    .attachment = [](Memory* memory, const void* key) { return memory->attachment(key); },
    .attach = [](Memory* memory, const void* key, void* data,
                 void (*destroy)(void*)) noexcept { memory->attach(key, data, destroy); },
};

void create_client(abi::CreateClient& arguments) {
  for (const NamedValue& option : arguments.options.span()) {
    if (view_of(option.name) == "num_nodes" && option.kind == NamedValue::Kind::kInteger && option.integer > 1) {
      throw Unsupported(fmt::format("the job has {} processes, but Steppe runs in one", option.integer));
    }
  }
  arguments.client = new Client;
}

void look_up_device(abi::LookUpDevice& arguments) {
  if (arguments.id != 0) throw InputError(fmt::format("there is no device {}: Steppe has only device 0", arguments.id));
  arguments.device = &arguments.client->device;
}

void assign_devices(const abi::AssignDevices& arguments) {
  require_one_device(arguments.replicas, arguments.partitions);
  if (arguments.capacity < 1) throw InputError("the device assignment has room for 0 devices, expected 1");
  arguments.device_ids[0] = 0;
}

void define_device_functions(Table& table) {
  table.query<"Device_GetDescription", Device, Device*>([](Device& device) { return &device; });
  table.constant<"Device_IsAddressable", true>();
  table.constant<"Device_LocalHardwareId", 0>();
  table.query<"Device_AddressableMemories", Device, List<Memory*>>(
      [](Device& device) { return device.client->memories(); });
  table.query<"Device_DefaultMemory", Device, Memory*>([](Device& device) { return &device.client->memory; });
  table.query<"Device_GetAttributes", Device, abi::LentList<NamedValue>>(
      [](Device&) { return abi::LentList<NamedValue>{}; });
  table.define<"Device_CreateAsyncTrackingEvent", abi::TrackAsyncWork>(
      [](auto& arguments) { arguments.tracker = nullptr; });

  table.constant<"DeviceDescription_Id", 0>();
  table.constant<"DeviceDescription_ProcessIndex", 0>();
  table.query<"DeviceDescription_Attributes", Device, abi::SizeFirstList<NamedValue>>(
      [](Device&) { return abi::SizeFirstList<NamedValue>{}; });
  table.query<"DeviceDescription_Kind", Device, Text>([](Device& device) { return list_of(device.description); });
  table.query<"DeviceDescription_DebugString", Device, Text>([](Device&) { return list_of("steppe:0"sv); });
  table.query<"DeviceDescription_ToString", Device, Text>([](Device&) { return list_of("SteppeDevice(id=0)"sv); });
}

void define_memory_functions(Table& table) {
  table.constant<"Memory_Id", 0>();
  table.constant<"Memory_Kind_Id", 0>();
  table.query<"Memory_Kind", Memory, Text>([](Memory&) { return list_of(kMemoryKind); });
  table.query<"Memory_DebugString", Memory, Text>([](Memory&) { return list_of("steppe:0:device"sv); });
  table.query<"Memory_ToString", Memory, Text>([](Memory&) { return list_of("SteppeMemory(id=0)"sv); });
  table.query<"Memory_AddressableByDevices", Memory, List<Device*>>(
      [](Memory& memory) { return memory.client().devices(); });
}

}  // namespace

Memory::Memory(Client* client) : methods_(&kMemoryMethods), client_(client) {}

void* Memory::attachment(const void* key) {
  const std::scoped_lock lock(mutex_);
  const auto found = attachments_.find(key);
  return found == attachments_.end() ? nullptr : found->second.get();
}

void Memory::attach(const void* key, void* data, void (*destroy)(void*)) {
  // The old data is destroyed after the lock is released.
  std::shared_ptr<void> attachment(data, destroy != nullptr ? destroy : [](void*) {});
  const std::scoped_lock lock(mutex_);
  attachments_[key].swap(attachment);
}

Client::Client() : device{this, compiler::describe_default_device()} {}

void require_one_device(std::int64_t replicas, std::int64_t partitions) {
  if (replicas == 1 && partitions == 1) return;
  throw Unsupported(fmt::format("the program is for several devices (replicas: {}, partitions: {}), but Steppe has one",
                                replicas, partitions));
}

void define_client_functions(Table& table) {
  table.define<"Client_Create", abi::CreateClient>([](auto& arguments) { create_client(arguments); });
  table.command<"Client_Destroy", Client>([](Client* client) { delete client; });
  table.query<"Client_PlatformName", Client, Text>([](Client&) { return list_of("steppe"sv); });
  table.query<"Client_PlatformVersion", Client, Text>([](Client&) { return list_of(version()); });
  table.constant<"Client_ProcessIndex", 0>();
  table.command<"Client_UpdateGlobalProcessInfo", Client>([](Client*) {});
  table.query<"Client_Devices", Client, List<Device*>>([](Client& client) { return client.devices(); });
  table.query<"Client_AddressableDevices", Client, List<Device*>>([](Client& client) { return client.devices(); });
  table.query<"Client_AddressableMemories", Client, List<Memory*>>([](Client& client) { return client.memories(); });
  table.define<"Client_LookupDevice", abi::LookUpDevice>([](auto& arguments) { look_up_device(arguments); });
  table.define<"Client_LookupAddressableDevice", abi::LookUpDevice>([](auto& arguments) { look_up_device(arguments); });
  table.define<"Client_DefaultDeviceAssignment", abi::AssignDevices>(
      [](auto& arguments) { assign_devices(arguments); });
  define_device_functions(table);
  define_memory_functions(table);
}

}  // namespace steppe::pjrt
