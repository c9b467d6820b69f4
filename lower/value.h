#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/loop/loop.h"

namespace gpucg::lower {

class Body;

using Shape = std::vector<Index>;
using Subscripts = std::vector<Index>;

/// PyTorch's order in promotion: an operand widens a higher one only to a higher kind of type.
enum class Priority : std::uint8_t { Number, ZeroDim, Tensor };

struct Typing {
  Type type;
  Priority priority;
};

/// PyTorch's `promote_types` and `result_type`.
Type promote(Type a, Type b);
Type resultType(std::span<const Typing> operands);

struct Tensor {
  BufferId buffer = 0;
  Type type = Type::F32;
  Shape sizes;
  /// Whether its values are sure to be those of its type. Computed 16-bit floats may stay wide.
  bool isExact = true;

  int rank() const { return static_cast<int>(sizes.size()); }
  Priority priority() const;
};

/// A node of a nest under construction.
struct Element {
  Body* body = nullptr;
  loop::NodeId node = 0;

  Type type() const;
};

/// An `f64` that the host knows: a lone symbol, which holds its bits.
struct HostReal {
  Index bits;
};

/// A `bool` that the host knows: whether each clause has a condition that holds.
struct Truth {
  std::vector<std::vector<Condition>> clauses;
};

/// One scalar, kept symbolic while it can be. Integers are indices, and never `Number`s.
struct Operand {
  std::variant<Number, Index, Element, HostReal, Truth> value;
  Priority priority = Priority::Number;

  Type type() const;
  /// Its type as a tensor: a Python float becomes `f32`.
  Type storedType() const;
  const Index* index() const { return std::get_if<Index>(&value); }
  std::optional<double> constant() const;
};

/// The Python number that a symbol holds, for an element of `type`.
Operand hostNumber(const Index& symbol, Type type);

/// A graph as a value.
struct Callee {
  const graph::Graph* graph = nullptr;
  std::span<const graph::Graph> earlier;  ///< Those that it may call.
};

/// What an expression of the language means. The default is `none`.
struct Value {
  using List = std::vector<Value>;

  Value() = default;
  // NOLINTBEGIN(*-explicit-*)
  Value(Operand operand) : data(std::move(operand)) {}
  Value(Tensor tensor) : data(std::move(tensor)) {}
  Value(Type type) : data(type) {}
  Value(std::string text) : data(std::move(text)) {}
  Value(List items) : data(std::move(items)) {}
  Value(Callee callee) : data(callee) {}
  // NOLINTEND(*-explicit-*)

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&data);
  }
  bool isNone() const { return data.index() == 0; }
  /// An integer that the host knows.
  const Index* size() const;

  std::variant<std::monostate, Operand, Tensor, Type, std::string, List, Callee> data;
  Location location;  ///< Of the expression that last gave it.
};

/// Such as `[B, 4096]`.
std::string toString(const Shape& shape);
/// For messages: `f32[B, 4096]`, `a list`, `1.5`.
std::string describe(const Value& value);

Subscripts variablesOf(const std::vector<loop::Axis>& axes);

/// Whether broadcasting stretches the size: 1, or one that is 1 unless it is 0, like that of
/// `x[:1]`.
bool stretches(const Index& size, const Facts& facts);

/// The subscripts of a tensor of `shape` that has been broadcast to `at`.
Subscripts broadcastSubscripts(const Shape& shape, std::span<const Index> at, const Facts& facts);

/// The row-major position of `at`.
Index flatten(std::span<const Index> at, std::span<const Index> sizes);

}  // namespace gpucg::lower
