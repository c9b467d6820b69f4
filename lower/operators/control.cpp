// Branches and loops. Their graphs are inlined into blocks, and their results handed over.

#include <algorithm>

#include "ir/ranges.h"
#include "lower/graphs.h"
#include "lower/host.h"
#include "lower/operators/tables.h"

namespace gpucg::lower {
namespace {

using loop::Handover;
using Values = Value::List;

const Callee& calleeOf(const Call& call, std::string_view parameter) {
  const auto* callee = call[parameter].as<Callee>();
  if (callee == nullptr) call.reject(parameter, "an earlier graph of this file");
  return *callee;
}

Values valuesOf(const Call& call, std::string_view parameter) {
  if (!call.has(parameter)) return {};
  const auto* list = call[parameter].as<Values>();
  const auto isPlain = [](const Value& value) {
    return value.as<Tensor>() != nullptr || value.as<Operand>() != nullptr;
  };
  if (list == nullptr || !std::ranges::all_of(*list, isPlain)) {
    call.reject(parameter, "a list of tensors and numbers");
  }
  return *list;
}

Values run(const Call& call, const Callee& callee, Values arguments, const Values& more = {}) {
  extend(arguments, more);
  return callGraph(call, callee, mapped(arguments, [&](const Value& value) {
                     Argument argument{.value = value};
                     if (value.location == Location()) argument.value.location = call.location();
                     return argument;
                   }));
}

/// A number crosses a block's edge as a tensor with no dimensions.
Type typeOf(const Value& value) {
  const auto* tensor = value.as<Tensor>();
  return tensor != nullptr ? tensor->type : value.as<Operand>()->type();
}

Shape sizesOf(const Value& value) {
  const auto* tensor = value.as<Tensor>();
  return tensor != nullptr ? tensor->sizes : Shape();
}

Value received(const Call& call, const Tensor& receiver, const Value& like) {
  return like.as<Tensor>() != nullptr ? Value(receiver) : Value(call.fetch(receiver));
}

/// Buffers that the open block can give away, one for each of its results.
std::vector<BufferId> sourcesOf(const Call& call, const Values& results) {
  std::vector<BufferId> sources;
  for (const Value& result : results) {
    const auto* tensor = result.as<Tensor>();
    const bool isFree = tensor != nullptr && call.module().isStoredInBlock(*tensor) &&
                        !holds(sources, tensor->buffer);
    sources.push_back(isFree ? tensor->buffer
                             : call.copy(result, sizesOf(result), typeOf(result)).buffer);
  }
  return sources;
}

std::vector<Handover> handovers(const std::vector<Tensor>& receivers,
                                const std::vector<BufferId>& sources) {
  std::vector<Handover> result;
  result.reserve(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    result.push_back({.to = receivers[i].buffer, .from = sources[i]});
  }
  return result;
}

void requireAlike(const Call& call, const Values& a, const Values& b, std::string_view what) {
  if (a.size() != b.size()) {
    call.fail("{} must be equally many, but are {} and {}", what, a.size(), b.size());
  }
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i].data.index() != b[i].data.index() || typeOf(a[i]) != typeOf(b[i]) ||
        sizesOf(a[i]).size() != sizesOf(b[i]).size()) {
      call.fail("{} must agree in type and rank, but are {} and {}", what, describe(a[i]),
                describe(b[i]));
    }
  }
}

bool outliveBlock(const Call& call, const std::vector<Index>& indices) {
  return std::ranges::all_of(
      indices, [&](const Index& index) { return call.module().outlivesBlock(index); });
}

void requireLastingSizes(const Call& call, const Value& result) {
  if (outliveBlock(call, sizesOf(result))) return;
  unsupported(result.location,
              "{}: a result whose size depends on data in its graph is unsupported", call.name());
}

/// What a block knew about a size is not known outside it.
Index asSize(const Facts& outer, const Index& size) {
  return outer.proves(lessEqual(0, size)) ? size : max(size, 0);
}

