#include "sched/plan/attention_form.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ir/index/arithmetic.h"
#include "ir/index/simplify.h"
#include "ir/ranges.h"
#include "sched/analysis/contraction.h"
#include "sched/fusion/axis_maps.h"
#include "sched/plan/product_parts.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;
using tile::Along;
using tile::Factor;
using Matrix = tile::Attention::Matrix;

/// Rows along one axis fill the tiles if they are this many. Further axes then count as batch.
constexpr double kFillingRows = 64;
constexpr int kFewestFeatures = 32;

int roundedUp(int value, int unit) { return static_cast<int>(ceilQuotient(value, unit)) * unit; }

/// Makes a node the same as one of its operands.
void bypass(Node& node, NodeId operand) {
  node = {.kind = NodeKind::Apply, .type = node.type, .operands = {operand}, .op = Scalar::Cast};
}

/// A node whose value the kernel provides.
Node given(Type type) { return {.kind = NodeKind::Reduce, .type = type}; }

/// Takes a constant factor out of a softmax's score, where only masks come after it. The kernel
/// then applies it as it shifts.
class ScaleFinder {
 public:
  /// The nodes have the power given, and `weight` is all else that the kernel needs of them.
  ScaleFinder(std::vector<Node>& nodes, NodeId score, NodeId weight)
      : nodes_(nodes), score_(score), uses_(nodes.size()) {
    const std::vector<NodeId> roots = {score, weight};
    const std::vector<bool> isNeeded = loop::reachableFrom(nodes, roots, false);
    for (const NodeId root : roots) ++uses_[root];
    for (std::size_t id = 0; id < nodes.size(); ++id) {
      if (!isNeeded[id] || nodes[id].kind == NodeKind::Reduce) continue;
      for (const NodeId use : loop::usesOf(nodes[id])) ++uses_[use];
    }
  }

  double take() { return take(score_); }

 private:
  bool isHidden(NodeId id) const { return realOf(nodes_, id) == -HUGE_VAL; }

  bool isPlainCast(const Node& node) const {
    return applies(node, Scalar::Cast) && !node.rounds && isFloat(nodes_[node.operands[0]].type);
  }

  /// The one operand that is a value, where a choice is between that and -inf.
  std::optional<NodeId> shownBy(const Node& node) const {
    if (isPlainCast(node)) return node.operands[0];
    if (!applies(node, Scalar::Select)) return std::nullopt;
    if (isHidden(node.operands[1])) return node.operands[2];
    return isHidden(node.operands[2]) ? std::optional(node.operands[1]) : std::nullopt;
  }

  /// Whether it is zero or -inf. Its zero becomes negative, since adding that costs nothing.
  bool isMask(NodeId id) {
    Node& node = nodes_[id];
    if (uses_[id] != 1) return false;
    if (const auto shown = shownBy(node)) return isMask(*shown);
    if (node.kind != NodeKind::Constant || node.constant.real() != 0) return false;
    node.constant = Number::ofReal(node.constant.type(), -0.0);
    return true;
  }

  double take(NodeId id) {
    Node& node = nodes_[id];
    if (uses_[id] != 1) return 1;
    if (const auto shown = shownBy(node)) return take(*shown);
    if (applies(node, Scalar::Add) && isMask(node.operands[1])) return take(node.operands[0]);
    if (!applies(node, Scalar::Mul) && !applies(node, Scalar::Div)) return 1;
    const double constant = realOf(nodes_, node.operands[1]).value_or(0);
    const double scale = node.op == Scalar::Mul ? constant : 1 / constant;
    // A larger one could overflow, which the kernel would then miss.
    constexpr double kLeast = 0x1p-20;
    if (std::isnan(scale) || scale < kLeast || scale > 1) return 1;
    bypass(node, node.operands[0]);
    return scale;
  }

  std::vector<Node>& nodes_;
  NodeId score_;
  std::vector<int> uses_;
};

std::optional<tile::Attention::Bound> boundOf(const KeyTest& test, const tile::Body& elements,
                                              const Facts& facts) {
  const Index margin = simplify(substitute(test.margin, elements.axes), facts);
  const Index row = elements.dimensions[tile::Attention::kRow].variable();
  const Index key = elements.dimensions[tile::Attention::kKey].variable();
  const auto perRow = divide(margin, row).quotient.asConstant();
  const auto perKey = divide(margin, key).quotient.asConstant();
  constexpr std::int64_t kSteepest = 1 << 16;
  if (!perRow || !perKey || std::abs(*perKey) != 1 || std::abs(*perRow) > kSteepest) return {};
  const Index start = margin - *perRow * row - *perKey * key;
  if (!start.isUniform()) return std::nullopt;
  return {{test.node, test.truth, start, *perRow, static_cast<int>(*perKey)}};
}

}  // namespace

