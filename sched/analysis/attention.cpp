#include "sched/analysis/attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/ranges.h"
#include "sched/analysis/contraction.h"

namespace gpucg::sched {
namespace {

using loop::AxisSet;
using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

constexpr std::size_t kMostDots = 2;
constexpr std::size_t kMostSums = 2;

class Recogniser {
 public:
  explicit Recogniser(const Nest& nest)
      : nest_(nest),
        nodes_(nest.nodes),
        dependence_(nest),
        outer_(loop::axisBit(nest.axes.size()) - 1) {
    found_.keys = (loop::axisBit(nest.reduced.size()) - 1) << nest.axes.size();
    for (const Node& node : nodes_) facets_.push_back(facetsOf(node));
  }

  std::optional<Attention> run() && {
    for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
      if (nodes_[id].kind == NodeKind::Dot && !addDot(id)) return std::nullopt;
      if (nodes_[id].kind == NodeKind::Reduce && !addReduction(id)) return std::nullopt;
    }
    const bool fits = !found_.dots.empty() && found_.dots.size() <= kMostDots &&
                      !found_.sums.empty() &&
                      found_.sums.size() <= (found_.softmax ? 1 : kMostSums);
    if (!fits || !findAxes() || !findScales() || !sortStores() || !findType()) return std::nullopt;
    return std::move(found_);
  }

 private:
  /// Unlike `Dependence`, it knows along which axes a reduction really varies.
  struct Facets {
    AxisSet axes = 0;
    bool usesDots = false;
    bool usesReductions = false;
  };

  Facets facetsOf(const Node& node) const {
    Facets facets{.usesDots = node.kind == NodeKind::Dot,
                  .usesReductions = node.kind == NodeKind::Reduce};
    for (const Index& index : node.indices) facets.axes |= dependence_.of(index);
    for (const NodeId use : loop::usesOf(node)) {
      facets.axes |= facets_[use].axes;
      facets.usesDots = facets.usesDots || facets_[use].usesDots;
      facets.usesReductions = facets.usesReductions || facets_[use].usesReductions;
    }
    if (node.kind == NodeKind::Dot) facets.axes &= ~dependence_.of(node.indices[0]);
    if (node.kind == NodeKind::Reduce) facets.axes &= outer_;
    return facets;
  }

  bool variesAlong(NodeId id, AxisSet axes) const { return (facets_[id].axes & axes) != 0; }

  /// Without the casts that cannot change its value in a kernel.
  NodeId bare(NodeId id) const {
    const Node& node = nodes_[id];
    const bool keepsValue = applies(node, Scalar::Cast) && !node.rounds &&
                            computeType(node.type) == computeType(nodes_[node.operands[0]].type);
    return keepsValue ? bare(node.operands[0]) : id;
  }

  /// The product that a reduction or an inner product sums, or null.
  const Node* termOf(NodeId sum) const {
    const Node& term = nodes_[bare(nodes_[sum].operands[0])];
    return isFloat(term.type) && applies(term, Scalar::Mul) ? &term : nullptr;
  }

  bool isMatrix(NodeId factor) const {
    return copiedLoad(nodes_, withoutWidening(nodes_, factor)) && !facets_[factor].usesDots &&
           !facets_[factor].usesReductions;
  }

  bool addDot(NodeId id) {
    const Node* term = termOf(id);
    if (term == nullptr) return false;
    NodeId resident = term->operands[0];
    NodeId streamed = term->operands[1];
    if (variesAlong(resident, found_.keys)) std::swap(resident, streamed);
    const AxisSet depth = dependence_.of(nodes_[id].indices[0]);
    const auto suits = [&](NodeId factor) {
      return isMatrix(factor) && variesAlong(factor, depth);
    };
    if (!suits(resident) || !suits(streamed) || variesAlong(resident, found_.keys) ||
        !variesAlong(streamed, found_.keys)) {
      return false;
    }
    found_.dots.push_back({id, resident, streamed, dependence_.axesIn(depth).front()});
    terms_.push_back(term);
    return true;
  }

