// Draws the products and the softmax that make a product's weights into its nest.

#include "sched/analysis/attention.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/index/simplify.h"
#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/contraction.h"
#include "sched/fusion/axis_maps.h"
#include "sched/fusion/chain.h"
#include "sched/fusion/fusion.h"

namespace gpucg::sched {
namespace {

using loop::Axis;
using loop::Nest;
using loop::Node;
using loop::NodeId;
using loop::NodeKind;

/// How many nests may lie between an inner product and the weights.
constexpr int kMostSteps = 12;
/// A tensor that follows from its indices by so few nodes, such as a causal mask or dropout's, is
/// drawn in too.
constexpr std::size_t kLargestMask = 32;

BufferId resultOf(const Nest& nest) { return nest.stores.front().buffer; }

/// The nests of a run, which each have one store.
class Run {
 public:
  Run(std::span<const Nest> nests, const Context& context) : context_(context) {
    for (const Nest& nest : nests) {
      for (const BufferId buffer : buffersReadBy(nest)) readers_[buffer].push_back(&nest);
      if (!nest.update) add(nest);
    }
  }

  const Nest* producerOf(BufferId buffer) const {
    const auto found = producers_.find(buffer);
    return found == producers_.end() ? nullptr : found->second;
  }

  std::span<const Nest* const> readersOf(BufferId buffer) const {
    const auto found = readers_.find(buffer);
    return found == readers_.end() ? std::span<const Nest* const>() : found->second;
  }

  /// Whether it is a short sum of products, or an elementwise function of one.
  bool isScores(BufferId buffer) const { return stepsFromScores_.contains(buffer); }
  /// Whether it is a reduction of scores, or an elementwise function of one.
  bool isStatistic(BufferId buffer) const { return stepsFromStatistic_.contains(buffer); }

 private:
  using Steps = std::map<BufferId, int>;

  void add(const Nest& nest) {
    const bool isPlain = nest.stores.size() == 1 && !has(nest, NodeKind::Scan) &&
                         !has(nest, NodeKind::Sort) && storesInOrder(nest);
    if (!isPlain) return;
    const BufferId result = resultOf(nest);
    producers_[result] = &nest;
    if (nest.reduced.empty()) {
      inherit(nest, stepsFromScores_);
      inherit(nest, stepsFromStatistic_);
      return;
    }
    const auto isOfScores = [&](BufferId read) { return isScores(read); };
    if (std::ranges::any_of(buffersReadBy(nest), isOfScores)) stepsFromStatistic_[result] = 0;
    if (summedProductOf(nest) && context_.hints(loop::volumeOf(nest.reduced)) <= kMostFeatures)
      stepsFromScores_[result] = 0;
  }

  void inherit(const Nest& nest, Steps& steps) const {
    for (const BufferId read : buffersReadBy(nest)) {
      const auto found = steps.find(read);
      if (found == steps.end() || found->second >= kMostSteps ||
          product(context_.buffers[read].sizes) != loop::volumeOf(nest.axes)) {
        continue;
      }
      int& own = steps[resultOf(nest)];
      own = std::max(own, found->second + 1);
    }
  }

  const Context& context_;
  std::map<BufferId, const Nest*> producers_;
  std::map<BufferId, std::vector<const Nest*>> readers_;
  Steps stepsFromScores_;
  Steps stepsFromStatistic_;
};

/// A product that computes its own weights.
struct Candidate {
  Nest nest;
  std::vector<BufferId> scores;  ///< What need no longer be stored.
  /// The rows' statistics that it can store for others.
  std::map<BufferId, loop::Store> statistics;
};

class Absorber {
 public:
  /// `width` has the axes along which only the other factor varies. They come last, so that sums
  /// of the same weights have the same loops.
  Absorber(const Nest& nest, std::vector<Axis> width, const Run& run, bool takesStatistics,
           const Context& context)
      : nest_(nest),
        run_(run),
        context_(context),
        takesStatistics_(takesStatistics),
        width_(std::move(width)),
        rows_(without(nest.axes, width_)),
        builder_(widthLast(), nest.reduced, context.facts) {}

