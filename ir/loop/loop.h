#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/buffer.h"
#include "ir/index/facts.h"
#include "ir/index/index.h"
#include "ir/number.h"
#include "ir/scalar.h"

/// The Loop level: every tensor as a scalar DAG over indices.
namespace gpucg::loop {

using NodeId = int;

struct Axis {
  std::string name;
  Index extent;  ///< Uniform and not negative.

  Index variable() const { return Index::variable(name); }
  bool operator==(const Axis&) const = default;
};

/// Over no elements each gives its identity; lowering requires that the last four have some.
/// `Max` and `Min` pass NaN on. `ArgMax` and `ArgMin` pick the first NaN, else the first of equals.
enum class Reducer : std::uint8_t { Sum, Prod, Any, All, Max, Min, ArgMax, ArgMin };

std::string_view nameOf(Reducer reducer);

enum class NodeKind : std::uint8_t {
  Constant,  ///< `constant`, which has the compute type of `type`.
  Index,     ///< `indices[0]`, as an `i64`.
  Test,      ///< Whether `indices[0]` is in `relation`.
  Apply,     ///< `op` on `operands`.
  /// `buffer` at `indices`, which are in bounds where `guard` holds. Elsewhere nothing is read and
  /// the value is unspecified.
  Load,
  /// `guard and operands[0]`. Where `guard` holds and the operand does not, it reports `failure`.
  Check,
  /// `reducer` of `operands[0]` over all the nest's reduced axes, in the operand's type. `ArgMax`
  /// and `ArgMin` instead give `operands[1]`, an `i64` position, at the element that they pick.
  Reduce,
};

/// One value of a nest. Every node is evaluated, whichever side a `Select` picks: what must not
/// happen on the other side carries a guard.
///
/// A node of a 16-bit float type is computed in `f32`, and may be rounded or stay wide.
struct Node {
  NodeKind kind = NodeKind::Constant;
  Type type = Type::I64;
  std::vector<NodeId> operands = {};
  std::vector<Index> indices = {};
  std::optional<NodeId> guard = {};

  Number constant = {};
  Scalar op = Scalar::Cast;
  Relation relation = Relation::NonNegative;
  Reducer reducer = Reducer::Sum;
  BufferId buffer = 0;
  int failure = 0;  ///< Its place in `Module::failures`.

  /// On a cast to a 16-bit float: the value must be rounded here, even from the same type.
  bool rounds = false;
  /// On a float function: the result ends in 16 bits, so a relative error of 2^-14 will do.
  bool relaxed = false;

  bool operator==(const Node&) const = default;
};

/// Writes each element of `buffer` once: over the nest's axes, and also over its reduced axes if
/// the subscripts use them.
struct Store {
  BufferId buffer = 0;
  std::vector<Index> subscripts;
  NodeId value = 0;
};

/// Loops around a DAG. Lowering makes one nest per tensor, with one store whose subscripts are the
/// axes in order and, if it has reduced axes, one `Reduce` node. Fusion makes one per kernel.
struct Nest {
  std::vector<Axis> axes;
  std::vector<Axis> reduced;
  std::vector<Node> nodes;  ///< Each after those that it uses.
  std::vector<Store> stores;
  /// The operators that it computes, such as `rms_norm`. Views leave no entry.
  std::vector<std::string> operators;
  Location location;
};

struct Module {
  std::string name;
  std::vector<Buffer> buffers;    ///< Inputs come first, in order.
  std::vector<BufferId> outputs;  ///< Distinct, and none is an input.
  std::vector<Nest> nests;        ///< Each after those whose buffers it reads.

  std::vector<Condition> assumptions;     ///< Facts about sizes. Each is also a requirement.
  std::vector<Requirement> requirements;  ///< Checked in order, before any nest runs.
  std::vector<Failure> failures;
  SizeValues hints;
};

/// The nodes that `node` uses: its operands, its guard, and loaded values in its indices.
std::vector<NodeId> usesOf(const Node& node);

/// The module's assumptions.
Facts factsOf(const Module& module);
/// `outer`, and the ranges of the nest's axes.
Facts factsOf(const Nest& nest, Facts outer);

std::vector<Index> extentsOf(std::span<const Axis> axes);
Index volumeOf(std::span<const Axis> axes);

}  // namespace gpucg::loop
