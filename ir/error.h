#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace gpucg {

/// A place in the `.ir` text. Both numbers count from 1; line 0 means "nowhere".
struct Location {
  int line = 0;
  int column = 0;

  bool operator==(const Location&) const = default;
};

/// Only `Unsupported` may lead to a fallback, so that a fallback never hides a bug.
enum class ErrorKind : std::uint8_t { BadInput, Unsupported, Device, Internal };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, Location location = {})
      : std::runtime_error(message), kind_(kind), location_(location) {}

  ErrorKind kind() const { return kind_; }
  Location location() const { return location_; }

 private:
  ErrorKind kind_;
  Location location_;
};

template <class... Args>
[[noreturn]] void badInput(Location where, fmt::format_string<Args...> text, Args&&... args) {
  throw Error(ErrorKind::BadInput, fmt::format(text, std::forward<Args>(args)...), where);
}

template <class... Args>
[[noreturn]] void unsupported(Location where, fmt::format_string<Args...> text, Args&&... args) {
  throw Error(ErrorKind::Unsupported, fmt::format(text, std::forward<Args>(args)...), where);
}

template <class... Args>
[[noreturn]] void internalError(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(ErrorKind::Internal, fmt::format(text, std::forward<Args>(args)...));
}

/// States an invariant of the compiler. It is checked in every build.
template <class... Args>
void ensure(bool holds, fmt::format_string<Args...> text, Args&&... args) {
  if (!holds) internalError(text, std::forward<Args>(args)...);
}

}  // namespace gpucg
