#pragma once

#include <array>

#include "sched/emit/kernel_writer.h"

/// From the Tile level to the Thread level.
namespace gpucg::sched {

using Grid = std::array<Index, 3>;

/// Each writes the kernel's instructions, and returns the grid that they expect.
Grid emit(KernelWriter& writer, const tile::Sweep& sweep);
Grid emit(KernelWriter& writer, const tile::Product& product);
Grid emit(KernelWriter& writer, const tile::Chain& chain);
Grid emit(KernelWriter& writer, const tile::Series& series);
Grid emit(KernelWriter& writer, const tile::Thin& thin);
Grid emit(KernelWriter& writer, const tile::Attention& attention);
Grid emit(KernelWriter& writer, const tile::Transposition& work);
Grid emit(KernelWriter& writer, const tile::Scan& scan);
Grid emit(KernelWriter& writer, const tile::Patches& patches);
Grid emit(KernelWriter& writer, const tile::Sorting& sorting);

}  // namespace gpucg::sched