  std::optional<Candidate> run() && {
    loop::Store store = nest_.stores.front();
    store.value = splice(nest_, {});
    builder_.store(store);
    absorbStatistics();
    if (found_.scores.empty() || isTooLarge_) return std::nullopt;
    for (const auto& [buffer, statistic] : found_.statistics) builder_.store(statistic);
    found_.nest = std::move(builder_).finish();
    for (const loop::Store& statistic : std::span(found_.nest.stores).subspan(1))
      found_.statistics[statistic.buffer] = statistic;
    if (!findAttention(found_.nest)) return std::nullopt;
    found_.nest.stores.resize(1);
    found_.nest.operators = std::move(operators_);
    found_.nest.location = nest_.location;
    return std::move(found_);
  }

 private:
  std::vector<Axis> widthLast() const {
    std::vector<Axis> all = rows_;
    extend(all, width_);
    return all;
  }

  static std::vector<Axis> without(std::vector<Axis> axes, std::span<const Axis> others) {
    std::erase_if(axes, [&](const Axis& axis) { return holds(others, axis); });
    return axes;
  }

  static bool usesAny(std::span<const Index> indices, std::span<const Axis> axes) {
    return std::ranges::any_of(axes, [&](const Axis& axis) {
      const Atom variable(AtomKind::Variable, axis.name);
      return std::ranges::any_of(indices, [&](const Index& at) { return contains(at, variable); });
    });
  }

  static VariableMap axesAt(const Nest& producer, const Node& load) {
    VariableMap axes;
    for (std::size_t i = 0; i < producer.axes.size(); ++i)
      axes[producer.axes[i].name] = load.indices[i];
    return axes;
  }

  NodeId splice(const Nest& source, const VariableMap& axes) {
    const auto rewrite = [this](const Node& load) {
      const std::optional<NodeId> value = replace(load);
      const Nest* producer = run_.producerOf(load.buffer);
      if (!value && producer != nullptr && producer >= &nest_) ++prematureLoads_;
      return value;
    };
    const NodeId value = builder_.splice(source, axes, {}, rewrite)[source.stores.front().value];
    for (const std::string& name : source.operators) addOnce(operators_, name);
    return value;
  }

  /// Where a guard only spares the load, it can be dropped.
  bool isInBounds(const Node& load) const {
    const std::vector<Index>& sizes = context_.buffers[load.buffer].sizes;
    return !load.guard || std::ranges::equal(load.indices, sizes, [&](auto& at, auto& size) {
      return builder_.facts().provesWithin(at, size);
    });
  }

  std::optional<NodeId> replace(const Node& load) {
    const Nest* producer = run_.producerOf(load.buffer);
    if (producer == nullptr || usesAny(load.indices, width_) || !isInBounds(load)) return {};
    const auto known = std::ranges::find_if(replaced_, [&](const auto& entry) {
      return entry.first.buffer == load.buffer && entry.first.indices == load.indices;
    });
    if (known != replaced_.end()) return known->second;
    isTooLarge_ = isTooLarge_ || std::ssize(replaced_) > std::ptrdiff_t{4} * kMostSteps;
    if (isTooLarge_) return std::nullopt;
    const std::optional<NodeId> value = usesAny(load.indices, nest_.reduced)
                                            ? scoreAt(*producer, load)
                                            : statisticAt(*producer, load);
    if (value) replaced_.emplace_back(load, *value);
    return value;
  }

  static bool isMask(const Nest& nest) {
    // Dropout's has a key for each row.
    const bool isChoice =
        nest.nodes[nest.stores.front().value].type == Type::Bool && !nest.axes.empty();
    const auto needsTensor = [&](const Node& node) {
      return node.kind == NodeKind::Check ||
             (node.kind == NodeKind::Load &&
              (!isChoice || usesAny(node.indices, {&nest.axes.back(), 1})));
    };
    return nest.reduced.empty() && nest.nodes.size() <= kLargestMask &&
           std::ranges::none_of(nest.nodes, needsTensor);
  }

