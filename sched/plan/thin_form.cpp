#include "sched/plan/thin_form.h"

#include <algorithm>
#include <bit>

#include "ir/index/arithmetic.h"
#include "ir/index/simplify.h"
#include "ir/ranges.h"
#include "sched/plan/flatten.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using loop::NodeId;
using tile::Thin;

constexpr int kLanesAlongDepth = 8;
/// Longer vectors along the columns would make wider tiles, and too few of them.
constexpr int kLanesAlongColumns = 4;
/// In 16-bit elements.
constexpr int kBankLine = tile::kBankRowBytes / 2;

/// These two were measured on an H100. A plain product keeps more loads in flight.
constexpr double kCyclesPerRowElement = 0.08;
constexpr double kReadingSurcharge = 0.04;

Region regionOf(const Nest& nest, std::optional<NodeId> root, std::vector<loop::Axis> free,
                std::vector<loop::Axis> depth) {
  return {.nest = &nest,
          .root = root,
          .dimensions = {{"free", std::move(free)}, {"depth", std::move(depth)}},
          .reducedDimension = Thin::kDepth};
}

std::optional<Thin::Factor> matrixOf(const Region& region, Guards& guards) {
  for (const auto [dimension, lanes] :
       {std::pair(Thin::kDepth, kLanesAlongDepth), std::pair(Thin::kFree, kLanesAlongColumns)}) {
    Guards trial = guards;
    std::optional<tile::Body> body = flatten(region, dimension, lanes, trial);
    if (!body || body->widths[*region.root] != lanes) continue;
    guards = std::move(trial);
    return Thin::Factor{std::move(*body), *region.root};
  }
  return std::nullopt;
}

/// The source's work in place of a load of what it stores, if both count the elements alike.
std::optional<Thin::Factor> rowsFrom(const Nest& source, const Thin::Factor& loaded, bool stores,
                                     Guards& guards) {
  const loop::Node& load = loaded.body.nodes[loaded.value];
  if (load.kind != loop::NodeKind::Load || load.guard || !isPlain(source)) return std::nullopt;
  const std::vector<Access> accesses = accessesOf(source, guards.context());
  const loop::Dependence dependence(source);
  std::optional<tile::Body> body =
      flatten(regionOf(source, {}, inMemoryOrder(dependence, ~dependence.reduced(), accesses),
                       inMemoryOrder(dependence, dependence.reduced(), accesses)),
              Thin::kDepth, kLanesAlongDepth, guards);
  if (!body || body->dimensions != loaded.body.dimensions) return std::nullopt;
  const auto store = std::ranges::find(body->stores, load.buffer, &tile::Store::buffer);
  if (store == body->stores.end() || !store->isInner ||
      simplify(store->offset - load.indices[0], factsOf(*body, guards.facts())) != 0)
    return std::nullopt;
  const NodeId value = store->value;
  if (!stores) body->stores.clear();
  return Thin::Factor{std::move(*body), value};
}

std::optional<Thin::Product> productOf(const Nest& nest, Guards& guards) {
  const std::optional<ThinProduct> found = findThinProduct(nest, guards.context());
  if (!found) return std::nullopt;
  const std::vector<Access> accesses = accessesOf(nest, guards.context());
  const loop::Dependence dependence(nest);
  const std::vector<loop::Axis> rows = inMemoryOrder(dependence, found->rowAxes, accesses);
  const std::vector<loop::Axis> columns = inMemoryOrder(dependence, found->columnAxes, accesses);
  const std::vector<loop::Axis> depth = inMemoryOrder(dependence, dependence.reduced(), accesses);

  std::optional<tile::Body> ofRows =
      flatten(regionOf(nest, found->rows, rows, depth), Thin::kDepth, kLanesAlongDepth, guards);
  if (!ofRows || !guards.positive(loop::volumeOf(columns))) return std::nullopt;
  Thin::Product product{.rows = {std::move(*ofRows), found->rows}, .sums = found->sums};
  for (const NodeId load : found->matrices) {
    std::optional<Thin::Factor> matrix = matrixOf(regionOf(nest, load, columns, depth), guards);
    if (!matrix ||
        (!product.matrices.empty() && matrix->body.lanes != product.matrices[0].body.lanes))
      return std::nullopt;
    product.matrices.push_back(std::move(*matrix));
  }
  product.epilogue = flatten({.nest = &nest, .dimensions = {{"row", rows}, {"column", columns}}},
                             Thin::kColumn, 1, guards)
                         .value();
  return product;
}

}  // namespace

std::optional<Thin> thinFormOf(const ThinWork& work, Guards& guards) {
  Thin thin;
  for (const Nest& nest : work.products) {
    std::optional<Thin::Product> product = productOf(nest, guards);
    if (!product) return std::nullopt;
    if (work.source) {
      auto rows = rowsFrom(*work.source, product->rows, thin.products.empty(), guards);
      if (!rows) return std::nullopt;
      product->rows = std::move(*rows);
    }
    thin.products.push_back(std::move(*product));
  }

  const Context& context = guards.context();
  const Thin::Factor& first = thin.products.front().rows;
  const Type type = first.body.nodes[first.value].type;
  const auto isAlike = [&](const Thin::Product& product) {
    return product.rows.body.dimensions == first.body.dimensions &&
           product.rows.body.nodes[product.rows.value].type == type;
  };
  const Index& rows = first.body.dimensions[Thin::kFree].extent;
  const Index depth = first.body.dimensions[Thin::kDepth].extent * kLanesAlongDepth;
  const auto mostDepth =
      ceilQuotient(static_cast<int>(context.hints(depth)), kBankLine) * kBankLine;
  thin.step = tile::matrixStepsFor(*context.target, type, false).back();
  thin.mostRows = static_cast<int>(std::bit_ceil(static_cast<unsigned>(context.hints(rows))));
  // With half a line more, a load of two neighbouring rows has no conflict.
  thin.rowStride = static_cast<int>(mostDepth) + kBankLine / 2;
  const bool fits = std::ranges::all_of(thin.products, isAlike) &&
                    guards.atMost(rows, thin.mostRows) && guards.atMost(depth, mostDepth) &&
                    guards.positive(rows) && guards.positive(depth);
  return fits ? std::optional(std::move(thin)) : std::nullopt;
}

double readingSecondsOf(const ThinWork& work, const Context& context) {
  double bytes = 0;
  for (const Nest& nest : work.products) {
    const ThinProduct product = findThinProduct(nest, context).value();
    bytes += product.matrixElements * byteSize(nest.nodes[product.rows].type);
  }
  return bytes / context.target->rates.bytesPerSecond;
}

double thinSurchargeOf(const ThinWork& work, const Context& context) {
  const double rowElements = findThinProduct(work.products.front(), context).value().rowElements;
  return rowElements * kCyclesPerRowElement / context.target->rates.cyclesPerSecond +
         kReadingSurcharge * readingSecondsOf(work, context);
}

}  // namespace gpucg::sched
