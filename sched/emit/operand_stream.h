#pragma once

#include <optional>
#include <vector>

#include "sched/emit/product_tiles.h"
#include "sched/emit/window_emitter.h"

namespace gpucg::sched {

/// An operand that no register holds: bulk copies bring it to a stage in shared memory, and the
/// matrix step reads it there. Blocks of a cluster that share it each fetch a part for all.
class OperandStream {
 public:
  /// If it is told the operand's `length`, it leaves out the boxes that lie beyond that. Their
  /// lines then hold anything. With a `host`, it uses that one's stages.
  OperandStream(KernelWriter& writer, const OperandTiles& tiles,
                const std::optional<Index>& length = {}, const OperandStream* host = nullptr);

  thread::MemoryId memory() const { return memory_; }
  /// What the copy engine brings.
  int stageBytes() const { return whole_ || ragged_ ? stageElements_ * byteSize(type_) : 0; }
  /// The same for the tile that starts at `first`.
  Value bytesFrom(Value first) const;

  /// By one thread. The stage's bytes arrive at the mbarrier, those that peers fetch too.
  void fetch(const TileCorner& corner, Value stage, thread::SharedPlace mbarrier);

  /// The offset of a stage.
  Value startOf(Value stage) const { return stage * stageElements_; }
  /// The offset within a stage of a row that is a multiple of eight.
  int offsetOf(int row) const { return operand_.shared.offsetOf({.row = row}); }
  /// What a matrix step reads from `corner` on, in the tile at `start`, if it sums in that
  /// direction.
  thread::SharedOperand at(Value start, tile::Point corner,
                           tile::Along summed = tile::Along::Columns) const;

 private:
  /// One way to cut a tile.
  struct Boxes {
    int lines = 0;
    bool mayLieOutside = false;
    std::vector<WindowEmitter> windows;  ///< For each factor.
  };
  Boxes boxesOf(int mostLines, bool roundsToTf32) const;
  /// What is left of the length, up to a tile's.
  Value restFrom(Value first) const;
  void fetch(Boxes& boxes, const TileCorner& corner, Value stage, thread::SharedPlace mbarrier);

  KernelWriter& writer_;
  thread::Builder& builder_;
  const tile::Operand& operand_;

  Type type_;
  tile::Point extents_;  ///< Of a factor's tile.
  int sharers_;
  Index length_;
  int stageElements_;
  thread::MemoryId memory_;
  std::optional<Boxes> whole_;
  std::optional<Boxes> ragged_;  ///< For a tile of which some are left out.
};

}  // namespace gpucg::sched