  std::optional<NodeId> scoreAt(const Nest& producer, const Node& load) {
    if (isMask(producer)) return splice(producer, axesAt(producer, load));
    if (!run_.isScores(load.buffer)) return std::nullopt;
    if (!producer.reduced.empty()) return dotAt(producer, load);

    const NodeId value = splice(producer, axesAt(producer, load));
    const auto isOwn = [&](BufferId read) { return holds(found_.scores, read); };
    if (std::ranges::none_of(buffersReadBy(producer), isOwn)) return {};
    addOnce(found_.scores, load.buffer);
    return value;
  }

  /// Nothing unless exactly one factor varies along the keys.
  std::optional<NodeId> dotAt(Nest producer, const Node& load) {
    const Axis wanted = {fmt::format("d.{}", dotsTried_++), loop::volumeOf(producer.reduced)};
    const Index depth = builder_.innerAxis(wanted).variable();
    VariableMap axes = axesAt(producer, load);
    unflatten(depth, producer.reduced, axes);
    const auto isStreamed = [&](NodeId factor) {
      const std::vector<bool> isUsed = loop::reachableFrom(producer.nodes, {{factor}}, false);
      std::vector<Index> indices;
      for (std::size_t id = 0; id < isUsed.size(); ++id) {
        if (isUsed[id]) extend(indices, producer.nodes[id].indices);
      }
      return usesAny(mapped(indices, [&](const Index& at) { return substitute(at, axes); }),
                     nest_.reduced);
    };
    const Node& term = producer.nodes[*summedProductOf(producer)];
    if (std::ranges::count_if(term.operands, isStreamed) != 1) return std::nullopt;

    Node& sum = *std::ranges::find(producer.nodes, NodeKind::Reduce, &Node::kind);
    sum.kind = NodeKind::Dot;
    sum.indices = {depth};

    addOnce(found_.scores, load.buffer);
    for (const std::string& name : producer.operators) addOnce(operators_, name);
    return builder_.splice(producer, axes)[producer.stores.front().value];
  }

  std::optional<NodeId> statisticAt(const Nest& producer, const Node& load) {
    const bool reducesKeys = loop::volumeOf(producer.reduced) == loop::volumeOf(nest_.reduced);
    if (!takesStatistics_ || !run_.isStatistic(load.buffer) ||
        (!producer.reduced.empty() && !reducesKeys)) {
      return std::nullopt;
    }
    VariableMap axes = axesAt(producer, load);
    unflatten(flatten(nest_.reduced), producer.reduced, axes);
    const int before = prematureLoads_;
    const NodeId value = splice(producer, axes);
    if (prematureLoads_ != before) return std::nullopt;
    if (coversOnce(load)) {
      found_.statistics[load.buffer] = {
          .buffer = load.buffer, .subscripts = load.indices, .value = value};
    }
    return value;
  }

  /// Whether the rows are the buffer's elements.
  bool coversOnce(const Node& load) const {
    const std::vector<Index>& sizes = context_.buffers[load.buffer].sizes;
    Index place;
    for (std::size_t i = 0; i < sizes.size(); ++i) place = place * sizes[i] + load.indices[i];
    return simplify(place - flatten(rows_), builder_.facts()) == 0 &&
           simplify(product(sizes) - loop::volumeOf(rows_), builder_.facts()) == 0;
  }

