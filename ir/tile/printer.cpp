#include "ir/tile/printer.h"

#include "ir/ranges.h"

namespace gpucg::tile {
namespace {

class Printer {
 public:
  explicit Printer(std::span<const Buffer> buffers) : buffers_(buffers) {}

  std::string print(const Kernel& kernel) && {
    line(0, fmt::format("kernel {}: {} threads", kernel.name, kernel.threads()));
    std::visit([this](const auto& work) { print(work); }, kernel.work);
    return std::move(text_);
  }

 private:
  void line(std::size_t depth, const std::string& text) {
    text_ += std::string(2 * depth, ' ') + text + "\n";
  }

  void access(std::size_t depth, std::string_view verb, BufferId buffer, const Index& offset,
              int width) {
    line(depth, fmt::format("{} {}[{}]{}", verb, buffers_[buffer].name, gpucg::toString(offset),
                            width > 1 ? fmt::format(", {} at once", width) : ""));
  }

  void print(const Body& body, std::size_t depth) {
    std::vector<loop::Axis> ranges = body.dimensions;
    ranges.push_back(body.lane());
    std::erase_if(ranges, [](const loop::Axis& axis) { return axis.extent == 1; });
    const auto range = [](const loop::Axis& axis) {
      return axis.name + " < " + gpucg::toString(axis.extent);
    };
    if (!ranges.empty()) line(depth, "over " + joined(mapped(ranges, range), ", "));
    for (const auto& [name, value] : body.axes) {
      line(depth, fmt::format("axis {} = {}", name, gpucg::toString(value)));
    }
    for (std::size_t id = 0; id < body.nodes.size(); ++id) {
      const loop::Node& node = body.nodes[id];
      if (node.kind != loop::NodeKind::Load) continue;
      access(depth, holds(body.shifted, static_cast<loop::NodeId>(id)) ? "load and shift" : "load",
             node.buffer, node.indices[0], body.widths[id]);
    }
    for (const Store& store : body.stores) {
      access(depth, store.isAtomic() ? "atomically update" : "store", store.buffer, store.offset,
             store.width);
    }
  }

  void print(const Sweep& sweep) {
    print(sweep.body, 1);
    if (sweep.edges)
      line(1, "edges: one element at a time, the first " + gpucg::toString(sweep.edges->head) +
                  " and the last");
    line(1, fmt::format("layout: {}; repeated {}x{}, {}", toString(sweep.layout), sweep.repeats.row,
                        sweep.repeats.column, sweep.isResident ? "in one step" : "in a loop"));
    const auto reducer = [&](loop::NodeId id) {
      return std::string(loop::nameOf(sweep.body.nodes[id].reducer));
    };
    const auto stored = [&](int store) { return buffers_[sweep.body.stores[store].buffer].name; };
    if (!sweep.staging.isEmpty()) {
      std::vector<std::string> names = mapped(sweep.staging.loads, [&](loop::NodeId id) {
        return buffers_[sweep.body.nodes[id].buffer].name;
      });
      extend(names, mapped(sweep.staging.stores, stored));
      line(1, fmt::format("through shared memory, {} elements of each: {}",
                          sweep.staging.vectors * sweep.body.lanes, joined(names, ", ")));
    }
    if (sweep.isCluster)
      line(1, fmt::format("a cluster of {} blocks shares each row", sweep.splits.offset()));
    if (!sweep.combined.empty()) {
      line(1, fmt::format("combine {} parts of: {}", gpucg::toString(sweep.splits),
                          joined(mapped(sweep.combined, reducer), ", ")));
    }
    for (const Pass& pass : sweep.passes) {
      std::vector<std::string> work = mapped(pass.reductions, reducer);

      for (const int store : pass.stores) {
        work.push_back((sweep.accumulated.contains(store) ? "accumulate " : "store ") +
                       stored(store));
      }
      line(1, "pass: " + joined(work, ", "));
    }
  }

  void print(const Scan& scan) {
    print(scan.body, 1);
    if (scan.ends)
      line(1, fmt::format("ends: one element at a time, the first {} and the last",
                          gpucg::toString(scan.ends->head)));
    line(1, fmt::format("layout: {}x{} threads in teams of {}; repeated {}x{}, {}",
                        scan.threads.row, scan.threads.column, scan.team, scan.repeats.row,
                        scan.repeats.column, scan.chain ? "in a chain of blocks" : "in a loop"));
  }

  void print(const Patches& patches) {
    line(1, "over patch < " + gpucg::toString(patches.body.dimensions.front().extent));
    for (const auto& load : patches.loads) access(1, "load", load.buffer, load.offset, load.width);
    for (const auto& store : patches.stores)
      access(1, "store", store.buffer, store.offset, store.width);
  }

