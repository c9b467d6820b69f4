#include <algorithm>

#include "ir/ranges.h"
#include "sched/emit/body_emitter.h"
#include "sched/emit/emit.h"
#include "sched/emit/layout_emitter.h"

namespace gpucg::sched {

using tile::Along;
using tile::Transposition;

Grid emit(KernelWriter& writer, const Transposition& work) {
  thread::Builder& builder = writer.builder();
  const tile::Point shape = work.layout.extents();
  const Index rows = work.body.dimensions[Transposition::kRow].extent;
  const Index columns = work.body.dimensions[Transposition::kColumn].extent * work.body.lanes;
  const Index rowTiles = ceilDiv(rows, shape.row);
  const Index columnTiles = ceilDiv(columns, shape.column);
  const Value band = writer.quotient(builder.blockId(), columnTiles);
  const Coordinate batch{.base = builder.named(writer.quotient(band, rowTiles), "batch")};
  const Value firstRow = cast(writer.remainder(band, rowTiles), writer.typeFor(rows)) * shape.row;
  const Value firstColumn =
      cast(writer.remainder(builder.blockId(), columnTiles), writer.typeFor(columns)) *
      shape.column;

  const auto placesOf = [&](const tile::Body& body, const tile::Layout& layout) {
    std::vector<Place> places;
    for (int first = 0; first < layout.registerCount(); first += body.lanes) {
      places.push_back(
          {{.at = batch},
           positionIn(writer, body, Transposition::kRow, layout, Along::Rows, first, firstRow),
           positionIn(writer, body, Transposition::kColumn, layout, Along::Columns, first,
                      firstColumn)});
    }
    return places;
  };

  const std::vector<Values> fetched =
      mapped(work.loads, [&](const Transposition::StagedLoad& staged) {
        BodyEmitter body(writer, staged.body);
        Values registers;
        for (const Place& place : placesOf(staged.body, staged.layout))
          extend(registers, body.stored(staged.load, place));
        return registers;
      });

  // The other loads are in flight while the tiles change hands.
  BodyEmitter body(writer, work.body);
  const std::vector<Place> places = placesOf(work.body, work.layout);
  const std::vector<loop::NodeId> stagedLoads =
      mapped(work.loads, &Transposition::StagedLoad::load);
  for (loop::NodeId id = 0; id < std::ssize(work.body.nodes); ++id) {
    const loop::Node& node = work.body.nodes[id];
    if (node.kind != loop::NodeKind::Load || holds(stagedLoads, id) || !loop::usesOf(node).empty())
      continue;
    for (const Place& place : places) body.startLoad(id, place);
  }

  std::vector<SharedView> views;
  for (const Transposition::StagedLoad& staged : work.loads) {
    const loop::Node& load = work.body.nodes[staged.load];
    const thread::MemoryId memory = writer.shared(writer.buffer(load.buffer).name + "_tile",
                                                  load.type, staged.shared.elements());
    SharedView(builder, memory, staged.shared, staged.layout).store(fetched[views.size()]);
    views.emplace_back(builder, memory, staged.shared, work.layout);
  }
  builder.barrier();
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Values registers = views[i].load();
    for (auto first = registers.begin(); const Place& place : places) {
      body.provide(stagedLoads[i], place, {first, first + work.body.lanes});
      first += work.body.lanes;
    }
  }

  for (const Place& place : places) {
    // A store may overwrite what another one reads.
    for (const tile::Store& store : work.body.stores) body.value(store.value, place);
    for (const tile::Store& store : work.body.stores) body.store(store, place);
  }
  return {work.body.dimensions[Transposition::kBatch].extent * rowTiles * columnTiles, 1, 1};
}

}  // namespace gpucg::sched
