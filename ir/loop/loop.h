#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/buffer.h"
#include "ir/formula.h"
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
enum class Reducer : std::uint8_t {
  Sum,
  Prod,
  Any,
  All,
  Max,
  Min,
  ArgMax,
  ArgMin,
  LogSumExp,  ///< Only for scans.
  // Tile level only. Each does in one pass what would take two.
  SumOfExp,    ///< Of `exp(x - m)`, where `m` is the maximum if that is finite, and else 0.
  Deviations,  ///< The sum of `(x - mean)^2`.
  Mean,        ///< Exact where all elements are equal. NaN where there is none, or an infinite one.
};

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
  /// The same over the nest's one reduced axis, up to and with the present element. A `Sum` may
  /// have `operands[1]`, a sorted `i64` key, and then starts again wherever that changes.
  Scan,
  /// The `i64` position along the nest's one reduced axis of the element that would stand here,
  /// were `operands[0]` stably sorted: ascending if `reducer` is `Min`, else descending. NaN is the
  /// largest value, and the zeros are equal. It is all that its nest stores.
  Sort,
  /// The sum of `operands[0]` over the inner axis `indices[0]`. Only fusion makes it.
  Dot,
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
  /// On a float function, a relative error of 2^-14 will do; on an `f32` product, `tf32` factors.
  bool relaxed = false;

  bool operator==(const Node&) const = default;
};

/// Writes each element of `buffer` once: over the nest's axes, and also over its reduced axes if
/// the subscripts use them. In a nest that updates, it writes only some.
struct Store {
  BufferId buffer = 0;
  std::vector<Index> subscripts;
  NodeId value = 0;
  /// Set by fusion, since simplified subscripts may no longer show the reduced axes.
  bool isInner = false;
};

/// Makes a nest's one store change a copy of `base`, which has the type and sizes of the store's
/// buffer. The nest has no reduced axes, and the subscripts are any indices, loaded ones too.
struct Update {
  BufferId base = 0;
  /// Where it is false nothing is written, and the subscripts may be out of bounds.
  std::optional<NodeId> guard = {};
  /// `Sum`, `Prod`, `Max` or `Min` with the element's present value, in any order, for types of 32
  /// or 64 bits. Without one, the value replaces it.
  std::optional<Reducer> combines = {};
  /// Whether two points may write one element. If they replace it, either may win.
  bool mayCollide = true;
};

/// Loops around a DAG. Lowering makes one nest per tensor, with one store whose subscripts are the
/// axes in order and, if it has reduced axes, one `Reduce` node. With a `Scan` or a `Sort` in its
/// place, the reduced axis is among the subscripts, anywhere. Fusion makes one nest per kernel.
struct Nest {
  std::vector<Axis> axes;
  std::vector<Axis> reduced;
  std::vector<Node> nodes;  ///< Each after those that it uses.
  std::vector<Store> stores;
  /// The operators that it computes, such as `rms_norm`. Views leave no entry.
  std::vector<std::string> operators;
  Location location;
  std::optional<Update> update;
  /// Those that `Dot` nodes sum over. With any, a store may leave out axes along which its value
  /// does not vary.
  std::vector<Axis> inner;
};

struct Control;

/// What the host does with the symbols that it knows so far: the formulas, then the requirements.
struct Preamble {
  std::vector<Formula> formulas;
  std::vector<Requirement> requirements;
};

/// Nests in order, with controls between them. They may read what enclosing blocks have stored.
struct Block : Preamble {
  std::vector<Nest> nests;  ///< Each after those whose buffers it reads.
  std::vector<Control> controls;
};

/// The host waits for the one element of `source`, and knows it as `symbol` to the end of the
/// block.
struct Fetch {
  BufferId source = 0;
  std::string symbol;  ///< An integer or a bool as it is; a float as the bits of an `f64`.
  Preamble then;
};

/// Gives `to` the elements of `from`, which has its type and sizes. Both are row-major and neither
/// is an input. `from` was stored in the block that hands it over, and is not used again.
struct Handover {
  BufferId to = 0;
  BufferId from = 0;
};

/// Runs one side, and hands over its results. Both sides have the same receivers.
struct Branch {
  struct Side {
    Block block;
    std::vector<Handover> results;
  };

  Condition condition;  ///< Uniform. It picks the first side.
  std::array<Side, 2> sides;
};

/// After `initial`, runs `test`, and while `condition` then holds, `body` and `next`. Both lists
/// have the same receivers, which keep their last values. The body does not see the test's buffers.
struct Repeat {
  std::vector<Handover> initial;
  std::string counter;  ///< A symbol that counts the finished rounds.
  Block test;
  Condition condition;  ///< Uniform. It may use what `test` fetched.
  Block body;
  std::vector<Handover> next;
};

struct Control {
  std::size_t place = 0;  ///< How many of the block's nests come before it.
  std::variant<Fetch, Branch, Repeat> kind;
  Location location;
};

/// After a call, `input` holds the elements of `value`, a temporary of its type and sizes. Until
/// then, nests read its first elements.
struct Mutation {
  BufferId input = 0;
  BufferId value = 0;
};

struct Module : Block {
  std::string name;
  std::vector<Buffer> buffers;  ///< Inputs come first, in order.
  std::vector<ScalarInput> scalars;
  /// Distinct, and none is an input. Their strides may be any that keep their elements apart.
  std::vector<BufferId> outputs;
  std::vector<Mutation> mutations;

  std::vector<Condition> assumptions;  ///< Facts about sizes. Each is also one of its requirements.
  std::vector<Failure> failures;
  SizeValues hints;
};

/// The nodes that `node` uses: its operands, its guard, and loaded values in its indices.
std::vector<NodeId> usesOf(const Node& node);

/// The nodes that its stores use: values, loaded values in subscripts, and an update's guard.
std::vector<NodeId> rootsOf(const Nest& nest);

bool has(const Nest& nest, NodeKind kind);

/// The module's assumptions.
Facts factsOf(const Module& module);
/// `outer`, and the ranges of the nest's axes.
Facts factsOf(const Nest& nest, Facts outer);

std::vector<Index> extentsOf(std::span<const Axis> axes);
Index volumeOf(std::span<const Axis> axes);

}  // namespace gpucg::loop
