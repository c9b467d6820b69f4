#include "backends/legalize/functions.h"

namespace gpucg::backends::math {

Value nextAfter(Value x, Value toward) {
  const Value bits = bitsOf(x);
  const Value growsInMagnitude = eq(x < toward, x > 0);
  const Value neighbour = fromBits(bits + select(growsInMagnitude, like(bits, 1), -1));
  const Value smallest = copySign(fromBits(like(bits, 1)), toward);
  const Value moved = select(eq(x, 0), smallest, neighbour);
  const Value unmoved = select(eq(x, toward), toward, kNan);
  return select((x < toward) | (x > toward), moved, unmoved);
}

}  // namespace gpucg::backends::math
