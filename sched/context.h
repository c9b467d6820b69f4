#pragma once

#include <span>

#include "ir/buffer.h"
#include "ir/index/facts.h"
#include "ir/target.h"
#include "sched/analysis/hints.h"

namespace gpucg::sched {

/// What every decision about a module may consult. It owns neither the target nor the buffers.
struct Context {
  const Target* target;
  std::span<const Buffer> buffers;
  Facts facts;
  Hints hints;
};

/// What one more launch adds to a program's time.
inline constexpr double kLaunchSeconds = 2e-6;

}  // namespace gpucg::sched
