#include "backends/legalize/coefficients.h"
#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

Value subtractFrom(const Constant& constant, Value x) {
  const Wide wide = constant.wideLike(x);
  return (wide.high - x) + wide.low;
}

/// asin(|x|) up to 1/2, and acos(|x|) beyond, by the half-angle formula.
struct Arc {
  Value isSine;
  Value angle;
};

Arc arcOf(Value x) {
  const Value size = abs(x);
  const Value isSine = size <= 0.5;
  const Value angle = kAsin.odd(select(isSine, size, sqrt(fma(size, -0.5, 0.5))));
  return {.isSine = isSine, .angle = select(isSine, angle, angle + angle)};
}

/// atan(`ratio`), or atan(1 / `ratio`) where it `isInverted`.
Value atanOfRatio(Value ratio, Value isInverted) {
  const Value angle = kAtan.odd(ratio);
  return select(isInverted, subtractFrom(kHalfPi, angle), angle);
}

}  // namespace

Value asin(Value x) {
  const Arc arc = arcOf(x);
  return copySign(select(arc.isSine, arc.angle, subtractFrom(kHalfPi, arc.angle)), x);
}

Value acos(Value x) {
  const Arc arc = arcOf(x);
  const Value inner = subtractFrom(kHalfPi, copySign(arc.angle, x));
  const Value mirrored = subtractFrom(kPi, arc.angle);
  return select(arc.isSine, inner, select(x < 0, mirrored, arc.angle));
}

Value atan(Value x) {
  const Value size = abs(x);
  const Value isSteep = size > 1;
  return copySign(atanOfRatio(select(isSteep, reciprocal(size), size), isSteep), x);
}

Value atan2(Value y, Value x) {
  const Value rise = abs(y);
  const Value run = abs(x);
  const Value isSteep = rise > run;
  const Value smaller = select(isSteep, run, rise);
  const Value ratio = smaller / select(isSteep, rise, run);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  const Value ofEquals = cast(ne(rise, 0), x.type());
  const Value angle = atanOfRatio(select(eq(rise, run), ofEquals, ratio), isSteep);
  const Value mirrored = subtractFrom(kPi, angle);
  return copySign(select(hasSignBit(x), mirrored, angle), y);
}

}  // namespace gpucg::backends::math
