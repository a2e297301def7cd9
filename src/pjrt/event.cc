#include "pjrt/event.h"

#include "pjrt/table.h"

namespace steppe::pjrt {
namespace {

void throw_if_failed(const Event* event) {
  if (event->mistake != nullptr) throw InputError(event->mistake);
}

void await(const Event* event) {
  if (event->pending) event->pending->wait();
  throw_if_failed(event);
}

void on_ready(const abi::OnReady& arguments) {
  // The callback may destroy the event.
  const Event event = *arguments.event;
  if (event.pending) {
    event.pending->on_fire(arguments.callback, arguments.context);
  } else {
    Failure* failure = event.mistake == nullptr ? nullptr : make_failure(abi::Status::kInvalidArgument, event.mistake);
    arguments.callback(failure, arguments.context);
  }
}

}  // namespace

void Signal::fire() {
  std::unique_lock lock(mutex_);
  fired_ = true;
  const auto callbacks = std::exchange(callbacks_, {});
  lock.unlock();
  changed_.notify_all();
  for (const auto& [callback, context] : callbacks) callback(nullptr, context);
}

bool Signal::has_fired() {
  const std::scoped_lock lock(mutex_);
  return fired_;
}

void Signal::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return fired_; });
}

void Signal::on_fire(abi::Callback callback, void* context) {
  std::unique_lock lock(mutex_);
  if (!fired_) {
    callbacks_.emplace_back(callback, context);
    return;
  }
  lock.unlock();
  callback(nullptr, context);
}

void define_event_functions(Table& table) {
  table.command<"Event_Destroy", Event>([](Event* event) { delete event; });
  table.query<"Event_IsReady", Event, bool>([](Event& event) { return !event.pending || event.pending->has_fired(); });
  table.command<"Event_Error", Event>([](Event* event) { throw_if_failed(event); });
  table.command<"Event_Await", Event>([](Event* event) { await(event); });
  table.define<"Event_OnReady", abi::OnReady>([](auto& arguments) { on_ready(arguments); });
}

}  // namespace steppe::pjrt
