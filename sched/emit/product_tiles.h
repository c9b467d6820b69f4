#pragma once

#include <array>
#include <string>

#include "sched/emit/index_emitter.h"

namespace gpucg::sched {

/// Where a block's tile of a product lies.
struct TileOrigin {
  Coordinate batch;
  Coordinate split;
  std::array<Value, 2> first;  ///< Its row and its column.
};

/// An operand's tiles in shared memory.
struct OperandTiles {
  const tile::Operand* operand = nullptr;
  const tile::MatrixStep* step = nullptr;
  std::string name;
  tile::Point extents;  ///< Of a factor's.
  int stages = 1;
  int sharers = 1;           ///< The blocks of a cluster that each fetch a part for all.
  int alongRows = 1;         ///< The blocks of a cluster that take consecutive tiles.
  bool mayPassRows = false;  ///< Whether one may lie beyond them, though tiles divide them.
};

OperandTiles tilesOf(const tile::Product& product, std::size_t side);
OperandTiles tilesOf(const tile::Attention& attention, const tile::Attention::Matrix& matrix);

/// Where an operand's tile starts.
struct TileCorner {
  Coordinate batch;
  Value free;
  Value depth;
};

/// `position` is a row or a key.
TileCorner cornerOf(tile::Attention::Matrix::Use use, const Coordinate& batch, Value position);

Index elementsAlong(const tile::Body& body, int dimension, const Facts& facts);

/// The thread's warp, in a form from which the assembler knows that its lanes agree.
Value warpOf(KernelWriter& writer);

/// The order of a product's jobs. A job is a tile for each block of a cluster, over one part of the
/// depth. Neighbouring jobs lie in a patch, so that they find their operands in the cache.
class TileOrder {
 public:
  TileOrder(KernelWriter& writer, const tile::Product& product);

  Index jobs() const { return splits_ * batch_ * tiles_[0] * tiles_[1]; }
  TileOrigin originOf(Value job) const;

  const Index& rows() const { return extents_[0]; }
  const Index& columns() const { return extents_[1]; }
  const Index& depth() const { return depth_; }
  /// How many tiles of depth a job has. Those of the last part may reach beyond the depth.
  Index depthTiles() const { return ceilDiv(depth_, splits_ * product_.depth); }
  Value firstDepth(const TileOrigin& origin) const;

 private:
  KernelWriter& writer_;
  const tile::Product& product_;
  Index batch_;
  Index splits_;
  Index depth_;
  std::array<Index, 2> extents_;
  std::array<Index, 2> tiles_;
};

}  // namespace gpucg::sched
