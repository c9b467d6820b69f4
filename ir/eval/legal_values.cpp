#include "ir/eval/legal_values.h"

#include <algorithm>
#include <functional>
#include <map>

#include "ir/eval/host.h"
#include "ir/eval/operation.h"
#include "ir/loop/steps.h"
#include "ir/ranges.h"

namespace gpucg::eval {
namespace {

using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

/// The largest magnitude of an integer that is not a subscript.
constexpr std::int64_t kSmall = 50;

/// A value over all the points of its nest.
struct Summary {
  Estimate range;
  bool usesInput = false;
  /// The load from which it is computed, `kNoLoad` or `kSeveralLoads`.
  int origin = kNoLoad;

  static constexpr int kNoLoad = -1;
  static constexpr int kSeveralLoads = -2;

  void dependOn(const Summary& other) {
    usesInput = usesInput || other.usesInput;
    if (other.origin == kNoLoad || other.origin == origin) return;
    origin = origin == kNoLoad ? other.origin : kSeveralLoads;
  }
};

/// What follows if every integer input lies in one range.
struct Outcome {
  std::vector<bool> passes;    ///< For each check that the input reaches, whether it surely passes.
  bool mixesElements = false;  ///< Whether one of those checks looks at several elements.
  std::int64_t largestIndexed = 0;  ///< The largest size that the input is a subscript of.
};

class RangeRun {
 public:
  RangeRun(const loop::Module& module, const SizeValues& sizes, BufferId input, ValueRange range)
      : module_(module) {
    for (const auto& [name, value] : sizes) symbols_[name].range = IntegerEstimate::exactly(value);
    for (const Buffer& buffer : module.buffers) {
      Summary summary = {.range = anything(buffer.type),
                         .usesInput = std::ssize(buffers_) == input};
      if (buffer.role == BufferRole::Input && isInteger(buffer.type)) {
        const IntegerEstimate all = summary.range.integer;
        const std::int64_t low = std::clamp(range.low, all.low, all.high);
        summary.range = IntegerEstimate{low, low, std::clamp(range.high, all.low, all.high)};
      }
      buffers_.push_back(summary);
    }
  }

  Outcome run() && {
    visit(static_cast<const loop::Block&>(module_));
    return std::move(outcome_);
  }

 private:
  void visit(const loop::Block& block) {
    visit(static_cast<const loop::Preamble&>(block));
    loop::forEachStep(block, [this](const auto& step) { this->visit(step); });
  }

  void visit(const loop::Preamble& preamble) {
    for (const Formula& formula : preamble.formulas) {
      Summary summary;
      for (const Index& operand : formula.operands) summary.dependOn(summarise(operand));
      const auto range = [&](const Index& operand) { return rangeOf(operand); };
      summary.range = applyFormula(formula, mapped(formula.operands, range));
      symbols_[formula.symbol] = summary;
    }
    for (const Requirement& requirement : preamble.requirements) {
      Summary any = {.range = IntegerEstimate::exactly(0)};
      for (const Condition& condition : requirement.anyOf) {
        const Summary next = summarise(condition);
        any.dependOn(next);
        any.range = applyToIntegers(Scalar::Or, Type::Bool, any.range.integer, next.range.integer);
      }
      addCheck(any);
    }
  }

  void visit(const Nest& nest) {
    nest_ = &nest;
    nodes_.clear();
    for (const Node& node : nest.nodes) nodes_.push_back(summarise(node));
    for (const loop::Store& store : nest.stores) buffers_[store.buffer] = nodes_[store.value];
    if (!nest.update) return;
    const loop::Store& store = nest.stores.front();
    noteSubscripts(store.buffer, store.subscripts);
    include(store.buffer, buffers_[nest.update->base]);
    if (nest.update->combines)
      buffers_[store.buffer].range = anything(nest.nodes[store.value].type);
  }

  void visit(const loop::Fetch& fetch) {
    Summary& symbol = symbols_[fetch.symbol] = buffers_[fetch.source];
    symbol.range = symbolFor(module_.buffers[fetch.source].type, symbol.range);
    symbol.origin = Summary::kSeveralLoads;
    visit(fetch.then);
  }

  void visit(const loop::Branch& branch) {
    for (const loop::Branch::Side& side : branch.sides) visit(side.block);
    for (const auto& [to, from] : branch.sides[0].results) buffers_[to] = buffers_[from];
    for (const auto& [to, from] : branch.sides[1].results) include(to, buffers_[from]);
  }

  /// Only the first round is followed.
  void visit(const loop::Repeat& repeat) {
    for (const auto& [to, from] : repeat.initial) buffers_[to] = buffers_[from];
    symbols_[repeat.counter].range = IntegerEstimate::exactly(0);
    visit(repeat.test);
    visit(repeat.body);
    for (const auto& [to, from] : repeat.next) include(to, buffers_[from]);
  }