Operand predicateOf(const Call& call, const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) return call.fetch(*tensor);
  if (const auto* number = value.as<Operand>()) return *number;
  badInput(value.location, "{}: expected a number or a tensor of one element, but this is {}",
           call.name(), describe(value));
}

struct LoweredSide {
  Values results;
  std::vector<BufferId> sources;
  std::vector<bool> isKnownOutside;  ///< For each result, whether it is a number that is.
  loop::Block block;
};

LoweredSide lowerSide(const Call& call, const Callee& callee, const Condition& entry) {
  call.module().openBlock();
  call.module().know(entry);
  LoweredSide side{.results = run(call, callee, valuesOf(call, "operands"))};
  for (const Value& result : side.results) {
    requireLastingSizes(call, result);
    const auto* number = result.as<Operand>();
    side.isKnownOutside.push_back(number != nullptr && outliveBlock(call, partsOf(*number)));
  }
  side.sources = sourcesOf(call, side.results);
  side.block = call.module().closeBlock();
  return side;
}

Value picked(const Call& call, const Condition& condition, const Value& a, const Value& b) {
  if (a.size() != nullptr && call.facts().provesEqual(*a.size(), *b.size())) return a;
  return applyOperator(call, "where", {hostTruth(call.facts(), condition), a, b});
}

Tensor receiverOf(const Call& call, const Condition& condition, const Value& a, const Value& b) {
  Shape sizes = sizesOf(a);
  const Shape others = sizesOf(b);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Value size = picked(call, condition, Operand{sizes[i]}, Operand{others[i]});
    sizes[i] = asSize(call.facts(), *size.size());
  }
  return call.module().addReceiver(typeOf(a), sizes, false, call.location());
}

Value cond(const Call& call) {
  const Callee& whenTrue = calleeOf(call, "true_fn");
  const Callee& whenFalse = calleeOf(call, "false_fn");
  const Condition condition = conditionOf(call, predicateOf(call, call["pred"]));
  if (const std::optional<bool> truth = call.facts().decide(condition)) {
    return packed(run(call, *truth ? whenTrue : whenFalse, valuesOf(call, "operands")));
  }
  LoweredSide first = lowerSide(call, whenTrue, condition);
  LoweredSide second = lowerSide(call, whenFalse, negate(condition));
  requireAlike(call, first.results, second.results, "the results of the two graphs");

  std::vector<Tensor> receivers;
  receivers.reserve(first.results.size());
  for (std::size_t i = 0; i < first.results.size(); ++i) {
    receivers.push_back(receiverOf(call, condition, first.results[i], second.results[i]));
  }
  loop::Branch branch{.condition = condition};
  branch.sides[0] = {std::move(first.block), handovers(receivers, first.sources)};
  branch.sides[1] = {std::move(second.block), handovers(receivers, second.sources)};
  call.module().addControl({.kind = std::move(branch), .location = call.location()});

  Values results;
  for (std::size_t i = 0; i < receivers.size(); ++i) {
    results.push_back(first.isKnownOutside[i] && second.isKnownOutside[i]
                          ? picked(call, condition, first.results[i], second.results[i])
                          : received(call, receivers[i], first.results[i]));
  }
  return packed(std::move(results));
}

