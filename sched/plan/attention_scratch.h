#pragma once

#include <vector>

#include "sched/plan/attention_form.h"
#include "sched/plan/product_scratch.h"

/// Attention that takes several launches.
namespace gpucg::sched {

/// Attention whose keys are cut into parts. The first two nests have the form's nodes.
struct KeySplit {
  Dimension parts;
  loop::Nest sums;        ///< Stores each part's sums, without their scales.
  loop::Nest statistics;  ///< Stores each part's maxima and totals.
  loop::Nest second;      ///< Combines the parts in order, and goes on.
};

/// The form must have keys, and no stores for whole rows.
KeySplit splitKeys(const AttentionForm& form, int parts, Scratch& scratch);

/// Nests without inner products that do the same, by storing the scores and the weights.
std::vector<loop::Nest> takenApart(const AttentionForm& form, Scratch& scratch);

/// The same work in so many nests, which each have a part of the width. None if it cannot be cut.
std::vector<loop::Nest> slicesOf(const AttentionForm& form, int count);

}  // namespace gpucg::sched
