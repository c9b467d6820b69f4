#include <cmath>

#include "lower/arithmetic.h"
#include "lower/operators/shapes.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

/// PyTorch's default for a Python number.
Type defaultType(Type number) { return isFloat(number) ? Type::F32 : number; }

Tensor filled(const Call& call, const Shape& shape, Type otherwise, std::string_view value) {
  const Type type = call.type("dtype", otherwise);
  return call.define(shape, [&](Body& body, const Subscripts&) {
    return body.rounded(call.scalar(body, value, type));
  });
}

Value full(const Call& call) {
  return filled(call, call.shape("size"), defaultType(call.scalarType("fill_value")), "fill_value");
}

Value fullLike(const Call& call) {
  return filled(call, call.tensor().sizes, call.tensor().type, call.parameters()[1].text);
}

template <int value>
Value constant(const Call& call) {
  return constantTensor(call, call.shape("size"), call.type("dtype", Type::F32), value);
}

template <int value>
Value constantLike(const Call& call) {
  return constantTensor(call, call.tensor().sizes, call.type("dtype", call.tensor().type), value);
}

Value integerRange(const Call& call, const Index& start, const Index& end, const Index& step) {
  const bool falls = call.facts().proves(less(step, 0));
  const Index distance = falls ? start - end : end - start;
  call.require(less(0, falls ? -step : step), "the step must not be 0, and its sign must be known");
  call.require(lessEqual(0, distance), "a step of {} does not lead from {} to {}", toString(step),
               toString(start), toString(end));
  return call.define(
      {ceilDiv(distance, falls ? -step : step)}, [&](Body& body, const Subscripts& at) {
        return body.cast(body.index(start + at[0] * step), call.type("dtype", Type::I64));
      });
}

double realConstant(const Call& call, std::string_view parameter) {
  call.scalarType(parameter);
  const auto* operand = call[parameter].as<Operand>();
  const auto constant = operand != nullptr ? operand->constant() : std::nullopt;
  if (!constant) {
    unsupported(
        call[parameter].location,
        "arange over floats that are not constants is unsupported; scale a range of integers");
  }
  return *constant;
}

Value realRange(const Call& call, double start, double end, double step) {
  const double count = std::ceil((end - start) / step);
  const bool isCountable = (end - start) / step >= 0 && count < 0x1p62 && std::isfinite(step);
  if (!isCountable) call.fail("a step of {} does not lead from {} to {}", step, start, end);
  const Type type = call.type("dtype", Type::F32);
  if (!isFloat(type)) call.reject("dtype", "a float type, like the bounds");
  return call.define({static_cast<std::int64_t>(count)}, [&](Body& body, const Subscripts& at) {
    return body.cast(start + convert(body.index(at[0]), Type::F64) * step, type);
  });
}

/// One bound alone is the end.
Value arange(const Call& call) {
  if (!call.has("start") && !call.has("end")) call.fail("'end' is missing");
  if (call.type("dtype", Type::I64) == Type::Bool) call.reject("dtype", "a type of numbers");
  const bool hasBoth = call.has("start") && call.has("end");
  const std::string_view end = call.has("end") ? "end" : "start";
  const auto isSize = [&](std::string_view name) { return call[name].size() != nullptr; };
  if (isSize(end) && isSize("step") && (!hasBoth || isSize("start"))) {
    return integerRange(call, hasBoth ? call.size("start") : 0, call.size(end), call.size("step"));
  }
  return realRange(call, hasBoth ? realConstant(call, "start") : 0, realConstant(call, end),
                   realConstant(call, "step"));
}

/// Each half counts from its own end, so that both ends are exact.
Value linspace(const Call& call) {
  const Index count = call.size("steps");
  call.require(lessEqual(0, count), "the number of steps must not be negative");
  const Type type = call.type("dtype", Type::F32);
  if (type == Type::Bool) call.reject("dtype", "a type of numbers");
  return call.define({count}, [&](Body& body, const Subscripts& at) {
    const auto real = [&](const Index& value) { return convert(body.index(value), Type::F64); };
    const auto bound = [&](std::string_view name) {
      return convert(call.scalar(body, name, isFloat(type) ? Type::F64 : type), Type::F64);
    };
    const Element start = bound("start");
    const Element end = bound("end");
    const Element step = (end - start) / real(max(count - 1, 1));
    const Element isEarly = body.test(less(at[0], max(floorDiv(count, 2), 1)));
    return body.cast(
        select(isEarly, start + step * real(at[0]), end - step * real(count - 1 - at[0])), type);
  });
}

Value eye(const Call& call) {
  const Shape shape = {call.size("n"), call.size(call.has("m") ? "m" : "n")};
  for (const Index& size : shape) call.require(lessEqual(0, size), "a size must not be negative");
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    return convert(body.test(equal(at[0], at[1])), call.type("dtype", Type::F32));
  });
}

}  // namespace

std::vector<Operator> factories() {
  return {
      {"full(size, fill_value, dtype=none)", full},
      {"zeros(size, dtype=none)", constant<0>},
      {"ones(size, dtype=none)", constant<1>},
      {"full_like(input, fill_value, dtype=none)", fullLike},
      {"zeros_like(input, dtype=none)", constantLike<0>},
      {"ones_like(input, dtype=none)", constantLike<1>},
      {"fill(input, value)", fullLike},
      {"scalar_tensor(s, dtype=none)",
       [](const Call& call) { return filled(call, {}, Type::F32, "s"); }},
      // Only a graph's results have strides.
      {"empty(size, dtype=none)", constant<0>},
      {"empty_strided(size, stride, dtype=none)", constant<0>},
      {"empty_permuted(size, physical_layout, dtype=none)", constant<0>},
      {"empty_like(input, dtype=none)", constantLike<0>},
      {"linspace(start, end, steps, dtype=none)", linspace},
      {"arange(start=none, end=none, step=1, dtype=none)", arange},
      {"eye(n, m=none, dtype=none)", eye},
  };
}

}  // namespace gpucg::lower
