#include <algorithm>
#include <map>

#include "ir/ranges.h"
#include "sched/analysis/contraction.h"
#include "sched/emit/body_emitter.h"
#include "sched/emit/emit.h"
#include "sched/emit/partial.h"

namespace gpucg::sched {
namespace {

using Vector = tile::Patches::Vector;

/// For each load, the nodes that are it where its guard holds, and zero elsewhere.
using Padded = std::multimap<loop::NodeId, loop::NodeId>;

Padded paddedLoadsOf(const tile::Body& body) {
  Padded padded;
  for (loop::NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    const std::optional<loop::NodeId> load = copiedLoad(body.nodes, id);
    if (load && *load != id) padded.emplace(*load, id);
  }
  return padded;
}

/// A vector is read if any of its loads would be. Otherwise it is zeros.
void load(KernelWriter& writer, BodyEmitter& body, const Padded& padded, const Vector& vector,
          const Place& place) {
  Mask mask = body.maskOf(vector.lanes.begin()->first, place);
  for (const auto& [id, lane] : vector.lanes) {
    const Mask own = body.maskOf(id, place);
    mask = mask && own ? Mask(*mask | *own) : Mask();
  }
  const Buffer& buffer = writer.buffer(vector.buffer);
  const Values values = writer.builder().load(writer.global(vector.buffer),
                                              body.offset(vector.buffer, vector.offset, place, 0),
                                              buffer.type, vector.width, mask);
  for (const auto& [id, lane] : vector.lanes) {
    body.provide(id, place, {writer.builder().named(values[lane], buffer.name)});
    if (!mask || mask->id() != body.maskOf(id, place)->id()) continue;
    for (auto [user, end] = padded.equal_range(id); user != end; ++user)
      body.provide(user->second, place, {values[lane]});
  }
}

bool isOfTrip(const BodyEmitter& body, const Vector& vector) {
  return std::ranges::any_of(vector.lanes, [&](const auto& lane) {
    return (body.dependence().of(lane.first) & body.dependence().reduced()) != 0;
  });
}

/// `total` plus the node. A chain of products starts from it, which saves an addition.
Value added(Value total, BodyEmitter& body, std::span<const loop::Node> nodes, loop::NodeId id,
            const Place& place) {
  const loop::Node& node = nodes[id];
  const auto valueOf = [&](loop::NodeId each) { return body.value(each, place).front(); };
  if (applies(node, Scalar::Fma)) {
    total = added(total, body, nodes, node.operands[2], place);
  } else if (!applies(node, Scalar::Mul)) {
    return total + valueOf(id);
  }
  return thread::apply(Scalar::Fma, {valueOf(node.operands[0]), valueOf(node.operands[1]), total});
}

/// Each trip loads and adds one row of every element's window.
void reduce(KernelWriter& writer, BodyEmitter& body, const Padded& padded,
            const tile::Patches& patches, const Place& place) {
  thread::Builder& builder = writer.builder();
  const std::vector<loop::NodeId> reductions = loop::reductionPasses(patches.body.nodes).at(0);
  const Values totals = mapped(reductions, [&](loop::NodeId id) {
    const loop::Reducer reducer = patches.body.nodes[id].reducer;
    return builder.declare(Partial::identity(builder, reducer, patches.body.stateOf(id)).result());
  });
  const Index& trips = patches.body.dimensions.back().extent;
  builder.loop(0, writer.uniform(trips, writer.typeFor(trips)), 1, [&](Value trip) {
    const Place at = {place.front(), {.at = {.base = builder.named(trip, "trip")}}};
    for (const Vector& vector : patches.loads) {
      if (isOfTrip(body, vector)) load(writer, body, padded, vector, at);
    }
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const loop::Node& node = patches.body.nodes[reductions[i]];
      if (node.reducer == loop::Reducer::Sum && isFloat(node.type)) {
        builder.assign(totals[i], added(totals[i], body, patches.body.nodes, node.operands[0], at));
        continue;
      }
      const Value term = body.value(node.operands[0], at).front();
      builder.assign(totals[i],
                     combine({node.reducer, {totals[i]}}, {node.reducer, {term}}).result());
    }
  });
  for (std::size_t i = 0; i < totals.size(); ++i) body.provide(reductions[i], place, {totals[i]});
}

}  // namespace

Grid emit(KernelWriter& writer, const tile::Patches& patches) {
  thread::Builder& builder = writer.builder();
  const Index& count = patches.body.dimensions.front().extent;
  const Type type = writer.typeFor(count);
  const Value patch = builder.named(
      cast(builder.blockId(), type) * patches.threads + cast(builder.threadId(), type), "patch");
  builder.when(patch < writer.uniform(count, type), [&] {
    Place place = {{.at = {.base = patch}}};
    place.resize(patches.body.dimensions.size());
    BodyEmitter body(writer, patches.body);
    const Padded padded = paddedLoadsOf(patches.body);
    for (const Vector& vector : patches.loads) {
      if (!isOfTrip(body, vector)) load(writer, body, padded, vector, place);
    }
    if (patches.body.reducedDimension) reduce(writer, body, padded, patches, place);
    // A store may overwrite what another one reads.
    const std::vector<Values> results = mapped(patches.stores, [&](const Vector& vector) {
      Values values(vector.width);
      for (const auto& [store, lane] : vector.lanes)
        values[lane] = body.stored(patches.body.stores[store].value, place).front();
      return values;
    });
    for (std::size_t i = 0; const Vector& vector : patches.stores) {
      builder.store(writer.global(vector.buffer),
                    body.offset(vector.buffer, vector.offset, place, 0), results[i++]);
    }
  });
  return {ceilDiv(count, patches.threads), 1, 1};
}

}  // namespace gpucg::sched
