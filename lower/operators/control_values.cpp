// What passes between the host's numbers and tensors.

#include "ir/ranges.h"
#include "lower/arithmetic.h"
#include "lower/host.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

/// A literal is computed, not stored, so each element costs as much as all of them.
constexpr std::size_t kLargestLiteral = 256;

Value item(const Call& call) { return call.fetch(call.tensor()); }

Value assertScalar(const Call& call) {
  const auto* number = call["input"].as<Operand>();
  const auto* message = call["assert_msg"].as<std::string>();
  if (number == nullptr) call.reject("input", "a number; item() gives that of a tensor");
  if (message == nullptr) call.reject("assert_msg", "a string");
  requireTrue(
      call,
      number->type() == Type::Bool ? *number : hostTruth(call.facts(), conditionOf(call, *number)),
      {.message = *message, .location = call.location()});
  return {};
}

Shape shapeOf(const Value& data) {
  Shape shape;
  for (const auto* list = data.as<Value::List>(); list != nullptr;) {
    shape.emplace_back(std::ssize(*list));
    list = list->empty() ? nullptr : list->front().as<Value::List>();
  }
  return shape;
}

void collect(const Value& data, std::span<const Index> shape, std::vector<const Value*>& numbers) {
  if (shape.empty()) {
    if (data.as<Operand>() == nullptr) {
      badInput(data.location, "tensor: expected a number, but this is {}", describe(data));
    }
    numbers.push_back(&data);
    return;
  }
  const auto* list = data.as<Value::List>();
  if (list == nullptr || shape.front() != std::ssize(*list)) {
    badInput(data.location, "tensor: expected a list of {}, but this is {}",
             toString(shape.front()), describe(data));
  }
  for (const Value& part : *list) collect(part, shape.subspan(1), numbers);
}

/// The element at `place`, by halving.
Element choose(Body& body, std::span<const Element> elements, const Index& place) {
  if (elements.size() == 1) return elements.front();
  const auto half = std::ssize(elements) / 2;
  const Element low = choose(body, elements.first(half), place);
  const Element high = choose(body, elements.subspan(half), place - half);
  return low.node == high.node ? low : select(body.test(less(place, half)), low, high);
}

Value literal(const Call& call) {
  const Shape shape = shapeOf(call["data"]);
  std::vector<const Value*> numbers;
  collect(call["data"], shape, numbers);
  if (numbers.size() > kLargestLiteral) {
    unsupported(call.location(), "a literal of more than {} elements is unsupported; pass an input",
                kLargestLiteral);
  }
  Type widest = numbers.empty() ? Type::F32 : Type::Bool;
  for (const Value* number : numbers) widest = promote(widest, number->as<Operand>()->storedType());
  const Type type = call.type("dtype", widest);
  return call.define(shape, [&](Body& body, const Subscripts& at) {
    if (numbers.empty()) return body.constant(type, 0);
    const std::vector<Element> elements = mapped(numbers, [&](const Value* number) {
      call.requireFits(*number, type);
      return body.rounded(body.convert(*number->as<Operand>(), type));
    });
    return choose(body, elements, flatten(at, shape));
  });
}

template <Type type>
Element toPython(const Operands& a) {
  if (a.operand(0).priority != Priority::Number) {
    a.call().reject("input", "a number; item() gives that of a tensor, and i64() or f64() casts");
  }
  return convert(a.unconverted(0), type);
}

/// Only a float may stay wide: an integer must come from the rounded value.
Element convertElementType(const Operands& a) {
  if (!a.has(1)) a.call().reject("dtype", "a type");
  const Type type = a.call().type("dtype", a.type());
  const Element value = a.unconverted(0);
  return isFloat(type) ? convert(value, type) : a.body().cast(value, type);
}

}  // namespace

std::vector<Operator> hostValues() {
  return {
      {"item(input)", item},
      {"assert_scalar(input, assert_msg=\"an assertion does not hold\")", assertScalar},
      {"tensor(data, dtype=none)", literal},
  };
}

std::vector<Elementwise> conversions() {
  return {
      {"int(input)", kAnyType, toPython<Type::I64>},
      {"float(input)", kAnyType, toPython<Type::F64>},
      {"convert_element_type(input, dtype)", kAnyType | kCasts, convertElementType},
  };
}

}  // namespace gpucg::lower
