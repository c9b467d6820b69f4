#include "sched/plan/sweep_profile.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "ir/ranges.h"

namespace gpucg::sched {
namespace {

using loop::AxisSet;
using loop::NodeId;
using loop::NodeKind;
using tile::Along;
using tile::Sweep;

constexpr AxisSet kRowBit = loop::axisBit(Sweep::kRow);
constexpr AxisSet kColumnBit = loop::axisBit(Sweep::kColumn);
constexpr AxisSet kLaneBit = loop::axisBit(2);

constexpr double kDivisionInstructions = 4;
constexpr double kShiftInstructions = 10;
/// Longer ones are no worse, and this keeps a stride within 64 bits.
constexpr double kLongestStride = 1e15;

double wordsOf(Type type) { return std::max(1, byteSize(computeType(type)) / 4); }

/// A resident row keeps each value of an earlier pass from which a later one computes anew.
double wordsKeptFor(const tile::Body& body, const std::vector<bool>& used,
                    const std::vector<bool>& earlier) {
  const loop::Dependence dependence = body.dependence();
  std::set<NodeId> kept;
  for (NodeId id = 0; id < std::ssize(used); ++id) {
    if (!used[id] || earlier[id] || body.nodes[id].kind == NodeKind::Reduce) continue;
    for (const NodeId use : loop::usesOf(body.nodes[id])) {
      if (earlier[use] && (dependence.of(use) & kColumnBit) != 0) kept.insert(use);
    }
  }
  double words = 0;
  for (const NodeId id : kept)
    words += ((dependence.of(id) & kLaneBit) != 0 ? body.lanes : 1) * wordsOf(body.nodes[id].type);
  return words;
}

double longestLoadChain(const tile::Body& body) {
  std::vector<double> chains;
  for (const loop::Node& node : body.nodes) {
    double before = 0;
    for (const NodeId use : loop::usesOf(node)) before = std::max(before, chains[use]);
    chains.push_back(before + (node.kind == NodeKind::Load ? 1 : 0));
  }
  return std::max(1.0, std::ranges::max(chains));
}

/// For each element, and for joining two states.
std::pair<double, double> instructionsOf(const loop::Node& reduction) {
  switch (reduction.reducer) {
    case loop::Reducer::SumOfExp:
      return {5, 10};
    case loop::Reducer::Deviations:
    case loop::Reducer::Mean:
      return {4, 30};
    default:
      return reduction.operands.size() == 1 ? std::pair(1, 1) : std::pair(6, 8);
  }
}

class Profiler {
 public:
  Profiler(const SweepForm& form, const Context& context)
      : form_(form),
        body_(form.body),
        dependence_(body_.dependence()),
        uses_(body_.countUses(form.passes)),
        stagings_{form.staging(false, true), form.staging(true, false), form.staging(true, true)},
        fastest_{form.fastest(Sweep::kRow), form.fastest(Sweep::kColumn)} {
    const bool isPeeled = form.edges && form.direction() == Along::Columns;
    work_ = {.direction = form.direction(),
             .lanes = static_cast<double>(body_.lanes),
             .edgeElements = isPeeled ? form.edges->mostElements(body_.lanes) : 0.0,
             .rows = std::max(1.0, context.hints(body_.dimensions[Sweep::kRow].extent)),
             .columns = std::max(1.0, context.hints(body_.dimensions[Sweep::kColumn].extent)),
             .passes = static_cast<double>(form.passes.size()),
             .loadChain = longestLoadChain(body_)};
  }

  SweepProfile run(std::span<const Access> accesses) && {
    countPasses();
    countInstructions();
    for (int number = 0; const Access& access : accesses) {
      if (access.load) {
        addLoad(access);
      } else {
        addStore(access, number++);
      }
    }
    return std::move(work_);
  }

 private:
  Stream streamOf(const Access& access, AxisSet dimensions, int width) const {
    std::array strides = {0.0, 0.0};
    for (std::size_t i = 0; i < strides.size(); ++i) {
      if (fastest_[i])
        strides[i] = std::min(access.strides[*fastest_[i]], kLongestStride) * access.elementBytes;
    }
    const double laneStride = strides[body_.vectorDimension];
    strides[body_.vectorDimension] *= work_.lanes;
    return {.bytes = access.bytes(),
            .elementBytes = static_cast<double>(access.elementBytes),
            .laneStride = laneStride,
            .rowStride = strides[Sweep::kRow],
            .columnStride = strides[Sweep::kColumn],
            .width = static_cast<double>(width),
            .instructions = (dimensions & kLaneBit) != 0 ? work_.lanes / width : 1,
            .dimensions = dimensions};
  }

  /// `number` is what the stagings' `list` would have for it.
  void add(Stream stream, std::vector<int> tile::Staging::* list, int number, double extra = 0) {
    const auto isIn = [&](std::size_t staging) { return holds(stagings_[staging].*list, number); };
    stream.staged = {{{false, isIn(0)}, {isIn(1), isIn(2)}}};
    const double cost =
        2 * stream.instructions + (stream.elementBytes < 4 ? stream.words() : 0) + extra;
    work_.onceInstructions.at(stream.dimensions) += cost;
    work_.loopedInstructions.at(stream.dimensions) += cost * stream.passes;
    work_.streams.push_back(stream);
  }

