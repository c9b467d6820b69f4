#include "sched/fusion/fusion.h"

#include <iterator>
#include <utility>

#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/uses.h"

namespace gpucg::sched {
namespace {

/// A kernel that stores a 16-bit value also uses it rounded. Otherwise a mean from this kernel
/// would not be the mean of the values that the next one reads.
void roundStoredValues(loop::Nest& nest) {
  for (const loop::Store& store : nest.stores) {
    const loop::Node& value = nest.nodes[store.value];
    const bool isExact = value.rounds || value.kind == loop::NodeKind::Load;
    if (!isHalf(value.type) || isExact) continue;
    loop::insertAfter(nest, store.value,
                      {.kind = loop::NodeKind::Apply,
                       .type = value.type,
                       .operands = {store.value},
                       .op = Scalar::Cast,
                       .rounds = true});
  }
}

Fused fuseRun(std::vector<loop::Nest> nests, const Kept& kept, const Context& context) {
  inlineProducers(nests, Inlining::Views, kept, context);
  for (loop::Nest& nest : nests) regroupProducts(nest, context);
  inlineProducers(nests, Inlining::SparingEpilogues, kept, context);
  for (loop::Nest& nest : nests) regroupProducts(nest, context);
  Fused fused = mergeNests(std::move(nests), kept, context);

  // What was spared, and then could not join its reduction, gets its turn.
  const std::size_t before = fused.nests.size();
  inlineProducers(fused.nests, Inlining::WhateverPays, kept, context);
  if (fused.nests.size() < before) fused = mergeNests(std::move(fused.nests), kept, context);

  for (loop::Nest& nest : fused.nests) roundStoredValues(nest);
  return fused;
}

/// From the last run of nests to the first, so that each keeps only what the later ones still read.
void fuseBlock(loop::Block& block, Kept kept, const Context& context,
               std::vector<std::string>& refusals) {
  std::vector<loop::Nest> unfused = std::exchange(block.nests, {});
  const auto fuseFrom = [&](std::size_t place) {
    const auto first = unfused.begin() + static_cast<std::ptrdiff_t>(place);
    Fused fused =
        fuseRun({std::move_iterator(first), std::move_iterator(unfused.end())}, kept, context);
    unfused.erase(first, unfused.end());
    for (const loop::Nest& nest : fused.nests) {
      for (const BufferId buffer : buffersReadBy(nest)) kept.insert(buffer);
    }
    block.nests.insert(block.nests.begin(), std::move_iterator(fused.nests.begin()),
                       std::move_iterator(fused.nests.end()));
    refusals.insert(refusals.begin(), fused.refusals.begin(), fused.refusals.end());
  };
  for (auto control = block.controls.rbegin(); control != block.controls.rend(); ++control) {
    fuseFrom(control->place);
    control->place = block.nests.size();  // Counted from the end, for now.
    forEachBlock(*control, [&](loop::Block& inner, std::span<loop::Handover> handovers) {
      const std::vector<BufferId> handed = mapped(handovers, &loop::Handover::from);
      fuseBlock(inner, {handed.begin(), handed.end()}, context, refusals);
    });
    for (const BufferId buffer : buffersReadBy(*control)) kept.insert(buffer);
  }
  fuseFrom(0);
  for (loop::Control& control : block.controls) control.place = block.nests.size() - control.place;
}

}  // namespace

std::vector<std::string> fuse(loop::Module& module, const Context& context) {
  Kept kept(module.outputs.begin(), module.outputs.end());
  for (const loop::Mutation& mutation : module.mutations) kept.insert(mutation.value);
  std::vector<std::string> refusals;
  fuseBlock(module, std::move(kept), context, refusals);
  return refusals;
}

}  // namespace gpucg::sched
