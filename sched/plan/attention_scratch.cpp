#include "sched/plan/attention_scratch.h"

#include <cmath>

#include "ir/index/arithmetic.h"
#include "ir/loop/builder.h"
#include "ir/ranges.h"

namespace gpucg::sched {
namespace {

using loop::Axis;
using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;
using loop::Reducer;

std::vector<Axis> axesOf(std::initializer_list<Dimension> dimensions) {
  std::vector<Axis> axes;
  for (const Dimension& dimension : dimensions) extend(axes, dimension.axes);
  return axes;
}

/// Makes the nest store a node over the axes, and gives the load of it.
Node stored(Nest& nest, NodeId value, const std::vector<Axis>& axes, std::string name,
            Scratch& scratch) {
  const Type type = nest.nodes[value].type;
  const BufferId buffer = scratch.add(std::move(name), type, axes);
  const std::vector<Index> subscripts = mapped(axes, &Axis::variable);
  nest.stores.push_back({.buffer = buffer, .subscripts = subscripts, .value = value});
  return {.kind = NodeKind::Load, .type = type, .indices = subscripts, .buffer = buffer};
}

class Splitter {
 public:
  Splitter(const AttentionForm& form, int parts, Scratch& scratch)
      : form_(form),
        attention_(form.attention()),
        wide_(computeType(attention_.type)),
        scratch_(scratch),
        split_{.parts = {"split", {{.name = "split.", .extent = parts}}}},
        builder_(form.nest().axes, split_.parts.axes, scratch.context().facts),
        rest_(form.nest()) {}

  KeySplit run() && {
    for (Nest* nest : {&split_.sums, &split_.statistics}) {
      *nest = form_.nest();
      nest->stores.clear();
      extend(nest->axes, split_.parts.axes);
    }
    for (const auto* axes : {&rest_.reduced, &rest_.inner}) {
      for (const Axis& axis : *axes) unused_[axis.name] = 0;
    }
    for (const Attention::Dot& dot : attention_.dots) give(dot.node, real(0));
    const std::optional<NodeId> share =
        attention_.softmax ? std::optional(combineSoftmax()) : std::nullopt;
    for (const Attention::Sum& sum : attention_.sums) combine(sum, share);

    const std::vector<NodeId> renamed = spliceRest();
    loop::renameRoots(rest_, renamed);
    for (const loop::Store& store : rest_.stores) builder_.store(store);
    split_.second = std::move(builder_).finish();
    return std::move(split_);
  }

 private:
  NodeId real(double value) { return builder_.constant(wide_, Number::ofReal(wide_, value)); }

  NodeId partial(Nest& nest, NodeId value, const Dimension& last) {
    nest.nodes[value].type = wide_;
    const std::vector<Axis> axes = axesOf({split_.parts, form_.batch(), form_.rows(), last});
    return builder_.add(stored(nest, value, axes, "partial", scratch_));
  }

  /// From now on, the node of the rest is this one of the builder's.
  void give(NodeId node, NodeId value) {
    given_.push_back(builder_.cast(value, rest_.nodes[node].type));
    rest_.nodes[node] = {.kind = NodeKind::Load, .buffer = -static_cast<BufferId>(given_.size())};
  }

  std::vector<NodeId> spliceRest() {
    return builder_.splice(rest_, unused_, {}, [&](const Node& load) {
      return load.buffer < 0 ? std::optional(given_[-load.buffer - 1]) : std::nullopt;
    });
  }

  /// Gives the factor that brings a part to the whole row's maximum.
  NodeId combineSoftmax() {
    const Attention::Softmax& softmax = *attention_.softmax;
    const NodeId own = partial(split_.statistics, softmax.max, {});
    NodeId shift = builder_.reduce(Reducer::Max, {own});
    give(softmax.max, shift);
    if (softmax.sparesMaskedRows) {
      const NodeId isMasked = builder_.apply(Scalar::Eq, {shift, real(-HUGE_VAL)});
      shift = builder_.apply(Scalar::Select, {isMasked, real(0), shift});
    }
    const NodeId share = builder_.apply(Scalar::Exp, {builder_.apply(Scalar::Sub, {own, shift})});
    if (softmax.total)
      give(*softmax.total, sumOf(partial(split_.statistics, *softmax.total, {}), share));
    return share;
  }