/// Gives each factor its place in shared memory.
class AttentionForm::MatrixList {
 public:
  MatrixList(const AttentionForm& form, const tile::MatrixStep& step, Guards& guards)
      : form_(form), step_(step), guards_(guards) {}

  std::vector<Matrix> matrices;
  bool isComplete = true;

  int add(Matrix::Use use, NodeId value, const Dimension& features, int most) {
    const Dimension& positions = use == Matrix::Use::Rows ? form_.rows_ : form_.keys_;
    const bool isValues = use == Matrix::Use::Values;
    const Dimension& free = isValues ? features : positions;
    const Dimension& summed = isValues ? positions : features;
    const Region region{.nest = &form_.nest_,
                        .root = value,
                        .dimensions = {form_.batch_, free, summed},
                        .reducedDimension = Factor::kDepth};
    const Along own =
        directionInMemory(form_.nest_, form_.accesses_, value, setOf(free), setOf(summed));
    Matrix matrix{.use = use, .operand = {.direction = step_.takes(own) ? own : otherThan(own)}};
    std::optional<Factor> factor = factorFor(region, own, matrix.operand.direction, step_, guards_);
    isComplete = isComplete && factor;
    matrix.operand.factors = {factor.value_or(Factor())};

    // The copy engine fills whole lines, and all else has powers of two.
    const bool fillsLines = step_.readsShared && (own == Along::Rows) == isValues;
    const int line = tile::kBankRowBytes / byteSize(step_.type);
    const int fewest = std::max({kFewestFeatures, step_.depth(), step_.readsShared ? line : 0});
    const int room =
        fillsLines ? roundedUp(most, line)
                   : static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(most, fewest))));
    matrix.extents = towards(isValues ? Along::Rows : Along::Columns, room);
    matrices.push_back(std::move(matrix));
    return static_cast<int>(matrices.size()) - 1;
  }

  /// The keys that are these values, transposed.
  std::optional<int> keysThatAre(NodeId values, const Attention::Dot& dot, int matrix) const {
    const Node& ofKeys = form_.nest_.nodes[dot.streamed];
    Node ofValues = form_.nest_.nodes[values];
    if (ofValues.kind != NodeKind::Load || loop::volumeOf(form_.width_.axes) != dot.depth.extent ||
        !step_.takes(Along::Rows)) {
      return std::nullopt;
    }
    VariableMap axes;
    unflatten(dot.depth.variable(), form_.width_.axes, axes);
    for (Index& index : ofValues.indices) index = substitute(index, axes);
    return ofValues == ofKeys ? std::optional(matrix) : std::nullopt;
  }

 private:
  loop::AxisSet setOf(const Dimension& dimension) const {
    loop::AxisSet set = 0;
    for (const loop::Axis& axis : dimension.axes) set |= form_.dependence_.of(axis.variable());
    return set;
  }

  const AttentionForm& form_;
  const tile::MatrixStep& step_;
  Guards& guards_;
};

AttentionForm::AttentionForm(const Nest& nest, const Context& context)
    : nest_(nest),
      attention_(findAttention(nest).value()),
      dependence_(nest),
      accesses_(accessesOf(nest, context)) {
  const auto dimension = [&](std::string name, loop::AxisSet axes) {
    return Dimension{std::move(name), inMemoryOrder(dependence_, axes, accesses_)};
  };
  const auto lengthOf = [&](const loop::Axis& axis) { return context.hints(axis.extent); };
  batch_ = dimension("batch", attention_.batch);
  rows_ = dimension("row", attention_.rows);
  keys_ = {"key", nest.reduced};
  width_ = dimension("width", attention_.width);
  if (rows_.axes.empty()) return;
  const loop::Axis longest = *std::ranges::max_element(rows_.axes, {}, lengthOf);
  if (lengthOf(longest) < kFillingRows) return;
  std::erase(rows_.axes, longest);
  extend(batch_.axes, std::exchange(rows_.axes, {longest}));
}

