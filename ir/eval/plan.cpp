#include "ir/eval/plan.h"

#include <algorithm>

#include "ir/eval/rounding.h"
#include "ir/ranges.h"

namespace gpucg::eval {
namespace {

using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

/// A tensor that costs more is remembered. This also limits how deep recomputation nests.
constexpr std::int64_t kCostliestRecomputed = 64;
/// Such a tensor, a view or a cast, is quicker to recompute than to look up.
constexpr std::int64_t kCheap = 3;

bool usesWholeRows(const Node& node) {
  return node.kind == NodeKind::Scan || node.kind == NodeKind::Sort;
}

bool reduces(const Node& node) { return node.kind == NodeKind::Reduce || usesWholeRows(node); }

class Planner {
 public:
  Planner(const Nest& nest, const SizeValues& sizes, std::unordered_map<BufferId, Source>& sources)
      : nest_(nest), sizes_(sizes), sources_(sources) {}

  Plan run() && {
    plan_.shape = shapeOf(loop::extentsOf(nest_.axes), sizes_);
    plan_.reducedShape = shapeOf(loop::extentsOf(nest_.reduced), sizes_);
    plan_.terms = countOf(plan_.reducedShape);
    plan_.stored = nest_.stores.front().value;
    matchStore();
    plan_.steps.resize(nest_.nodes.size());
    for (NodeId id = 0; id < std::ssize(nest_.nodes); ++id) planStep(id);
    if (plan_.reduce && !plan_.along) findFactors();
    for (Step& step : plan_.steps) step.recomputes = shouldRecompute(step);

    plan_.result = sliceOf({plan_.stored});
    if (plan_.reduce) plan_.term = sliceOf(nest_.nodes[*plan_.reduce].operands);
    for (Factor& factor : plan_.factors) factor.slice = sliceOf({factor.slice.nodes.back()});
    if (nest_.update) planUpdate(*nest_.update);
    return std::move(plan_);
  }

 private:
  /// Whether the store's subscripts are these axes, over the whole buffer.
  bool storesOver(std::span<const loop::Axis> axes) const {
    const loop::Store& store = nest_.stores.front();
    const Shape& shape = sources_.at(store.buffer).shape;
    if (shape != shapeOf(loop::extentsOf(axes), sizes_)) return false;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      if (shape[i] > 1 && store.subscripts[i] != axes[i].variable()) return false;
    }
    return true;
  }

  void matchStore() {
    const bool hasRows = std::ranges::any_of(nest_.nodes, usesWholeRows);
    for (std::ptrdiff_t i = 0; hasRows && i <= std::ssize(nest_.axes); ++i) {
      std::vector<loop::Axis> axes = nest_.axes;
      axes.insert(axes.begin() + i, nest_.reduced.at(0));
      if (storesOver(axes)) plan_.along = i;
    }
    const bool fits = hasRows ? plan_.along.has_value() : nest_.update || storesOver(nest_.axes);
    ensure(fits && nest_.stores.size() == 1 && std::ranges::count_if(nest_.nodes, reduces) <= 1,
           "the evaluator takes only nests as lowering makes them");
  }

  void planUpdate(const loop::Update& update) {
    UpdatePlan& plan = plan_.update.emplace(UpdatePlan{
        .base = &sources_.at(update.base), .guard = update.guard, .combines = update.combines});
    for (const Index& subscript : nest_.stores.front().subscripts) {
      plan.subscripts.emplace_back(subscript, sizes_, [&](const Atom& leaf) {
        if (leaf.kind() == AtomKind::Loaded) addOnce(plan.loaded, leaf.node());
        return registerOf(leaf);
      });
    }
    std::vector<NodeId> roots = plan.loaded;
    if (update.guard) roots.push_back(*update.guard);
    for (NodeId id = 0; id < std::ssize(nest_.nodes); ++id) {
      if (nest_.nodes[id].kind == NodeKind::Check) roots.push_back(id);
    }
    plan.place = sliceOf(roots);
  }

  int registerOf(const Atom& leaf) const {
    if (leaf.kind() == AtomKind::Loaded) return leaf.node();
    auto next = static_cast<int>(plan_.firstAxis());
    for (const auto* axes : {&nest_.axes, &nest_.reduced}) {
      for (const loop::Axis& axis : *axes) {
        if (axis.name == leaf.name()) return next;
        ++next;
      }
    }
    internalError("{} is not an axis", leaf.name());
  }

