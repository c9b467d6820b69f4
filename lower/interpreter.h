#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/graph/graph.h"
#include "lower/call.h"

namespace gpucg::lower {

/// Runs `step`, and gives `where` to the errors of index arithmetic, which know no place.
template <class Step>
auto placeErrors(Location where, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput || error.location().line != 0) throw;
    throw Error(error.kind(), error.what(), where);
  }
}

/// Gives expressions their values. What the two kinds of statement share is here: literals, lists,
/// and the operators that symbols stand for.
class Interpreter {
 public:
  explicit Interpreter(ModuleBuilder& module) : module_(module) {}
  Interpreter(const Interpreter&) = delete;
  Interpreter(Interpreter&&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  Interpreter& operator=(Interpreter&&) = delete;
  virtual ~Interpreter() = default;

  ModuleBuilder& module() const { return module_; }
  Value evaluate(const graph::Expr& expr);

 protected:
  /// The operator that a call or a symbol stands for.
  static std::string_view functionOf(const graph::Expr& expr);
  std::vector<Argument> argumentsOf(const graph::Expr& expr);

  virtual Value name(const graph::Expr& expr) = 0;
  virtual Value call(const graph::Expr& expr) = 0;
  virtual Value subscript(const graph::Expr& expr) = 0;
  virtual Value reduction(const graph::Expr& expr) = 0;
  virtual Value apply(std::string_view function, std::vector<Argument> arguments,
                      Location where) = 0;

 private:
  Value dispatch(const graph::Expr& expr);
  Value list(const graph::Expr& expr);
  Value chain(const graph::Expr& expr);

  ModuleBuilder& module_;
};

/// Any operator of the catalog, on positional arguments. On numbers, it is host arithmetic.
Value applyOperator(const Site& site, std::string_view function, std::vector<Value> arguments);

/// Interprets whole-tensor expressions, and knows one graph's names.
class TensorInterpreter final : public Interpreter {
 public:
  TensorInterpreter(ModuleBuilder& module, std::span<const graph::Graph> callees)
      : Interpreter(module), callees_(callees) {}

  void bind(const std::string& name, Value value) { values_[name] = std::move(value); }
  bool isBound(const std::string& name) const { return values_.contains(name); }
  Value valueOf(const std::string& name) const;
  /// The graph that the expression calls, if it calls one.
  std::optional<Callee> calleeOf(const graph::Expr& expr) const;

  /// The value of a statement that binds `resultCount` names.
  Value evaluateStatement(const graph::Expr& expr, int resultCount);
  /// An integer that the host knows. `what` names it in an error.
  Index evaluateSize(const graph::Expr& expr, std::string_view what);
  /// The same, and it must not be negative.
  Index evaluateExtent(const graph::Expr& expr, std::string_view what);

 private:
  Value name(const graph::Expr& expr) override { return valueOf(expr.text); }
  Value call(const graph::Expr& expr) override { return call(expr, 1); }
  Value subscript(const graph::Expr& expr) override;
  Value reduction(const graph::Expr& expr) override;
  Value apply(std::string_view function, std::vector<Argument> arguments, Location where) override;
  Value call(const graph::Expr& expr, int resultCount);
  std::optional<Callee> calleeNamed(std::string_view name) const;

  std::span<const graph::Graph> callees_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace gpucg::lower
