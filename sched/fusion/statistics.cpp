// One row's norm takes a kernel of one block, and its launch is all of its time. A product with
// that row reads the row anyway, so each of its blocks can as well measure the row again.

#include "sched/fusion/statistics.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/index/simplify.h"
#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/contraction.h"
#include "sched/fusion/axis_maps.h"
#include "sched/fusion/cost.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using loop::NodeKind;

bool isSweep(const Nest& nest) {
  return has(nest, NodeKind::Reduce) && isPlain(nest) && !findContraction(nest);
}

/// The reader with the row's work before its own, if they run along the same elements.
std::optional<Nest> withRow(const Nest& reader, const Nest& row, const Context& context) {
  if (!isSweep(reader) || loop::volumeOf(reader.reduced) != loop::volumeOf(row.reduced))
    return std::nullopt;
  VariableMap axes;
  for (const loop::Axis& axis : row.axes) axes[axis.name] = 0;
  Index position;
  for (const loop::Axis& axis : reader.reduced) position = position * axis.extent + axis.variable();
  unflatten(position, row.reduced, axes);

  loop::NestBuilder builder(reader.axes, reader.reduced, context.facts);
  const std::vector<loop::NodeId> ofRow = builder.splice(row, axes);
  bool fits = true;
  const auto forward = [&](const loop::Node& load) -> std::optional<loop::NodeId> {
    const auto store = std::ranges::find(row.stores, load.buffer, &loop::Store::buffer);
    if (store == row.stores.end()) return std::nullopt;
    const Buffer& buffer = context.buffers[load.buffer];
    const Index written = substitute(buffer.offsetOf(store->subscripts), axes);
    fits = fits && !load.guard &&
           simplify(buffer.offsetOf(load.indices) - written, builder.facts()) == 0;
    return ofRow[store->value];
  };
  Nest joined = reader;
  loop::renameRoots(joined, builder.splice(reader, {}, {}, forward));
  for (const loop::Store& store : joined.stores) builder.store(store);
  Nest built = std::move(builder).finish();
  joined.nodes = std::move(built.nodes);
  joined.stores = std::move(built.stores);
  joined.operators = row.operators;
  for (const std::string& name : reader.operators) addOnce(joined.operators, name);
  fits = fits && joined.nodes.size() <= kMaxNodesPerKernel &&
         buffersReadBy(joined).size() + joined.stores.size() <= kMaxBuffersPerKernel;
  return fits ? std::optional(std::move(joined)) : std::nullopt;
}

/// Gives the row's work to all its readers, if that is faster.
bool spread(const Nest& row, const std::vector<Nest*>& readers, const Context& context,
            Notes& notes) {
  std::vector<Nest> joined;
  double apart = costOf(row, context).seconds();
  double together = 0;
  for (const Nest* reader : readers) {
    std::optional<Nest> nest = withRow(*reader, row, context);
    if (!nest) return false;
    apart += costOf(*reader, context).seconds();
    together += costOf(*nest, context).seconds();
    joined.push_back(std::move(*nest));
  }
  const bool pays = together < apart;
  const BufferId tensor = row.stores.back().buffer;
  notes.push_back(
      {{tensor},
       fmt::format("{}: {}: {} if recomputed, {} if stored", pays ? "recomputed" : "stored",
                   context.buffers[tensor].name, microseconds(together), microseconds(apart))});
  for (std::size_t i = 0; pays && i < readers.size(); ++i) *readers[i] = std::move(joined[i]);
  return pays;
}

}  // namespace

void recomputeStatistics(std::vector<Nest>& nests, const Kept& kept, const Context& context,
                         Notes& notes) {
  std::map<BufferId, std::vector<Nest*>> readersOf;
  for (Nest& nest : nests) {
    for (const BufferId id : buffersReadBy(nest)) readersOf[id].push_back(&nest);
  }
  for (Nest& row : nests) {
    const auto isKept = [&](const loop::Store& store) { return kept.contains(store.buffer); };
    if (loop::volumeOf(row.axes) != 1 || !isSweep(row) || std::ranges::any_of(row.stores, isKept))
      continue;
    std::vector<Nest*> readers;
    for (const loop::Store& store : row.stores) {
      for (Nest* reader : readersOf[store.buffer]) addOnce(readers, reader);
    }
    if (spread(row, readers, context, notes)) row.stores.clear();
  }
  std::erase_if(nests, [](const Nest& nest) { return nest.stores.empty(); });
}

}  // namespace gpucg::sched
