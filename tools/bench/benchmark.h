#pragma once

#include <span>
#include <vector>

#include "ir/tensor.h"
#include "runtime/executor.h"
#include "tools/bench/ceilings.h"
#include "tools/bench/stopwatch.h"

namespace gpucg::tools {

struct Benchmark {
  Ceilings ceilings;
  std::vector<Timing> launches;  ///< Each alone, with all its operands out of the cache.
  Timing call;  ///< All of them in order, so that only the inputs are out of the cache.
};

/// Times a call on `inputs`. `footprint` is the bytes of all its buffers.
Benchmark benchmark(runtime::Executor& executor, runtime::CudaDevice& device, const Target& target,
                    std::span<const HostTensor> inputs, std::size_t footprint);

}  // namespace gpucg::tools
