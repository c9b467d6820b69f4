#include "lower/operators/random.h"

#include <cmath>
#include <numbers>

#include "lower/arithmetic.h"
#include "lower/operators/searching.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

/// An `i64` tensor with no dimensions.
const Tensor& seedOf(const Call& call) {
  const auto* seed = call["seed"].as<Tensor>();
  if (seed == nullptr || seed->type != Type::I64 || seed->rank() != 0) {
    call.reject("seed", "an i64 tensor with no dimensions");
  }
  return *seed;
}

Element bitsAt(Body& body, const Tensor& seed, const Index& position) {
  return apply(Scalar::Philox, body.load(seed, {}), body.index(position));
}

int digitsOf(Type type) { return type == Type::F64 ? 53 : 24; }

/// The lowest bits, which fit the float type, as a fraction.
Element fraction(Element bits, Type type) {
  const int digits = digitsOf(type);
  const Element word = convert(bits, type == Type::F64 ? Type::I64 : Type::I32);
  return convert(apply(Scalar::And, word, std::ldexp(1, digits) - 1), type) *
         std::ldexp(1, -digits);
}

/// The same, but never 0.
Element openFraction(Element bits, Type type) { return fraction(apply(Scalar::Or, bits, 1), type); }

/// What one element of a random tensor is made from.
class Draw {
 public:
  Draw(const Call& call, Body& body, const Shape& shape, const Subscripts& at, Type type)
      : call_(call), body_(body), at_(at), position_(flatten(at, shape)), type_(type) {}

  const Call& call() const { return call_; }
  Body& body() const { return body_; }
  Type type() const { return type_; }

  Element operator[](std::string_view parameter) const {
    return argumentAt(call_, body_, parameter, at_, realType());
  }
  Element bits() const { return bitsAt(body_, seedOf(call_), position_); }
  Element uniform() const { return fraction(bits(), realType()); }
  Element openUniform() const { return openFraction(bits(), realType()); }

  /// Box and Muller's. An `f64` needs more bits than one counter gives, and takes a negative one.
  Element normal() const {
    const Element more = realType() == Type::F64 ? bitsAt(body_, seedOf(call_), -1 - position_)
                                                 : apply(Scalar::Shr, bits(), 32);
    const Element angle = (fraction(more, realType()) - 0.5) * (2 * std::numbers::pi);
    return apply(Scalar::Sqrt, -2 * apply(Scalar::Log, openUniform())) * apply(Scalar::Cos, angle);
  }

  /// The argument, which must lie between the bounds.
  Element within(std::string_view parameter, double least, double greatest) const {
    const Failure failure = call_.failure("'{}' must be from {} to {}", parameter, least, greatest);
    const Element value = (*this)[parameter];
    const auto* operand = call_[parameter].as<Operand>();
    if (const auto constant = operand != nullptr ? operand->constant() : std::nullopt) {
      if (*constant >= least && *constant <= greatest) return value;
      call_.requireAny({}, failure);
    }
    return select(body_.check((value >= least) & (value <= greatest), failure), value, least);
  }

 private:
  Type realType() const { return type_ == Type::F64 ? type_ : Type::F32; }

  const Call& call_;
  Body& body_;
  const Subscripts& at_;
  Index position_;
  Type type_;
};

using Distribution = Element (*)(const Draw&);

Tensor drawn(const Call& call, const Shape& shape, Type type, Distribution distribution) {
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    return body.cast(distribution(Draw(call, body, shape, at, type)), type);
  });
}

/// A tensor of `size`, or one like `input`.
template <Distribution distribution, bool needsFloats = true>
Value random(const Call& call) {
  const bool isLike = call.parameters().front().text == "input";
  const Type type = call.type("dtype", isLike ? call.tensor().type : Type::F32);
  if (needsFloats && !isFloat(type)) call.fail("it is not defined for {}", nameOf(type));
  return drawn(call, isLike ? call.tensor().sizes : call.shape("size"), type, distribution);
}

