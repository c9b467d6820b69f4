#include "sched/host_program.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/hash.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/names.h"

namespace gpucg::sched {
namespace {

struct HostValueHash {
  std::size_t operator()(const HostValue& value) const {
    return mixHash(value.operand.hash(), static_cast<std::size_t>(value.function));
  }
};

bool isSymbol(const HostValue& value) {
  const auto atom = value.operand.asAtom();
  return value.function == HostFunction::Identity && atom && atom->isLeaf();
}

std::vector<HostValue> valuesUsedBy(const GeneratedVariant& variant) {
  std::vector<HostValue> values;
  for (const GeneratedLaunch& launch : variant.launches) {
    for (const thread::ScalarArgument& scalar : launch.kernel.code.scalars) {
      if (!isSymbol(scalar.value)) addOnce(values, scalar.value);
    }
  }
  return values;
}

class Assembler {
 public:
  Assembler(const loop::Module& module, const Target& target)
      : module_(module),
        program_{.name = module.name,
                 .arch = std::string(target.name),
                 .buffers = module.buffers,
                 .outputs = module.outputs,
                 .failures = module.failures} {
    for (const Buffer& buffer : module.buffers) {
      names_.reserve(buffer.name);
      for (const auto* layout : {&buffer.sizes, &buffer.strides}) {
        for (const Index& index : *layout)
          forEachAtom(index, [&](const Atom& a) { names_.reserve(a.name()); });
      }
    }
  }

  program::Program run(std::vector<std::vector<GeneratedVariant>> nests) && {
    std::map<BufferId, std::size_t> lastReader;
    for (std::size_t nest = 0; nest < nests.size(); ++nest) {
      for (const BufferId buffer : buffersReadBy(module_.nests[nest])) lastReader[buffer] = nest;
      for (const GeneratedVariant& variant : nests[nest]) {
        for (const HostValue& value : valuesUsedBy(variant)) symbols_[value].users.insert(nest);
      }
    }
    extend(program_.steps, module_.requirements);
    for (std::size_t nest = 0; nest < nests.size(); ++nest) {
      for (const loop::Store& store : module_.nests[nest].stores) {
        program_.steps.emplace_back(program::Allocate{store.buffer});
      }
      addChoice(std::move(nests[nest]));
      for (const BufferId buffer : buffersReadBy(module_.nests[nest])) {
        if (lastReader[buffer] == nest && module_.buffers[buffer].role != BufferRole::Output) {
          program_.steps.emplace_back(program::Release{buffer});
        }
      }
    }
    return std::move(program_);
  }

 private:
  struct Symbol {
    std::string name;
    std::set<std::size_t> users;
    bool isDefinedForAll = false;
  };

  const std::string& nameOf(const HostValue& value) {
    std::string& name = symbols_[value].name;
    if (name.empty())
      name = isSymbol(value) ? value.operand.asAtom()->name() : names_.fresh(symbolFor(value));
    return name;
  }

  /// What several kernels need is defined ahead of the first, and the rest only where it is used.
  void define(const GeneratedVariant& variant, std::vector<program::Step>& own) {
    for (const HostValue& value : valuesUsedBy(variant)) {
      Symbol& symbol = symbols_[value];
      if (symbol.isDefinedForAll) continue;
      symbol.isDefinedForAll = symbol.users.size() > 1;
      (symbol.isDefinedForAll ? program_.steps : own)
          .emplace_back(program::Define{nameOf(value), value});
    }
  }

  program::Variant assemble(GeneratedVariant generated) {
    program::Variant variant{.guards = generated.guards};
    define(generated, variant.steps);
    const auto firstScratch = static_cast<BufferId>(program_.buffers.size());
    extend(program_.buffers, generated.scratch);
    for (BufferId id = firstScratch; id < std::ssize(program_.buffers); ++id) {
      variant.steps.emplace_back(program::Allocate{id});
    }
    for (auto& [kernel, launch] : generated.launches) {
      for (thread::ScalarArgument& scalar : kernel.code.scalars) scalar.name = nameOf(scalar.value);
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

  void addChoice(std::vector<GeneratedVariant> variants) {
    program::Choose choice;
    for (GeneratedVariant& variant : variants)
      choice.variants.push_back(assemble(std::move(variant)));
    if (choice.variants.size() == 1) extend(program_.steps, choice.variants.front().steps);
    if (choice.variants.size() > 1) program_.steps.emplace_back(std::move(choice));
  }

  const loop::Module& module_;
  program::Program program_;
  Names names_;
  std::unordered_map<HostValue, Symbol, HostValueHash> symbols_;
};

}  // namespace

program::Program assembleProgram(const loop::Module& module, const Target& target,
                                 std::vector<std::vector<GeneratedVariant>> nests) {
  return Assembler(module, target).run(std::move(nests));
}

}  // namespace gpucg::sched
