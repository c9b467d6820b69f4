#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace gpucg::runtime {

enum class ErrorKind : std::uint8_t { BadInput, Unsupported, Device, Internal };

class Error : public std::runtime_error {
 public:
  /// `line` and `column` are a place in the graph's text, or 0.
  Error(ErrorKind kind, const std::string& message, int line = 0, int column = 0)
      : std::runtime_error(message), kind_(kind), line_(line), column_(column) {}

  ErrorKind kind() const { return kind_; }
  int line() const { return line_; }
  int column() const { return column_; }

 private:
  ErrorKind kind_;
  int line_;
  int column_;
};

}  // namespace gpucg::runtime
