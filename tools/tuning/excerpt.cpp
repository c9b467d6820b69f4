#include "tools/tuning/excerpt.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>

#include <fmt/ranges.h>

#include "ir/eval/shapes.h"
#include "ir/loop/dependence.h"
#include "ir/loop/printer.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/names.h"
#include "tools/compiler/sizes.h"
#include "tools/host_tensor.h"
#include "tools/tuning/renaming.h"

namespace gpucg::tools {
namespace {

using loop::Nest;
using loop::NodeKind;

constexpr std::size_t kLongestLabel = 40;

/// FNV-1a. Unlike `std::hash`, it is the same in every build.
std::uint64_t stableHash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3U;
  return hash;
}

bool holdsFloat(const Nest& nest, const Atom& size) {
  return std::ranges::any_of(nest.nodes, [&](const loop::Node& node) {
    if (node.kind != NodeKind::Apply || node.op != Scalar::Bitcast) return false;
    const loop::Node& bits = nest.nodes[node.operands.front()];
    return bits.kind == NodeKind::Index && bits.indices.front() == Index(size);
  });
}

class Cutter {
 public:
  explicit Cutter(const sched::Subject& subject) : whole_(*subject.fused), nests_(subject.nests) {
    excerpt_.spared = subject.spared;
  }

  Excerpt run() && {
    addBuffers();
    loop::Module& module = excerpt_.module;
    module.name = "excerpt";
    module.failures = {{.message = "a check failed"}};
    for (const Nest* nest : nests_) {
      for (const loop::Axis& axis : loop::allAxesOf(*nest)) needHint(axis.extent);
      module.nests.push_back(renaming_.of(*nest));
      if (nest->update) updateInPlace(module.nests.back());
    }
    for (BufferId id = 0; id < std::ssize(module.buffers); ++id) {
      if (module.buffers[id].role == BufferRole::Output) module.outputs.push_back(id);
    }
    addAssumptions();
    return std::move(excerpt_);
  }

 private:
  BufferId idOf(BufferId original) const {
    const std::vector<BufferId>& origins = excerpt_.origins;
    return static_cast<BufferId>(std::ranges::find(origins, original) - origins.begin());
  }

  Index symbolFor(const Atom& size) {
    const auto [entry, isNew] = symbols_.try_emplace(size.name());
    if (!isNew) return entry->second;
    const std::string name = fmt::format("s{}", symbols_.size() - 1);
    excerpt_.module.scalars.push_back({.symbol = name});
    const auto hint = whole_.hints.find(size.name());
    std::int64_t value = 1;
    if (hint != whole_.hints.end()) {
      value = excerpt_.module.hints[name] = hint->second;
    } else if (std::ranges::any_of(nests_, [&](const Nest* n) { return holdsFloat(*n, size); })) {
      value = std::bit_cast<std::int64_t>(1.0);
    }
    excerpt_.sizes[name] = excerpt_.originalSizes[size.name()] = value;
    return entry->second = Index(Atom(AtomKind::Size, name, size.isSigned()));
  }

  void needHint(const Index& size) {
    excerpt_.isHinted = excerpt_.isHinted && determines(whole_.hints, size);
  }

  void addBuffers() {
    std::vector<BufferId> stored;
    for (const Nest* nest : nests_) {
      for (const BufferId id : sched::buffersReadBy(*nest)) {
        if (!holds(stored, id)) addOnce(excerpt_.origins, id);
      }
      extend(stored, mapped(nest->stores, &loop::Store::buffer));
    }
    std::erase_if(stored, [&](BufferId id) { return holds(excerpt_.spared, id); });
    extend(excerpt_.origins, stored);
    extend(excerpt_.origins, excerpt_.spared);
    for (const BufferId original : excerpt_.origins) {
      const Buffer& buffer = whole_.buffers[original];
      BufferRole role = holds(stored, original) ? BufferRole::Output : BufferRole::Input;
      if (holds(excerpt_.spared, original)) role = BufferRole::Temporary;
      excerpt_.module.buffers.push_back(renaming_.of(buffer, idOf(original), role));
      for (const Index& size : buffer.sizes) needHint(size);
      for (const Index& stride : buffer.strides) needHint(stride);
    }
  }

  /// Otherwise its time would include that of copying the base.
  void updateInPlace(const Nest& nest) {
    loop::Module& module = excerpt_.module;
    const loop::Mutation mutation = {nest.update->base, nest.stores.front().buffer};
    const Buffer& base = module.buffers[mutation.input];
    const auto spreads = [&](const Index& size, const Index& stride) {
      return size == 1 || stride != 0;
    };
    if (base.role != BufferRole::Input || !std::ranges::equal(base.sizes, base.strides, spreads) ||
        holds(mapped(module.mutations, &loop::Mutation::input), mutation.input)) {
      return;
    }
    module.buffers[mutation.value].role = BufferRole::Temporary;
    module.mutations.push_back(mutation);
  }

  void addAssumptions() {
    for (const Condition& fact : whole_.assumptions) {
      if (!determines(excerpt_.originalSizes, fact.value)) continue;
      const Condition renamed = {renaming_.of(fact.value), fact.relation};
      excerpt_.module.assumptions.push_back(renamed);
      excerpt_.module.requirements.push_back({{renamed}, "the hints break an assumption"});
    }
  }

  const loop::Module& whole_;
  std::span<const Nest* const> nests_;
  Excerpt excerpt_;
  std::map<std::string, Index> symbols_;
  Renaming renaming_ = {.buffer = std::bind_front(&Cutter::idOf, this),
                        .symbol = std::bind_front(&Cutter::symbolFor, this)};
};

}  // namespace

Excerpt excerptOf(const sched::Subject& subject) { return Cutter(subject).run(); }

std::size_t Excerpt::inputCount() const {
  return std::ranges::count(module.buffers, BufferRole::Input, &Buffer::role);
}

std::string Excerpt::name() const {
  std::vector<std::string> operators;
  for (const Nest& nest : module.nests) {
    for (const std::string& computed : nest.operators) addOnce(operators, computed);
  }
  const std::string label = operators.empty() ? "copy" : joined(operators, " ");
  loop::Module unhinted = module;
  unhinted.hints.clear();
  return fmt::format("{}-{:016x}", sched::identifierFrom(label.substr(0, kLongestLabel)),
                     stableHash(loop::toString(unhinted)));
}

std::string Excerpt::signature() const {
  const auto valueOf = [&](const Index& index) { return evaluate(index, sizes); };
  const std::vector<std::string> tensors = mapped(module.buffers, [&](const Buffer& buffer) {
    const eval::Shape shape = mapped(buffer.sizes, valueOf);
    const eval::Shape strides = mapped(buffer.strides, valueOf);
    if (isRowMajor(shape, strides)) return describe(buffer.type, shape);
    return fmt::format("{} strides [{}]", describe(buffer.type, shape), fmt::join(strides, ", "));
  });
  // A window's length need not show in any tensor.
  eval::Shape reduced;
  for (const Nest& nest : module.nests) {
    if (!nest.reduced.empty()) addOnce(reduced, valueOf(loop::volumeOf(nest.reduced)));
  }
  const std::span all(tensors);
  return fmt::format("{} -> {}{}{}", fmt::join(all.first(inputCount()), ", "),
                     fmt::join(all.subspan(inputCount(), resultCount()), ", "),
                     reduced.empty() ? "" : ", reducing ", fmt::join(reduced, " and "));
}

}  // namespace gpucg::tools
