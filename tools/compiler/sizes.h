#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/loop/loop.h"

namespace gpucg::tools {

/// The symbol's name, if the size is a symbol that stands alone.
std::optional<std::string> symbolOf(const Index& size);

/// The symbols that a call binds: the inputs' sizes in order, their strides, then the scalars.
std::vector<std::string> symbolsOf(const loop::Module& module);

/// The symbols that anything in the module depends on.
std::set<std::string> usedSymbolsOf(const loop::Module& module);

/// The scalar input that is `symbol`, or null.
const ScalarInput* scalarNamed(const loop::Module& module, const std::string& symbol);

/// What a symbol's value means: a float, if it is a float scalar's bits, else that integer.
Number numberOf(const loop::Module& module, const std::string& symbol, std::int64_t value);

/// A negative stride is bad input, unless nothing steps along it.
std::vector<std::int64_t> stridesOf(const Buffer& buffer, const SizeValues& sizes);

/// Whether `sizes` has all the symbols of `index`.
bool determines(const SizeValues& sizes, const Index& index);

/// Such as `B = 4, S = 512`.
std::string describe(const loop::Module& module, const SizeValues& sizes);

/// Throws bad input for the first requirement that `sizes` are enough to refute.
void checkRequirements(const loop::Module& module, const SizeValues& sizes);

}  // namespace gpucg::tools
