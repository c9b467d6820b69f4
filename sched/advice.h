#pragma once

#include <map>
#include <span>
#include <string>

#include "sched/schedule.h"
#include "sched/variants.h"

namespace gpucg::sched {

/// What the options say about each kernel's choice of schedule.
class Advice {
 public:
  /// `placed` is `fused` with its storage assigned. All three must outlive it.
  Advice(const Options& options, const loop::Module& fused, const loop::Module& placed);

  /// The fused nest that it was. A copy that was added has none.
  const loop::Nest* originOf(const loop::Nest& placed) const;

  /// For the kernel that runs these nests of `placed`, which are in its order.
  Choosers on(const std::string& name, std::span<const loop::Nest* const> nests,
              std::vector<BufferId> spared = {}) const;

 private:
  const Options* options_;
  const loop::Module* fused_;
  std::map<const loop::Nest*, const loop::Nest*> origins_;
};

}  // namespace gpucg::sched
