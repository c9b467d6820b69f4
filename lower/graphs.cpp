#include "lower/graphs.h"

#include <utility>

#include "ir/graph/printer.h"
#include "ir/graph/syntax.h"
#include "ir/ranges.h"
#include "lower/host.h"
#include "lower/loops.h"

namespace gpucg::lower {
namespace {

using graph::Expr;
using graph::ExprKind;
using graph::StatementKind;

void assume(TensorInterpreter& names, const Expr& assumption) {
  const Value value = names.evaluate(assumption);
  const auto* truth = value.as<Operand>();
  if (truth == nullptr || truth->type() != Type::Bool) {
    badInput(assumption.location,
             "an assumption compares sizes, as in 'assume N % 8 == 0', but this is {}",
             describe(value));
  }
  requireTrue(Site(names.module(), "assume", assumption.location), *truth,
              {.message = fmt::format("the assumption {} does not hold", toString(assumption)),
               .location = assumption.location});
}

void define(TensorInterpreter& names, const graph::Statement& statement) {
  const auto count = static_cast<int>(statement.names.size());
  names.module().beginStatement(count > 0 ? statement.names.front().text : statement.value.text);
  Value value = statement.ranges
                    ? lowerLoops(names, *statement.ranges, statement.value, statement.location())
                    : names.evaluateStatement(statement.value, count);
  if (count == 0) {
    if (value.isNone()) return;
    badInput(statement.location(), "this gives {}, which needs a name", describe(value));
  }
  if (count == 1) {
    names.bind(statement.names.front().text, std::move(value));
    return;
  }
  const auto* list = value.as<Value::List>();
  if (list == nullptr || std::ssize(*list) != count) {
    badInput(statement.location(), "there are {} names, but the value is {}", count,
             describe(value));
  }
  for (int i = 0; i < count; ++i) names.bind(statement.names[i].text, (*list)[i]);
}

Expr signatureOf(const graph::Graph& graph) {
  return {.kind = ExprKind::Call,
          .text = graph.name.text,
          .operands = mapped(graph.inputs, [](const graph::Input& input) {
            return Expr{.kind = ExprKind::Name, .text = input.name.text};
          })};
}

Value scalarArgument(const Call& call, const graph::Input& input) {
  const Value& value = call[input.name.text];
  const auto* number = value.as<Operand>();
  if (number == nullptr || number->type() > input.type) {
    call.reject(input.name.text, fmt::format("a Python {}", graph::scalarNameOf(input.type)));
  }
  if (number->type() == input.type) return value;
  return applyOperator(call, graph::scalarNameOf(input.type), {value});
}

void bindSymbols(TensorInterpreter& names, const std::vector<Expr>& written, const Shape& given) {
  for (std::size_t i = 0; i < written.size(); ++i) {
    if (written[i].kind == ExprKind::Name && !names.isBound(written[i].text)) {
      names.bind(written[i].text, Operand{.value = given[i]});
    }
  }
}

void bindTensor(TensorInterpreter& names, const Call& call, const graph::Input& input) {
  const Tensor& tensor = call.tensor(input.name.text);
  if (tensor.type != input.type || tensor.sizes.size() != input.sizes.size()) {
    const Expr sizes{.kind = ExprKind::List, .operands = input.sizes};
    call.reject(input.name.text, fmt::format("{}{}", nameOf(input.type), toString(sizes)));
  }
  bindSymbols(names, input.sizes, tensor.sizes);
  names.bind(input.name.text, tensor);
}

void bindInputs(TensorInterpreter& names, const Call& call, const graph::Graph& graph) {
  for (const graph::Input& input : graph.inputs) {
    if (input.isScalar) names.bind(input.name.text, scalarArgument(call, input));
  }
  for (const graph::Input& input : graph.inputs) {
    if (!input.isScalar) bindTensor(names, call, input);
  }
  for (const graph::Input& input : graph.inputs) {
    if (!input.strides) continue;
    bindSymbols(names, *input.strides,
                call.module().bufferOf(call.tensor(input.name.text)).strides);
  }
  for (const graph::Input& input : graph.inputs) {
    if (input.isScalar) continue;
    const std::string& name = input.name.text;
    const auto sizeOf = [&](const Expr& size) {
      return names.evaluateSize(size, "a size of " + name);
    };
    call.requireShape(call.tensor(name), mapped(input.sizes, sizeOf), "'" + name + "'");
  }
}

}  // namespace

void assumeEarly(TensorInterpreter& names, const graph::Graph& graph) {
  for (const graph::Statement& statement : graph.statements) {
    if (statement.kind != StatementKind::Assume) continue;
    bool isReady = true;
    forEachExpr(statement.value, [&](const Expr& part) {
      if (part.kind == ExprKind::Name && !names.isBound(part.text)) isReady = false;
      if (names.calleeOf(part)) isReady = false;
    });
    if (isReady) runStatement(names, statement);
  }
}

void runStatement(TensorInterpreter& names, const graph::Statement& statement) {
  placeErrors(statement.location(), [&] {
    if (statement.kind == StatementKind::Assume) {
      assume(names, statement.value);
    } else {
      define(names, statement);
    }
  });
}

Value resultOf(const TensorInterpreter& names, const graph::Output& output) {
  Value value = names.valueOf(output.name.text);
  value.location = output.name.location;
  if (value.as<Tensor>() == nullptr && value.as<Operand>() == nullptr) {
    badInput(value.location, "the result '{}' must be a tensor, but is {}", output.name.text,
             describe(value));
  }
  return value;
}

Value::List callGraph(const Site& site, const Callee& callee, std::vector<Argument> arguments) {
  const graph::Graph& graph = *callee.graph;
  ModuleBuilder& module = site.module();
  const Expr signature = signatureOf(graph);
  const Call call(Site(module, graph.name.text, site.location()), signature, std::move(arguments));
  TensorInterpreter names(module, callee.earlier);
  bindInputs(names, call, graph);

  std::string caller = module.beginStatement(graph.name.text);
  for (const graph::Statement& statement : graph.statements) runStatement(names, statement);
  module.beginStatement(std::move(caller));
  return mapped(graph.outputs,
                [&](const graph::Output& output) { return resultOf(names, output); });
}

Value packed(Value::List results) {
  if (results.empty()) return {};
  if (results.size() == 1) return std::move(results.front());
  return results;
}

}  // namespace gpucg::lower
