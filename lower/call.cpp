#include "lower/call.h"

#include <algorithm>
#include <cmath>

#include "ir/graph/printer.h"
#include "ir/graph/syntax.h"

namespace gpucg::lower {

using graph::Expr;
using graph::ExprKind;

Value literalValue(const Expr& expr) {
  if (expr.kind == ExprKind::String) return expr.text;
  if (expr.kind == ExprKind::Type) return typeNamed(expr.text).value_or(Type::F32);
  if (expr.kind != ExprKind::Number) return {};
  if (expr.number.type() == Type::I64) return Operand{.value = Index(expr.number.integer())};
  return Operand{.value = expr.number};
}

Call::Call(const Site& site, const Expr& signature, std::vector<Argument> arguments,
           int resultCount)
    : Site(site),
      signature_(signature),
      values_(signature.operands.size()),
      resultCount_(resultCount) {
  std::vector<bool> given(values_.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Argument& argument = arguments[i];
    const std::size_t place = argument.keyword.empty() ? i : placeOfKeyword(argument);
    if (place >= values_.size()) {
      badInput(argument.value.location, "too many arguments for {}", toString(signature));
    }
    if (given[place]) {
      badInput(argument.value.location, "{}: '{}' is given twice", name(), argument.keyword);
    }
    given[place] = true;
    values_[place] = std::move(argument.value);
  }
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (given[i]) continue;
    const Expr& parameter = parameters()[i];
    if (parameter.kind != ExprKind::Keyword) {
      badInput(location(), "'{}' is missing from {}", parameter.text, toString(signature));
    }
    values_[i] = literalValue(parameter.operands[0]);
    values_[i].location = location();
  }
}

std::optional<std::size_t> Call::placeOf(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters(), parameter, &Expr::text);
  if (found == parameters().end()) return std::nullopt;
  return found - parameters().begin();
}

std::size_t Call::placeOfKeyword(const Argument& argument) const {
  if (const auto place = placeOf(argument.keyword)) return *place;
  std::vector<std::string_view> known;
  for (const Expr& parameter : parameters()) known.push_back(parameter.text);
  badInput(argument.value.location, "{} has no parameter '{}'{}", toString(signature_),
           argument.keyword, graph::didYouMean(argument.keyword, known));
}

const Value& Call::operator[](std::string_view parameter) const {
  const auto place = placeOf(parameter);
  if (!place) internalError("{} has no parameter {}", name(), parameter);
  return values_[*place];
}

bool Call::has(std::string_view parameter) const {
  const auto place = placeOf(parameter);
  return place && !values_[*place].isNone();
}

void Call::reject(std::string_view parameter, std::string_view wanted) const {
  const Value& value = (*this)[parameter];
  badInput(value.location, "{}: '{}' must be {}, but is {}", name(), parameter, wanted,
           describe(value));
}

const Tensor& Call::tensor(std::string_view parameter) const {
  const auto* tensor = (*this)[parameter].as<Tensor>();
  if (tensor == nullptr) reject(parameter, "a tensor");
  return *tensor;
}

const Tensor& Call::floatTensor(std::string_view parameter) const {
  if (!isFloat(tensor(parameter).type)) reject(parameter, "a tensor of floats");
  return tensor(parameter);
}

std::optional<Tensor> Call::optionalTensor(std::string_view parameter) const {
  return has(parameter) ? std::optional(tensor(parameter)) : std::nullopt;
}

std::vector<Tensor> Call::tensors(std::string_view parameter) const {
  const auto* list = (*this)[parameter].as<Value::List>();
  if (list == nullptr || list->empty()) reject(parameter, "a list of one or more tensors");
  std::vector<Tensor> tensors;
  for (const Value& item : *list) {
    const auto* tensor = item.as<Tensor>();
    if (tensor == nullptr) {
      badInput(item.location, "{}: expected a tensor, but this is {}", name(), describe(item));
    }
    tensors.push_back(*tensor);
  }
  return tensors;
}

Index Call::size(std::string_view parameter) const {
  const Index* size = (*this)[parameter].size();
  if (size == nullptr) reject(parameter, "an integer");
  return *size;
}

