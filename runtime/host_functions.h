#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace gpucg::runtime {

/// The compiler's `Scalar` of the same name, on `i64` or on `f64`, which travels as its bits. A
/// comparison gives 0 or 1, and `cast` gives the other type.
struct HostFunction {
  using Operands = std::array<std::int64_t, 3>;

  std::string_view name;
  bool takesReals = false;
  /// Python's integers do not wrap, so a result that no `i64` holds is none.
  std::optional<std::int64_t> (*apply)(const Operands& operands) = nullptr;
};

/// A stored program knows each by its place.
std::span<const HostFunction> hostFunctions();

}  // namespace gpucg::runtime
