#include "sched/host_program.h"

#include <map>
#include <set>

#include "ir/loop/steps.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/uses.h"
#include "sched/host_symbols.h"

namespace gpucg::sched {
namespace {

using loop::Handover;
using Steps = HostSymbols::Steps;

class Assembler {
 public:
  Assembler(const loop::Module& module, const Target& target, std::vector<GeneratedGroup> groups)
      : module_(module),
        groups_(std::move(groups)),
        symbols_(module, groups_),
        program_{.name = module.name,
                 .arch = std::string(target.name),
                 .buffers = module.buffers,
                 .scalars = module.scalars,
                 .outputs = module.outputs,
                 .updated = mapped(module.mutations, &loop::Mutation::input),
                 .failures = module.failures} {
    for (GeneratedGroup& group : groups_) anchoredAt_[group.nests[group.anchor]] = &group;
  }

  program::Program run() && {
    Scope scope;
    for (const auto& [buffer, step] : Uses(module_).lastReads) {
      if (module_.buffers[buffer].role == BufferRole::Input && !holds(program_.updated, buffer))
        scope.owned.insert(buffer);
    }
    program_.steps = assemble(module_, module_.outputs, std::move(scope));
    return std::move(program_);
  }

 private:
  /// A block that is being assembled.
  struct Scope {
    Steps steps;
    std::set<BufferId> owned;  ///< What it must release or hand over.
  };

  Steps assemble(const loop::Block& block, const std::vector<BufferId>& kept, Scope scope) {
    symbols_.openBlock();
    add(static_cast<const loop::Preamble&>(block), scope);
    const Uses uses = usesAtAnchors(block);
    int step = 0;
    loop::forEachStep(block, [&](const auto& work) {
      add(work, scope);
      std::erase_if(scope.owned, [&](BufferId buffer) {
        if (uses.lastRead(buffer) > step || holds(kept, buffer)) return false;
        scope.steps.emplace_back(program::Release{buffer});
        held_.erase(buffer);
        return true;
      });
      ++step;
    });
    symbols_.closeBlock();
    return std::move(scope.steps);
  }

  /// A nest that runs later than it stands needs its buffers for longer.
  Uses usesAtAnchors(const loop::Block& block) const {
    Uses uses(block);
    for (const auto& [anchor, step] : uses.steps) {
      const auto found = anchoredAt_.find(anchor);
      if (found == anchoredAt_.end()) continue;
      for (const loop::Nest* nest : std::span(found->second->nests).first(found->second->anchor)) {
        for (const BufferId id : buffersReadBy(*nest))
          uses.lastReads[id] = std::max(uses.lastRead(id), step);
      }
    }
    return uses;
  }

  static void add(const loop::Preamble& preamble, Scope& scope) {
    extend(scope.steps, preamble.formulas);
    extend(scope.steps, preamble.requirements);
  }

  void add(const loop::Nest& anchor, Scope& scope) {
    const auto found = anchoredAt_.find(&anchor);
    if (found == anchoredAt_.end()) return;
    GeneratedGroup& group = *found->second;
    for (const loop::Nest* nest : group.nests) allocateFor(*nest, group.spared, scope);
    program::Choose choice = assemble(std::move(group.together), scope);
    Steps apart;
    for (const BufferId buffer : group.spared) apart.emplace_back(program::Allocate{buffer});
    for (Variants& variants : group.apart) append(assemble(std::move(variants), scope), apart);
    for (const BufferId buffer : group.spared) apart.emplace_back(program::Release{buffer});
    if (!group.apart.empty()) choice.variants.push_back({.steps = std::move(apart)});
    append(std::move(choice), scope.steps);
  }

  void allocateFor(const loop::Nest& nest, std::span<const BufferId> spared, Scope& scope) {
    for (const loop::Store& store : nest.stores) {
      if (module_.buffers[store.buffer].role == BufferRole::Input || held_.contains(store.buffer) ||
          holds(spared, store.buffer))
        continue;
      scope.steps.emplace_back(program::Allocate{store.buffer});
      receive(store.buffer, scope);
    }
  }

