#pragma once

#include <string>
#include <string_view>

#include "ir/loop/loop.h"

namespace gpucg::loop {

/// The signature, the requirements and every nest, written to be read. It is not parsed back.
std::string toString(const Module& module);

/// One nest, whose buffers and failures are those of `module`. It ends with a newline.
std::string toString(const Module& module, const Nest& nest, std::string_view indent = "");

}  // namespace gpucg::loop
