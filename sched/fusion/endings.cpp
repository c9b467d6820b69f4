#include "sched/fusion/endings.h"

#include <algorithm>
#include <cmath>

#include "ir/index/simplify.h"
#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/thin.h"
#include "sched/fusion/axis_maps.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using loop::NodeId;

/// A way to go through a nest's points, one or two at a time.
struct Walk {
  std::vector<loop::Axis> axes;
  std::vector<VariableMap> points;
};

/// Singly; then in pairs along one axis, of its halves or of neighbours.
std::vector<Walk> walksOf(const Nest& nest) {
  std::vector<Walk> walks = {{nest.axes, {{}}}};
  for (std::size_t place = nest.axes.size(); place-- > 0;) {
    const loop::Axis& axis = nest.axes[place];
    if (axis.extent.asConstant().value_or(1) % 2 != 0) continue;
    std::vector<loop::Axis> axes = nest.axes;
    const Index half = axes[place].extent = axis.extent.offset() / 2;
    const Index own = axis.variable();
    walks.push_back({axes, {{{axis.name, own}}, {{axis.name, own + half}}}});
    walks.push_back({axes, {{{axis.name, 2 * own}}, {{axis.name, 2 * own + 1}}}});
  }
  return walks;
}

class Joiner {
 public:
  Joiner(const Nest& reader, const Walk& walk, std::span<const Nest> products,
         const Context& context)
      : reader_(reader),
        walk_(walk),
        products_(products),
        context_(context),
        builder_(walk.axes, {{"depth", loop::volumeOf(products.front().reduced)}}, context.facts) {}

  std::optional<Nest> run() && {
    std::optional<loop::Update> update;
    for (const VariableMap& point : walk_.points) {
      Nest moved = reader_;
      loop::renameRoots(
          moved, builder_.splice(reader_, point, {}, std::bind_front(&Joiner::resultAt, this)));
      // A nest has one guard for all of its stores.
      if (update && update->guard != moved.update->guard) return std::nullopt;
      update = moved.update;
      for (loop::Store& store : moved.stores) {
        for (Index& subscript : store.subscripts)
          subscript = simplify(substitute(subscript, point), builder_.facts());
        builder_.store(store);
      }
    }
    if (update) builder_.setUpdate(*update);
    Nest joined = std::move(builder_).finish();
    const auto isStillLoaded = [&](const Nest& product) {
      return std::ranges::any_of(
          product.stores, [&](const loop::Store& store) { return loads(joined, store.buffer); });
    };
    if (std::ranges::any_of(products_, isStillLoaded)) return std::nullopt;
    joined.operators = operators_;
    for (const std::string& name : reader_.operators) addOnce(joined.operators, name);
    joined.location = reader_.location;
    return joined;
  }

 private:
  /// Sums have no guard, so the place must exist even where the load's guard fails.
  std::optional<NodeId> resultAt(const loop::Node& load) {
    const Buffer& buffer = context_.buffers[load.buffer];
    const Index offset = buffer.offsetOf(load.indices);
    const Facts& facts = builder_.facts();
    const auto exists = [&] {
      return facts.proves(lessEqual(0, offset)) && facts.proves(less(offset, buffer.span()));
    };
    if (contains(offset, AtomKind::Loaded) ||
        (load.guard && builder_.truthOf(*load.guard) != true && !exists()))
      return std::nullopt;
    for (const Nest& product : products_) {
      const auto store = std::ranges::find(product.stores, load.buffer, &loop::Store::buffer);
      if (store == product.stores.end()) continue;
      const std::optional<VariableMap> axes = pointOf(product, *store, offset);
      if (!axes) return std::nullopt;
      for (const std::string& name : product.operators) addOnce(operators_, name);
      return builder_.splice(product, *axes)[store->value];
    }
    return std::nullopt;
  }

  /// The point at which the product stores at that offset, if it fills its buffer in some order.
  std::optional<VariableMap> pointOf(const Nest& product, const loop::Store& store,
                                     const Index& offset) const {
    const std::vector<Access> accesses = accessesOf(product, context_);
    const loop::Dependence dependence(product);
    const std::vector<loop::Axis> order =
        inMemoryOrder(dependence, ~dependence.reduced(),
                      std::span(accesses).subspan(&store - product.stores.data(), 1));
    const Buffer& buffer = context_.buffers[store.buffer];
    const Facts facts = loop::factsOf(product, context_.facts);
    if (simplify(buffer.offsetOf(store.subscripts) - flatten(order), facts) != 0 ||
        simplify(gpucg::product(buffer.sizes) - loop::volumeOf(product.axes), facts) != 0)
      return std::nullopt;
    VariableMap axes;
    for (const loop::Axis& axis : product.axes) axes[axis.name] = 0;
    unflatten(offset, order, axes);
    unflatten(Index::variable("depth"), product.reduced, axes);
    return axes;
  }

  const Nest& reader_;
  const Walk& walk_;
  std::span<const Nest> products_;
  const Context& context_;
  loop::NestBuilder builder_;
  std::vector<std::string> operators_;
};

/// In the way that reads the least of the matrices.
std::optional<Nest> endingOf(const Nest& reader, std::span<const Nest> products,
                             const Context& context) {
  std::optional<Nest> best;
  double least = HUGE_VAL;
  for (const Walk& walk : walksOf(reader)) {
    std::optional<Nest> joined = Joiner(reader, walk, products, context).run();
    const std::optional<ThinProduct> thin =
        joined ? findThinProduct(*joined, context) : std::nullopt;
    if (!thin || thin->matrixElements >= least) continue;
    least = thin->matrixElements;
    best = std::move(joined);
  }
  return best;
}

}  // namespace

std::optional<std::vector<Nest>> asEndings(const Nest& reader, std::span<const Nest> products,
                                           const Context& context) {
  if (!reader.reduced.empty() || !reader.inner.empty()) return std::nullopt;
  std::vector<Nest> endings;
  for (const loop::Store& store : reader.stores) {
    Nest single = reader;
    single.stores = {store};
    loop::removeDeadNodes(single);
    std::optional<Nest> ending = endingOf(single, products, context);
    if (!ending) return std::nullopt;
    endings.push_back(std::move(*ending));
  }
  return endings;
}

}  // namespace gpucg::sched
