#pragma once

#include <optional>
#include <span>

#include "backends/legalize/floats.h"

namespace gpucg::backends::math {

// division.cpp: for integers and floats.
Value floorDiv(Value a, Value b);
Value mod(Value a, Value b);
Value fmod(Value a, Value b);

// exponential.cpp
/// e^x within 1 ULP, not yet scaled into the type's range.
Scaled scaledExp(const Wide& x);
Value exp(Value x);
Value exp2(Value x);
Value expm1(Value x);
Value sigmoid(Value x);

// logarithm.cpp
/// log(x) with about ten more bits than the type has.
Wide wideLog(Value x);
Value log(Value x);
Value log2(Value x);
Value log10(Value x);
Value log1p(Value x);

// power.cpp
/// For integers and floats.
Value pow(Value x, Value y);
Value rsqrt(Value x);
Value hypot(Value x, Value y);

// next_after.cpp
Value nextAfter(Value x, Value toward);

// philox.cpp
Value philox(Value key, Value counter);

// trigonometric.cpp
Value sin(Value x);
Value cos(Value x);
Value tan(Value x);

// inverse_trigonometric.cpp
Value asin(Value x);
Value acos(Value x);
Value atan(Value x);
Value atan2(Value y, Value x);

// hyperbolic.cpp
Value sinh(Value x);
Value cosh(Value x);
Value tanh(Value x);
Value asinh(Value x);
Value acosh(Value x);
Value atanh(Value x);

// error_function.cpp
Value erf(Value x);
Value erfc(Value x);

// relaxed.cpp
/// A form of an `f32` operation that is good to 2^-14, if there is a cheaper one.
std::optional<Value> relaxed(Scalar op, std::span<const Value> operands);

}  // namespace gpucg::backends::math
