#include "ir/tile/verifier.h"

#include <algorithm>

#include "ir/ranges.h"

namespace gpucg::tile {
namespace {

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel) {}

  void expect(bool holds, std::string_view what) const {
    ensure(holds, "invalid tiles in {}: {}", kernel_.name, what);
  }

  void operator()(const Sweep& sweep) const {
    verify(sweep.body, 2);
    verify(sweep.layout, sweep.layout.extents());
    expect(sweep.layout.registers.empty(), "a sweep's layout has registers");
    expect(!sweep.edges || sweep.body.vectorDimension == Sweep::kRow || sweep.repeats.row == 1,
           "a thread has several rows with edges");
    const bool isHeld = sweep.isResident || !sweep.staging.isEmpty();
    expect(sweep.splits == 1 || sweep.isCluster || !isHeld, "a row is held across launches");
    expect(kernel_.cluster[1] == (sweep.isCluster ? sweep.splits : 1),
           "the cluster is not the row's blocks");
    expect(sweep.accumulated.empty() || (sweep.isResident && !sweep.edges && sweep.splits == 1),
           "a thread's columns change from row to row");
    for (const loop::NodeId reduction : sweep.combined) {
      expect(sweep.partials.contains(reduction), "a combined reduction has no partial results");
    }
    std::vector<int> stored = sweep.outerStores;
    for (const Pass& pass : sweep.passes) extend(stored, pass.stores);
    for (const int store : stored) {
      expect(std::ranges::count(stored, store) == 1, "a store is done twice");
      expect(sweep.body.stores.at(store).isInner != holds(sweep.outerStores, store),
             "a store is done at the wrong level");
    }
  }

  void operator()(const Chain& chain) const {
    const auto& [first, second] = chain.products;
    for (const Product& product : chain.products) {
      (*this)(product);
      expect(product.roles && product.roles->teams == 1 && product.cluster() == Point{1, 1},
             "a chain's tiles are not a block's own");
    }
    expect(first.epilogue.isKept && first.tile.row == second.tile.row &&
               first.epilogue.piece == Point{second.step->sums.extents().row, second.depth},
           "a chain's pieces are not the next product's operand");
  }

  void operator()(const Series& series) const {
    const Product& first = series.products.front();
    for (const Product& product : series.products) {
      (*this)(product);
      expect(product.roles && product.step == first.step && product.tile == first.tile &&
                 product.stages == first.stages && product.cluster() == first.cluster() &&
                 product.epilogue.slots == first.epilogue.slots &&
                 product.epilogue.piece == first.epilogue.piece,
             "a series has several shapes");
    }
  }

  void operator()(const Thin& thin) const {
    verify(thin.rows, thin.rows.extents());
    expect(thin.mostRows <= thin.rows.extents().row, "a row has no threads");
    for (const Thin::Product& product : thin.products) {
      verify(product.rows.body, 2);
      verify(product.epilogue, 2);
      for (const Thin::Factor& matrix : product.matrices) verify(matrix.body, 2);
      const Point sums = product.results.extents();
      verify(product.operands[0], {sums.row, product.depth()});
      verify(product.operands[1], {sums.column, product.depth()});
      expect(product.sums.size() == product.matrices.size(), "a sum has no matrix");
      expect(thin.mostRows <= sums.column, "the sums lack room");
    }
  }

  void operator()(const Product& product) const {
    const Point room = product.sums.extents();
    const Point stacked = product.stackedTile();
    const int threads = product.sums.threadCount();
    verify(product.sums, room, threads);
    expect(stacked.row == room.row && stacked.column <= room.column, "the sums lack room");
    expect(product.stages >= 2 && product.depth >= 2 * product.step->depth(),
           "the pipeline is too short");
    expect(product.roles.has_value() == product.step->readsShared, "the step needs other warps");
    for (std::size_t side = 0; side < product.operands.size(); ++side) {
      const Operand& operand = product.operands[side];
      const int free = component(room, Product::directionOf(side));
      expect(product.step->takes(operand.direction), "the step cannot read an operand");
      verify(operand.shared, {free, product.depth});
      if (!product.roles) verify(operand.fragment, {free, product.step->depth()});
      for (const Factor& factor : operand.factors) {
        const bool isGathered = side == 0 && factor.copied && product.cluster().column == 1;
        expect(product.roles ? factor.window || isGathered : !factor.window,
               "a factor has no way in");
        expect(factor.direction() == operand.direction || !(factor.window || factor.copied),
               "a copy would have to transpose");
        verify(factor, {product.edge(side), product.depth}, product.roles ? 2 * threads : threads);
      }
    }
    expect(std::ssize(product.epilogue.sums) ==
               std::ptrdiff_t{1} * product.operands[0].stacked() * product.operands[1].stacked(),
           "a sum has no factors");
    verify(product.epilogue, product.tile, threads);
  }

