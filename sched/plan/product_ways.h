#pragma once

#include <memory>
#include <vector>

#include "sched/plan/product_model.h"
#include "sched/plan/product_scratch.h"

namespace gpucg::sched {

/// A product up to its shape: the step, and how the factors get to it.
struct Way {
  std::unique_ptr<Scratch> scratch;
  Guards guards;
  loop::Nest nest;
  std::vector<loop::Nest> packs;
  std::size_t overlaps = 0;  ///< How many the first pack has.
  tile::Product product;

  Way(loop::Nest own, const Guards& outer, const tile::MatrixStep& step)
      : scratch(std::make_unique<Scratch>(outer.context())),
        guards(outer.within(scratch->context())),
        nest(std::move(own)),
        product{.step = &step} {}

  const Context& context() const { return scratch->context(); }
};

/// For each step of the target, the fastest first: with the factors as they are, and with those
/// packed that would be slow.
std::vector<Way> waysOf(const ProductForm& form, const Guards& guards);

/// The way in which the factors come straight from memory to a step that reads shared memory.
std::optional<Way> streamedWay(const ProductForm& form, const Guards& guards);

/// Leaves rows of another class than the hints' to the variants that follow.
void keepToClassOfRows(const ProductForm& form, Guards& guards);
std::string summaryOf(const tile::Product& product, const ProductShape& shape,
                      const Target& target);

ProductProblem problemOf(const Way& way);
double packingSeconds(const Way& way);

}  // namespace gpucg::sched
