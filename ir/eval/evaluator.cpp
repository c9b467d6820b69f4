#include "ir/eval/evaluator.h"

#include <algorithm>

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include "ir/eval/contraction.h"
#include "ir/eval/reduction.h"
#include "ir/eval/rounding.h"

namespace gpucg::eval {
namespace {

using Range = tbb::blocked_range<std::size_t>;

/// A longer reduction is cut into parts of this many terms, which run in parallel.
constexpr std::int64_t kTermsPerPart = 1 << 14;

/// Computes the elements of one plan.
class ElementRun {
 public:
  ElementRun(const Plan& plan, Attempt& attempt) : plan_(plan), attempt_(attempt) {}

  std::vector<Estimate> run(std::span<const std::int64_t> elements) {
    std::vector<SumTotals> totals;
    if (!plan_.factors.empty()) totals = sumProducts(plan_, elements, attempt_);
    const bool onlyScouts = !attempt_.missing.empty();
    std::vector<Estimate> results(elements.size());
    tbb::parallel_for(Range(0, elements.size()), [&](const Range& places) {
      Interpreter interpreter(plan_, attempt_);
      for (std::size_t i = places.begin(); i != places.end(); ++i) {
        interpreter.moveToElement(elements[i]);
        if (onlyScouts ||
            !reduce(interpreter, elements[i], totals.empty() ? nullptr : &totals[i])) {
          interpreter.scout(plan_.result);
        } else if (interpreter.run(plan_.result)) {
          results[i] = interpreter[plan_.stored];
        }
      }
      interpreter.report();
    });
    return results;
  }

 private:
  /// Puts the reduction's value in its register. Returns false if an element was missing.
  bool reduce(Interpreter& interpreter, std::int64_t element, const SumTotals* totals) const {
    if (!plan_.reduce) return true;
    const Type type = plan_.steps[*plan_.reduce].node->type;
    if (totals != nullptr && totals->magnitude < formatOf(computeType(type)).greatest / 2) {
      interpreter[*plan_.reduce] =
          perhapsRounded(type, estimateSum(*totals, plan_.terms, type, true));
      return true;
    }
    const auto reduction =
        plan_.terms <= kTermsPerPart ? reducePart(interpreter, 0) : reduceInParallel(element);
    if (reduction) interpreter[*plan_.reduce] = reduction->finish(plan_.terms);
    return reduction.has_value();
  }

  std::optional<Reduction> reducePart(Interpreter& interpreter, std::int64_t first) const {
    const Step& step = plan_.steps[*plan_.reduce];
    const int term = step.operands[0];
    Reduction reduction(step.node->reducer, plan_.steps[term].node->type, plan_.sumsProducts);
    bool isComplete = true;
    if (plan_.terms > 0) interpreter.moveToTerm(first);
    for (auto left = std::min(kTermsPerPart, plan_.terms - first); left > 0; --left) {
      isComplete = interpreter.run(plan_.term) && isComplete;
      if (isComplete) reduction.add(interpreter[term], interpreter[step.operands[1]]);
      interpreter.moveToNextTerm();
    }
    return isComplete ? std::optional(std::move(reduction)) : std::nullopt;
  }

  std::optional<Reduction> reduceInParallel(std::int64_t element) const {
    std::vector<std::optional<Reduction>> parts((plan_.terms - 1) / kTermsPerPart + 1);
    tbb::parallel_for(std::int64_t{0}, std::ssize(parts), [&](std::int64_t part) {
      Interpreter interpreter(plan_, attempt_);
      interpreter.moveToElement(element);
      parts[part] = reducePart(interpreter, part * kTermsPerPart);
      interpreter.report();
    });
    std::optional<Reduction> whole;
    for (const std::optional<Reduction>& part : parts) {
      if (!part) return std::nullopt;
      if (whole) {
        whole->merge(*part);
      } else {
        whole = part;
      }
    }
    return whole;
  }

  const Plan& plan_;
  Attempt& attempt_;
};

struct Request {
  Source* source;
  std::vector<std::int64_t> elements;
};

/// The earliest buffer ends up on top, since the later ones may need the same elements of it.
void pushRequests(std::vector<std::pair<Source*, std::int64_t>>& missing,
                  std::vector<Request>& stack) {
  std::ranges::sort(missing, [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first->buffer > b.first->buffer : a.second < b.second;
  });
  missing.erase(std::ranges::unique(missing).begin(), missing.end());
  const std::size_t before = stack.size();
  for (const auto& [source, element] : missing) {
    if (stack.size() == before || stack.back().source != source ||
        std::ssize(stack.back().elements) == Evaluator::kBatch) {
      stack.push_back({.source = source});
    }
    stack.back().elements.push_back(element);
  }
}

}  // namespace

Evaluator::Evaluator(const loop::Module& module, const SizeValues& sizes,
                     std::span<const Given> given, std::span<const BufferId> targets, Doubt doubt)
    : module_(module), doubt_(doubt) {
  std::vector<bool> isComputed(module.buffers.size());
  const auto addSource = [&](BufferId id, bool isTarget) {
    const auto [entry, isNew] = sources_.try_emplace(id);
    if (!isNew) return;
    entry->second.buffer = &module.buffers[id];
    entry->second.shape = shapeOf(module.buffers[id].sizes, sizes);
    entry->second.tensor = given[id].tensor;
    isComputed[id] = isTarget || given[id].tensor == nullptr || given[id].mayBeRecomputed;
  };
  for (const BufferId target : targets) addSource(target, true);
  for (std::size_t i = module.nests.size(); i-- > 0;) {
    const loop::Nest& nest = module.nests[i];
    if (!isComputed[nest.stores.front().buffer]) continue;
    for (const loop::Node& node : nest.nodes) {
      if (node.kind == loop::NodeKind::Load) addSource(node.buffer, false);
    }
  }
  for (const loop::Nest& nest : module.nests) {
    const BufferId id = nest.stores.front().buffer;
    if (!isComputed[id]) continue;
    Source& source = sources_.at(id);
    source.plan = makePlan(nest, sizes, sources_);
    ensure(source.plan->shape == source.shape, "the nest of {} does not have its shape",
           source.buffer->name);
  }
  for (const auto& [id, source] : sources_) {
    ensure(source.plan || source.tensor != nullptr, "no nest stores {}", source.buffer->name);
  }
}

std::vector<Estimate> Evaluator::compute(BufferId target, std::span<const std::int64_t> elements) {
  if (elements.empty()) return {};
  std::vector<Request> stack = {{&sources_.at(target), {elements.begin(), elements.end()}}};
  while (true) {
    auto& [source, wanted] = stack.back();
    auto& remembered = source->remembered;
    const bool isTarget = stack.size() == 1;
    if (!isTarget) std::erase_if(wanted, [&](std::int64_t e) { return remembered.contains(e); });

    Attempt attempt = {.module = module_, .doubt = doubt_};
    std::vector<Estimate> results;
    if (!wanted.empty()) results = ElementRun(*source->plan, attempt).run(wanted);
    work_ += attempt.work;
    if (!attempt.missing.empty()) {
      pushRequests(attempt.missing, stack);
    } else if (isTarget) {
      return results;
    } else {
      for (std::size_t i = 0; i < wanted.size(); ++i) remembered.emplace(wanted[i], results[i]);
      stack.pop_back();
    }
  }
}

}  // namespace gpucg::eval
