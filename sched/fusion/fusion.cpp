#include "sched/fusion/fusion.h"

#include "ir/loop/builder.h"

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

}  // namespace

Fused fuse(std::vector<loop::Nest> nests, const Context& context) {
  inlineProducers(nests, Inlining::Views, context);
  inlineProducers(nests, Inlining::SparingEpilogues, context);
  Fused fused = mergeNests(std::move(nests), context);

  // What was spared, and then could not join its reduction, gets its turn.
  const std::size_t before = fused.nests.size();
  inlineProducers(fused.nests, Inlining::WhateverPays, context);
  if (fused.nests.size() < before) fused = mergeNests(std::move(fused.nests), context);

  for (loop::Nest& nest : fused.nests) roundStoredValues(nest);
  return fused;
}

}  // namespace gpucg::sched
