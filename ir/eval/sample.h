#pragma once

#include <cstdint>
#include <vector>

#include "ir/eval/shapes.h"

namespace gpucg::eval {

/// A sample of a tensor that grows until it is the whole.
///
/// It is a grid: every combination of some subscripts of each dimension. Its elements thus share
/// rows and columns, and with them most of their cost. Each dimension gives its last subscript, its
/// first, and then others that are spread evenly from a random start.
class Sample {
 public:
  Sample(const Shape& shape, std::uint64_t seed);

  std::int64_t size() const { return size_; }
  std::int64_t cost() const { return cost_; }

  /// Adds at most as many elements as it has, or the first one, and returns them in order. Once it
  /// has the corners, it returns none if every way to grow would take its cost beyond `budget`.
  std::vector<std::int64_t> grow(std::int64_t budget);
  /// Says what the elements that were added last have cost.
  void charge(std::int64_t cost);

 private:
  struct Dimension {
    std::int64_t extent;
    std::int64_t step;  ///< Coprime to the number of inner subscripts, so it visits them all.
    std::int64_t next;  ///< Among the inner subscripts.
    std::vector<std::int64_t> taken = {};
    double costPerElement = 0;  ///< When it last grew.

    void take();
  };

  Dimension* nextToGrow(std::int64_t budget);

  std::vector<Dimension> dimensions_;
  Dimension* growing_ = nullptr;
  std::int64_t total_;
  std::int64_t size_ = 0;
  std::int64_t added_ = 0;
  std::int64_t cost_ = 0;
};

}  // namespace gpucg::eval
