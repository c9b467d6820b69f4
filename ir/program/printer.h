#pragma once

#include <string>

#include "ir/program/program.h"

namespace gpucg::program {

/// The signature and every step, with all variants, written to be read. It is not parsed back.
std::string toString(const Program& program);

}  // namespace gpucg::program
