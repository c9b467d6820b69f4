#include "lower/lower.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/graph/verifier.h"
#include "ir/ranges.h"
#include "lower/graphs.h"

namespace gpucg::lower {
namespace {

using graph::StatementKind;
using NameSet = std::unordered_set<std::string>;

NameSet namesIn(const graph::Graph& graph) {
  NameSet names;
  for (const graph::Name& size : sizeSymbolsOf(graph)) names.insert(size.text);
  for (const graph::Input& input : graph.inputs) names.insert(input.name.text);
  for (const graph::Statement& statement : graph.statements) {
    for (const graph::Name& name : statement.names) names.insert(name.text);
  }
  return names;
}

bool isRowMajor(const Shape& sizes, const Shape& strides) {
  const Shape rowMajor = contiguousStrides(sizes);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] != 1 && strides[i] != rowMajor[i]) return false;
  }
  return true;
}

/// Lowers the program: the graph whose inputs, updates and results are the module's.
class Lowering {
 public:
  Lowering(const graph::Graph& graph, const Options& options)
      : graph_(graph),
        module_(graph.name.text, namesIn(graph), options),
        names_(module_, graph.callees) {}

  loop::Module run() && {
    module_.beginStatement(graph_.name.text);
    addSymbols();
    assumeEarly(names_, graph_);
    addInputs();
    for (const graph::Statement& statement : graph_.statements) {
      placeErrors(statement.location(), [&] { addStatement(statement); });
    }
    for (const graph::Output& output : graph_.outputs) {
      placeErrors(output.name.location, [&] { addOutput(output); });
    }
    return std::move(module_).finish();
  }

 private:
  void addSymbols() {
    for (const graph::Name& size : sizeSymbolsOf(graph_)) {
      names_.bind(size.text, Operand{.value = Index::size(size.text)});
      taken_.insert(size.text);
    }
    for (const graph::Input& input : graph_.inputs) {
      taken_.insert(input.name.text);
      if (!input.isScalar) continue;
      const auto& [name, where] = input.name;
      names_.bind(name, module_.addScalar({.symbol = name, .type = input.type, .location = where},
                                          !names_.isBound(name)));
    }
    for (const auto& [symbol, value] : graph_.hints) {
      const bool isReal = isFloat(names_.valueOf(symbol.text).as<Operand>()->type());
      module_.addHint(symbol.text,
                      (isReal ? Number::ofReal(Type::F64, value.real()) : value).integer());
    }
  }

  Shape extentsOf(const std::vector<graph::Expr>& written, const std::string& what) {
    return mapped(written,
                  [&](const graph::Expr& expr) { return names_.evaluateExtent(expr, what); });
  }

  void addInputs() {
    NameSet updated;
    for (const graph::Statement& statement : graph_.statements) {
      if (statement.kind == StatementKind::Update) updated.insert(statement.names.front().text);
    }
    for (const graph::Input& input : graph_.inputs) {
      if (input.isScalar) continue;
      placeErrors(input.name.location, [&] { addInput(input, updated.contains(input.name.text)); });
    }
  }

  /// A call reads its inputs' layouts before it computes formulas, so such an extent gets a symbol.
  bool needsFormula(const Index& extent) const {
    bool needs = false;
    forEachAtom(extent, [&](const Atom& atom) {
      needs = needs || (atom.isLeaf() && !taken_.contains(atom.name()));
    });
    return needs;
  }

  void addInput(const graph::Input& input, bool isUpdated) {
    const auto& [name, where] = input.name;
    module_.beginStatement(name);
    const Site site(module_, name, where);
    Shape sizes = extentsOf(input.sizes, "a size of " + name);
    for (Index& size : sizes) {
      if (!needsFormula(size)) continue;
      const Index declared = std::exchange(size, Index::size(module_.freshName("size")));
      site.require(equal(size, declared), "a size is not the declared one");
    }
    Shape strides =
        input.strides ? extentsOf(*input.strides, "a stride of " + name) : contiguousStrides(sizes);
    for (Index& stride : strides) {
      if (input.strides && needsFormula(stride)) stride = Index::size(module_.freshName("stride"));
    }
    names_.bind(name, module_.addInput({.name = name,
                                        .type = input.type,
                                        .sizes = sizes,
                                        .strides = strides,
                                        .location = where},
                                       isUpdated));
  }