/// A value that rounds up to the open end starts over.
Element between(const Draw& draw, Element low, Element high, Element value) {
  const auto stored = [&](Element x) { return draw.body().cast(x, draw.type()); };
  return select(eq(stored(value), stored(high)), stored(low), stored(value));
}

Element unit(const Draw& draw) {
  const Element value = draw.uniform();
  if (!isHalf(draw.type())) return value;
  return between(draw, draw.body().constant(Type::F32, 0), draw.body().constant(Type::F32, 1),
                 value);
}

Element uniform(const Draw& draw) {
  return between(draw, draw["from"], draw["to"],
                 draw["from"] + draw.uniform() * (draw["to"] - draw["from"]));
}

Element standardNormal(const Draw& draw) { return draw.normal(); }
Element normal(const Draw& draw) {
  return draw["mean"] + draw.within("std", 0, kInfinity) * draw.normal();
}
Element logNormal(const Draw& draw) { return apply(Scalar::Exp, normal(draw)); }

Element exponential(const Draw& draw) {
  return -apply(Scalar::Log, draw.openUniform()) / draw.within("lambd", 0, kInfinity);
}

Element cauchy(const Draw& draw) {
  const Element slope = apply(Scalar::Tan, (draw.openUniform() - 0.5) * std::numbers::pi);
  return draw["median"] + draw.within("sigma", 0, kInfinity) * slope;
}

Element geometric(const Draw& draw) {
  return apply(Scalar::Ceil, apply(Scalar::Log, draw.openUniform()) /
                                 apply(Scalar::Log1p, -draw.within("p", 0, 1)));
}

Element trial(const Draw& draw) {
  return draw.uniform() < draw.within(draw.call().has("p") ? "p" : "input", 0, 1);
}

/// Parameters may be tensors that broadcast to the input.
template <Distribution distribution, bool needsFloats = true>
Value refilled(const Call& call) {
  for (const Value& value : call.values()) {
    if (const auto* tensor = value.as<Tensor>()) {
      call.requireBroadcastsTo(tensor->sizes, call.tensor().sizes);
    }
  }
  return random<distribution, needsFloats>(call);
}

Value normalOfParameters(const Call& call) {
  const auto* mean = call["mean"].as<Tensor>();
  const auto* spread = call["std"].as<Tensor>();
  if (mean == nullptr && spread == nullptr) return random<normal>(call);
  const Tensor& like = call.floatTensor(mean != nullptr ? "mean" : "std");
  return drawn(call, spread != nullptr ? call.broadcast(like.sizes, spread->sizes) : like.sizes,
               like.type, normal);
}

Tensor integers(const Call& call, const Index& low, const Index& high, const Shape& shape,
                Type type) {
  // The difference of two constants may not fit an index.
  const bool isWide = low.asConstant().value_or(0) < 0 && high.asConstant() > 0;
  call.require(isWide ? less(0, 1) : less(low, high), "the range from {} to {} is empty",
               toString(low), toString(high));
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const Element bits = bitsAt(body, seedOf(call), flatten(at, shape));
    // The width may wrap, and is then so large that a remainder is not needed twice.
    const Element width = body.index(high) - body.index(low);
    const Element distance = select(width > 0, apply(Scalar::Mod, bits, width),
                                    select((bits < 0) & (bits >= width), bits - width, bits));
    return body.cast(body.index(low) + distance, type);
  });
}

/// One bound alone is `high`, whichever place it stands in.
Value randint(const Call& call) {
  const bool isShifted = !call.has("size");
  return integers(call, isShifted ? 0 : call.size("low"), call.size(isShifted ? "low" : "high"),
                  call.shape(isShifted ? "high" : "size"), call.type("dtype", Type::I64));
}

Value randintLike(const Call& call) {
  const bool isShifted = !call.has("high");
  return integers(call, isShifted ? 0 : call.size("low"), call.size(isShifted ? "low" : "high"),
                  call.tensor().sizes, call.type("dtype", call.tensor().type));
}

