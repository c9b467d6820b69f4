#pragma once

#include <atomic>
#include <csignal>
#include <optional>

namespace gpucg::python {

/// Python handles Ctrl-C only once native code has returned. During this object's life, on the main
/// thread, the signal also sets a flag, by which long work can end early.
class InterruptWatch {
 public:
  /// It needs the GIL, and does nothing if the program has a handler of its own.
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  InterruptWatch(InterruptWatch&&) = delete;
  InterruptWatch& operator=(InterruptWatch&&) = delete;
  ~InterruptWatch();

  static std::atomic<bool>& flag();
  /// The flag, or one that is never set if this object watches nothing.
  const std::atomic<bool>& ownFlag() const;

 private:
  using Action = struct sigaction;
  std::optional<Action> replaced_;
};

}  // namespace gpucg::python