  void print(const Transposition& transposition) {
    for (const Transposition::StagedLoad& staged : transposition.loads) {
      line(1, "through shared memory:");
      print(staged.body, 2);
      line(2, "layout: " + toString(staged.layout));
      line(2, "shared: " + toString(staged.shared));
    }
    print(transposition.body, 1);
    line(1, "layout: " + toString(transposition.layout));
  }

  void print(const Sorting& sorting) {
    if (sorting.from) {
      line(1, fmt::format("merge runs of {} into {}", sorting.mergedRun, sorting.run));
      return;
    }
    print(sorting.body, 1);
    line(1, fmt::format("sort {} runs of {} in shared memory", sorting.rows, sorting.run));
  }

  void print(const Window& window, std::size_t depth) {
    const auto text = [](const Window::Axis& axis) {
      return fmt::format("{} < {} by {}", gpucg::toString(axis.position),
                         gpucg::toString(axis.extent), gpucg::toString(axis.stride));
    };
    line(depth,
         fmt::format("window on {} from {}: {}", buffers_[window.buffer].name,
                     gpucg::toString(window.start), joined(mapped(window.axes, text), ", ")));
  }

  void print(const Factor& factor) {
    if (factor.window) {
      print(*factor.window, 2);
      return;
    }
    print(factor.body, 2);
    line(2, fmt::format("{}: {}", factor.copied ? "copied asynchronously" : "through registers",
                        toString(factor.copy)));
  }

  void print(const Chain& chain) {
    print(chain.products[0]);
    line(1, "then, with those results as the first operand:");
    print(chain.products[1]);
  }

  void print(const Series& series) {
    for (const Product& product : series.products) {
      if (&product != series.products.data()) line(1, "then, through the same stages:");
      print(product);
    }
  }

  void print(const Thin& thin) {
    for (const Thin::Product& product : thin.products) {
      line(1,
           fmt::format("rows, in each block that takes tiles of {} columns:", product.columns()));
      print(product.rows.body, 2);
      line(2, "layout: " + toString(thin.rows));
      line(1, "matrix, straight into registers:");
      for (const Thin::Factor& matrix : product.matrices) print(matrix.body, 2);
      line(2, "fragment: " + toString(product.operands[0]));
      line(1, fmt::format("epilogue, of sums by {}:", thin.step->name));
      print(product.epilogue, 2);
    }
  }

  void print(const Attention& attention) {
    constexpr std::array kUses = {"rows", "keys", "values"};
    for (const Attention::Matrix& matrix : attention.matrices) {
      line(1, fmt::format("{}, {}x{}:", kUses.at(static_cast<std::size_t>(matrix.use)),
                          matrix.extents.row, matrix.extents.column));
      print(matrix.operand.factors.front());
      line(2, "shared: " + toString(matrix.operand.shared));
    }
    line(1, fmt::format("scores{}: {}", attention.softmax ? ", with a running softmax" : "",
                        toString(attention.layout)));
    print(attention.scores, 2);
    for (const Attention::Bound& bound : attention.bounds) {
      const Index margin = bound.start + bound.perRow * Index::variable("row") +
                           bound.perKey * Index::variable("key");
      line(2, "only where " + gpucg::toString(Condition{margin}));
    }
    if (attention.passage) line(2, "weights, in shared memory: " + toString(*attention.passage));
    for (const Store& store : attention.rows.stores)
      access(1, "store", store.buffer, store.offset, 1);
    print(attention.product);
  }

  void print(const Product& product) {
    for (const Operand& operand : product.operands) {
      if (operand.factors.empty()) continue;
      line(1, fmt::format("operand, in {} stages:", product.stages));
      for (const Factor& factor : operand.factors) print(factor);
      line(2, "shared: " + toString(operand.shared));
      if (!product.step->readsShared) line(2, "fragment: " + toString(operand.fragment));
    }
    line(1, fmt::format("sums, by {}: {}", product.step->name, toString(product.sums)));
    const Epilogue& epilogue = product.epilogue;
    line(1,
         fmt::format("epilogue, in pieces of {}x{}:", epilogue.piece.row, epilogue.piece.column));
    print(epilogue.body, 2);
    for (const Window& window : epilogue.windows) print(window, 2);
    line(2, "shared: " + toString(epilogue.shared));
    line(2, "layout: " + toString(epilogue.layout));
  }

  std::span<const Buffer> buffers_;
  std::string text_;
};

}  // namespace

std::string toString(const Kernel& kernel, std::span<const Buffer> buffers) {
  return Printer(buffers).print(kernel);
}

}  // namespace gpucg::tile