  void include(BufferId id, const Summary& other) {
    buffers_[id].range = either(module_.buffers[id].type, buffers_[id].range, other.range);
    buffers_[id].dependOn(other);
  }

  /// The last value of an axis, or 0 if it has none.
  std::int64_t lastOf(const Index& extent) const {
    return std::max<std::int64_t>(rangeOf(extent).high, 1) - 1;
  }

  static IntegerEstimate inIndices(Scalar op, const IntegerEstimate& a, const IntegerEstimate& b) {
    return applyToIntegers(op, Type::I64, a, b);
  }

  IntegerEstimate rangeOf(const Atom& atom) const {
    switch (atom.kind()) {
      case AtomKind::Size:
        ensure(symbols_.contains(atom.name()), "'{}' has no value", atom.name());
        return symbols_.at(atom.name()).range.integer;
      case AtomKind::Variable: {
        auto axis = std::ranges::find(nest_->axes, atom.name(), &loop::Axis::name);
        if (axis == nest_->axes.end()) {
          axis = std::ranges::find(nest_->reduced, atom.name(), &loop::Axis::name);
        }
        return {0, 0, lastOf(axis->extent)};
      }
      case AtomKind::Loaded:
        return nodes_[atom.node()].range.integer;
      case AtomKind::FloorDiv:
        return inIndices(Scalar::FloorDiv, rangeOf(atom.left()), rangeOf(atom.right()));
      case AtomKind::Mod:
        return inIndices(Scalar::Mod, rangeOf(atom.left()), rangeOf(atom.right()));
      default:
        return inIndices(atom.kind() == AtomKind::Min ? Scalar::Min : Scalar::Max,
                         rangeOf(atom.left()), rangeOf(atom.right()));
    }
  }

  IntegerEstimate rangeOf(const Index& index) const {
    auto sum = IntegerEstimate::exactly(index.offset());
    for (const Term& term : index.terms()) {
      auto product = IntegerEstimate::exactly(term.coefficient);
      for (const Atom& atom : term.factors)
        product = inIndices(Scalar::Mul, product, rangeOf(atom));
      sum = inIndices(Scalar::Add, sum, product);
    }
    return sum;
  }

  Summary summarise(const Index& index) const {
    Summary summary = {.range = rangeOf(index)};
    forEachAtom(index, [&](const Atom& atom) {
      if (atom.kind() == AtomKind::Loaded) summary.dependOn(nodes_[atom.node()]);
      if (atom.kind() == AtomKind::Size) summary.dependOn(symbols_.at(atom.name()));
    });
    return summary;
  }

  Summary summarise(const Node& node) {
    switch (node.kind) {
      case NodeKind::Constant:
        return {.range = exactly(node.constant)};
      case NodeKind::Index:
        return summarise(node.indices[0]);
      case NodeKind::Test:
        return summarise(Condition{node.indices[0], node.relation});
      case NodeKind::Apply:
        return summariseApply(node);
      case NodeKind::Load:
        return summariseLoad(node);
      case NodeKind::Check:
        return summariseCheck(node);
      case NodeKind::Sort:
        return {.range = IntegerEstimate{0, 0, lastOf(loop::volumeOf(nest_->reduced))}};
      default:
        return summariseReduce(node);
    }
  }

  Summary summarise(const Condition& condition) const {
    Summary summary = summarise(condition.value);
    Scalar op = condition.relation == Relation::Zero ? Scalar::Eq : Scalar::Ne;
    if (condition.relation == Relation::NonNegative) op = Scalar::Le;
    summary.range = inIndices(op, IntegerEstimate::exactly(0), summary.range.integer);
    return summary;
  }

  Summary summariseApply(const Node& node) const {
    const auto operand = [&](std::size_t i) {
      return nodes_[node.operands[std::min(i, node.operands.size() - 1)]].range;
    };
    Summary summary = {.range =
                           apply(operationOf(*nest_, node), operand(0), operand(1), operand(2))};
    // What only picks between two values is not held to their checks.
    for (const NodeId id : std::span(node.operands).subspan(node.op == Scalar::Select ? 1 : 0)) {
      summary.dependOn(nodes_[id]);
    }
    return summary;
  }

  void noteSubscripts(BufferId buffer, std::span<const Index> subscripts) {
    for (std::size_t i = 0; i < subscripts.size(); ++i) {
      if (!summarise(subscripts[i]).usesInput) continue;
      const std::int64_t size = rangeOf(module_.buffers[buffer].sizes[i]).low;
      outcome_.largestIndexed = std::max(outcome_.largestIndexed, size);
    }
  }

  Summary summariseLoad(const Node& node) {
    noteSubscripts(node.buffer, node.indices);
    Summary summary = buffers_[node.buffer];
    if (summary.origin != Summary::kSeveralLoads) summary.origin = static_cast<int>(nodes_.size());
    return summary;
  }

