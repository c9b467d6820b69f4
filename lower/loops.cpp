#include "lower/loops.h"

#include <algorithm>
#include <utility>

#include "ir/graph/printer.h"
#include "ir/graph/syntax.h"
#include "ir/index/simplify.h"
#include "lower/arithmetic.h"
#include "lower/bounds.h"
#include "lower/operators/catalog.h"
#include "lower/operators/rows.h"

namespace gpucg::lower {
namespace {

using graph::Expr;
using graph::ExprKind;
using loop::Axis;
using loop::Reducer;

Reducer reducerOf(const Expr& reduction) {
  std::vector<std::string_view> names;
  for (const Reducer reducer : {Reducer::Sum, Reducer::Prod, Reducer::Max, Reducer::Min,
                                Reducer::ArgMax, Reducer::ArgMin, Reducer::Any, Reducer::All}) {
    if (nameOf(reducer) == reduction.text) return reducer;
    names.push_back(nameOf(reducer));
  }
  badInput(reduction.location, "'{}' is not one of sum prod max min argmax argmin any all{}",
           reduction.text, graph::didYouMean(reduction.text, names));
}

bool mentions(const Expr& expr, const std::string& name) {
  if (expr.kind == ExprKind::Name) return expr.text == name;
  return std::ranges::any_of(expr.operands, [&](const Expr& part) { return mentions(part, name); });
}

bool uses(const loop::Nest& nest, const Axis& axis) {
  const Atom variable(AtomKind::Variable, axis.name);
  return std::ranges::any_of(nest.nodes, [&](const loop::Node& node) {
    return std::ranges::any_of(node.indices,
                               [&](const Index& at) { return contains(at, variable); });
  });
}

/// Interprets the expression of a loop statement, one element at a time.
///
/// Each reducer gets a nest over only the indices that it uses. So it also runs where the statement
/// would not reach it: on the other side of a `where`, or under an empty index. That is harmless
/// unless a subscript or a divisor is in doubt, and only then are those conditions repeated in it.
class LoopInterpreter final : public Interpreter {
 public:
  explicit LoopInterpreter(TensorInterpreter& tensors)
      : Interpreter(tensors.module()), tensors_(tensors) {}

  Tensor run(std::span<const Expr> ranges, const Expr& element, Location where) {
    Body body(module(), enter(ranges));
    body_ = &body;
    const Operand value = operandOf(evaluate(element));
    const Element result = body.convert(value, value.storedType());
    body_ = nullptr;
    return std::move(body).finish(result, "loop", where);
  }

 private:
  /// One side of a condition that the present expression lies under.
  struct Branch {
    const Expr* condition;
    bool holds;
    std::vector<Axis> indices;  ///< Those that the condition sees.
  };

  struct Reduced {
    Tensor tensor;
    Subscripts at;
    Type type;
  };

  std::vector<Axis> enter(std::span<const Expr> ranges) {
    std::vector<Axis> axes;
    for (const Expr& range : ranges) {
      const Expr& extent = range.operands[0];
      if (const Axis* index = indexIn(extent)) {
        badInput(extent.location, "the extent of '{}' depends on the index '{}'; use 'where'",
                 range.text, index->name);
      }
      const Index size = tensors_.evaluateExtent(extent, "the extent of " + range.text);
      axes.push_back({.name = range.text, .extent = simplify(size, module().facts())});
      indices_.push_back(axes.back());
    }
    return axes;
  }

  const Axis* indexIn(const Expr& expr) const {
    const auto found =
        std::ranges::find_if(indices_, [&](const Axis& axis) { return mentions(expr, axis.name); });
    return found == indices_.end() ? nullptr : &*found;
  }

  Operand operandOf(const Value& value) const {
    if (const auto* operand = value.as<Operand>()) return *operand;
    const auto* tensor = value.as<Tensor>();
    if (tensor == nullptr)
      badInput(value.location, "expected a number, but this is {}", describe(value));
    if (tensor->rank() > 0) {
      badInput(value.location, "this {} needs subscripts in a loop statement", describe(value));
    }
    return {.value = body_->load(*tensor, {}), .priority = tensor->priority()};
  }

  Element elementOf(const Value& value) const {
    const Operand operand = operandOf(value);
    return body_->convert(operand, operand.type());
  }

