#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

/// What the runtime's messages are made with, in place of a formatting library.
namespace gpucg::runtime {

inline void append(std::string& text, std::string_view part) { text += part; }

void append(std::string& text, std::integral auto number) { text += std::to_string(number); }

inline void append(std::string& text, std::span<const std::int64_t> list) {
  text += '[';
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (i > 0) text += ", ";
    append(text, list[i]);
  }
  text += ']';
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

}  // namespace gpucg::runtime