Value randperm(const Call& call) {
  const Index count = call.size("n");
  call.require(lessEqual(0, count), "the size must not be negative");
  const Tensor order = call.sortOrder({count}, 0, false, [&](Body& body, const Subscripts& at) {
    return bitsAt(body, seedOf(call), at[0]);
  });
  return converted(call, order, call.type("dtype", Type::I64));
}

template <bool isCoarse = false>
Value::List dropout(const Call& call) {
  const Tensor& x = call.floatTensor();
  const std::string_view trains = call.parameters()[2].text;
  if (call.has(trains) && !call.flag(trains))
    return {x, constantTensor(call, x.sizes, Type::Bool, 1)};
  call.scalarType("p");
  std::optional<Thinning> thinning;
  if (isCoarse && x.rank() > 0) thinning.emplace(call, x.sizes);
  const auto keeps = [&](Body& body, const Subscripts& at) {
    const Draw draw(call, body, x.sizes, at, x.type);
    if (thinning) return thinning->keeps(convert(draw.within("p", 0, 1), Type::F32), at);
    return draw.uniform() >= draw.within("p", 0, 1);
  };
  const Tensor mask = call.define(x.sizes, keeps, "mask");
  const auto scaled = [&](Body& body, const Subscripts& at) {
    const Type type = computeType(x.type);
    const auto* given = call["p"].as<Operand>();
    const auto constant = given != nullptr ? given->constant() : std::nullopt;
    const Element kept = constant ? body.constant(type, 1 - *constant)
                                  : convert(1 - call.scalar(body, "p", Type::F64), type);
    const Element factor = select(body.load(mask, at), 1 / kept, 0);
    return convert(widened(body.load(x, at)) * factor, x.type);
  };
  return {call.define(x.sizes, scaled), mask};
}

Site::Pointwise weightsOf(const Call& call) {
  return [&call](Body& body, const Subscripts& at) {
    const Element weight = widened(body.load(call.tensor(), at));
    const Element isValid = body.check((weight >= 0) & (weight < kInfinity),
                                       call.failure("a weight is negative, infinite or NaN"));
    return select(isValid, weight, 0);
  };
}

Element checkedPositive(const Call& call, Element weight) {
  return weight.body->check(weight > 0, call.failure("the weights are all 0"));
}

Tensor drawnWithReplacement(const Call& call, const Shape& shape) {
  const Tensor& x = call.tensor();
  const int last = x.rank() - 1;
  // A parallel sum's rounding may give a weight of 0 a step, which `f64` keeps out of reach.
  const auto precise = [&](Body& body, const Subscripts& at) {
    return convert(weightsOf(call)(body, at), Type::F64);
  };
  const Tensor ends = call.scan(loop::Reducer::Sum, x.sizes, last, precise, "ends");
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const Element total = body.load(ends, replacedAt(at, last, x.sizes[last] - 1));
    const Element goal = Draw(call, body, shape, at, Type::F64).openUniform() * total;
    const Element place = countBefore(call, body, x.sizes[last], [&](const Index& i) {
      return body.load(ends, replacedAt(at, last, i)) < goal;
    });
    return select(checkedPositive(call, total), place, 0);
  });
}

