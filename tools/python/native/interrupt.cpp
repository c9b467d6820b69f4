#include "tools/python/native/interrupt.h"

#include <unistd.h>

#include "tools/python/native/object.h"

namespace gpucg::python {
namespace {

void onInterrupt(int /*signal*/) {
  InterruptWatch::flag() = true;
  PyErr_SetInterrupt();  // A handler may call it.
}

bool raisesKeyboardInterrupt() {
  const Object module = Object::own(PyImport_ImportModule("signal"));
  return module.attribute("getsignal")(fromInteger(SIGINT)).get() ==
         module.attribute("default_int_handler").get();
}

}  // namespace

InterruptWatch::InterruptWatch() {
  if (::gettid() != ::getpid() || !raisesKeyboardInterrupt()) return;
  Action action = {};
  action.sa_handler = onInterrupt;
  ::sigaction(SIGINT, &action, &replaced_.emplace());
}

InterruptWatch::~InterruptWatch() {
  if (!replaced_) return;
  ::sigaction(SIGINT, &*replaced_, nullptr);
  flag() = false;
}

std::atomic<bool>& InterruptWatch::flag() {
  static constinit std::atomic<bool> isSet = false;
  return isSet;
}

const std::atomic<bool>& InterruptWatch::ownFlag() const {
  static constinit const std::atomic<bool> kNever = false;
  return replaced_ ? flag() : kNever;
}

}  // namespace gpucg::python
