#include <cmath>

#include "lower/arithmetic.h"
#include "lower/host.h"
#include "lower/interpreter.h"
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

Value realRange(const Call& call, const Value& start, std::string_view end) {
  const Value& step = call["step"];
  const auto host = [&](std::string_view function, const Value::List& operands) {
    return applyOperator(call, function, operands);
  };
  const Value steps = host("div", {host("sub", {call[end], start}), step});
  const Value lowest = Operand{.value = Index(0)};
  const Value highest = Operand{.value = Index(std::int64_t{1} << 62)};
  const Failure failure = call.failure("a step of {} does not lead from {} to {}", describe(step),
                                       describe(start), describe(call[end]));
  for (const Value& holds :
       {host("ge", {steps, lowest}), host("lt", {steps, highest}), host("isfinite", {step})}) {
    requireTrue(call, *holds.as<Operand>(), failure);
  }
  const Type type = call.type("dtype", Type::F32);
  for (const Value& part : {start, step}) {
    const auto constant = part.as<Operand>()->constant();
    if (isFloat(type) || part.size() != nullptr || (constant && *constant == std::trunc(*constant)))
      continue;
    unsupported(
        part.location,
        "arange of integers from a start or by a step that may have a fraction is unsupported");
  }
  const Index count = *host("ceil", {steps}).size();
  call.requireAny({lessEqual(0, count)}, failure);
  return call.define({count}, [&](Body& body, const Subscripts& at) {
    const auto real = [&](const Value& number) {
      return body.convert(*number.as<Operand>(), Type::F64);
    };
    return body.cast(real(start) + convert(body.index(at[0]), Type::F64) * real(step), type);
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
  for (const char* name : {"start", "end", "step"}) {
    const bool isGiven = call.has(name) || std::string_view(name) == "step";
    if (isGiven && call[name].as<Operand>() == nullptr) call.reject(name, "a number");
  }
  return realRange(call, hasBoth ? call["start"] : Operand{.value = Index(0)}, end);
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