  bool addReduction(NodeId id) {
    const Node& node = nodes_[id];
    if (node.reducer == loop::Reducer::Max) return addMax(id);
    if (node.reducer != loop::Reducer::Sum) return false;
    if (found_.softmax && bare(node.operands[0]) == found_.softmax->power)
      return !std::exchange(found_.softmax->total, id);
    const Node* term = termOf(id);
    if (term == nullptr) return false;
    NodeId weight = term->operands[0];
    NodeId values = term->operands[1];
    if (facets_[values].usesDots) std::swap(weight, values);
    found_.sums.push_back({.node = id, .weight = weight, .values = values, .result = id});
    terms_.push_back(term);
    return facets_[weight].usesDots && isMatrix(values) && variesAlong(values, found_.keys);
  }

  bool addMax(NodeId max) {
    const NodeId score = bare(nodes_[max].operands[0]);
    if (found_.softmax || !isFloat(nodes_[max].type) || facets_[score].usesReductions) return false;
    for (NodeId id = max; id < std::ssize(nodes_); ++id) {
      if (!applies(nodes_[id], Scalar::Exp)) continue;
      const Node& shifted = nodes_[bare(nodes_[id].operands[0])];
      if (!applies(shifted, Scalar::Sub) || bare(shifted.operands[0]) != score) continue;
      const NodeId shift = bare(shifted.operands[1]);
      if (shift != max && !isSpared(shift, max)) continue;
      found_.softmax = {.score = score, .max = max, .power = id, .sparesMaskedRows = shift != max};
      return true;
    }
    return false;
  }

  /// Whether it is `where(max == -inf, 0, max)`.
  bool isSpared(NodeId id, NodeId max) const {
    const Node& choice = nodes_[id];
    if (!applies(choice, Scalar::Select)) return false;
    const Node& test = nodes_[choice.operands[0]];
    return applies(test, Scalar::Eq) && bare(test.operands[0]) == max &&
           realOf(nodes_, test.operands[1]) == -HUGE_VAL && isZero(nodes_, choice.operands[1]) &&
           bare(choice.operands[2]) == max;
  }

  bool findAxes() {
    AxisSet ofWeights = 0;
    AxisSet streamed = 0;
    for (const Attention::Dot& dot : found_.dots) {
      ofWeights |= facets_[dot.node].axes;
      streamed |= facets_[dot.streamed].axes;
    }
    for (const Attention::Sum& sum : found_.sums) {
      ofWeights |= facets_[sum.weight].axes;
      streamed |= facets_[sum.values].axes;
    }
    found_.width = outer_ & streamed & ~ofWeights;
    found_.batch = outer_ & streamed & ofWeights;
    found_.rows = outer_ & ~streamed;
    return std::ranges::all_of(found_.sums, [&](const Attention::Sum& sum) {
      return variesAlong(sum.values, found_.width);
    });
  }

  /// The node as a multiple of one of its operands, by what is the same along a row.
  std::optional<Attention::Scale> asScale(NodeId id) const {
    const Node& node = nodes_[id];
    if (!applies(node, Scalar::Mul) && !applies(node, Scalar::Div)) return std::nullopt;
    const auto isOfRow = [&](NodeId factor) {
      return !variesAlong(factor, found_.keys | found_.width);
    };
    if (isOfRow(node.operands[1])) return {{id, node.operands[0], node.operands[1]}};
    if (node.op == Scalar::Div || !isOfRow(node.operands[0])) return std::nullopt;
    return {{id, node.operands[1], node.operands[0]}};
  }

  /// Whether the node is the power times what needs no reduction, once its scales are put off.
  /// Constants wait too, since a power may be far larger than its probability.
  bool isProportional(NodeId id, Attention::Sum& sum) const {
    if (id == found_.softmax->power) return true;
    const Node& node = nodes_[id];
    const auto waits = [&](NodeId factor) {
      return facets_[factor].usesReductions || std::isnormal(realOf(nodes_, factor).value_or(0));
    };
    if (const auto scale = asScale(id); scale && waits(scale->factor)) {
      sum.ofWeight.push_back(*scale);
      return isProportional(scale->scaled, sum);
    }
    if (node.kind != NodeKind::Apply || !isFloat(node.type)) return false;
    const auto isLate = [&](NodeId use) { return facets_[use].usesReductions; };
    if (std::ranges::count_if(node.operands, isLate) != 1) return false;
    const auto place = std::ranges::find_if(node.operands, isLate) - node.operands.begin();
    const bool isLinear =
        node.op == Scalar::Cast || node.op == Scalar::Mul ||
        (node.op == Scalar::Div && place == 0) ||
        (node.op == Scalar::Select && place > 0 && isZero(nodes_, node.operands[3 - place]));
    const std::size_t outerScales = sum.ofWeight.size();
    if (!isLinear || !isProportional(node.operands[place], sum)) return false;
    if (node.op == Scalar::Select && sum.ofWeight.size() > outerScales)
      sum.gates.push_back({node.operands[0], place == 1});
    return true;
  }

