#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "pjrt/abi.h"

namespace steppe::pjrt {

constexpr std::string_view kMemoryKind = "device";

class Memory {
 public:
  explicit Memory(Client* client);

  Client& client() const { return *client_; }

  // Data that the caller keeps here under keys of its own.
  void* attachment(const void* key);
  void attach(const void* key, void* data, void (*destroy)(void*));

 private:
  [[maybe_unused]] const abi::MemoryMethods* methods_;  // the caller reads it, so it comes first
  Client* client_;
  std::mutex mutex_;
  std::map<const void*, std::shared_ptr<void>> attachments_;
};

// It also serves as PJRT's description of the device.
struct Device {
  Client* client;
  std::string description;
};

// One process with one device, which has one memory.
struct Client {
  Client();

  abi::List<Device*> devices() const { return {&device_address, 1}; }
  abi::List<Memory*> memories() const { return {&memory_address, 1}; }

  Device device;
  Memory memory{this};
  Device* const device_address = &device;
  Memory* const memory_address = &memory;
};

// Throws Unsupported unless both are 1.
void require_one_device(std::int64_t replicas, std::int64_t partitions);

}  // namespace steppe::pjrt
