#pragma once

#include <cstdint>

#include "ir/loop/loop.h"
#include "ir/tensor.h"

namespace gpucg::eval {

/// Values for one of the module's inputs. They depend on the seed and the input's name, and not on
/// the machine or the number of threads.
///
/// Floats are standard normal and integers are small, of both signs. An integer input that reaches
/// a subscript gets values that keep it in bounds, and one that reaches a divisor gets no zeros.
HostTensor randomInput(const loop::Module& module, const SizeValues& sizes, BufferId input,
                       std::uint64_t seed);

}  // namespace gpucg::eval