  program::Choose assemble(Variants variants, Scope& scope) {
    program::Choose choice;
    for (GeneratedVariant& variant : variants)
      choice.variants.push_back(assemble(std::move(variant), scope));
    return choice;
  }

  static void append(program::Choose choice, Steps& steps) {
    if (choice.variants.size() == 1) extend(steps, choice.variants.front().steps);
    if (choice.variants.size() > 1) steps.emplace_back(std::move(choice));
  }

  static void add(const loop::Fetch& fetch, Scope& scope) {
    scope.steps.emplace_back(program::Fetch{.buffer = fetch.source, .symbol = fetch.symbol});
    add(fetch.then, scope);
  }

  void add(const loop::Branch& branch, Scope& scope) {
    program::Choose choice;
    for (const auto& [block, results] : branch.sides) {
      Steps steps = assemble(block, mapped(results, &Handover::from), {});
      for (const auto& [to, from] : results)
        steps.emplace_back(program::Move{.to = to, .from = from});
      choice.variants.push_back({.steps = std::move(steps)});
    }
    choice.variants.front().guards = {branch.condition};
    scope.steps.emplace_back(std::move(choice));
    for (const Handover& result : branch.sides.front().results) receive(result.to, scope);
  }

  void add(const loop::Repeat& repeat, Scope& scope) {
    for (const auto& [to, from] : repeat.initial) {
      scope.steps.emplace_back(program::Move{.to = to, .from = from});
      scope.owned.erase(from);
      receive(to, scope);
    }
    program::Repeat loop{.counter = repeat.counter,
                         .test = assemble(repeat.test, {}, {}),
                         .condition = repeat.condition,
                         .body = assemble(repeat.body, mapped(repeat.next, &Handover::from), {})};
    for (const auto& [to, from] : repeat.next) {
      if (to == from) continue;
      loop.body.emplace_back(program::Release{to});
      loop.body.emplace_back(program::Move{.to = to, .from = from});
    }
    scope.steps.emplace_back(std::move(loop));
  }

  void receive(BufferId buffer, Scope& scope) {
    held_.insert(buffer);
    scope.owned.insert(buffer);
  }

  program::Variant assemble(GeneratedVariant generated, Scope& scope) {
    program::Variant variant{.guards = generated.guards};
    symbols_.define(generated, scope.steps, variant.steps);
    const auto firstScratch = static_cast<BufferId>(program_.buffers.size());
    extend(program_.buffers, generated.scratch);
    for (BufferId id = firstScratch; id < std::ssize(program_.buffers); ++id) {
      variant.steps.emplace_back(program::Allocate{id});
    }
    for (auto& [kernel, launch] : generated.launches) {
      for (thread::ScalarArgument& scalar : kernel.code.scalars)
        scalar.name = symbols_.nameOf(scalar.value);
      for (thread::Memory& memory : kernel.code.memories) {
        const auto scratch = static_cast<BufferId>(memory.buffer - std::ssize(module_.buffers));
        if (memory.space == thread::Space::Global && scratch >= 0)
          memory.buffer = firstScratch + scratch;
      }
      launch.kernel = static_cast<int>(program_.kernels.size());
      program_.kernels.push_back(std::move(kernel));
      variant.steps.emplace_back(launch);
    }
    for (BufferId id = firstScratch; id < std::ssize(program_.buffers); ++id) {
      variant.steps.emplace_back(program::Release{id});
    }
    return variant;
  }

  const loop::Module& module_;
  std::vector<GeneratedGroup> groups_;
  std::map<const loop::Nest*, GeneratedGroup*> anchoredAt_;
  HostSymbols symbols_;
  program::Program program_;
  std::set<BufferId> held_;
};

}  // namespace

program::Program assembleProgram(const loop::Module& module, const Target& target,
                                 std::vector<GeneratedGroup> groups) {
  return Assembler(module, target, std::move(groups)).run();
}

}  // namespace gpucg::sched
