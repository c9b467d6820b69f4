#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "lower/value.h"

/// Arithmetic that needs no nodes: on whole numbers, sizes and loop indices.
namespace gpucg::lower {

/// Given a symbolic divisor, gives a positive index to divide by, or nothing if there is none.
using DivisorRule = std::function<std::optional<Index>(const Index&)>;

/// The elementwise `function` of the operands, if that is an index.
std::optional<Operand> foldNumbers(std::string_view function, std::span<const Operand> operands,
                                   const DivisorRule& divisorOf);

/// `a function b`, if `function` compares and the difference cannot overflow.
std::optional<Condition> compareIndices(std::string_view function, const Index& a, const Index& b);

}  // namespace gpucg::lower
