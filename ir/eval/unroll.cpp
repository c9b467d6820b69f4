#include "ir/eval/unroll.h"

#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "ir/eval/host.h"
#include "ir/loop/steps.h"
#include "ir/ranges.h"

namespace gpucg::eval {
namespace {

using loop::Handover;
using loop::Nest;
using loop::NodeKind;

/// A 16-bit value is rounded by the time that it is handed over.
Nest copyOf(const Buffer& buffer, BufferId to, BufferId from) {
  Nest nest;
  for (const Index& size : buffer.sizes) {
    nest.axes.push_back({fmt::format("i{}", nest.axes.size()), size});
  }
  const std::vector<Index> subscripts = mapped(nest.axes, &loop::Axis::variable);
  nest.nodes = {
      {.kind = NodeKind::Load, .type = buffer.type, .indices = subscripts, .buffer = from}};
  if (isHalf(buffer.type)) {
    nest.nodes.push_back(
        {.kind = NodeKind::Apply, .type = buffer.type, .operands = {0}, .rounds = true});
  }
  nest.stores = {{to, subscripts, static_cast<loop::NodeId>(nest.nodes.size()) - 1}};
  return nest;
}

class Unroller {
 public:
  Unroller(const loop::Module& module, const UnrollOptions& options, Unrolled& out)
      : module_(module),
        options_(options),
        out_(out),
        evaluator_(out.module, out.sizes, options.given, options.doubt, options.mostWork),
        host_(out.sizes),
        instances_(module.buffers.size()) {
    std::iota(instances_.begin(), instances_.end(), 0);
  }

  void run(const loop::Block& block) {
    run(static_cast<const loop::Preamble&>(block));
    loop::forEachStep(block, [&](const auto& step) {
      if (out_.isComplete) run(step);
    });
  }

 private:
  void define(const std::string& symbol, std::int64_t value) {
    host_[symbol] = value;
    const std::string name =
        out_.sizes.contains(symbol) ? fmt::format("{}#{}", symbol, out_.sizes.size()) : symbol;
    out_.sizes[name] = value;
    if (name != symbol) renamed_[symbol] = name;
  }

  void rename(Index& index) const {
    if (renamed_.empty()) return;
    index = substitute(index, [&](const Atom& leaf) -> std::optional<Index> {
      if (leaf.kind() != AtomKind::Size || !renamed_.contains(leaf.name())) return std::nullopt;
      return Index(Atom(AtomKind::Size, renamed_.at(leaf.name()), leaf.isSigned()));
    });
  }

  void rename(std::vector<Index>& indices) const {
    for (Index& index : indices) rename(index);
  }

  /// The buffer that stands for `id` from now on.
  BufferId instantiate(BufferId id, bool isFresh) {
    std::vector<Buffer>& buffers = out_.module.buffers;
    instances_[id] = isFresh ? static_cast<BufferId>(buffers.size()) : id;
    if (isFresh) buffers.push_back(module_.buffers[id]);
    rename(buffers[instances_[id]].sizes);
    return instances_[id];
  }

  bool holds(const Condition& condition) const {
    return satisfies(gpucg::evaluate(condition.value, host_), condition.relation);
  }

  void run(const loop::Preamble& preamble) {
    runPreamble(preamble, host_);
    for (const Formula& formula : preamble.formulas) define(formula.symbol, host_[formula.symbol]);
  }

  void run(Nest nest) {
    for (loop::Axis& axis : nest.axes) rename(axis.extent);
    for (loop::Axis& axis : nest.reduced) rename(axis.extent);
    for (loop::Node& node : nest.nodes) {
      rename(node.indices);
      if (node.kind == NodeKind::Load) node.buffer = instances_[node.buffer];
    }
    if (nest.update) nest.update->base = instances_[nest.update->base];
    for (loop::Store& store : nest.stores) {
      rename(store.subscripts);
      store.buffer = instantiate(store.buffer, openLoops_ > 0);
    }
    out_.module.nests.push_back(std::move(nest));
  }

  void run(const loop::Fetch& fetch) {
    const std::optional<std::int64_t> value =
        options_.fetcher(fetch, [&] { return evaluator_.read(instances_[fetch.source], 0); });
    out_.isComplete = value.has_value();
    if (!value) return;
    define(fetch.symbol, *value);
    run(fetch.then);
  }

  void receive(std::span<const Handover> handovers, bool isFresh) {
    if (!out_.isComplete) return;
    for (const Handover& handover : handovers) {
      const BufferId from = instances_[handover.from];
      const BufferId to = instantiate(handover.to, isFresh);
      out_.module.nests.push_back(copyOf(out_.module.buffers[to], to, from));
    }
  }

  void run(const loop::Branch& branch) {
    const loop::Branch::Side& side = branch.sides[holds(branch.condition) ? 0 : 1];
    run(side.block);
    receive(side.results, openLoops_ > 0);
  }

  void run(const loop::Repeat& repeat) {
    receive(repeat.initial, true);
    ++openLoops_;
    for (std::int64_t round = 0; out_.isComplete; ++round) {
      define(repeat.counter, round);
      run(repeat.test);
      if (!out_.isComplete || !holds(repeat.condition)) break;
      run(repeat.body);
      receive(repeat.next, true);
      if (out_.module.nests.size() > options_.mostNests) out_.isComplete = false;
    }
    --openLoops_;
    const auto keep = [](const Handover& handover) { return Handover{handover.to, handover.to}; };
    receive(mapped(repeat.initial, keep), openLoops_ > 0);
  }

  const loop::Module& module_;
  const UnrollOptions& options_;
  Unrolled& out_;
  Evaluator evaluator_;

  SizeValues host_;                             ///< The present values, by the module's names.
  std::map<std::string, std::string> renamed_;  ///< The present names of redefined symbols.
  std::vector<BufferId> instances_;
  int openLoops_ = 0;
};

}  // namespace

Unrolled unroll(const loop::Module& module, const SizeValues& sizes, const UnrollOptions& options) {
  Unrolled out = {
      .module = {.name = module.name, .buffers = module.buffers, .failures = module.failures},
      .sizes = sizes};
  Unroller(module, options, out).run(module);
  return out;
}

}  // namespace gpucg::eval