  void addStatement(const graph::Statement& statement) {
    if (statement.kind == StatementKind::Update) {
      addUpdate(statement.names.front(), statement.value);
      return;
    }
    runStatement(names_, statement);
    for (const auto& [name, where] : statement.names) {
      const Value value = names_.valueOf(name);
      if (const auto* tensor = value.as<Tensor>()) module_.offerName(*tensor, name, where);
    }
  }

  /// The value is broadcast and cast, as by PyTorch's `copy_`.
  void addUpdate(const graph::Name& name, const graph::Expr& expr) {
    module_.beginStatement(name.text);
    const Site site(module_, "update", name.location);
    const Tensor input = *names_.valueOf(name.text).as<Tensor>();
    const Value value = names_.evaluate(expr);
    const auto* tensor = value.as<Tensor>();
    if (tensor == nullptr && value.as<Operand>() == nullptr) {
      badInput(expr.location, "an input takes a tensor or a number, but this is {}",
               describe(value));
    }
    if (tensor != nullptr && tensor->buffer == input.buffer) return;
    if (tensor != nullptr) site.requireBroadcastsTo(tensor->sizes, input.sizes);
    const auto isSame = [&](const Index& a, const Index& b) {
      return module_.facts().provesEqual(a, b);
    };
    const bool fits = tensor != nullptr && module_.isUnclaimed(*tensor) &&
                      tensor->type == input.type &&
                      std::ranges::equal(tensor->sizes, input.sizes, isSame);
    module_.addMutation(input, fits ? *tensor : site.copy(value, input.sizes, input.type));
  }

  Shape stridesOf(const graph::Output& output, const Site& site, const Shape& sizes) {
    if (!output.strides) return contiguousStrides(sizes);
    if (output.strides->size() != sizes.size()) {
      site.fail("it has {} sizes, but {} strides", sizes.size(), output.strides->size());
    }
    return extentsOf(*output.strides, "a stride of " + output.name.text);
  }

  /// A control hands over only row-major tensors, and a nest needs its strides when it runs.
  bool canTake(const Tensor& tensor, const Shape& strides) const {
    return module_.isUnclaimed(tensor) && (isRowMajor(tensor.sizes, strides) ||
                                           (module_.nestOf(tensor) != nullptr &&
                                            std::ranges::all_of(strides, [&](const Index& stride) {
                                              return module_.isKnownAtStart(stride);
                                            })));
  }

  void addOutput(const graph::Output& output) {
    const std::string& name = output.name.text;
    module_.beginStatement(name);
    const Site site(module_, name, output.name.location);
    const Value value = resultOf(names_, output);
    const auto* tensor = value.as<Tensor>();
    const Shape sizes = tensor != nullptr ? tensor->sizes : Shape();
    const Type type = tensor != nullptr ? tensor->type : value.as<Operand>()->storedType();
    const Shape strides = stridesOf(output, site, sizes);
    const bool needsCopy = tensor == nullptr || !canTake(*tensor, strides);
    const Tensor own = needsCopy ? site.copy(value, sizes, type) : *tensor;
    const bool isNameFree = taken_.insert(name).second;
    if (isNameFree && tensor != nullptr) module_.withdrawName(*tensor, name);
    module_.addOutput(own, isNameFree ? name : module_.freshName("result"), strides);
  }

  const graph::Graph& graph_;
  ModuleBuilder module_;
  TensorInterpreter names_;
  NameSet taken_;  ///< By symbols, inputs and outputs.
};

}  // namespace

loop::Module lower(const graph::Graph& graph, const Options& options) {
  graph::verify(graph);
  return Lowering(graph, options).run();
}

}  // namespace gpucg::lower
