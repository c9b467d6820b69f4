#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/device.h"

namespace gpucg::runtime {

/// The compiler's `Type`, value for value.
enum class ElementType : std::uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

bool isValid(ElementType type);
std::string_view nameOf(ElementType type);
int byteSize(ElementType type);

/// An element as the host holds it: an integer or a bool as it is, a float as the bits of a
/// `double`.
std::int64_t widen(ElementType type, std::span<const std::byte> element);

/// A tensor in device memory, whose shape someone else keeps.
struct TensorView {
  ElementType type = ElementType::F32;
  Address address = 0;
  std::span<const std::int64_t> sizes;
  std::span<const std::int64_t> strides;  ///< In elements. None means row-major.
};

using HostScalar = std::variant<std::int64_t, double>;

/// What a call is given, each in the order of the program. An integer will do for a `double`.
struct Inputs {
  Inputs() = default;
  template <std::convertible_to<std::span<const TensorView>> Views>
  Inputs(const Views& views, std::span<const HostScalar> numbers = {})  // NOLINT(*-explicit-*)
      : tensors(views), scalars(numbers) {}

  std::span<const TensorView> tensors;
  std::span<const HostScalar> scalars;
};

/// A result. Its memory came from the caller's allocator, and is the caller's to release.
struct Tensor {
  ElementType type = ElementType::F32;
  Address address = 0;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;

  TensorView view() const { return {type, address, sizes, strides}; }
};

}  // namespace gpucg::runtime
