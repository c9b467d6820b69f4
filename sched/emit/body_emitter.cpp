#include "sched/emit/body_emitter.h"

#include <algorithm>

#include "ir/loop/reducers.h"
#include "ir/ranges.h"
#include "sched/emit/partial.h"
#include "sched/emit/shifted_load.h"
#include "sched/plan/flatten.h"

namespace gpucg::sched {
namespace {

using loop::axisBit;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

std::vector<bool> neededByOuterStores(const tile::Body& body) {
  std::vector<NodeId> roots;
  for (int store = 0; store < std::ssize(body.stores); ++store) {
    if (!body.stores[store].isInner) extend(roots, body.rootsOf({.stores = {store}}));
  }
  return loop::reachableFrom(body.nodes, roots, false);
}

std::vector<int> dimensionsThatMayBeEmpty(const tile::Body& body, const Facts& facts) {
  std::vector<int> found;
  for (int dimension = 0; dimension < std::ssize(body.dimensions); ++dimension) {
    if (!facts.proves(less(0, body.dimensions[dimension].extent))) found.push_back(dimension);
  }
  return found;
}

}  // namespace

std::vector<NodeId> earlyLoadsOf(const tile::Body& body) {
  std::vector<bool> isLate;
  std::vector<NodeId> loads;
  for (NodeId id = 0; const Node& node : body.nodes) {
    isLate.push_back(
        node.kind == NodeKind::Reduce ||
        std::ranges::any_of(loop::usesOf(node), [&](NodeId used) -> bool { return isLate[used]; }));
    if (!isLate.back() && node.kind == NodeKind::Load) loads.push_back(id);
    ++id;
  }
  return loads;
}

BodyEmitter::BodyEmitter(KernelWriter& writer, const tile::Body& body)
    : writer_(writer),
      builder_(writer.builder()),
      body_(body),
      dependence_(body.dependence()),
      indices_(writer, factsOf(body, writer.guards().facts()), body.axes),
      alwaysNeeded_(neededByOuterStores(body)),
      mayBeEmpty_(dimensionsThatMayBeEmpty(body, writer.guards().facts())) {}

int BodyEmitter::lanesOf(NodeId id) const {
  return (dependence_.of(id) & axisBit(body_.dimensions.size())) != 0 ? body_.lanes : 1;
}

BodyEmitter::Key BodyEmitter::keyOf(NodeId id, const Place& place) const {
  Key key = {id};
  for (std::size_t dimension = 0; dimension < place.size(); ++dimension) {
    if (!varies(id, dimension)) continue;
    const Coordinate& at = place[dimension].at;
    key.insert(key.end(), {at.base ? at.base->id() : -1, at.shift});
  }
  return key;
}

// A dimension of one vector leaves no trace in the indices but the lane.
bool BodyEmitter::varies(NodeId id, std::size_t dimension) const {
  return (dependence_.of(id) & axisBit(dimension)) != 0 ||
         (std::cmp_equal(dimension, body_.vectorDimension) && lanesOf(id) > 1);
}

const Values& BodyEmitter::raw(NodeId id, const Place& place) {
  Known& known = known_[keyOf(id, place)];
  if (!known.values.empty() && builder_.isOpen(known.scope)) return known.values;
  Values values;
  if (body_.nodes[id].kind == NodeKind::Load) {
    values = load(id, place);
  } else {
    for (int lane = 0; lane < lanesOf(id); ++lane) values.push_back(compute(id, place, lane));
  }
  known = {.values = std::move(values), .scope = builder_.scope()};
  return known.values;
}

Value BodyEmitter::widened(Value value) { return cast(value, computeType(value.type())); }

Value BodyEmitter::lane(NodeId id, const Place& place, int lane) {
  return widened(laneOf(raw(id, place), lane));
}

Values BodyEmitter::value(NodeId id, const Place& place) { return mapped(raw(id, place), widened); }

Values BodyEmitter::stored(NodeId id, const Place& place) {
  Values values =
      mapped(raw(id, place), [&](Value value) { return cast(value, body_.nodes[id].type); });
  values.resize(body_.lanes, values.front());
  return values;
}

Values BodyEmitter::factor(NodeId id, const Place& place) {
  const int depth = body_.reducedDimension.value();
  const Mask isInside = place[depth].isInside;
  Values values = stored(id, place);
  const bool isZeroedByMask = body_.nodes[id].kind == NodeKind::Load && varies(id, depth);
  if (isZeroedByMask || !isInside) return values;
  return mapped(values, [&](Value value) { return select(*isInside, value, 0); });
}

void BodyEmitter::provide(NodeId id, const Place& place, Values values) {
  known_[keyOf(id, place)] = {.values = std::move(values), .scope = builder_.scope()};
}

void BodyEmitter::startLoad(NodeId id, const Place& place) { raw(id, place); }

IndexEmitter::Leaves BodyEmitter::leaves(const Place& place, int lane) {
  return [this, &place, lane](const Atom& leaf) -> Coordinate {
    if (leaf.kind() == AtomKind::Loaded) return {.base = this->lane(leaf.node(), place, lane)};
    const auto dimension = std::ranges::find(body_.dimensions, leaf.name(), &loop::Axis::name);
    if (dimension != body_.dimensions.end()) return place[dimension - body_.dimensions.begin()].at;
    ensure(leaf.name() == body_.lane().name, "{} is no dimension of its kernel", leaf.name());
    return {.shift = lane};
  };
}

Value BodyEmitter::offset(BufferId buffer, const Index& index, const Place& place, int lane) {
  // The address is formed from the offset without its constant, which must fit too.
  const auto [entry, isNew] = offsetTypes_.try_emplace({buffer, std::abs(index.offset())});
  if (isNew) entry->second = writer_.typeFor(writer_.buffer(buffer).span() + entry->first.second);
  return indices_.emit(index, entry->second, leaves(place, lane));
}

std::pair<thread::MemoryId, Value> BodyEmitter::locate(const std::map<int, Mirror>& mirrors,
                                                       int key, BufferId buffer, Value offset) {
  const auto found = mirrors.find(key);
  if (found == mirrors.end()) return {writer_.global(buffer), offset};
  return {found->second.memory, cast(offset, Type::I32) - cast(found->second.origin, Type::I32)};
}

Value BodyEmitter::offsetOf(NodeId id, const Place& place, int lane) {
  return offset(body_.nodes[id].buffer, body_.nodes[id].indices[0], place, lane);
}

Mask BodyEmitter::maskOf(NodeId id, const Place& place, int lane) {
  // What is written in place may be read only by the thread that writes it.
  const bool isOverwritten =
      body_.nodes[id].kind == NodeKind::Load &&
      holds(mapped(body_.stores, &tile::Store::buffer), body_.nodes[id].buffer);
  Mask mask;
  for (std::size_t dimension = 0; dimension < place.size(); ++dimension) {
    if (isOverwritten || varies(id, dimension)) mask = both(mask, place[dimension].isInside);
  }
  // A tile may run although a dimension is empty, and then so may be a buffer that is read all
  // along it in one place.
  for (const int dimension : mayBeEmpty_) {
    if (varies(id, dimension) || (dimension == body_.reducedDimension && alwaysNeeded_[id]))
      continue;
    mask = both(mask, indices_.test(less(0, body_.dimensions[dimension].extent), {}));
  }
  const std::optional<NodeId> guard = body_.nodes[id].guard;
  return guard ? both(mask, this->lane(*guard, place, lane)) : mask;
}

Values BodyEmitter::load(NodeId id, const Place& place) {
  const Node& node = body_.nodes[id];
  const int width = body_.widths[id];
  Values values;
  if (holds(body_.shifted, id) && !isMirrored(id))
    values = loadShifted(writer_.global(node.buffer), offsetOf(id, place), node.type, body_.lanes,
                         maskOf(id, place));
  for (auto first = static_cast<int>(values.size()); first < lanesOf(id); first += width) {
    const auto [memory, at] = locate(loadMirrors_, id, node.buffer, offsetOf(id, place, first));
    extend(values, builder_.load(memory, at, node.type, width, maskOf(id, place, first)));
  }
  for (const Value value : values) builder_.named(value, writer_.buffer(node.buffer).name);
  return values;
}

Value BodyEmitter::compute(NodeId id, const Place& place, int lane) {
  const Node& node = body_.nodes[id];
  switch (node.kind) {
    case NodeKind::Constant:
      return builder_.constant(node.constant);
    case NodeKind::Index:
      return indices_.emit(node.indices[0], Type::I64, leaves(place, lane));
    case NodeKind::Test:
      return indices_.test({.value = node.indices[0], .relation = node.relation},
                           leaves(place, lane));
    case NodeKind::Apply:
      return apply(node, place, lane);
    case NodeKind::Check: {
      const Value holds = this->lane(node.operands[0], place, lane);
      const Mask mask = maskOf(id, place, lane);
      builder_.fail(*both(mask, ~holds), node.failure);
      return *both(mask, holds);
    }
    default:
      internalError("a reduction is used before its pass");
  }
}

Value BodyEmitter::apply(const Node& node, const Place& place, int lane) {
  Values operands = mapped(node.operands, [&](NodeId id) { return laneOf(raw(id, place), lane); });
  if (node.op == Scalar::Bitcast) {
    return bitcast(cast(operands[0], body_.nodes[node.operands[0]].type), node.type);
  }
  if (node.op == Scalar::Cast) {
    if (operands[0].type() == node.type) return operands[0];
    const bool rounds = node.rounds || (isHalf(node.type) && operands[0].type() == Type::F64);
    return cast(widened(operands[0]), rounds ? node.type : computeType(node.type));
  }
  const bool picksStored = node.op == Scalar::Select && operands[1].type() == operands[2].type();
  if (picksStored) return select(operands[0], operands[1], operands[2]);
  return builder_.apply(node.op, computeType(node.type), mapped(operands, widened), node.relaxed);
}

void BodyEmitter::store(const tile::Store& store, const Place& place, Mask also) {
  const bool skipsReduced = body_.reducedDimension && !store.isInner;
  Mask mask = also;
  for (std::size_t dimension = 0; dimension < place.size(); ++dimension) {
    if (!skipsReduced || std::cmp_not_equal(dimension, *body_.reducedDimension)) {
      mask = both(mask, place[dimension].isInside);
    }
  }
  const int lanes =
      skipsReduced && body_.reducedDimension == body_.vectorDimension ? 1 : body_.lanes;
  const Values values = stored(store.value, place);
  for (int first = 0; first < lanes; first += store.width) {
    const auto [memory, at] = locate(storeMirrors_, store.buffer, store.buffer,
                                     offset(store.buffer, store.offset, place, first));
    const bool isGuarded = store.update && store.update->guard;
    const Mask writes = isGuarded ? both(mask, lane(*store.update->guard, place, first)) : mask;
    if (store.isAtomic()) {
      const auto reducer = store.update->combines;
      builder_.atomic(
          memory, at, values[first],
          reducer ? std::optional(operationOf(*reducer, values[first].type())) : std::nullopt,
          writes);
    } else {
      builder_.store(memory, at, std::span(values).subspan(first, store.width), writes);
    }
  }
}

}  // namespace gpucg::sched