  void operator()(const Attention& attention) const {
    const Product& product = attention.product;
    const int threads = product.sums.threadCount();
    verify(attention.scores, 3);
    verify(attention.rows, 3);
    verify(attention.layout, {product.sums.extents().row, product.depth}, threads);
    expect(attention.layout.threads == product.sums.threads, "scores and sums have other rows");
    expect(product.roles.has_value() == attention.step().readsShared, "the step needs other warps");
    expect(product.stages >= 2 && (!product.roles || !attention.passage),
           "the weights have no way to the step");
    expect(attention.softmax || attention.rows.stores.empty(), "a row's store is never done");
    expect(!attention.softmax || attention.sums.size() == 1, "a softmax has several sums");
    for (const Attention::Matrix& matrix : attention.matrices) {
      expect(attention.step().takes(matrix.operand.direction), "the step cannot read a matrix");
      verify(matrix.operand.factors.at(0), matrix.extents, threads);
    }
    verify(product.epilogue, product.tile, threads);
  }

  void operator()(const Scan& scan) const {
    verify(scan.body, 2);
    expect(scan.threads.column % scan.team == 0, "a team spans rows");
    expect(!scan.ends || (scan.repeats.row == 1 && scan.team >= scan.body.lanes),
           "a row's ends do not fit its threads");
    expect(!scan.chain || scan.threads.column > 1, "a chain's groups have one link");
  }

  void operator()(const Patches& patches) const {
    verify(patches.body, patches.body.reducedDimension ? 2 : 1);
    std::size_t stored = 0;
    for (const Patches::Vector& vector : patches.stores) {
      expect(std::ssize(vector.lanes) == vector.width, "a stored vector has a gap");
      stored += vector.lanes.size();
    }
    expect(stored == patches.body.stores.size(), "a store is not done once");
  }

  void operator()(const Transposition& transposition) const {
    const Point tile = transposition.layout.extents();
    verify(transposition.body, 3);
    verify(transposition.layout, tile);
    for (const Transposition::StagedLoad& staged : transposition.loads) {
      verify(staged.body, 3);
      verify(staged.layout, tile);
      verify(staged.shared, tile);
    }
  }

  void operator()(const Sorting& sorting) const {
    verify(sorting.body, 2);
    expect(sorting.body.lanes == 1 && sorting.body.stores.size() == 1, "a sort has other work");
    expect(sorting.from ? sorting.run % sorting.mergedRun == 0
                        : sorting.rows * sorting.run % (std::int64_t{2} * sorting.threads) == 0,
           "a sort's runs do not fit its threads");
  }

 private:
  void verify(const Body& body, std::size_t dimensions) const {
    expect(body.dimensions.size() == dimensions, "a body has the wrong dimensions");
    expect(body.widths.size() == body.nodes.size(), "a node has no width");
    const auto fits = [&](int width) { return width >= 1 && body.lanes % width == 0; };
    expect(std::ranges::all_of(body.widths, fits) &&
               std::ranges::all_of(body.stores, fits, &Store::width),
           "an access does not divide its vector");
  }

  void verify(const Factor& factor, Point extents, int threads) const {
    verify(factor.body, 3);
    if (!factor.window) verify(factor.copy, extents, threads);
    expect(!factor.copied || factor.body.widths[*factor.copied] == factor.body.lanes,
           "a copied load is narrower than its vectors");
  }

  void verify(const Epilogue& epilogue, Point tile, int threads) const {
    const Point piece = epilogue.piece;
    const int stepRows = epilogue.layout.extents().row;
    verify(epilogue.body, 4);
    verify(epilogue.shared, piece);
    verify(epilogue.layout, {stepRows, piece.column}, threads);
    expect(stepRows <= piece.row && tile.row % piece.row == 0 && tile.column % piece.column == 0,
           "the epilogue's pieces do not nest");
    expect(epilogue.windows.empty() || (epilogue.windows.size() == epilogue.body.stores.size() &&
                                        (epilogue.isKept || epilogue.slots >= 2)),
           "a result has no way out");
  }

  void verify(const Layout& layout, Point extents, std::optional<int> threads = {}) const {
    expect(layout.threadCount() == threads.value_or(kernel_.threads()),
           "a layout has other threads than the block");
    expect(layout.extents() == extents && layout.isComplete(), "a layout does not cover its tile");
  }

  void verify(const SharedLayout& layout, Point extents) const {
    Layout offsets;
    for (const auto* bits : {&layout.rows, &layout.columns}) {
      for (const int offset : *bits) offsets.registers.push_back({.row = offset});
    }
    expect(1 << layout.rows.size() == extents.row && offsets.isComplete() &&
               offsets.extents().row == extents.row * extents.column,
           "a shared layout is not a permutation of its tile");
  }

  const Kernel& kernel_;
};

}  // namespace

void verify(const Kernel& kernel, const Target& target) {
  const Verifier verifier(kernel);
  verifier.expect(
      kernel.threads() >= target.warpSize && kernel.threads() <= target.maxThreadsPerBlock,
      "the target has no blocks of this size");
  std::visit(verifier, kernel.work);
}

}  // namespace gpucg::tile