/// Without replacement, the classes race with exponential times, at rates that are their weights.
Value multinomial(const Call& call) {
  const Tensor& x = call.floatTensor();
  if (x.rank() != 1 && x.rank() != 2) call.reject("input", "a vector or a matrix");
  const int last = x.rank() - 1;
  const Index count = call.size("num_samples");
  call.require(less(0, min(count, x.sizes[last])), "it needs a sample and a class");
  const Shape shape = replacedAt(x.sizes, last, count);
  if (call.flag("replacement")) return drawnWithReplacement(call, shape);
  call.require(lessEqual(count, x.sizes[last]), "there are more samples than classes");
  const auto speed = [&](Body& body, const Subscripts& at) {
    return weightsOf(call)(body, at) /
           -apply(Scalar::Log, Draw(call, body, x.sizes, at, x.type).openUniform());
  };
  const auto speedInRow = [&](Body& body, const Subscripts& row, const Subscripts& along) {
    return speed(body, insertedAt(row, last, along[0]));
  };
  const Tensor order = count == 1 ? call.reduce(loop::Reducer::ArgMax, erasedAt(x.sizes, last),
                                                {x.sizes[last]}, speedInRow, "winner")
                                  : call.sortOrder(x.sizes, last, true, speed);
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    const auto placeOf = [&](const Index& rank) {
      return body.load(order, count == 1 ? erasedAt(at, last) : replacedAt(at, last, rank));
    };
    const Element best = body.load(x, replacedAt(at, last, asSubscript(placeOf(0))));
    return select(checkedPositive(call, best), placeOf(at[last]), 0);
  });
}

}  // namespace

Thinning::Thinning(const Call& call, const Shape& shape) {
  const Shape rows(shape.begin(), shape.end() - 1);
  const auto key = [&](Body& body, const Subscripts& row) {
    return convert(bitsAt(body, seedOf(call), flatten(row, rows)), Type::I32);
  };
  keys_ = call.define(rows, key, "keys");
}

Element Thinning::keeps(Element rate, Subscripts at) const {
  Body& body = *rate.body;
  const auto word = [](std::uint32_t bits) { return static_cast<std::int32_t>(bits); };
  const auto stirred = [&](Element x, int shift, std::uint32_t factor) {
    const Element high = apply(Scalar::And, apply(Scalar::Shr, x, shift), word(~0U >> shift));
    return apply(Scalar::Xor, x, high) * word(factor);
  };
  const Element column = convert(body.index(at.back()), Type::I32);
  at.pop_back();
  // Chris Wellons's `lowbias32`, less its last step, which changes only the low bits.
  const Element counter = body.load(keys_, at) + column * word(0x9E3779B9);
  const Element hash = stirred(stirred(counter, 16, 0x7FEB352D), 15, 0x846CA68B);
  return apply(Scalar::Shr, hash, 8) >= convert(rate * (1 << 24), Type::I32) - (1 << 23);
}

std::vector<Operator> randomNumbers() {
  return {
      {"rand(size, dtype=none, seed=none)", random<unit>},
      {"rand_like(input, dtype=none, seed=none)", random<unit>},
      {"randn(size, dtype=none, seed=none)", random<standardNormal>},
      {"randn_like(input, dtype=none, seed=none)", random<standardNormal>},
      {"randint(low=0, high=none, size=none, dtype=none, seed=none)", randint},
      {"randint_like(input, low=0, high=none, dtype=none, seed=none)", randintLike},
      {"randperm(n, dtype=none, seed=none)", randperm},
      {"uniform(input, from=0, to=1, seed=none)", refilled<uniform>},
      {"normal(mean=0, std=1, size=none, dtype=none, seed=none)", normalOfParameters},
      {"normal_functional(input, mean=0, std=1, seed=none)", refilled<normal>},
      {"log_normal(input, mean=1, std=2, seed=none)", refilled<logNormal>},
      {"exponential(input, lambd=1, seed=none)", refilled<exponential>},
      {"cauchy(input, median=0, sigma=1, seed=none)", refilled<cauchy>},
      {"geometric(input, p, seed=none)", refilled<geometric, false>},
      {"bernoulli(input, p=none, seed=none)", refilled<trial, false>},
      {"multinomial(input, num_samples, replacement=false, seed=none)", multinomial},
      {"native_dropout(input, p, train, seed=none)", dropout<>},
      {"coarse_dropout(input, p, train, seed=none)", dropout<true>},
      {"dropout(input, p=0.5, training=true, seed=none)",
       [](const Call& call) { return dropout(call).front(); }},
  };
}

}  // namespace gpucg::lower
