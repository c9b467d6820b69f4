#pragma once

#include <span>

#include "sched/emit/body_emitter.h"

namespace gpucg::sched {

/// The linear map that sends bit `i` of `bits` to `images[i]`. Nothing if that is always zero.
std::optional<Value> linearMap(Value bits, std::span<const int> images);

/// Where the thread's first register lies along one direction of a layout.
std::optional<Value> threadCoordinate(thread::Builder& builder, const tile::Layout& layout,
                                      tile::Along direction);

/// The bits of a thread's number that move it in a direction.
int threadBitsOf(const tile::Layout& layout, tile::Along direction);

/// Where the vector that starts at `firstRegister` lies along a dimension of the body, which runs
/// in `direction` of a tile that starts at element `origin`. Only a tile that `mayLieOutside` is
/// masked even if the tiles divide the dimension.
Position positionIn(KernelWriter& writer, const tile::Body& body, int dimension,
                    const tile::Layout& layout, tile::Along direction, int firstRegister,
                    Value origin, bool mayLieOutside = false);

/// A tile in shared memory, as the threads of a layout reach it.
class SharedView {
 public:
  SharedView(thread::Builder& builder, thread::MemoryId memory, tile::SharedLayout shared,
             tile::Layout layout);

  thread::MemoryId memory() const { return memory_; }

  /// The same view, moved by a number of elements that is a multiple of the tile's.
  SharedView movedBy(Value elements) const;
  /// The same view, moved down by a number of rows that is a multiple of the layout's.
  SharedView movedDown(Value rows) const;

  /// The offset of the thread's element that lies `within` from its first.
  Value offset(tile::Point within) const;

  /// All the layout's registers, in the tile that starts at `origin`.
  Values load(tile::Point origin = {}) const;
  /// The same, with elements narrower than a word packed into `i32` words. Neighbouring registers
  /// must be neighbours in memory.
  Values loadWords(tile::Point origin = {}) const;
  void store(std::span<const Value> registers, tile::Point origin = {}) const;

 private:
  /// Groups of registers that lie side by side, in the order of their addresses.
  std::vector<std::vector<int>> vectors() const;

  thread::Builder* builder_;
  thread::MemoryId memory_;
  tile::SharedLayout shared_;
  tile::Layout layout_;
  Value own_;
  int ownBits_ = 0;  ///< Those that `own_` may have set.
  std::optional<Value> moved_;
};

}  // namespace gpucg::sched