  void planStep(NodeId id) {
    const Node& node = nest_.nodes[id];
    Step& step = plan_.steps[id];
    step.node = &node;
    for (std::size_t i = 0; i < step.operands.size() && !node.operands.empty(); ++i) {
      step.operands[i] = node.operands[std::min(i, node.operands.size() - 1)];
    }
    for (const Index& index : node.indices) {
      step.indices.emplace_back(index, sizes_, [&](const Atom& leaf) {
        if (leaf.kind() == AtomKind::Loaded) step.loaded.push_back(leaf.node());
        return registerOf(leaf);
      });
    }
    step.dependsOnData = std::ranges::any_of(loop::usesOf(node), [&](NodeId use) {
      const Node& used = nest_.nodes[use];
      return plan_.steps[use].dependsOnData || used.kind == NodeKind::Load || reduces(used);
    });
    if (node.kind == NodeKind::Constant) {
      step.constant = exactly(node.constant);
      if (isFloat(node.type)) step.constant = perhapsRounded(node.type, step.constant.real);
    }
    if (node.kind == NodeKind::Apply) step.operation = operationOf(nest_, node);
    if (node.kind == NodeKind::Load) step.source = &sources_.at(node.buffer);
    if (reduces(node)) plan_.reduce = id;
  }

  bool applies(NodeId id, Scalar op) const {
    return nest_.nodes[id].kind == NodeKind::Apply && nest_.nodes[id].op == op;
  }

  void findFactors() {
    const Node& reduce = nest_.nodes[*plan_.reduce];
    if (reduce.reducer != loop::Reducer::Sum || !isFloat(reduce.type)) return;
    NodeId product = reduce.operands[0];
    if (applies(product, Scalar::Cast) && reduce.type == Type::F32 &&
        isHalf(plan_.steps[product].operation.operand)) {
      product = nest_.nodes[product].operands[0];
    }
    if (!applies(product, Scalar::Mul)) return;
    plan_.sumsProducts = true;
    // A product goes into its sum without being rounded to 16 bits.
    Operation& multiply = plan_.steps[product].operation;
    multiply.result = computeType(multiply.result);

    for (const NodeId operand : nest_.nodes[product].operands) {
      plan_.factors.push_back(factorOf(operand));
    }
    if (!std::ranges::all_of(plan_.factors, [&](const Factor& f) { return isReused(f); })) {
      plan_.factors.clear();
    }
  }

  Factor factorOf(NodeId root) const {
    Factor factor = {.slice = sliceOf({root}), .usesAxis = std::vector<bool>(nest_.axes.size())};
    for (const NodeId id : factor.slice.nodes) {
      for (const Index& index : nest_.nodes[id].indices) {
        for (std::size_t i = 0; i < nest_.axes.size(); ++i) {
          if (contains(index, Atom(AtomKind::Variable, nest_.axes[i].name))) {
            factor.usesAxis[i] = true;
          }
        }
      }
    }
    return factor;
  }

  bool isReused(const Factor& factor) const {
    for (std::size_t i = 0; i < plan_.shape.size(); ++i) {
      if (!factor.usesAxis[i] && plan_.shape[i] > 1) return true;
    }
    return false;
  }

  bool shouldRecompute(const Step& step) const {
    if (step.source == nullptr || !step.source->plan) return false;
    const Plan& producer = *step.source->plan;
    if (producer.reduce || producer.update) return false;
    if (producer.result.cost > kCostliestRecomputed) return false;
    const double reads =
        static_cast<double>(countOf(plan_.shape)) * static_cast<double>(plan_.terms);
    const bool isReadOnce = reads <= static_cast<double>(countOf(producer.shape));
    return isReadOnce || producer.result.cost <= kCheap || !plan_.factors.empty();
  }

  /// It stops at the reduction, whose value is put in its register beforehand.
  Slice sliceOf(const std::vector<NodeId>& roots) const {
    std::vector<bool> needed(nest_.nodes.size());
    for (const NodeId root : roots) needed[root] = true;
    Slice slice;
    for (auto id = static_cast<NodeId>(needed.size()); id-- > 0;) {
      if (!needed[id] || id == plan_.reduce) continue;
      for (const NodeId use : loop::usesOf(nest_.nodes[id])) needed[use] = true;
      const Step& step = plan_.steps[id];
      slice.nodes.push_back(id);
      slice.cost += 1 + (step.recomputes ? step.source->plan->result.cost : 0);
    }
    std::ranges::reverse(slice.nodes);
    return slice;
  }

  const Nest& nest_;
  const SizeValues& sizes_;
  std::unordered_map<BufferId, Source>& sources_;
  Plan plan_;
};

}  // namespace

Plan makePlan(const Nest& nest, const SizeValues& sizes,
              std::unordered_map<BufferId, Source>& sources) {
  return Planner(nest, sizes, sources).run();
}

}  // namespace gpucg::eval
