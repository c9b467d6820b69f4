#pragma once

#include <optional>
#include <vector>

#include "ir/tile/product.h"

namespace gpucg::tile {

/// A product whose first operand never leaves the registers. A block keeps a band of rows and steps
/// through the keys: it takes their inner products, makes weights of those, and adds the weighted
/// values to its sums. Each warp has whole rows.
struct Attention {
  // The dimensions of `scores`, and of `rows`, which has the splits in place of the keys.
  static constexpr int kBatch = 0;
  static constexpr int kRow = 1;
  static constexpr int kKey = 2;

  /// An operand in shared memory, with one factor.
  struct Matrix {
    enum class Use : std::uint8_t {
      Rows,    ///< Rows by depth. It stays for a whole band.
      Keys,    ///< Keys by depth. It may serve as values too, transposed.
      Values,  ///< Width by keys.
    };

    Use use = Use::Rows;
    Operand operand;
    Point extents;
  };

  struct Dot {
    loop::NodeId node = 0;  ///< Of `scores`.
    int rows = 0;           ///< These two are matrices.
    int keys = 0;
    int depth = 0;  ///< A multiple of the step's.
  };

  /// A node of `rows`, by which a complete sum is multiplied or divided.
  struct Scale {
    loop::NodeId factor = 0;
    bool divides = false;
    bool isOfWeights = false;  ///< Then it has no effect if there are no keys.
  };

  /// A row has no NaN from its softmax unless some key has this `truth` in all the gates.
  struct Gate {
    loop::NodeId condition = 0;  ///< Of `scores`.
    bool truth = true;
  };

  struct Sum {
    loop::NodeId weight = 0;  ///< Of `scores`.
    int values = 0;
    std::vector<Scale> scales;
    std::vector<Gate> gates;
  };

  /// The sums are kept relative to each row's maximum so far.
  struct Softmax {
    loop::NodeId score = 0;  ///< Of `scores`, like the next. It lacks the factor `scale`.
    loop::NodeId power = 0;
    loop::NodeId max = 0;  ///< Of `rows`, like the next.
    std::optional<loop::NodeId> total;
    double scale = 1;
    bool sparesMaskedRows = false;
    bool isRelaxed = false;
  };

  /// Terms count only where `start + perRow * row + perKey * key` is not negative.
  struct Bound {
    loop::NodeId test = 0;  ///< Of `scores`. It has the value `truth` there.
    bool truth = true;
    Index start;
    std::int64_t perRow = 0;
    int perKey = 0;  ///< 1 or -1.
  };

  std::vector<Matrix> matrices;
  std::vector<Dot> dots;
  std::vector<Sum> sums;
  std::optional<Softmax> softmax;
  std::vector<Bound> bounds;

  Body scores;
  Layout layout;  ///< Of a tile of scores.
  /// Where the weights pass from that layout to the step's, unless the two agree.
  std::optional<SharedLayout> passage;
  Body rows;

  /// The weighted sums, side by side, and their epilogue. It has no operands of its own. Its depth
  /// and stages are those of the keys.
  Product product;

  // With roles:
  int rowStages = 1;
  /// A group makes the weights of one tile while the sums of the one before are running.
  bool overlaps = false;
  /// The groups start their products in turn, so that the others make weights meanwhile.
  bool takesTurns = false;

  const MatrixStep& step() const { return *product.step; }
  Layout oneSum() const { return clipped(product.sums, product.tile); }
  /// Those that multiply, if there are roles.
  int groups() const { return product.tile.row / step().sums.extents().row; }
  int threads() const {
    return product.roles ? (groups() + 1) * product.crewThreads() : product.threads();
  }
};

}  // namespace gpucg::tile
