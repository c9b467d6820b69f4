#pragma once

#include "ir/tile/tile.h"
#include "sched/plan/product_model.h"

namespace gpucg::sched {

/// Fills in every layout of a product that has its step and its bodies.
void assignLayouts(tile::Product& product, const ProductShape& shape, int stagedRows);

}  // namespace gpucg::sched