  NodeId sumOf(NodeId part, std::optional<NodeId> share) {
    return builder_.reduce(Reducer::Sum,
                           {share ? builder_.apply(Scalar::Mul, {part, *share}) : part});
  }

  void combine(const Attention::Sum& sum, std::optional<NodeId> share) {
    NodeId total = sumOf(partial(split_.sums, sum.node, form_.width()), share);
    const std::vector<NodeId> renamed = spliceRest();
    for (const Attention::Scale& scale : sum.ofWeight) {
      total = builder_.apply(form_.nest().nodes[scale.node].op,
                             {total, builder_.cast(renamed[scale.factor], wide_)});
    }
    give(sum.node, total);
  }

  const AttentionForm& form_;
  const Attention& attention_;
  Type wide_;
  Scratch& scratch_;
  KeySplit split_;
  loop::NestBuilder builder_;
  Nest rest_;
  VariableMap unused_;
  std::vector<NodeId> given_;
};

}  // namespace

KeySplit splitKeys(const AttentionForm& form, int parts, Scratch& scratch) {
  return Splitter(form, parts, scratch).run();
}

std::vector<Nest> slicesOf(const AttentionForm& form, int count) {
  constexpr std::int64_t kUnit = 8;
  const Axis& cut = form.width().axes.front();
  const std::int64_t extent = cut.extent.asConstant().value_or(0);
  const std::int64_t each = ceilQuotient(extent, count * kUnit) * kUnit;
  if ((count - 1) * each >= extent) return {};
  std::vector<Nest> slices;
  for (std::int64_t start = 0; start < extent; start += each) {
    Nest& slice = slices.emplace_back(form.nest());
    if (start > 0) slice.stores = form.epilogue().stores;
    std::ranges::find(slice.axes, cut)->extent = std::min(each, extent - start);
    const VariableMap moved = {{cut.name, cut.variable() + start}};
    for (Node& node : slice.nodes) {
      for (Index& index : node.indices) index = substitute(index, moved);
    }
    for (loop::Store& store : slice.stores) {
      for (Index& subscript : store.subscripts) subscript = substitute(subscript, moved);
    }
    loop::removeDeadNodes(slice);
  }
  return slices;
}

std::vector<Nest> takenApart(const AttentionForm& form, Scratch& scratch) {
  const Attention& attention = form.attention();
  const std::vector<Axis> rows = axesOf({form.batch(), form.rows()});
  const std::vector<Axis> scores = axesOf({form.batch(), form.rows(), form.keys()});
  std::vector<Nest> nests;
  Nest rest = form.nest();
  rest.inner.clear();
  const auto cut = [&](std::span<const NodeId> values, Nest own, const std::string& name) {
    own.nodes = rest.nodes;
    for (const NodeId value : values) {
      if (own.nodes[value].kind == NodeKind::Dot)
        own.nodes[value] = {.kind = NodeKind::Reduce,
                            .type = own.nodes[value].type,
                            .operands = own.nodes[value].operands};
      rest.nodes[value] = stored(own, value, own.axes, name, scratch);
    }
    loop::removeDeadNodes(own);
    if (!own.stores.empty()) nests.push_back(std::move(own));
  };

  for (const Attention::Dot& dot : attention.dots)
    cut({{dot.node}}, {.axes = scores, .reduced = {dot.depth}}, "scores");
  std::vector<NodeId> statistics;
  if (attention.softmax) statistics.push_back(attention.softmax->max);
  if (attention.softmax && attention.softmax->total)
    statistics.push_back(*attention.softmax->total);
  cut(statistics, {.axes = rows, .reduced = form.keys().axes, .stores = form.rowStores().stores},
      "statistics");
  for (const Attention::Sum& sum : attention.sums) {
    cut({{sum.weight}}, {.axes = scores}, "weights");
    if (attention.sums.size() > 1)
      cut({{sum.node}}, {.axes = rest.axes, .reduced = rest.reduced}, "sums");
  }
  if (attention.sums.size() > 1) rest.reduced.clear();
  rest.stores = form.epilogue().stores;
  loop::removeDeadNodes(rest);
  nests.push_back(std::move(rest));
  return nests;
}

}  // namespace gpucg::sched