  Element truthOf(const Value& value, bool holds) const {
    const Element truth = body_->cast(elementOf(value), Type::Bool);
    return holds ? truth : ~truth;
  }

  Value name(const Expr& expr) override {
    const Axis* index = indexIn(expr);
    if (index == nullptr) return tensors_.valueOf(expr.text);
    return Operand{.value = index->variable(), .priority = Priority::Tensor};
  }

  Value call(const Expr& expr) override {
    std::string_view function = functionOf(expr);
    const bool isPair = expr.operands.size() == 2 && expr.operands[1].kind != ExprKind::Keyword;
    if (isPair && function == "max") function = "maximum";
    if (isPair && function == "min") function = "minimum";
    if (tensors_.calleeOf(expr) ||
        !std::holds_alternative<Elementwise>(operatorNamed(function, expr.location).definition)) {
      if (const Axis* index = indexIn(expr)) {
        badInput(expr.location, "'{}' is not elementwise, so it cannot depend on the index '{}'",
                 function, index->name);
      }
      return tensors_.evaluate(expr);
    }
    if (function == "where") return where(expr);
    if (expr.text == "and" || expr.text == "or") {
      const Value left = evaluate(expr.operands[0]);
      const Value right = branch(expr.operands[0], left, expr.text == "and", expr.operands[1]);
      return apply(function, {{.value = left}, {.value = right}}, expr.location);
    }
    return apply(function, argumentsOf(expr), expr.location);
  }

  Value apply(std::string_view function, std::vector<Argument> arguments, Location where) override {
    const auto& [signature, definition] = operatorNamed(function, where);
    const Call call(Site(module(), signature.text, where), signature, std::move(arguments));
    return applyToScalars(std::get<Elementwise>(definition), call, *body_,
                          [&](const Index& divisor) { return positiveDivisor(call, divisor); });
  }

  Value where(const Expr& expr) {
    // Binding the arguments' places, in place of their values, puts keywords in order.
    std::vector<Argument> places;
    for (const Expr& operand : expr.operands) {
      Value place = Operand{.value = Index(std::ssize(places))};
      place.location = operand.location;
      const bool hasKeyword = operand.kind == ExprKind::Keyword;
      places.push_back(
          {.keyword = hasKeyword ? std::string_view(operand.text) : "", .value = place});
    }
    const Call order(Site(module(), "where", expr.location),
                     operatorNamed("where", expr.location).signature, std::move(places));
    const auto written = [&](std::string_view parameter) -> const Expr& {
      const Expr& operand = expr.operands[order.integer(parameter)];
      return operand.kind == ExprKind::Keyword ? operand.operands[0] : operand;
    };
    const Expr& condition = written("condition");
    const Value truth = evaluate(condition);
    const Value first = branch(condition, truth, true, written("input"));
    const Value second = branch(condition, truth, false, written("other"));
    return apply("where", {{.value = truth}, {.value = first}, {.value = second}}, expr.location);
  }

  /// Evaluates `expr`, which matters only where the condition has the value `holds`.
  Value branch(const Expr& condition, const Value& truth, bool holds, const Expr& expr) {
    Value value;
    const Element isTaken = truthOf(truth, holds);
    branches_.push_back({.condition = &condition, .holds = holds, .indices = indices_});
    body_->under(isTaken, [&] {
      value = evaluate(expr);
      return isTaken;
    });
    branches_.pop_back();
    return value;
  }

  Value reduction(const Expr& expr) override {
    if (!reduced_.contains(&expr)) reduced_.emplace(&expr, lowerReduction(expr));
    const auto& [tensor, at, type] = reduced_.at(&expr);
    return Operand{.value = convert(body_->load(tensor, at), type), .priority = Priority::Tensor};
  }

