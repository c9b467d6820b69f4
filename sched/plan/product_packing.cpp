#include "sched/plan/product_packing.h"

#include <algorithm>

#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/fusion/axis_maps.h"

namespace gpucg::sched {
namespace {

using loop::Axis;
using loop::Nest;
using loop::NodeId;

std::vector<Index> indicesOf(const Nest& nest, NodeId factor) {
  const std::vector<bool> needed = loop::reachableFrom(nest.nodes, {{factor}}, false);
  std::vector<Index> indices;
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (needed[id]) extend(indices, nest.nodes[id].indices);
  }
  return indices;
}

bool uses(const Index& index, const Axis& axis) {
  return contains(index, *axis.variable().asAtom());
}

Index stepOf(const Index& index, const Axis& axis) {
  return substitute(index, {{axis.name, axis.variable() + 1}}) - index;
}

std::optional<Overlap> overlapOf(std::span<const Index> indices, const Axis& free,
                                 const Axis& summed, const Facts& facts) {
  const auto subscript = std::ranges::find_if(indices, [&](const Index& index) {
    return stepOf(index, summed) == 1 && stepOf(index, free).asConstant() > 0;
  });
  if (subscript == indices.end()) return std::nullopt;
  const Index stride = stepOf(*subscript, free);
  const auto seesThemApart = [&](const Index& index) {
    return uses(substitute(index, {{summed.name, summed.variable() - stride * free.variable()}}),
                free);
  };
  // The product must itself read each place that is packed, or one might be out of bounds.
  const bool coversAll =
      facts.proves(lessEqual(stride, summed.extent)) && facts.proves(less(0, free.extent));
  if (!coversAll || std::ranges::any_of(indices, seesThemApart)) return std::nullopt;
  return Overlap{free, summed, stride};
}

/// Long lines start at a line of the cache.
Axis paddedLine(std::span<const Axis> line, Type type, const Hints& hints) {
  const Index extent = loop::volumeOf(line);
  const bool isLong = hints(extent) * byteSize(type) >= 8 * tile::kBankRowBytes;
  const int unit = (isLong ? tile::kBankRowBytes : tile::kWidestAccessBytes) / byteSize(type);
  return {.name = "padded.", .extent = ceilDiv(extent, unit) * unit};
}

/// The dimensions of a packed factor, but for its lines.
struct Lines {
  std::vector<Axis> axes;
  VariableMap fromPack;            ///< The values of the product's axes, where they are others.
  std::vector<Index> fromProduct;  ///< Each axis, as the product reads it.

  Lines(std::span<const Axis> own, std::span<const Overlap> overlaps) {
    for (const Axis& axis : own) {
      if (std::ranges::count(overlaps, axis, &Overlap::summed) > 0) continue;
      axes.push_back(axis);
      fromProduct.push_back(axis.variable());
      const auto overlap = std::ranges::find(overlaps, axis, &Overlap::free);
      if (overlap == overlaps.end()) continue;
      const auto& [free, summed, stride] = *overlap;
      axes.back() = {"overlap." + free.name, stride * (free.extent - 1) + summed.extent};
      fromProduct.back() = stride * free.variable() + summed.variable();
      fromPack[free.name] = 0;
      fromPack[summed.name] = axes.back().variable();
    }
  }
};

Nest packOf(Nest source, NodeId factor, const std::vector<Axis>& axes, VariableMap map,
            const std::vector<Axis>& line, BufferId buffer, const Facts& facts) {
  const Type type = source.nodes[factor].type;
  source.stores = {{.value = factor}};
  loop::removeDeadNodes(source);

  const Index position = axes.back().variable();
  unflatten(position, line, map);
  loop::NestBuilder builder(axes, {}, facts);
  const NodeId isInside = builder.test(less(position, loop::volumeOf(line)));
  const NodeId value = builder.splice(source, map, isInside)[source.stores.front().value];
  const NodeId zero = builder.constant(type, Number::ofInteger(computeType(type), 0));
  builder.store(buffer, mapped(axes, &Axis::variable),
                builder.apply(Scalar::Select, {isInside, value, zero}));
  return std::move(builder).finish();
}

bool isAlongDepth(const Packing& packing) { return packing.direction == tile::Along::Columns; }

}  // namespace

std::vector<Overlap> overlapsOf(const ProductForm& form, const Packing& packing,
                                const Facts& facts) {
  const std::vector<Index> indices = indicesOf(form.nest(), packing.factor);
  std::vector<Overlap> overlaps;
  for (const Axis& summed : form.depth().axes) {
    for (const Axis& free : form.free(packing.side).axes) {
      if (std::ranges::count(overlaps, free, &Overlap::free) > 0) continue;
      if (const auto overlap = overlapOf(indices, free, summed, facts)) {
        overlaps.push_back(*overlap);
        break;
      }
    }
  }
  // With the innermost first, the taps of one result lie side by side.
  std::ranges::reverse(overlaps);
  return overlaps;
}

double elementsOf(const ProductForm& form, const Packing& packing, const Hints& hints) {
  std::vector<Axis> axes = form.batch().axes;
  extend(axes, form.free(packing.side).axes);
  extend(axes, form.depth().axes);
  double elements = 1;
  for (const Axis& axis : Lines(axes, packing.overlaps).axes)
    elements *= std::max(1.0, hints(axis.extent));
  return elements;
}

Packed packFactors(const ProductForm& form, std::span<const Packing> packings, const Facts& facts,
                   Scratch& scratch) {
  const Type type = form.contraction().type;
  const bool sumsZeros = std::cmp_equal(std::ranges::count_if(packings, isAlongDepth),
                                        form.contraction().factors().size());
  std::vector<Axis> overlapping;
  for (const Packing& packing : packings)
    extend(overlapping, mapped(packing.overlaps, &Overlap::summed));
  std::vector<Axis> taps;
  std::vector<Axis> depth;
  for (const Axis& axis : form.depth().axes)
    (holds(overlapping, axis) ? taps : depth).push_back(axis);

  Packed packed{.product = form.nest()};
  for (const Packing& packing : packings) {
    const std::vector<Axis>& free = form.free(packing.side).axes;
    const std::vector<Axis>& line = isAlongDepth(packing) ? depth : free;
    std::vector<Axis> across = form.batch().axes;
    extend(across, isAlongDepth(packing) ? free : depth);
    extend(across, taps);
    auto [axes, fromPack, subscripts] = Lines(across, packing.overlaps);
    axes.push_back(paddedLine(line, type, scratch.context().hints));
    const BufferId buffer = scratch.add("packed", type, axes);
    packed.packs.push_back(
        packOf(form.nest(), packing.factor, axes, fromPack, line, buffer, facts));

    subscripts.push_back(sumsZeros ? axes.back().variable() : flatten(line));
    if (sumsZeros) {
      packed.product.reduced = taps;
      packed.product.reduced.push_back(axes.back());
    }
    packed.product.nodes[packing.factor] = {
        .kind = loop::NodeKind::Load, .type = type, .indices = subscripts, .buffer = buffer};
  }
  loop::removeDeadNodes(packed.product);
  return packed;
}

}  // namespace gpucg::sched