  /// The weights may need only the maximum, while others read the sum.
  void absorbStatistics() {
    if (found_.statistics.empty()) return;
    const auto isOwn = [&](BufferId read) {
      return holds(found_.scores, read) || found_.statistics.contains(read);
    };
    const auto isAtHand = [&](BufferId read) {
      const Nest* producer = run_.producerOf(read);
      return isOwn(read) || context_.buffers[read].role == BufferRole::Input ||
             (producer != nullptr && producer < &nest_);
    };
    for (std::size_t visited = 0; visited < replaced_.size();) {
      const BufferId buffer = replaced_[visited++].first.buffer;
      for (const Nest* reader : run_.readersOf(buffer)) {
        if (reader == &nest_ || !isOwn(buffer) ||
            loop::volumeOf(reader->axes) != loop::volumeOf(rows_) ||
            !std::ranges::all_of(buffersReadBy(*reader), isAtHand)) {
          continue;
        }
        VariableMap axes;
        unflatten(flatten(rows_), reader->axes, axes);
        const auto indexOf = [&](const Axis& axis) {
          return simplify(axes[axis.name], builder_.facts());
        };
        replace({.kind = NodeKind::Load,
                 .indices = mapped(reader->axes, indexOf),
                 .buffer = resultOf(*reader)});
      }
    }
  }

  const Nest& nest_;
  const Run& run_;
  const Context& context_;
  bool takesStatistics_;
  std::vector<Axis> width_;
  std::vector<Axis> rows_;
  loop::NestBuilder builder_;
  std::vector<std::pair<Node, NodeId>> replaced_;
  std::vector<std::string> operators_;
  int dotsTried_ = 0;
  int prematureLoads_ = 0;  ///< Of what is stored only after the nest, as another row's statistic.
  bool isTooLarge_ = false;
  Candidate found_;
};

/// A load is masked only along what it moves along, and a tile may lie wholly beyond its matrix.
bool movesAlongKeys(const Nest& nest, const Context& context) {
  const Attention attention = findAttention(nest).value();
  const std::vector<Access> accesses = accessesOf(nest, context);
  const auto moves = [&](NodeId factor, loop::AxisSet axes) {
    const auto load = copiedLoad(nest.nodes, withoutWidening(nest.nodes, factor));
    return (std::ranges::find(accesses, load, &Access::load)->axes & axes) != 0;
  };
  const auto ofDot = [&](const Attention::Dot& dot) { return moves(dot.streamed, attention.keys); };
  const auto ofSum = [&](const Attention::Sum& sum) {
    return moves(sum.values, attention.keys) && moves(sum.values, attention.width);
  };
  return std::ranges::all_of(attention.dots, ofDot) && std::ranges::all_of(attention.sums, ofSum);
}

/// Without a softmax, the weights must outweigh the matrices. Two plain products in a row have
/// faster kernels of their own, unless storing the weights is what holds them up.
bool pays(const Nest& nest, const Context& context) {
  const Attention attention = findAttention(nest).value();
  if (attention.softmax) return true;
  const loop::Dependence dependence(nest);
  const auto extentOf = [&](loop::AxisSet axes) {
    return context.hints(loop::volumeOf(dependence.axesIn(axes)));
  };
  const double keys = extentOf(attention.keys);
  const double width = extentOf(attention.width);
  return 2 * std::min(keys, extentOf(attention.rows)) >= width &&
         (extentOf(attention.batch) > 1 || (keys > kWidestMiddle && 2 * width <= kMostFeatures));
}

std::optional<Candidate> candidateFor(const Nest& nest, const Run& run, const Context& context) {
  const auto isScores = [&](BufferId read) { return run.isScores(read); };
  const std::optional<NodeId> term = summedProductOf(nest);
  if (!term || run.producerOf(resultOf(nest)) == nullptr ||
      loop::volumeOf(loop::allAxesOf(nest)) == 0 ||
      std::ranges::none_of(buffersReadBy(nest), isScores)) {
    return std::nullopt;
  }
  const loop::Dependence dependence(nest);
  const std::vector<NodeId>& factors = nest.nodes[*term].operands;
  for (std::size_t side = 0; side < factors.size(); ++side) {
    const std::vector<Axis> width = dependence.axesIn(
        dependence.of(factors[1 - side]) & ~dependence.of(factors[side]) & ~dependence.reduced());
    if (width.empty() || context.hints(loop::volumeOf(width)) > kMostFeatures) continue;
    for (const bool takesStatistics : {true, false}) {
      auto found = Absorber(nest, width, run, takesStatistics, context).run();
      if (found && found->nest.nodes.size() <= kMaxNodesPerKernel &&
          movesAlongKeys(found->nest, context) && pays(found->nest, context))
        return found;
    }
  }
  return std::nullopt;
}

using Candidates = std::map<const Nest*, Candidate>;

/// What the nests must store, were the candidates to take their places.
struct Needs {
  Kept ofProducers;
  std::map<const Nest*, std::set<BufferId>> ofCandidates;

