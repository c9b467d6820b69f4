#pragma once

#include <span>

#include "sched/emit/emit.h"

/// The two ways to keep a matrix step fed. They share the order of the tiles and the epilogue.
namespace gpucg::sched {

/// What the products of one kernel are to each other. A single one is a series.
enum class Kinship : std::uint8_t { Chain, Series };

/// A block for each tile, whose warps all copy and multiply.
Grid emitWithBarriers(KernelWriter& writer, const tile::Product& product);
/// A block for each multiprocessor, whose warps have the product's roles.
Grid emitWithRoles(KernelWriter& writer, std::span<const tile::Product> products, Kinship kinship);

/// The same two.
Grid emitWithBarriers(KernelWriter& writer, const tile::Attention& attention);
Grid emitWithRoles(KernelWriter& writer, const tile::Attention& attention);

}  // namespace gpucg::sched
