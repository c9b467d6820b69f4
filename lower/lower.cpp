#include "lower/lower.h"

#include "ir/graph/verifier.h"
#include "lower/assumptions.h"
#include "lower/interpreter.h"
#include "lower/loops.h"

namespace gpucg::lower {
namespace {

std::unordered_set<std::string> namesIn(const graph::Graph& graph) {
  std::unordered_set<std::string> names;
  for (const graph::Name& size : sizeSymbolsOf(graph)) names.insert(size.text);
  for (const graph::Input& input : graph.inputs) names.insert(input.name.text);
  for (const graph::Statement& statement : graph.statements) {
    for (const graph::Name& result : statement.results) names.insert(result.text);
  }
  return names;
}

class Lowering {
 public:
  Lowering(const graph::Graph& graph, const Options& options)
      : graph_(graph), module_(graph.name.text, namesIn(graph), options), tensors_(module_) {}

  loop::Module run() && {
    for (const graph::Name& size : sizeSymbolsOf(graph_)) {
      tensors_.bind(size.text, Operand{.value = Index::size(size.text)});
    }
    for (const graph::Hint& hint : graph_.hints) module_.addHint(hint.size.text, hint.value);
    for (const graph::Expr& assumption : graph_.assumptions) {
      placeErrors(assumption.location, [&] { assume(tensors_, assumption); });
    }
    for (const graph::Input& input : graph_.inputs) {
      placeErrors(input.name.location, [&] { addInput(input); });
    }
    for (const graph::Statement& statement : graph_.statements) {
      placeErrors(statement.results.front().location, [&] { addStatement(statement); });
    }
    for (const graph::Name& output : graph_.outputs) addOutput(output);
    return std::move(module_).finish();
  }

 private:
  Shape extentsOf(const std::vector<graph::Expr>& written, std::string_view what) {
    Shape extents;
    for (const graph::Expr& expr : written) extents.push_back(tensors_.evaluateExtent(expr, what));
    return extents;
  }

  void addInput(const graph::Input& input) {
    const std::string& name = input.name.text;
    const Shape sizes = extentsOf(input.sizes, "a size of " + name);
    const Shape strides =
        input.strides ? extentsOf(*input.strides, "a stride of " + name) : contiguousStrides(sizes);
    tensors_.bind(name, module_.addInput({.name = name,
                                          .type = input.type,
                                          .sizes = sizes,
                                          .strides = strides,
                                          .location = input.name.location},
                                         false));
  }

  void addStatement(const graph::Statement& statement) {
    const graph::Name& first = statement.results.front();
    const auto count = static_cast<int>(statement.results.size());
    module_.beginStatement(first.text);
    const Value value =
        statement.ranges ? lowerLoops(tensors_, *statement.ranges, statement.value, first.location)
                         : tensors_.evaluateStatement(statement.value, count);
    if (count == 1) {
      bind(first, value);
      return;
    }
    const auto* list = value.as<Value::List>();
    if (list == nullptr || std::ssize(*list) != count) {
      badInput(first.location, "there are {} names, but the value is {}", count, describe(value));
    }
    for (int i = 0; i < count; ++i) bind(statement.results[i], (*list)[i]);
  }

  void bind(const graph::Name& name, const Value& value) {
    const auto* tensor = value.as<Tensor>();
    if (tensor != nullptr && !tensor->isNumber)
      module_.offerName(*tensor, name.text, name.location);
    tensors_.bind(name.text, value);
  }

  void addOutput(const graph::Name& name) {
    const Value& value = tensors_.valueOf(name.text);
    const auto* tensor = value.as<Tensor>();
    if (tensor == nullptr && value.as<Operand>() == nullptr) {
      badInput(name.location, "the result '{}' must be a tensor, but is {}", name.text,
               describe(value));
    }
    const bool hasOwnBuffer = tensor != nullptr && module_.bufferOf(*tensor).name == name.text;
    const Tensor own = hasOwnBuffer ? *tensor : copyOf(value, name);
    module_.addOutput(own, contiguousStrides(own.sizes));
  }

  /// A buffer for a result that is a number, an input or another result.
  Tensor copyOf(const Value& value, const graph::Name& name) {
    const auto* tensor = value.as<Tensor>();
    const auto axes = module_.makeAxes('i', tensor != nullptr ? tensor->sizes : Shape());
    Body body(module_, axes);
    const Operand operand = tensor != nullptr
                                ? Operand{body.load(*tensor, variablesOf(axes)), tensor->priority()}
                                : *value.as<Operand>();
    const Element element = body.convert(operand, operand.storedType());
    Tensor copy = module_.addNest(std::move(body).takeNest(element, name.location), "copy");
    module_.offerName(copy, name.text, name.location);
    return copy;
  }

  const graph::Graph& graph_;
  ModuleBuilder module_;
  TensorInterpreter tensors_;
};

}  // namespace

loop::Module lower(const graph::Graph& graph, const Options& options) {
  graph::verify(graph);
  return Lowering(graph, options).run();
}

}  // namespace gpucg::lower
