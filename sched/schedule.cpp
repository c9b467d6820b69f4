#include "sched/schedule.h"

#include <tbb/parallel_for.h>

#include "sched/fusion/fusion.h"
#include "sched/host_program.h"
#include "sched/names.h"
#include "sched/variants.h"

namespace gpucg::sched {
namespace {

/// Kernels are named after their place in the call and the last tensor that they store.
std::string kernelName(const loop::Module& module, std::size_t nest) {
  constexpr std::size_t kLongestPart = 32;
  const Buffer& result = module.buffers[module.nests[nest].stores.back().buffer];
  return identifierFrom(fmt::format("k{} {}", nest, result.name.substr(0, kLongestPart)));
}

}  // namespace

Scheduled schedule(const loop::Module& module, const Target& target, const Options& options) {
  const Context context{.target = &target,
                        .buffers = module.buffers,
                        .facts = loop::factsOf(module),
                        .hints = Hints(module.hints, module.buffers)};
  Scheduled scheduled{.fused = module};
  Fused fused = fuse(std::move(scheduled.fused.nests), context);
  scheduled.fused.nests = std::move(fused.nests);

  std::vector<std::vector<GeneratedVariant>> variants(scheduled.fused.nests.size());
  tbb::parallel_for(std::size_t{0}, variants.size(), [&](std::size_t nest) {
    variants[nest] = generateVariants(scheduled.fused.nests[nest],
                                      kernelName(scheduled.fused, nest), context, options.rank);
  });

  for (const std::string& refusal : fused.refusals)
    scheduled.explanation += "not fused: " + refusal + "\n";
  for (const std::vector<GeneratedVariant>& ofNest : variants) {
    for (const GeneratedVariant& variant : ofNest)
      scheduled.explanation += "\n" + variant.explanation;
  }
  scheduled.program = assembleProgram(scheduled.fused, target, std::move(variants));
  return scheduled;
}

}  // namespace gpucg::sched