  Needs(std::span<const Nest> nests, const Candidates& candidates, const Kept& kept) {
    std::map<BufferId, const Nest*> providers;
    for (const auto& [nest, candidate] : candidates) {
      for (const auto& [buffer, store] : candidate.statistics) providers.try_emplace(buffer, nest);
    }
    const auto need = [&](BufferId buffer, const Nest* reader) {
      const auto provider = providers.find(buffer);
      const bool isProvided = provider != providers.end() && provider->second < reader;
      (isProvided ? ofCandidates[provider->second] : ofProducers).insert(buffer);
    };
    for (const BufferId buffer : kept) need(buffer, std::to_address(nests.end()));
    for (const Nest& nest : std::views::reverse(nests)) {
      if (!includes(nest)) continue;
      const auto candidate = candidates.find(&nest);
      for (const BufferId buffer :
           buffersReadBy(candidate == candidates.end() ? nest : candidate->second.nest)) {
        need(buffer, &nest);
      }
    }
  }

  bool includes(const Nest& nest) const {
    return ofCandidates.contains(&nest) || std::ranges::any_of(nest.stores, [&](const auto& store) {
             return ofProducers.contains(store.buffer);
           });
  }
};

}  // namespace

void formAttention(std::vector<Nest>& nests, const Kept& kept, const Context& context,
                   Notes& notes) {
  const Run run(nests, context);
  Candidates candidates;
  for (const Nest& nest : nests) {
    if (auto found = candidateFor(nest, run, context)) candidates.emplace(&nest, std::move(*found));
  }
  if (candidates.empty()) return;

  const auto nameOf = [&](BufferId buffer) { return context.buffers[buffer].name; };
  Needs needs(nests, candidates, kept);
  const auto isFutile = [&](const Candidates::value_type& entry) {
    const std::vector<BufferId>& scores = entry.second.scores;
    const auto stored = std::ranges::find_if(
        scores, [&](BufferId buffer) { return needs.ofProducers.contains(buffer); });
    if (stored == scores.end()) return false;
    const BufferId result = resultOf(*entry.first);
    notes.push_back({{result},
                     fmt::format("not attention: {}: something else needs {}", nameOf(result),
                                 nameOf(*stored))});
    return true;
  };
  while (std::erase_if(candidates, isFutile) > 0) needs = Needs(nests, candidates, kept);

  std::vector<Nest> formed;
  for (Nest& nest : nests) {
    if (!needs.includes(nest)) continue;
    if (const auto found = candidates.find(&nest); found != candidates.end()) {
      auto& [fused, scores, statistics] = found->second;
      for (const BufferId buffer : needs.ofCandidates[&nest] | std::views::reverse)
        fused.stores.insert(fused.stores.begin(), statistics.at(buffer));
      loop::removeDeadNodes(fused);
      const BufferId result = resultOf(nest);
      notes.push_back({{result},
                       fmt::format("attention: {}, which never stores {}", nameOf(result),
                                   joined(mapped(scores, nameOf), ", "))});
      nest = std::move(fused);
    }
    formed.push_back(std::move(nest));
  }
  nests = std::move(formed);
}

}  // namespace gpucg::sched