  void addCheck(const Summary& condition) {
    if (!condition.usesInput) return;
    outcome_.passes.push_back(condition.range.integer.low == 1);
    outcome_.mixesElements = outcome_.mixesElements || condition.origin == Summary::kSeveralLoads;
  }

  /// Guards are ignored, or values that switch the check off would count as the legal ones.
  Summary summariseCheck(const Node& node) {
    addCheck(nodes_[node.operands[0]]);
    return {.range = anything(Type::Bool)};
  }

  /// For a scan too.
  Summary summariseReduce(const Node& node) const {
    using enum loop::Reducer;
    Summary summary = nodes_[node.reducer == Sum ? node.operands.front() : node.operands.back()];
    summary.origin = Summary::kSeveralLoads;
    if (node.reducer == Sum && !isFloat(node.type)) {
      IntegerEstimate terms = rangeOf(loop::volumeOf(nest_->reduced));
      if (node.kind == NodeKind::Scan) terms.include(IntegerEstimate::exactly(1));
      summary.range = applyToIntegers(Scalar::Mul, node.type, summary.range.integer, terms);
    } else if (node.reducer == Sum || node.reducer == Prod || node.reducer == LogSumExp) {
      summary.range = anything(node.type);
    }
    return summary;
  }

  const loop::Module& module_;
  std::map<std::string, Summary> symbols_;
  std::vector<Summary> buffers_;
  const Nest* nest_ = nullptr;
  std::vector<Summary> nodes_;
  Outcome outcome_;
};

/// The value furthest from `from` towards `limit` for which `holds` is true, as it is for `from`.
std::int64_t furthest(std::int64_t from, std::int64_t limit,
                      const std::function<bool(std::int64_t)>& holds) {
  while (from != limit) {
    const std::int64_t middle = limit - (limit - from) / 2;
    if (holds(middle)) {
      from = middle;
    } else {
      limit = middle + (from < limit ? -1 : 1);
    }
  }
  return from;
}

class Search {
 public:
  Search(const loop::Module& module, const SizeValues& sizes, BufferId input)
      : module_(module),
        sizes_(sizes),
        input_(input),
        all_(IntegerEstimate::anything(module.buffers[input].type, 0)),
        best_(outcomeOf({0, 0})) {}

  std::vector<ValueRange> run() {
    const std::int64_t start = findStart();
    if (passCount(best_) == 0) return {{std::max(all_.low, -kSmall), kSmall}};
    const bool isSubscript = best_.largestIndexed > 0;
    std::vector<ValueRange> ranges = {
        grownFrom(start, isSubscript ? best_.largestIndexed : kSmall)};
    // A divisor should have both signs, which is safe if no check sees two elements at once.
    const bool mayBeNegative = !isSubscript && !best_.mixesElements && all_.low < 0;
    if (mayBeNegative && start >= 0 && passesAsWell({-1, -1})) {
      ranges.push_back(grownFrom(-1, kSmall));
    }
    return ranges;
  }

 private:
  static std::int64_t passCount(const Outcome& outcome) {
    return std::count(outcome.passes.begin(), outcome.passes.end(), true);
  }

  Outcome outcomeOf(ValueRange range) const {
    return RangeRun(module_, sizes_, input_, range).run();
  }

  bool passesAsWell(ValueRange range) const {
    const Outcome outcome = outcomeOf(range);
    return std::equal(best_.passes.begin(), best_.passes.end(), outcome.passes.begin(),
                      std::less_equal<>());
  }

  /// A single value that passes the most checks.
  std::int64_t findStart() {
    std::int64_t start = 0;
    for (std::int64_t size = 1; size <= all_.high / 2; size += 1 + size / 8) {
      for (const std::int64_t value : {size, -size}) {
        if (passCount(best_) == std::ssize(best_.passes)) return start;
        if (!all_.allows(value) || size > std::max(best_.largestIndexed, kSmall) * kSmall) continue;
        if (Outcome outcome = outcomeOf({value, value}); passCount(outcome) > passCount(best_)) {
          best_ = std::move(outcome);
          start = value;
        }
      }
    }
    return start;
  }

  /// It keeps the sign of `start`.
  ValueRange grownFrom(std::int64_t start, std::int64_t reach) const {
    const std::int64_t top = start < 0 ? -1 : start + std::min(reach, all_.high - start);
    const std::int64_t bottom = start < 0 ? start - std::min(reach, start - all_.low) : 0;
    const auto high = furthest(start, top, [&](auto end) { return passesAsWell({start, end}); });
    const auto low = furthest(start, bottom, [&](auto end) { return passesAsWell({end, high}); });
    return {low, high};
  }

  const loop::Module& module_;
  const SizeValues& sizes_;
  BufferId input_;
  IntegerEstimate all_;
  Outcome best_;
};

}  // namespace

std::vector<ValueRange> legalValues(const loop::Module& module, const SizeValues& sizes,
                                    BufferId input) {
  return Search(module, sizes, input).run();
}

}  // namespace gpucg::eval