Shape Call::sizes(std::string_view parameter) const {
  if (const Index* size = (*this)[parameter].size()) return {*size};
  const auto* list = (*this)[parameter].as<Value::List>();
  if (list == nullptr) reject(parameter, "an integer or a list of them");
  Shape sizes;
  for (const Value& item : *list) {
    if (item.size() == nullptr) {
      badInput(item.location, "{}: expected an integer, but this is {}", name(), describe(item));
    }
    sizes.push_back(*item.size());
  }
  return sizes;
}

Shape Call::shape(std::string_view parameter) const {
  Shape shape = sizes(parameter);
  for (const Index& size : shape) {
    require(lessEqual(0, size), "the size {} must not be negative", toString(size));
  }
  return shape;
}

std::int64_t Call::integer(std::string_view parameter) const {
  const auto constant = size(parameter).asConstant();
  if (!constant) reject(parameter, "a constant");
  return *constant;
}

int Call::wrapDim(const Index& dim, std::string_view parameter, int rank) const {
  const int count = std::max(rank, 1);
  const auto constant = dim.asConstant();
  if (!constant || *constant < -count || *constant >= count) {
    badInput((*this)[parameter].location, "{}: '{}' must be from {} to {}, but is {}", name(),
             parameter, -count, count - 1, toString(dim));
  }
  return static_cast<int>(*constant < 0 ? *constant + count : *constant);
}

int Call::dim(std::string_view parameter, int rank) const {
  return wrapDim(size(parameter), parameter, rank);
}

std::vector<int> Call::dims(std::string_view parameter, int rank) const {
  std::vector<int> dims;
  for (const Index& written : sizes(parameter)) {
    const int dim = wrapDim(written, parameter, rank);
    if (std::ranges::count(dims, dim) > 0) {
      badInput((*this)[parameter].location, "{}: dimension {} is listed twice", name(), dim);
    }
    dims.push_back(dim);
  }
  if (rank == 0) dims.clear();
  return dims;
}

bool Call::flag(std::string_view parameter) const {
  const auto* operand = (*this)[parameter].as<Operand>();
  if (operand == nullptr || operand->type() != Type::Bool || !operand->constant()) {
    reject(parameter, "true or false");
  }
  return operand->constant() != 0;
}

Type Call::type(std::string_view parameter, Type otherwise) const {
  if (!has(parameter)) return otherwise;
  const auto* type = (*this)[parameter].as<Type>();
  if (type == nullptr) reject(parameter, "a type");
  return *type;
}

std::string_view Call::choice(std::string_view parameter,
                              std::initializer_list<std::string_view> choices) const {
  const auto* text = (*this)[parameter].as<std::string>();
  if (text != nullptr && std::ranges::count(choices, *text) > 0) return *text;
  std::string wanted;
  for (const std::string_view choice : choices) {
    wanted += fmt::format("{}\"{}\"", wanted.empty() ? "" : " or ", choice);
  }
  reject(parameter, wanted);
}

Type Call::scalarType(std::string_view parameter) const {
  if (const auto* operand = (*this)[parameter].as<Operand>()) return operand->type();
  const auto* tensor = (*this)[parameter].as<Tensor>();
  if (tensor == nullptr || tensor->rank() != 0) reject(parameter, "a number");
  return tensor->type;
}

Element Call::scalar(Body& body, std::string_view parameter, Type type) const {
  scalarType(parameter);
  const Value& value = (*this)[parameter];
  requireFits(value, type);
  if (const auto* operand = value.as<Operand>()) return body.convert(*operand, type);
  return body.convert(body.load(*value.as<Tensor>(), {}), type);
}

bool Call::isConstant(std::string_view parameter, double value) const {
  const auto* operand = (*this)[parameter].as<Operand>();
  return operand != nullptr && operand->constant() == value;
}

void Call::requireFits(const Value& value, Type type) const {
  const auto* operand = value.as<Operand>();
  const auto constant = operand != nullptr ? operand->constant() : std::nullopt;
  if (!constant || !isInteger(type) || operand->type() == type) return;
  // PyTorch lets a negative number wrap into `u8`.
  const double limit = std::ldexp(1.0, type == Type::U8 ? 8 : 8 * byteSize(type) - 1);
  const bool fits = *constant >= -limit && *constant < limit;
  if (!fits) {
    badInput(value.location, "{}: {} does not fit in {}", name(), describe(value), nameOf(type));
  }
}

}  // namespace gpucg::lower
