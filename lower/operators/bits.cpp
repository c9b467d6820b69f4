#include "lower/operators/bits.h"

#include <cmath>

#include "lower/arithmetic.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

// Operators that look at how a value is stored.
namespace gpucg::lower {
namespace {

Type integerAsWideAs(Type type) {
  if (byteSize(type) == 1) return Type::U8;
  if (byteSize(type) == 2) return Type::I16;
  return byteSize(type) == 4 ? Type::I32 : Type::I64;
}

Element bitsOf(Element x) {
  const Type type = integerAsWideAs(x.type());
  return isFloat(x.type()) ? x.body->bitcast(x, type) : convert(x, type);
}

/// Takes the lowest bytes.
Element fromBits(Element bits, Type type) {
  const Element low = convert(bits, integerAsWideAs(type));
  return isFloat(type) ? bits.body->bitcast(low, type) : convert(low, type);
}

Tensor splitElements(const Call& call, const Tensor& x, Type type) {
  const int parts = byteSize(x.type) / byteSize(type);
  const int last = x.rank() - 1;
  const Shape shape = replacedAt(x.sizes, last, x.sizes[last] * parts);
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const Element whole = bitsOf(body.load(x, replacedAt(at, last, floorDiv(at[last], parts))));
    const Element shift = body.index(mod(at[last], parts) * byteSize(type) * 8);
    return fromBits(apply(Scalar::Shr, whole, convert(shift, whole.type())), type);
  });
}

Tensor joinElements(const Call& call, const Tensor& x, Type type) {
  const int parts = byteSize(type) / byteSize(x.type);
  const int width = 8 * byteSize(x.type);
  const int last = x.rank() - 1;
  call.require(divisible(x.sizes[last], parts), "the last size, {}, must be a multiple of {}",
               toString(x.sizes[last]), parts);
  const Shape shape = replacedAt(x.sizes, last, floorDiv(x.sizes[last], parts));
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    Element whole = body.constant(integerAsWideAs(type), 0);
    for (int i = 0; i < parts; ++i) {
      const Element part = bitsOf(body.load(x, replacedAt(at, last, at[last] * parts + i)));
      const Element low = apply(Scalar::And, convert(part, whole.type()), std::ldexp(1, width) - 1);
      whole = whole | apply(Scalar::Shl, low, i * width);
    }
    return fromBits(whole, type);
  });
}

constexpr int kFractionBits = 52;
constexpr int kBias = 1023;

Element powerOfTwo(Element exponent) {
  return exponent.body->bitcast(apply(Scalar::Shl, exponent + kBias, kFractionBits), Type::F64);
}

struct Factors {
  Element mantissa;
  Element exponent;
};

Factors factorsOf(Element value) {
  constexpr int kLift = 64;  // It takes any number far from both ends of the range.
  Body& body = *value.body;
  const Element x = convert(body.rounded(value), Type::F64);
  const Element lift = select(magnitude(x) < 1, kLift, body.index(-kLift));
  const Element normal = x * powerOfTwo(lift);
  const Element exponent =
      apply(Scalar::Shr, bitsOf(magnitude(normal)), kFractionBits) - (kBias - 1);
  const Element isOrdinary = ne(x, 0) & (magnitude(x) < kInfinity);
  return {.mantissa = convert(select(isOrdinary, normal * powerOfTwo(-exponent), x), value.type()),
          .exponent = convert(select(isOrdinary, exponent - lift, 0), Type::I32)};
}

Value frexp(const Call& call) {
  const Tensor& x = call.floatTensor();
  const auto part = [&](Element Factors::* factor) {
    return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
      return factorsOf(body.load(x, at)).*factor;
    });
  };
  return Value::List{part(&Factors::mantissa), part(&Factors::exponent)};
}

/// With an integer, the power of two alone may overflow where the product does not.
Element ldexp(const Operands& a) {
  const bool scales = isFloat(a.operand(0).type()) && !isFloat(a.operand(1).type());
  if (!scales) return a[0] * apply(Scalar::Exp2, a[1]);
  constexpr int kLargestStep = 1000;
  Element x = convert(a[0], Type::F64);
  Element rest = convert(a.unconverted(1), Type::I64);
  for (int i = 0; i < (a.type() == Type::F64 ? 3 : 1); ++i) {
    const Element step = minimum(maximum(rest, -kLargestStep), kLargestStep);
    x = x * powerOfTwo(step);
    rest = rest - step;
  }
  return x;
}

/// Euclid's, with the nearer remainder, which gains over 1.25 bits a step.
Element gcd(const Operands& a) {
  const Type type = promote(a.type(), Type::I32);
  // Only the negative side has room for every magnitude.
  Element larger = -magnitude(convert(a[0], type));
  Element smaller = -magnitude(convert(a[1], type));
  for (int step = 0; step < 8 * byteSize(a.type()) * 4 / 5 + 2; ++step) {
    const Element rest = apply(Scalar::Rem, larger, smaller);
    larger = select(eq(smaller, 0), larger, smaller);
    smaller = maximum(rest, smaller - rest);
  }
  return convert(-larger, a.type());
}

/// As in C, narrow integers are multiplied in 32 bits, and wrap only after the sign is gone.
Element lcm(const Operands& a) {
  const Type type = promote(a.type(), Type::I32);
  const Element share = apply(Scalar::TruncDiv, convert(a[0], type), convert(gcd(a), type));
  return convert(magnitude(share * convert(a[1], type)), a.type());
}

}  // namespace

Tensor reinterpreted(const Call& call, const Tensor& x, Type type) {
  if (type == x.type) return x;
  if (byteSize(type) == byteSize(x.type)) {
    return call.define(x.sizes, [&](Body& body, const Subscripts& at) {
      return fromBits(bitsOf(body.load(x, at)), type);
    });
  }
  if (x.rank() == 0) call.fail("a scalar cannot be seen as a type of another width");
  return byteSize(type) < byteSize(x.type) ? splitElements(call, x, type)
                                           : joinElements(call, x, type);
}

std::vector<Elementwise> bitFunctions() {
  return {
      {"ldexp(input, other)", kReals | kWide, ldexp},
      {"gcd(input, other)", kIntegers, gcd},
      {"lcm(input, other)", kIntegers, lcm},
  };
}

std::vector<Operator> bits() { return {{"frexp(input)", frexp}}; }

}  // namespace gpucg::lower
