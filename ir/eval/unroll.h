#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>

#include "ir/eval/evaluator.h"
#include "ir/loop/loop.h"

namespace gpucg::eval {

/// The nests that one call runs, in order, with no controls.
///
/// The module's buffers keep their ids, and a nest that copies stores each receiver. What a loop
/// stores or defines has another id or name in each round.
struct Unrolled {
  loop::Module module;
  SizeValues sizes;  ///< With all that the host computed and fetched.
  bool isComplete = true;
};

/// Decides what a fetch gives the host, or stops the unrolling. `compute` gives the source's value,
/// which is exact if the source is given.
using Fetcher = std::function<std::optional<std::int64_t>(
    const loop::Fetch& fetch, const std::function<Estimate()>& compute)>;

struct UnrollOptions {
  Fetcher fetcher;
  std::span<const Given> given;  ///< For computing the fetched values.
  Doubt doubt = Doubt::Fails;
  std::int64_t mostWork = std::numeric_limits<std::int64_t>::max();
  std::size_t mostNests = std::numeric_limits<std::size_t>::max();  ///< Loops stop beyond it.
};

/// A broken requirement is bad input.
Unrolled unroll(const loop::Module& module, const SizeValues& sizes, const UnrollOptions& options);

}  // namespace gpucg::eval
