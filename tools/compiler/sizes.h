#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/loop/loop.h"

namespace gpucg::tools {

/// The symbol's name, if the size is a symbol that stands alone.
std::optional<std::string> symbolOf(const Index& size);

/// The symbols that a call binds, in the order in which the inputs name them.
std::vector<std::string> symbolsOf(const loop::Module& module);

/// Whether `sizes` has all the symbols of `index`.
bool determines(const SizeValues& sizes, const Index& index);

/// Such as `B = 4, S = 512`.
std::string describe(const loop::Module& module, const SizeValues& sizes);

/// Throws bad input for the first requirement that `sizes` are enough to refute.
void checkRequirements(const loop::Module& module, const SizeValues& sizes);

}  // namespace gpucg::tools
