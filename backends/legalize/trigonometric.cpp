#include <array>

#include "backends/legalize/coefficients.h"
#include "backends/legalize/functions.h"

namespace gpucg::backends::math {
namespace {

/// |x| = `quadrant` pi/2 + `rest`, up to whole turns, with |rest| < 0.8.
struct Angle {
  Value quadrant;
  Value rest;
};

Value multiplyHigh(Value a, const Operand& b) {
  return thread::apply(Scalar::MulHighUnsigned, {a, b});
}

/// The word that starts `count` bits into `high` and goes on into `low`.
Value funnel(Value high, Value low, Value count) {
  const Value lowPart = shiftRightUnsigned(low, 1);
  const Value entering = shiftRightUnsigned(lowPart, (formatOf(high).width - 1) - count);
  return (high << count) | entering;
}

/// Word 0 is the integer part of 2/pi.
std::uint64_t wordOfTwoOverPi(int width, int index) {
  if (index == 0) return 0;
  if (width == 64) return kTwoOverPi.at(index - 1);
  return kTwoOverPi.at((index - 1) / 2) >> (index % 2 == 1 ? 32 : 0);
}

/// Three words of 2/pi, from the bit whose product with 2^`exponent` is 2. Earlier bits add whole
/// turns. Selections stand in for a table, so the kernel needs no constant memory.
std::array<Value, 3> windowOfTwoOverPi(Value exponent) {
  const Format& format = formatOf(exponent);
  const int firstBit = format.width - 2;
  const int lastStart = (format.bias - format.fractionBits + firstBit) / format.width;
  const Value position = exponent + firstBit;
  std::array<Value, 4> words;
  for (int start = 0; start <= lastStart; ++start) {
    const Value isReached = position >= start * format.width;
    for (int i = 0; i < 4; ++i) {
      const Value word = like(exponent, wordOfTwoOverPi(format.width, start + i));
      words[i] = start == 0 ? word : select(isReached, word, words[i]);
    }
  }
  const Value skipped = position & (format.width - 1);
  return {funnel(words[0], words[1], skipped), funnel(words[1], words[2], skipped),
          funnel(words[2], words[3], skipped)};
}

/// Turns a signed fraction of a quadrant, in two words, into radians. No float is so near a
/// multiple of pi/2 that the high word is all sign.
Value radiansOf(Value high, Value low, Type type) {
  constexpr std::uint64_t kEighthOfPi = 0x6487ed5110b4611a;
  const int width = formatOf(high).width;
  const Value sign = high >> (width - 1);
  const Value magnitude = high ^ sign;
  const Value zeros = thread::apply(Scalar::LeadingZeros, {magnitude});
  const Value leading = funnel(magnitude, low ^ sign, zeros);
  const Value scaled = cast(multiplyHigh(leading, kEighthOfPi >> (64 - width)) ^ sign, type);
  return scaled * powerOfTwo((2 - width) - zeros);
}

/// Payne and Hanek's reduction, in fixed point with two bits for the quadrant.
Angle reduceLarge(Value size) {
  const Format& format = formatOf(size);
  const std::int64_t leadingBit = std::int64_t{1} << format.fractionBits;
  const Value bits = bitsOf(size);
  const Value significand = (bits & (leadingBit - 1)) | leadingBit;
  const auto window =
      windowOfTwoOverPi((bits >> format.fractionBits) - (format.bias + format.fractionBits));

  const Value fromBelow = multiplyHigh(significand, window[2]);
  const Value middle = significand * window[1] + fromBelow;
  const Value carry = cast(thread::apply(Scalar::LtUnsigned, {middle, fromBelow}), format.word);
  const Value fromMiddle = multiplyHigh(significand, window[1]) + carry;
  const Value top = significand * window[0] + fromMiddle;

  const Value halfQuadrants = shiftRightUnsigned(top, format.width - 3);
  const Value fraction = funnel(top, middle, like(top, 2));
  return {.quadrant = (halfQuadrants + 1) >> 1,
          .rest = radiansOf(fraction, middle << 2, size.type())};
}

/// Cody and Waite's reduction, with pi/2 in three parts.
Angle reduceSmall(Value size) {
  constexpr std::array kSingleParts = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  constexpr std::array kDoubleParts = {kHalfPi.high, kHalfPi.low, -0x1.f1976b7ed8fbcp-110};
  const Rounded n = nearestInteger(size, 1 / kHalfPi.high);
  Value rest = size;
  for (const double part : isSingle(size) ? kSingleParts : kDoubleParts) {
    rest = fma(n.real, -part, rest);
  }
  return {.quadrant = n.integer, .rest = rest};
}

Angle reduce(Value x) {
  thread::Builder& builder = x.builder();
  const Value size = abs(x);
  const Angle small = reduceSmall(size);
  const Angle angle = {.quadrant = builder.declare(small.quadrant),
                       .rest = builder.declare(small.rest)};
  const Value isLarge = size > (isSingle(x) ? 0x1p17 : 0x1p31);
  builder.when(isLarge & (size < kInfinity), [&] {
    const Angle large = reduceLarge(size);
    builder.assign(angle.quadrant, large.quadrant);
    builder.assign(angle.rest, large.rest);
  });
  return angle;
}

/// `x`, negated where the top bit of `word` is set.
Value flipSign(Value x, Value word) {
  const std::uint64_t top = std::uint64_t{1} << (formatOf(x).width - 1);
  const Value flip = word & top;
  return fromBits(bitsOf(x) ^ flip);
}

Value sinOf(Value quadrant, Value rest) {
  const Value square = rest * rest;
  const Value cosine = fma(kCos(square), square, 1);
  const Value sine = kSin.odd(rest);
  const Value magnitude = select(eq(quadrant & 1, 0), sine, cosine);
  return flipSign(magnitude, quadrant << (formatOf(rest).width - 2));
}

}  // namespace

Value sin(Value x) {
  const Angle angle = reduce(x);
  const Value ofSize = sinOf(angle.quadrant, angle.rest);
  return flipSign(ofSize, bitsOf(x));
}

Value cos(Value x) {
  const Angle angle = reduce(x);
  return sinOf(angle.quadrant + 1, angle.rest);
}

Value tan(Value x) {
  const Angle angle = reduce(x);
  const Value tangent = kTan.odd(angle.rest);
  const Value turned = quotient(-1, tangent);
  const Value ofSize = select(eq(angle.quadrant & 1, 0), tangent, turned);
  return flipSign(ofSize, bitsOf(x));
}

}  // namespace gpucg::backends::math
