#pragma once

#include <cctype>
#include <string>
#include <string_view>

namespace gpucg {

/// A name as it was typed, in lower case and without spaces.
inline std::string normalized(std::string_view name) {
  std::string plain;
  for (const unsigned char c : name) {
    if (std::isspace(c) == 0) plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

}  // namespace gpucg