  Reduced lowerReduction(const Expr& expr) {
    const Reducer reducer = reducerOf(expr);
    const std::vector<Axis> outer = indices_;
    std::vector<Axis> axes = outer;
    std::erase_if(axes, [&](const Axis& axis) { return !mentions(expr, axis.name); });
    const std::vector<Axis> inner = enterReducer(expr, reducer);

    Body body(module(), axes, inner);
    body.noteOperator(nameOf(reducer));
    body.setOuterGuard([&, branches = branches_] { return reachedIf(outer, axes, branches); });
    Body* const enclosing = std::exchange(body_, &body);
    const Operand operand = operandOf(evaluate(expr.operands.back()));
    const Type given = operand.storedType();
    const Type type = reducedType(reducer, given);
    const bool accumulates = reducer == Reducer::Sum || reducer == Reducer::Prod;
    const Element value = body.reduce(reducer, body.convert(operand, accumulates ? type : given));
    body_ = enclosing;
    indices_ = outer;

    const bool isExact = body.isExact(value);
    loop::Nest nest = std::move(body).takeNest(value, expr.location);
    nest.axes.clear();
    Subscripts at;
    for (const Axis& axis : outer) {
      if (!mentions(expr, axis.name) && !uses(nest, axis)) continue;
      nest.axes.push_back(axis);
      at.push_back(axis.variable());
    }
    Tensor tensor = module().addNest(std::move(nest), nameOf(reducer));
    tensor.isExact = isExact;
    return {.tensor = std::move(tensor), .at = std::move(at), .type = type};
  }

  std::vector<Axis> enterReducer(const Expr& expr, Reducer reducer) {
    if (expr.operands.size() == 1) badInput(expr.location, "a reducer needs an index");
    std::vector<Axis> axes = enter(std::span(expr.operands).first(expr.operands.size() - 1));
    if (!needsElements(reducer)) return axes;
    for (const Axis& axis : axes) {
      Site(module(), expr.text, expr.location)
          .require(less(0, axis.extent), "the extent of {}, {}, must not be 0", axis.name,
                   toString(axis.extent));
    }
    return axes;
  }

  /// Whether the statement reaches a reducer that has `axes` of the `outer` indices.
  Element reachedIf(const std::vector<Axis>& outer, const std::vector<Axis>& axes,
                    const std::vector<Branch>& branches) {
    Element reached = body_->guard();
    for (const Axis& axis : outer) {
      if (std::ranges::count(axes, axis) == 0)
        reached = reached & body_->test(less(0, axis.extent));
    }
    const std::vector<Axis> present = indices_;
    for (const Branch& taken : branches) {
      indices_ = taken.indices;
      reached = reached & body_->under(reached, [&] {
        return truthOf(evaluate(*taken.condition), taken.holds);
      });
    }
    indices_ = present;
    return reached;
  }

  Value subscript(const Expr& expr) override {
    const Expr& base = expr.operands[0];
    if (const Axis* index = base.kind == ExprKind::Name ? nullptr : indexIn(base)) {
      badInput(base.location,
               "a tensor cannot depend on the index '{}'; write x[i, j], not x[i][j]", index->name);
    }
    if (base.kind == ExprKind::Name && indexIn(base) != nullptr) {
      badInput(base.location, "'{}' is an index here, and takes no subscripts", base.text);
    }
    const Value source = tensors_.evaluate(base);
    const auto* tensor = source.as<Tensor>();
    if (tensor == nullptr) {
      if (indexIn(expr) == nullptr) return tensors_.evaluate(expr);
      badInput(base.location, "only a tensor takes indices, but this is {}", describe(source));
    }
    if (std::ssize(expr.operands) - 1 != tensor->rank()) {
      badInput(expr.location, "{} is {}, so it takes {} subscripts, not {}", toString(base),
               describe(source), tensor->rank(), expr.operands.size() - 1);
    }
    Subscripts at;
    Element isValid = body_->guard();
    for (const Index& size : tensor->sizes) {
      const Place place = placeOf(expr.operands[at.size() + 1], size, base);
      at.push_back(place.subscript);
      isValid = isValid & place.isValid;
    }
    const Element element = body_->under(isValid, [&] { return body_->load(*tensor, at); });
    return Operand{.value = element, .priority = Priority::Tensor};
  }

  Place placeOf(const Expr& subscript, const Index& size, const Expr& base) {
    if (subscript.kind == ExprKind::Slice || subscript.kind == ExprKind::Ellipsis) {
      badInput(subscript.location, "a loop statement reads single elements, not slices");
    }
    const Value value = evaluate(subscript);
    const Operand operand = operandOf(value);
    if (!isInteger(operand.type())) {
      badInput(subscript.location, "a subscript must be an integer, but this is {}",
               describe(value));
    }
    const Failure failure{
        .message = fmt::format("the subscript {} of {} is out of bounds for a size of {}",
                               toString(subscript), toString(base), toString(size)),
        .location = subscript.location};
    if (const Index* index = operand.index()) return {*index, keptWithin(*index, size, failure)};
    return checkedPlace(elementOf(value), size, readsTensor(subscript), failure);
  }