  std::optional<NodeId> onlyUserOf(NodeId id) const {
    const auto uses = [&](const Node& node) { return holds(loop::usesOf(node), id); };
    if (holds(loop::rootsOf(nest_), id) || std::ranges::count_if(nodes_, uses) != 1) return {};
    return std::ranges::find_if(nodes_, uses) - nodes_.begin();
  }

  bool findScales() {
    if (!found_.softmax) {
      return std::ranges::none_of(found_.sums, [&](const Attention::Sum& sum) {
        return facets_[sum.weight].usesReductions;
      });
    }
    Attention::Sum& sum = found_.sums.front();
    std::vector<Attention::Scale> scales;
    for (NodeId last = sum.node; const auto user = onlyUserOf(last); last = *user) {
      if (bare(*user) != *user) continue;
      const auto scale = asScale(*user);
      if (!scale) break;
      scales.push_back(*scale);
      if (!facets_[scale->factor].usesReductions) continue;
      sum.ofSum = scales;
      sum.result = *user;
    }
    return isProportional(sum.weight, sum);
  }

  bool sortStores() {
    std::vector<bool> isNeeded(nodes_.size());
    for (int number = 0; const loop::Store& store : nest_.stores) {
      AxisSet axes = facets_[store.value].axes;
      for (const Index& subscript : store.subscripts) axes |= dependence_.of(subscript);
      if (store.isInner || (axes & ~outer_) != 0) return false;
      if ((axes & found_.width) == 0) found_.rowStores.push_back(number);
      if ((axes & found_.width) != 0) isNeeded[store.value] = true;
      ++number;
    }
    const std::vector<NodeId> results = mapped(found_.sums, &Attention::Sum::result);
    for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) {
      if (!isNeeded[id] || holds(results, id)) continue;
      if (nodes_[id].kind == NodeKind::Reduce) return false;
      for (const NodeId use : loop::usesOf(nodes_[id])) isNeeded[use] = true;
    }
    // Only the end of a softmax stores anything for a row.
    if (!found_.softmax && !found_.rowStores.empty()) return false;
    return found_.rowStores.size() < nest_.stores.size();
  }

  /// The narrow type, if all factors have the same.
  bool findType() {
    std::vector<NodeId*> factors;
    for (Attention::Dot& dot : found_.dots)
      extend(factors, std::array{&dot.resident, &dot.streamed});
    for (Attention::Sum& sum : found_.sums) extend(factors, std::array{&sum.weight, &sum.values});
    const auto narrowType = [&](const NodeId* id) {
      return nodes_[withoutWidening(nodes_, *id)].type;
    };
    const Type narrow = narrowType(factors.front());
    if (std::ranges::count(factors, narrow, narrowType) == std::ssize(factors)) {
      for (NodeId* factor : factors) *factor = withoutWidening(nodes_, *factor);
    }
    found_.type = nodes_[*factors.front()].type;
    found_.mayUseTf32 = std::ranges::all_of(terms_, &Node::relaxed);
    const auto hasType = [&](const NodeId* factor) { return nodes_[*factor].type == found_.type; };
    const auto sumsAlike = [&](const Node* term) {
      return computeType(term->type) == computeType(found_.type);
    };
    // The softmax runs in the type of the sums.
    std::vector<const Node*> summed(terms_.begin(), terms_.end());
    if (const auto& softmax = found_.softmax) {
      for (const NodeId id : {softmax->score, softmax->max, softmax->power})
        summed.push_back(&nodes_[id]);
    }
    return std::ranges::all_of(factors, hasType) && std::ranges::all_of(summed, sumsAlike);
  }

  const Nest& nest_;
  std::span<const Node> nodes_;
  loop::Dependence dependence_;
  AxisSet outer_;
  std::vector<Facets> facets_;
  std::vector<const Node*> terms_;
  Attention found_;
};

}  // namespace

std::optional<Attention> findAttention(const Nest& nest) {
  if (nest.inner.empty() || nest.update) return std::nullopt;
  return Recogniser(nest).run();
}

}  // namespace gpucg::sched
