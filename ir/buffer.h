#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/error.h"
#include "ir/index/index.h"
#include "ir/type.h"

namespace gpucg {

using BufferId = int;

enum class BufferRole : std::uint8_t { Input, Output, Temporary };

/// A tensor in device memory. Its name is unique, and it keeps its id from level to level.
struct Buffer {
  std::string name;
  Type type = Type::F32;
  BufferRole role = BufferRole::Temporary;
  std::vector<Index> sizes;
  std::vector<Index> strides;  ///< In elements, and not negative.
  Location location;

  Index offsetOf(std::span<const Index> subscripts) const;
  /// The elements from the first to just past the last, if there are any.
  Index span() const;
  /// The size symbol that holds an input's address in bytes, for guards on its alignment.
  Index address() const { return Index::size(name + ".address"); }
};

std::vector<Index> contiguousStrides(std::span<const Index> sizes);

/// What every call checks on the host: at least one of the conditions, all uniform, must hold.
struct Requirement {
  std::vector<Condition> anyOf;
  std::string message;  ///< The executor adds the values of the sizes.
  Location location;
};

/// What a check on the device reports, through the error word.
struct Failure {
  std::string message;
  Location location;
};

}  // namespace gpucg
