#pragma once

#include <vector>

#include "sched/emit/layout_emitter.h"
#include "sched/emit/product_tiles.h"
#include "sched/emit/window_emitter.h"

namespace gpucg::sched {

/// Turns a tile's sums into results in memory. All threads that have sums take part.
class EpilogueEmitter {
 public:
  /// Without roles, its shared memory is where the stages were. With a `host`, it is that one's.
  EpilogueEmitter(KernelWriter& writer, const tile::Product& product,
                  const EpilogueEmitter* host = nullptr);

  /// Before the first tile. `crew` is the same in all lanes of a warp.
  void open(Value crew);
  /// Starts the first loads for a tile, whose sums need not be ready.
  void prepare(const TileOrigin& origin);
  /// `sums` are in the order of the product's layout.
  void finish(const TileOrigin& origin, const Values& sums);
  /// After the last tile.
  void close();

  /// A piece that is kept, from one of its columns on, for the crew's next product.
  thread::SharedOperand kept(Value piece, int column) const;

 private:
  bool isDirect() const { return !epilogue_.windows.empty(); }
  /// Where the crew's piece starts along one side.
  Value firstOf(const TileOrigin& origin, tile::Point piece, std::size_t side) const;
  /// Of each vector of the epilogue's layout, from `down` rows into the piece on.
  std::vector<Place> placesOf(const TileOrigin& origin, tile::Point piece, Value down);
  void startLoads(const TileOrigin& origin, tile::Point piece);
  /// For each sum, the registers of a piece.
  std::vector<Values> sumsOf(tile::Point piece, const Values& sums) const;
  void provide(std::span<const Place> places, std::span<const Values> sums);
  void synchronize();

  void finishStaged(const TileOrigin& origin, tile::Point piece, std::span<const Values> sums);
  void finishDirect(const TileOrigin& origin, tile::Point piece, std::span<const Values> sums);
  /// With zeros beyond the columns if they are kept, since those will be summed.
  Values resultsOf(const tile::Store& store, std::span<const Place> places);
  void writeSlot(Value start, std::span<const Value> results);

  KernelWriter& writer_;
  thread::Builder& builder_;
  const tile::Product& product_;
  const tile::Epilogue& epilogue_;
  const EpilogueEmitter* host_;
  BodyEmitter body_;
  tile::Layout pieceOfSums_;
  std::vector<tile::Point> pieces_;  ///< Where those of the first crew start.
  std::vector<loop::NodeId> earlyLoads_;
  std::vector<WindowEmitter> windows_;
  int crewElements_;
  thread::MemoryId memory_;
  Value crew_;
  Value slot_;
  Value isSender_;
};

}  // namespace gpucg::sched
