#pragma once

#include <optional>

#include "sched/emit/operand_gather.h"
#include "sched/emit/operand_stream.h"
#include "sched/emit/product_epilogue.h"
#include "sched/emit/stage_ring.h"

namespace gpucg::sched {

/// The work on the tiles of a product with roles: that of the thread that fetches, and that of the
/// groups that multiply.
class StreamedProduct {
 public:
  /// With `earlier`, the first operand is what that one's epilogue keeps. With a `host`, it has no
  /// shared memory of its own.
  StreamedProduct(KernelWriter& writer, const tile::Product& product,
                  const StreamedProduct* earlier, const StreamedProduct* host);

  const tile::Product& product() const { return product_; }
  const TileOrder& order() const { return order_; }
  StageRing& ring() { return ring_; }
  EpilogueEmitter& epilogue() { return epilogue_; }

  /// Whether the whole group fetches, and not one thread.
  bool gathers() const { return gather_.has_value(); }
  StageRing::Cursor startFetching();
  void fetch(const TileOrigin& origin, const StageRing::Cursor& cursor);
  void finishFetching(const StageRing::Cursor& cursor);

  /// Sums whose last products are still running, on a stage that is not released yet.
  struct Running {
    Values sums;
    Value stage;
  };
  Running start();
  /// `group` counts those that share the tile.
  void multiply(const Running& running, const StageRing::Cursor& cursor, Value group);
  void finish(const TileOrigin& origin, const Running& running);

 private:
  void forEachDepthTile(const std::function<void(Value)>& visit);
  void multiplyStage(const Values& sums, Value number, Value stage, Value group);

  KernelWriter& writer_;
  thread::Builder& builder_;
  const tile::Product& product_;
  const StreamedProduct* earlier_;
  TileOrder order_;
  std::optional<OperandStream> rows_;
  OperandStream columns_;
  EpilogueEmitter epilogue_;
  std::optional<OperandGather> gather_;
  StageRing ring_;
};

}  // namespace gpucg::sched
