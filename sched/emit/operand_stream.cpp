#include "sched/emit/operand_stream.h"

#include <numeric>

#include "ir/index/arithmetic.h"

namespace gpucg::sched {
namespace {

using tile::Along;
using tile::Point;

/// The elements of a tile whose last lines are filled up.
int wholeLines(Point extents, Along direction, Type type) {
  const int width = tile::kBankRowBytes / byteSize(type);
  return (component(extents, direction) + width - 1) / width * width *
         component(extents, otherThan(direction));
}

/// Whether a tile may have a box or more beyond the length.
bool mayFallShort(const OperandTiles& tiles, const Index& length, const Facts& facts) {
  const std::int64_t span = std::int64_t{tiles.extents.row} * tiles.alongRows;
  if (facts.knownDivisor(length) % span == 0) return false;
  const auto known = length.asConstant();
  return !known || span - *known % span >= tile::linesOfShortBox(tiles.extents.row);
}

}  // namespace

OperandStream::OperandStream(KernelWriter& writer, const OperandTiles& tiles,
                             const std::optional<Index>& length, const OperandStream* host)
    : writer_(writer),
      builder_(writer.builder()),
      operand_(*tiles.operand),
      type_(tiles.step->type),
      extents_(tiles.extents),
      sharers_(tiles.sharers),
      length_(length.value_or(0)),
      stageElements_(operand_.stacked() * wholeLines(extents_, operand_.direction, type_)),
      memory_(host != nullptr
                  ? host->memory_
                  : linedMemory(writer, tiles.name, type_, tiles.stages * stageElements_)) {
  if (!operand_.factors.front().window) return;
  const Facts& facts = writer.guards().facts();
  const bool isRagged = length && mayFallShort(tiles, *length, facts);
  // Lines that lie along the length are short enough already.
  const bool needsShortBoxes = isRagged && operand_.direction == Along::Columns;
  if (isRagged) {
    builder_.allowGaps(memory_);
    ragged_.emplace(
        boxesOf(needsShortBoxes ? tile::linesOfShortBox(extents_.row) : tile::Window::kMostLines,
                tiles.step->isTf32));
    ragged_->mayLieOutside = true;
  }
  if (!isRagged || (needsShortBoxes && !facts.proves(less(*length, extents_.row))))
    whole_.emplace(boxesOf(tile::Window::kMostLines, tiles.step->isTf32));
}

OperandStream::Boxes OperandStream::boxesOf(int mostLines, bool roundsToTf32) const {
  Boxes boxes{
      .lines = std::gcd(component(extents_, otherThan(operand_.direction)) / sharers_, mostLines)};
  for (const tile::Factor& factor : operand_.factors)
    boxes.windows.emplace_back(writer_, factor.window.value(), boxes.lines, roundsToTf32);
  return boxes;
}

Value OperandStream::restFrom(Value first) const {
  const Value rest = writer_.uniform(length_, first.type()) - first;
  const Value within =
      thread::apply(Scalar::Min, {thread::apply(Scalar::Max, {rest, 0}), extents_.row});
  return cast(within, Type::I32);
}

Value OperandStream::bytesFrom(Value first) const {
  if (!ragged_) return builder_.integer(Type::I32, stageBytes());
  const int reach =
      operand_.direction == Along::Rows ? tile::kBankRowBytes / byteSize(type_) : ragged_->lines;
  return writer_.quotient(restFrom(first) + (reach - 1), reach) *
         (stageBytes() / ceilQuotient(extents_.row, reach));
}

void OperandStream::fetch(const TileCorner& corner, Value stage, thread::SharedPlace mbarrier) {
  if (!whole_ || !ragged_) {
    fetch(whole_ ? *whole_ : *ragged_, corner, stage, mbarrier);
    return;
  }
  builder_.when(
      eq(restFrom(corner.free), extents_.row), [&] { fetch(*whole_, corner, stage, mbarrier); },
      [&] { fetch(*ragged_, corner, stage, mbarrier); });
}

void OperandStream::fetch(Boxes& boxes, const TileCorner& corner, Value stage,
                          thread::SharedPlace mbarrier) {
  const Along direction = operand_.direction;
  const int width = tile::kBankRowBytes / byteSize(type_);
  const int lines = component(extents_, otherThan(direction)) / sharers_;
  const Value firstLine =
      sharers_ > 1 ? builder_.clusterRank() * lines : builder_.integer(Type::I32, 0);
  const Value start = startOf(stage) + firstLine * width;
  const Coordinate free{.base = direction == Along::Rows ? corner.free : corner.free + firstLine};
  const Coordinate summed{.base =
                              direction == Along::Rows ? corner.depth + firstLine : corner.depth};

  const auto fetchBox = [&](int factor, Point box) {
    const Values coordinates =
        boxes.windows[factor].coordinatesAt({{corner.batch, free + box.row, summed + box.column}});
    const thread::SharedPlace to = {
        memory_, start + operand_.shared.offsetOf({factor * extents_.row + box.row, box.column})};
    Mask isInside;
    if (boxes.mayLieOutside) isInside = restFrom(*free.base) > box.row;
    if (sharers_ == 1) {
      builder_.loadTensor(to, boxes.windows[factor].map(), coordinates, mbarrier, isInside);
    } else {
      builder_.multicastTensor(to, boxes.windows[factor].map(), coordinates, mbarrier,
                               builder_.integer(Type::I32, (1 << sharers_) - 1), isInside);
    }
  };
  for (int factor = 0; factor < operand_.stacked(); ++factor) {
    for (int along = 0; along < component(extents_, direction); along += width) {
      for (int line = 0; line < lines; line += boxes.lines) {
        fetchBox(factor, towards(direction, along, line));
      }
    }
  }
}

thread::SharedOperand OperandStream::at(Value start, Point corner, Along summed) const {
  // Only a transposed operand is read from several slabs.
  const bool isTransposed = operand_.direction != summed;
  return {
      .place = {memory_, start + operand_.shared.offsetOf(corner)},
      .tile = {.swizzleBytes = tile::kBankRowBytes,
               .leadingBytes = isTransposed ? component(extents_, summed) * tile::kBankRowBytes : 0,
               .strideBytes = kSwizzleRepeatBytes,
               .transposed = isTransposed}};
}

}  // namespace gpucg::sched