  bool readsTensor(const Expr& expr) const {
    if (expr.kind == ExprKind::Subscript) return true;
    if (expr.kind == ExprKind::Call && (expr.text == "size" || expr.text == "numel")) return false;
    if (expr.kind == ExprKind::Name) {
      return indexIn(expr) == nullptr && tensors_.valueOf(expr.text).as<Tensor>() != nullptr;
    }
    return std::ranges::any_of(expr.operands, [&](const Expr& part) { return readsTensor(part); });
  }

  /// What is known wherever the statement reaches the present expression.
  Facts fullFacts() const {
    Facts facts = module().facts();
    for (const Axis& axis : indices_) {
      facts.addRange(axis.variable(), axis.extent);
      facts.assume(less(0, axis.extent));
    }
    return factsUnder(std::move(facts), body_->fullGuard());
  }

  static Facts factsUnder(Facts facts, Element guard) {
    for (const Condition& condition : implicationsOf(guard).conditions) facts.assume(condition);
    return facts;
  }

  /// Proves the subscript in bounds, else has the host check it, else the device. Gives the guard
  /// that its load needs.
  Element keptWithin(const Index& subscript, const Index& size, const Failure& failure) {
    const auto isProved = [&](const Facts& facts) {
      return facts.provesWithin(simplify(subscript, body_->facts()), size) ||
             facts.provesWithin(subscript, size);
    };
    if (isProved(factsUnder(body_->facts(), body_->guard()))) return body_->guard();
    if (isProved(fullFacts())) return body_->fullGuard();
    const auto extremes =
        extremesOf(simplify(subscript, body_->facts()), indices_, module().facts());
    if (extremes && requireOnHost(lessEqual(0, extremes->least), failure) &&
        requireOnHost(less(extremes->greatest, size), failure)) {
      return body_->fullGuard();
    }
    const Element isAboveStart = body_->test(lessEqual(0, subscript));
    return body_->check(isAboveStart & body_->test(less(subscript, size)), failure);
  }

  /// Requires the condition if the present expression is reached at all, if sizes decide that.
  bool requireOnHost(const Condition& condition, const Failure& failure) {
    const Implications guard = implicationsOf(body_->fullGuard());
    const auto isUniform = [](const Condition& part) { return part.value.isUniform(); };
    if (!guard.isEquivalent || !std::ranges::all_of(guard.conditions, isUniform)) return false;
    std::vector<Condition> anyOf = {condition};
    for (const Condition& part : guard.conditions) anyOf.push_back(negate(part));
    for (const Axis& axis : indices_) anyOf.push_back(equal(axis.extent, 0));
    module().require(
        {.anyOf = std::move(anyOf), .message = failure.message, .location = failure.location});
    return true;
  }

  std::optional<Index> positiveDivisor(const Site& site, const Index& divisor) {
    const Condition isPositive = less(0, divisor);
    if (body_->facts().proves(isPositive)) return divisor;
    const bool isSafe = fullFacts().proves(isPositive) ||
                        (module().facts().proves(lessEqual(0, divisor)) &&
                         requireOnHost(isPositive, site.failure("integer division by zero")));
    if (!isSafe) return std::nullopt;
    // Proofs about the quotient must also hold where the guard does not.
    return body_->isAlways(body_->fullGuard()) ? divisor : max(divisor, 1);
  }

  TensorInterpreter& tensors_;
  Body* body_ = nullptr;
  std::vector<Axis> indices_;
  std::vector<Branch> branches_;
  std::map<const Expr*, Reduced> reduced_;  ///< A repeated condition reuses its reducers.
};

}  // namespace

Tensor lowerLoops(TensorInterpreter& tensors, std::span<const Expr> ranges, const Expr& element,
                  Location where) {
  return LoopInterpreter(tensors).run(ranges, element, where);
}

}  // namespace gpucg::lower