  void addLoad(const Access& access) {
    const NodeId id = *access.load;
    const bool isShifted = holds(body_.shifted, id);
    Stream stream =
        streamOf(access, dependence_.of(id), isShifted ? body_.lanes : body_.widths[id]);
    stream.passes = std::max(1, uses_[id]);
    if (isShifted) stream.instructions = 2;
    add(stream, &tile::Staging::loads, id, isShifted ? kShiftInstructions : 0);
  }

  void addStore(const Access& access, int number) {
    if (form_.accumulated.contains(number)) {
      work_.totalRegisters += work_.lanes * access.elementBytes / 4;
      work_.onceInstructions.element += work_.lanes;
      return;
    }
    const tile::Store& store = body_.stores[number];
    Stream stream = streamOf(access, dependence_.of(store.offset), store.width);
    stream.isStore = true;
    add(stream, &tile::Staging::stores, number);
  }

  void countPasses() {
    std::vector<bool> earlier(body_.nodes.size());
    for (const tile::Pass& pass : form_.passes) {
      const std::vector<bool> used = loop::reachableFrom(body_.nodes, body_.rootsOf(pass), false);
      work_.keptRegisters = std::max(work_.keptRegisters, wordsKeptFor(body_, used, earlier));
      bool loads = false;
      for (NodeId id = 0; id < std::ssize(used); ++id) {
        loads = loads || (used[id] && !earlier[id] && body_.nodes[id].kind == NodeKind::Load);
        earlier[id] = earlier[id] || used[id];
      }
      work_.loadingPasses += loads ? 1 : 0;
      work_.reducingPasses += pass.reductions.empty() ? 0 : 1;
    }
  }

  void countReducer(NodeId id) {
    const double states = work_.direction == Along::Rows ? work_.lanes : 1;
    for (const Type part : body_.stateOf(id)) work_.stateRegisters += states * wordsOf(part);
    const auto [each, joining] = instructionsOf(body_.nodes[id]);
    work_.combineInstructions += states * joining;
    if (body_.stateOf(id).size() > 1)
      work_.revisitedRegisters =
          std::max(work_.revisitedRegisters, work_.lanes * wordsOf(body_.stateOf(id).front()));
    const double cost = (work_.lanes + 1) * each;
    work_.onceInstructions.element += cost;
    work_.loopedInstructions.element += cost;
  }

  void countInstructions() {
    std::set<Atom> divisions;
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
      const loop::Node& node = body_.nodes[id];
      if (node.kind == NodeKind::Reduce) {
        countReducer(id);
        continue;
      }
      const auto charge = [&](AxisSet dimensions, double each) {
        const double cost = each * ((dimensions & kLaneBit) != 0 ? work_.lanes : 1);
        work_.onceInstructions.at(dimensions) += cost;
        work_.loopedInstructions.at(dimensions) += cost * std::max(1, uses_[id]);
      };
      if (node.indices.empty()) charge(dependence_.of(id), instructionsFor(node));
      if (node.kind == NodeKind::Test || node.kind == NodeKind::Index)
        charge(dependence_.of(id), 1);
      for (const Index& index : node.indices) {
        forEachAtom(index, [&](const Atom& atom) {
          const bool isNew = !atom.isLeaf() && !atom.isUniform() && divisions.insert(atom).second;
          if (isNew) charge(dependence_.of(Index(atom)), kDivisionInstructions);
        });
      }
    }
  }

  const SweepForm& form_;
  const tile::Body& body_;
  loop::Dependence dependence_;
  std::vector<int> uses_;  ///< For each node, how many passes use it.
  std::array<tile::Staging, 3> stagings_;
  std::array<std::optional<std::size_t>, 2> fastest_;
  SweepProfile work_;
};

}  // namespace

double& PerLevel::at(AxisSet dimensions) {
  if ((dimensions & kColumnBit) == 0) return row;
  return (dimensions & kRowBit) == 0 ? column : element;
}

double PerLevel::perThread(const SweepShape& shape, double steps) const {
  return row * shape.repeats.row +
         steps * shape.repeats.column * (column + element * shape.repeats.row);
}

double Stream::words() const { return std::ceil(width * elementBytes / 4) * instructions; }

bool SweepProfile::stages(bool isResident, bool hasOneRow) const {
  return std::ranges::any_of(
      streams, [&](const Stream& stream) { return stream.isStaged(isResident, hasOneRow); });
}

SweepProfile profileOf(const SweepForm& form, std::span<const Access> accesses,
                       const Context& context) {
  SweepProfile work = Profiler(form, context).run(accesses);
  work.traffic = trafficOf(accesses, context);
  return work;
}

}  // namespace gpucg::sched