std::vector<Index> AttentionForm::features() const {
  std::vector<Index> extents = {loop::volumeOf(width_.axes)};
  for (const loop::Axis& axis : nest_.inner) addOnce(extents, axis.extent);
  return extents;
}

std::optional<tile::Attention> AttentionForm::partsFor(
    const tile::MatrixStep& step, const std::function<int(const Index&)>& mostOf,
    Guards& guards) const {
  tile::Attention parts{.product = {.step = &step}};
  MatrixList list(*this, step, guards);
  for (const Attention::Dot& dot : attention_.dots) {
    const Dimension depth = {"depth", {dot.depth}};
    const int most = mostOf(dot.depth.extent);
    parts.dots.push_back({.node = dot.node,
                          .rows = list.add(Matrix::Use::Rows, dot.resident, depth, most),
                          .keys = list.add(Matrix::Use::Keys, dot.streamed, depth, most),
                          .depth = roundedUp(most, step.depth())});
  }
  for (const Attention::Sum& sum : attention_.sums) {
    std::optional<int> values;
    for (std::size_t i = 0; i < parts.dots.size() && !values; ++i)
      values = list.keysThatAre(sum.values, attention_.dots[i], parts.dots[i].keys);
    if (!values)
      values = list.add(Matrix::Use::Values, sum.values, width_, mostOf(features().front()));
    tile::Attention::Sum& own = parts.sums.emplace_back(sum.weight, *values);
    for (const auto& [condition, truth] : sum.gates) own.gates.push_back({condition, truth});
    for (const auto* scales : {&sum.ofWeight, &sum.ofSum}) {
      for (const Attention::Scale& scale : *scales) {
        own.scales.push_back({.factor = scale.factor,
                              .divides = nest_.nodes[scale.node].op == Scalar::Div,
                              .isOfWeights = scales == &sum.ofWeight});
      }
    }
  }
  if (!list.isComplete) return std::nullopt;
  parts.matrices = std::move(list.matrices);
  addScores(parts, guards);
  return parts;
}

void AttentionForm::addScores(tile::Attention& parts, Guards& guards) const {
  Nest nest = nest_;
  const Attention::Sum& first = attention_.sums.front();
  for (const Attention::Dot& dot : attention_.dots)
    nest.nodes[dot.node] = given(nest.nodes[dot.node].type);
  for (const Attention::Scale& scale : first.ofWeight) bypass(nest.nodes[scale.node], scale.scaled);
  if (const auto& softmax = attention_.softmax) {
    Node& power = nest.nodes[softmax->power];
    const bool isRelaxed =
        power.relaxed || (isHalf(attention_.type) && attention_.rowStores.empty());
    power = given(power.type);
    parts.softmax = {
        .score = softmax->score,
        .power = softmax->power,
        .max = softmax->max,
        .total = softmax->total,
        .scale = isRelaxed ? ScaleFinder(nest.nodes, softmax->score, first.weight).take() : 1,
        .sparesMaskedRows = softmax->sparesMaskedRows,
        .isRelaxed = isRelaxed};
  }

  Region region{.nest = &nest,
                .root = first.weight,
                .also = {attention_.sums.back().weight},
                .dimensions = {batch_, rows_, keys_}};
  if (attention_.softmax) region.also.push_back(attention_.softmax->score);
  const tile::Body elements = flatten(region, tile::Attention::kKey, 1, guards).value();
  for (const KeyTest& test : keyTestsOf(nest_, attention_)) {
    if (const auto bound = boundOf(test, elements, factsOf(elements, guards.facts())))
      parts.bounds.push_back(*bound);
  }
  int lanes = 1;
  for (const tile::Point bit : parts.step().sums.registers) {
    if (bit != tile::Point{0, lanes}) break;
    lanes *= 2;
  }
  parts.scores = flattenWidest(region, tile::Attention::kKey, lanes, guards);
}

Nest AttentionForm::epilogue() const {
  Nest nest = nest_;
  nest.stores.clear();
  for (int number = 0; number < std::ssize(nest_.stores); ++number) {
    if (!holds(attention_.rowStores, number)) nest.stores.push_back(nest_.stores[number]);
  }
  for (const Attention::Sum& sum : attention_.sums)
    nest.nodes[sum.result] = given(nest.nodes[sum.result].type);
  return nest;
}

Nest AttentionForm::rowStores() const {
  Nest nest = nest_;
  nest.stores = mapped(attention_.rowStores, [&](int number) { return nest_.stores[number]; });
  return nest;
}

}  // namespace gpucg::sched
