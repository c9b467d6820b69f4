#include <algorithm>

#include "ir/ranges.h"
#include "sched/plan/plan.h"
#include "sched/plan/product_layouts.h"
#include "sched/plan/product_ways.h"

namespace gpucg::sched {
namespace {

using tile::Window;

constexpr std::int64_t kFillingRows = 2048;

struct Candidate {
  ChainShape shape;
  double seconds = 0;
};

/// Whether the factor's rows and depth are the result's rows and columns.
bool isSameMatrix(const Window& result, const tile::Operand& operand) {
  const Window& factor = *operand.factors.front().window;
  const auto areAlike = [](const Window::Axis& a, const Window::Axis& b) {
    return a.extent == b.extent && a.stride == b.stride;
  };
  return operand.stacked() == 1 && operand.direction == tile::Along::Columns &&
         factor.buffer == result.buffer && factor.start == result.start &&
         std::ranges::equal(factor.axes, result.axes, areAlike) &&
         std::ranges::equal(factor.dimensions,
                            std::span(result.dimensions).first(factor.dimensions.size()), {},
                            &loop::Axis::extent, &loop::Axis::extent);
}

std::string describe(const Candidate& candidate) {
  const auto& [first, second] = candidate.shape;
  return fmt::format("{0}x{1} and {0}x{2} wgmma back to back, {3} and {4} stages of TMA",
                     first.tile.row, first.tile.column, second.tile.column, first.stages,
                     second.stages);
}

}  // namespace

std::vector<Plan> planChain(const loop::Nest& first, const loop::Nest& second, const Guards& guards,
                            const Chooser& choose) {
  const Context& context = guards.context();
  const std::array forms = {ProductForm(first, context), ProductForm(second, context)};
  Guards own = guards.settled();
  if (!guards.latitude().boundedRows || !own.positive(loop::volumeOf(forms[1].free(1).axes)))
    return {};

  tile::Chain chain;
  std::array<ProductProblem, 2> problems;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    std::optional<Way> way = streamedWay(forms[i], own);
    if (!way) return {};
    problems[i] = problemOf(*way);
    own = way->guards.within(context);
    std::optional<tile::Epilogue> epilogue = forms[i].directEpilogue(own);
    if (!epilogue) return {};
    chain.products[i] = std::move(way->product);
    chain.products[i].epilogue = std::move(*epilogue);
  }
  tile::Product& head = chain.products[0];
  if (!isSameMatrix(head.epilogue.windows.front(), chain.products[1].operands[0])) return {};

  const std::vector<Candidate> candidates =
      mapped(shapesOfChain(problems[0], problems[1]),
             [](const ChainShape& shape) { return Candidate{shape, shape[0].seconds}; });
  const double apart =
      planProduct(first, guards, {}).seconds + planProduct(second, guards, {}).seconds;
  if (std::ranges::none_of(candidates, [&](const Candidate& c) { return c.seconds < apart; }))
    return {};
  const Candidate chosen = pick(candidates, choose, describe);
  for (std::size_t i = 0; i < forms.size(); ++i)
    assignLayouts(chain.products[i], chosen.shape[i], *guards.context().target);
  head.epilogue.isKept = true;

  own.require(lessEqual(loop::volumeOf(forms[0].free(1).axes), head.tile.column));
  // With far fewer rows, two kernels would fill the device better.
  const Index rows = loop::volumeOf(forms[0].batch().axes) * loop::volumeOf(forms[0].free(0).axes);
  own.require(lessEqual(std::min<std::int64_t>(context.hints(rows) / 8, kFillingRows), rows));
  Plan plan{.guards = std::move(own), .seconds = chosen.seconds, .candidates = candidates.size()};
  plan.launches.push_back({.kernel = {.work = std::move(chain)}, .summary = describe(chosen)});
  return {std::move(plan)};
}

}  // namespace gpucg::sched