Value whileLoop(const Call& call) {
  const Callee& test = calleeOf(call, "cond_fn");
  const Callee& body = calleeOf(call, "body_fn");
  const Values initial = valuesOf(call, "carried_inputs");
  const Values extra = valuesOf(call, "additional_inputs");
  ModuleBuilder& module = call.module();

  loop::Repeat repeat;
  std::vector<Tensor> receivers;
  for (const Value& value : initial) {
    // The loop may write what it carries, so it starts from a copy.
    const Tensor start = call.copy(value, sizesOf(value), typeOf(value));
    receivers.push_back(module.addReceiver(start.type, start.sizes, true, call.location()));
    repeat.initial.push_back({.to = receivers.back().buffer, .from = start.buffer});
  }
  const auto carried = [&] {
    Values values;
    for (std::size_t i = 0; i < initial.size(); ++i) {
      values.push_back(received(call, receivers[i], initial[i]));
      values.back().location = initial[i].location;
    }
    return values;
  };

  module.openBlock();
  const Values truths = run(call, test, carried(), extra);
  if (truths.size() != 1) call.fail("'cond_fn' must have one result, but has {}", truths.size());
  repeat.condition = conditionOf(call, predicateOf(call, truths.front()));
  if (module.facts().proves(repeat.condition)) call.fail("it never ends: 'cond_fn' is always true");
  repeat.test = module.closeBlock();

  module.openBlock();
  repeat.counter = toString(module.addCounter());
  const Values next = run(call, body, carried(), extra);
  requireAlike(call, initial, next, "the carried values and the results of 'body_fn'");
  for (std::size_t i = 0; i < next.size(); ++i) {
    const auto* tensor = next[i].as<Tensor>();
    if (tensor != nullptr) call.requireShape(*tensor, receivers[i].sizes, "a result of 'body_fn'");
  }
  repeat.next = handovers(receivers, sourcesOf(call, next));
  repeat.body = module.closeBlock();
  module.addControl({.kind = std::move(repeat), .location = call.location()});
  return packed(carried());
}

Subscripts prefixed(const Index& first, Subscripts rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Tensor withRow(const Call& call, const Tensor& stack, const Index& round, const Tensor& row) {
  const auto write = [&](Body& body, const Subscripts& at) {
    return Write{.at = prefixed(round, at), .value = body.load(row, at)};
  };
  return call.update(stack, row.sizes, write, {.mayCollide = false});
}

Value map(const Call& call) {
  const Callee& body = calleeOf(call, "f");
  const std::vector<Tensor> stacks = call.tensors("xs");
  std::optional<Index> rounds;
  for (const Tensor& stack : stacks) {
    if (stack.rank() == 0) call.fail("{} has no dimension to map over", describe(stack));
    rounds = call.requireEqual(rounds.value_or(stack.sizes[0]), stack.sizes[0], "the first sizes");
  }
  const Index count = rounds.value_or(0);
  ModuleBuilder& module = call.module();
  const Facts outer = module.facts();

  module.openBlock();
  const Index round = module.addCounter();
  loop::Repeat repeat{.counter = toString(round), .condition = less(round, count)};
  if (!outer.provesEqual(count, 0)) module.know(repeat.condition);
  const Values rows = mapped(stacks, [&](const Tensor& stack) -> Value {
    return call.view(stack, Shape(stack.sizes.begin() + 1, stack.sizes.end()),
                     [&](Subscripts at) { return prefixed(round, std::move(at)); });
  });
  std::vector<Tensor> receivers;
  for (const Value& result : run(call, body, rows, valuesOf(call, "args"))) {
    const auto* row = result.as<Tensor>();
    if (row == nullptr) call.fail("'f' must give tensors, but gives {}", describe(result));
    requireLastingSizes(call, result);
    const Shape sizes = mapped(row->sizes, [&](const Index& size) { return asSize(outer, size); });
    receivers.push_back(
        module.addReceiver(row->type, prefixed(count, sizes), true, call.location()));
    repeat.next.push_back({.to = receivers.back().buffer,
                           .from = withRow(call, receivers.back(), round, *row).buffer});
  }
  repeat.body = module.closeBlock();

  for (const Tensor& receiver : receivers) {
    const Tensor blank = call.copy(Operand{Index(0)}, receiver.sizes, receiver.type);
    repeat.initial.push_back({.to = receiver.buffer, .from = blank.buffer});
  }
  module.addControl({.kind = std::move(repeat), .location = call.location()});
  return packed(Values(receivers.begin(), receivers.end()));
}

}  // namespace

std::vector<Operator> controls() {
  return {
      {"cond(pred, true_fn, false_fn, operands=none)", cond},
      {"while_loop(cond_fn, body_fn, carried_inputs, additional_inputs=none)", whileLoop},
      {"map(f, xs, args=none)", map},
  };
}

}  // namespace gpucg::lower
