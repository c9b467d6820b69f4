#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph/graph.h"
#include "lower/site.h"

namespace gpucg::lower {

struct Argument {
  std::string_view keyword;  ///< Empty if it is positional.
  Value value;
};

/// The value of `none`, a number, a string or a type.
Value literalValue(const graph::Expr& expr);

/// A site with its arguments bound to parameters. An argument of the wrong kind is bad input at the
/// place where it is written.
class Call : public Site {
 public:
  /// `signature` is written as a call: `softmax(input, dim, dtype=none)`.
  Call(const Site& site, const graph::Expr& signature, std::vector<Argument> arguments,
       int resultCount = 1);

  const std::vector<graph::Expr>& parameters() const { return signature_.operands; }
  const std::vector<Value>& values() const { return values_; }
  /// How many names the statement binds to this call.
  int resultCount() const { return resultCount_; }

  const Value& operator[](std::string_view parameter) const;
  bool has(std::string_view parameter) const;

  const Tensor& tensor(std::string_view parameter = "input") const;
  const Tensor& floatTensor(std::string_view parameter = "input") const;
  std::optional<Tensor> optionalTensor(std::string_view parameter) const;
  std::vector<Tensor> tensors(std::string_view parameter) const;

  Index size(std::string_view parameter) const;
  /// A list of sizes, or one size.
  Shape sizes(std::string_view parameter) const;
  /// The same, and none may be negative.
  Shape shape(std::string_view parameter) const;
  std::int64_t integer(std::string_view parameter) const;
  /// Counts from the end if it is negative. A scalar has dimension 0, as in PyTorch.
  int dim(std::string_view parameter, int rank) const;
  std::vector<int> dims(std::string_view parameter, int rank) const;

  bool flag(std::string_view parameter) const;
  Type type(std::string_view parameter, Type otherwise) const;
  std::string_view choice(std::string_view parameter,
                          std::initializer_list<std::string_view> choices) const;

  /// Of a number or a tensor with no dimensions.
  Type scalarType(std::string_view parameter) const;
  Element scalar(Body& body, std::string_view parameter, Type type) const;
  bool isConstant(std::string_view parameter, double value) const;
  /// Rejects a constant that the integer type cannot hold, as PyTorch does where it stores one.
  void requireFits(const Value& value, Type type) const;

  [[noreturn]] void reject(std::string_view parameter, std::string_view wanted) const;

 private:
  std::optional<std::size_t> placeOf(std::string_view parameter) const;
  std::size_t placeOfKeyword(const Argument& argument) const;
  int wrapDim(const Index& dim, std::string_view parameter, int rank) const;

  const graph::Expr& signature_;
  std::vector<Value> values_;
  int resultCount_;
};

}  // namespace gpucg::lower
