#include "sched/emit/operand_pipeline.h"

#include <algorithm>
#include <utility>

#include "ir/ranges.h"

namespace gpucg::sched {

using tile::Along;
using tile::Factor;

OperandPipeline::OperandPipeline(KernelWriter& writer, const OperandTiles& tiles)
    : OperandPipeline(writer, tiles,
                      writer.shared(tiles.name, tiles.step->type,
                                    tiles.stages * tiles.operand->shared.elements())) {}

OperandPipeline::OperandPipeline(KernelWriter& writer, const OperandTiles& tiles,
                                 thread::MemoryId memory)
    : writer_(writer),
      builder_(writer.builder()),
      operand_(*tiles.operand),
      mayPassRows_(tiles.mayPassRows) {
  if (!tiles.step->readsShared) {
    reader_.emplace(builder_, *tiles.step, memory, operand_.shared, operand_.direction,
                    operand_.fragment);
  }
  for (const Factor& factor : operand_.factors) {
    feeds_.push_back({.factor = factor,
                      .corner = {.row = static_cast<int>(feeds_.size()) * tiles.extents.row},
                      .body = BodyEmitter(writer, factor.body),
                      .view = SharedView(builder_, memory, operand_.shared, factor.copy)});
  }
}

Place OperandPipeline::placeOf(const Factor& factor, const TileCorner& corner, int firstRegister) {
  // The pipeline runs ahead of the last tile of depth.
  return {{.at = corner.batch},
          positionIn(writer_, factor.body, Factor::kFree, factor.copy, Along::Rows, firstRegister,
                     corner.free, mayPassRows_),
          positionIn(writer_, factor.body, Factor::kDepth, factor.copy, Along::Columns,
                     firstRegister, corner.depth, true)};
}

void OperandPipeline::hoist(const TileCorner& corner) {
  for (Feed& feed : feeds_) {
    const Factor& factor = feed.factor;
    for (int first = 0; first < factor.copy.registerCount(); first += factor.body.lanes) {
      const Place place = placeOf(factor, corner, first);
      feed.body.offsetOf(factor.copied.value(), place);
      feed.body.maskOf(*factor.copied, place);
    }
  }
}

void OperandPipeline::fetch(const TileCorner& corner, Value stage, int part, int parts) {
  for (Feed& feed : feeds_) fetch(feed, corner, stage, part, parts);
  if (part == 0 && !writer_.target().hasAsyncCopies) builder_.commitCopies();
}

void OperandPipeline::fetch(Feed& feed, const TileCorner& corner, Value stage, int part,
                            int parts) {
  const Factor& factor = feed.factor;
  const int lanes = factor.body.lanes;
  const int vectors = factor.copy.registerCount() / lanes;
  const SharedView target = feed.view.movedBy(stage * operand_.shared.elements());
  const bool isAsync = factor.copied && writer_.target().hasAsyncCopies;
  // What goes through registers is asked for at once, to have the longest time to arrive.
  const auto boundary = [&](int place) {
    return isAsync ? (vectors * place + parts - 1) / parts : std::min(place, 1) * vectors;
  };
  for (int first = boundary(part) * lanes; first < boundary(part + 1) * lanes; first += lanes) {
    const Place place = placeOf(factor, corner, first);
    if (factor.copied) {
      const loop::Node& load = factor.body.nodes[*factor.copied];
      const Value from = feed.body.offsetOf(*factor.copied, place);
      const auto mask = [&] {
        return both(feed.body.maskOf(*factor.copied, place), place.back().isInside);
      };
      if (isAsync) {
        builder_.copyAsync(target.memory(),
                           target.offset(feed.corner ^ factor.copy.ofRegister(first)),
                           writer_.global(load.buffer), from, lanes * byteSize(load.type), mask());
      } else {
        extend(feed.copied,
               builder_.load(writer_.global(load.buffer), from, load.type, lanes, mask()));
      }
      continue;
    }
    for (loop::NodeId id = 0; id < std::ssize(factor.body.nodes); ++id) {
      if (factor.body.nodes[id].kind == loop::NodeKind::Load) feed.body.startLoad(id, place);
    }
    feed.fetched.push_back(place);
  }
}

void OperandPipeline::deposit(Value stage) {
  if (!writer_.target().hasAsyncCopies) builder_.waitCopies(0);
  for (Feed& feed : feeds_) {
    if (feed.fetched.empty() && feed.copied.empty()) continue;
    Values registers = std::exchange(feed.copied, {});
    for (const Place& place : std::exchange(feed.fetched, {}))
      extend(registers, feed.body.factor(feed.factor.value, place));
    feed.view.movedBy(stage * operand_.shared.elements()).store(registers, feed.corner);
  }
}

}  // namespace gpucg::sched
