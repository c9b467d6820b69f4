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

int boxLinesOf(const OperandTiles& tiles, bool fallsShort) {
  const Along direction = tiles.operand->direction;
  const bool isCut = fallsShort && direction == Along::Columns;
  return std::gcd(component(tiles.extents, otherThan(direction)) / tiles.sharers,
                  isCut ? tile::linesOfShortBox(tiles.extents.row) : tile::Window::kMostLines);
}

}  // namespace

OperandStream::OperandStream(KernelWriter& writer, const OperandTiles& tiles,
                             std::optional<Index> length)
    : writer_(writer),
      builder_(writer.builder()),
      operand_(*tiles.operand),
      type_(tiles.step->type),
      extents_(tiles.extents),
      sharers_(tiles.sharers),
      length_(length && operand_.factors.front().window &&
                      mayFallShort(tiles, *length, writer.guards().facts())
                  ? std::move(length)
                  : std::nullopt),
      boxLines_(boxLinesOf(tiles, length_.has_value())),
      stageElements_(operand_.stacked() * wholeLines(extents_, operand_.direction, type_)),
      memory_(linedMemory(writer, tiles.name, type_, tiles.stages * stageElements_)) {
  for (const tile::Factor& factor : operand_.factors) {
    if (factor.window) windows_.emplace_back(writer, *factor.window, boxLines_, tiles.step->isTf32);
  }
  if (length_) builder_.allowGaps(memory_);
}

int OperandStream::boxLength() const {
  return operand_.direction == Along::Rows ? tile::kBankRowBytes / byteSize(type_) : boxLines_;
}

Value OperandStream::restFrom(Value first) const {
  const Value rest = writer_.uniform(*length_, first.type()) - first;
  const Value within =
      thread::apply(Scalar::Min, {thread::apply(Scalar::Max, {rest, 0}), extents_.row});
  return cast(within, Type::I32);
}

Value OperandStream::bytesFrom(Value first) const {
  if (!length_) return builder_.integer(Type::I32, stageBytes());
  const int boxes = ceilQuotient(extents_.row, boxLength());
  return writer_.quotient(restFrom(first) + (boxLength() - 1), boxLength()) *
         (stageBytes() / boxes);
}

void OperandStream::fetch(const TileCorner& corner, Value stage, thread::SharedPlace mbarrier) {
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
        windows_[factor].coordinatesAt({{corner.batch, free + box.row, summed + box.column}});
    const thread::SharedPlace to = {
        memory_, start + operand_.shared.offsetOf({factor * extents_.row + box.row, box.column})};
    Mask isInside;
    if (length_) isInside = restFrom(*free.base) > box.row;
    if (sharers_ == 1) {
      builder_.loadTensor(to, windows_[factor].map(), coordinates, mbarrier, isInside);
    } else {
      builder_.multicastTensor(to, windows_[factor].map(), coordinates, mbarrier,
                               builder_.integer(Type::I32, (1 << sharers_) - 1), isInside);
    }
  };
  for (int factor = 0; factor < operand_.stacked(); ++factor) {
    for (int along = 0; along < component(extents_, direction); along += width) {
      for (int line = 0; line < lines; line += boxLines_) {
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
