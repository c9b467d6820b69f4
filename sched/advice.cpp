#include "sched/advice.h"

#include <algorithm>

#include "sched/analysis/uses.h"
#include "sched/concatenation.h"

namespace gpucg::sched {
namespace {

/// Assigning storage changes only the buffers of nests, and adds copies between them.
bool mayStemFrom(const loop::Nest& placed, const loop::Nest& fused) {
  return placed.location == fused.location && placed.axes == fused.axes &&
         placed.nodes.size() == fused.nodes.size();
}

}  // namespace

Advice::Advice(const Options& options, const loop::Module& fused, const loop::Module& placed)
    : options_(&options), fused_(&fused) {
  const std::vector<const loop::Nest*> origins = allNestsOf(fused);
  const Facts facts = loop::factsOf(fused);
  auto next = origins.begin();
  for (const loop::Nest* nest : allNestsOf(placed)) {
    // A `cat` may be gone, if its producers write it.
    const auto found = std::find_if(next, origins.end(), [&](const loop::Nest* origin) {
      return mayStemFrom(*nest, *origin) || !piecesOf(*origin, facts);
    });
    if (found == origins.end() || !mayStemFrom(*nest, **found)) continue;
    origins_[nest] = *found;
    next = found + 1;
  }
}

const loop::Nest* Advice::originOf(const loop::Nest& placed) const {
  const auto found = origins_.find(&placed);
  return found == origins_.end() ? nullptr : found->second;
}

Choosers Advice::on(const std::string& name, std::span<const loop::Nest* const> nests,
                    std::vector<BufferId> spared) const {
  Chooser byRank;
  if (options_->rank > 0) byRank = [this](std::span<const Offer>) { return options_->rank; };

  Subject subject{.name = name, .fused = fused_, .spared = std::move(spared)};
  for (const loop::Nest* nest : nests) {
    const loop::Nest* origin = originOf(*nest);
    if (origin == nullptr || !options_->advise) return {.hinted = byRank, .others = byRank};
    subject.nests.push_back(origin);
  }
  return {.hinted = std::bind_front(std::cref(options_->advise), std::move(subject)),
          .others = byRank};
}

}  // namespace gpucg::sched
