#pragma once

#include <memory>
#include <mutex>

#include "pjrt/abi.h"
#include "steppe/array.h"

namespace steppe::pjrt {

// Points at dense row-major elements, which nothing changes.
using Storage = std::shared_ptr<const void>;

// An array of the caller's. Any number of threads may use it at once.
class Buffer {
 public:
  Buffer(Client* client, TensorType type, Storage storage);
  Buffer(Client* client, Array array);

  Client& client() const { return *client_; }
  const TensorType& type() const { return type_; }

  // The elements live as long as the result. Throws InputError after drop().
  Storage storage();
  void drop();
  bool is_dropped();

  // An external reference, such as a NumPy view, keeps the elements after drop().
  void add_external_reference();
  void remove_external_reference();

 private:
  Storage take_if_unused();

  Client* client_;
  TensorType type_;
  std::mutex mutex_;
  Storage storage_;
  bool dropped_ = false;
  int external_references_ = 0;
};

}  // namespace steppe::pjrt
