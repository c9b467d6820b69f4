#pragma once

#include <string>
#include <string_view>

#include "ir/error.h"

namespace gpucg::tools {

/// The exception that is being handled, from the compiler, the runtime or any library.
Error currentError();

/// What the error says, after its kind if that is not plain from the words.
std::string messageOf(const Error& error);

/// `file:line:column: error: …`, with that line of `text` and a caret under it. A message that has
/// no place reads `gpucg: error: …`. It ends with a newline.
std::string formatDiagnostic(std::string_view message, Location where, std::string_view file,
                             std::string_view text);

}  // namespace gpucg::tools
