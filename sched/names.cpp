#include "sched/names.h"

#include <array>
#include <cctype>
#include <utility>

#include <fmt/core.h>

namespace gpucg::sched {

std::string Names::fresh(const std::string& wanted) {
  std::string name = wanted;
  for (int number = 2; !taken_.insert(name).second; ++number)
    name = fmt::format("{}_{}", wanted, number);
  return name;
}

std::string identifierFrom(std::string_view text) {
  std::string name;
  bool separates = false;
  for (const char c : text) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0) {
      separates = !name.empty();
      continue;
    }
    if (std::exchange(separates, false)) name += '_';
    name += c;
  }
  return name;
}

std::string symbolFor(const HostValue& value) {
  constexpr std::size_t kLongestName = 24;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kWords = {
      {{"*", " x "}, {"//", " div "}, {"%", " mod "}, {"+", " plus "}, {"-", " minus "}}};
  constexpr std::array kSuffixes = {"", "_multiplier", "_multiplier64", "_shift"};
  std::string text = toString(value.operand);
  for (const auto& [sign, word] : kWords) {
    for (std::size_t at = text.find(sign); at != std::string::npos; at = text.find(sign, at)) {
      text.replace(at, sign.size(), word);
    }
  }
  std::string name = identifierFrom(text);
  if (name.size() > kLongestName) name = "size";
  if (std::isdigit(static_cast<unsigned char>(name[0])) != 0) name = "n" + name;
  return name + kSuffixes.at(static_cast<std::size_t>(value.function));
}

}  // namespace gpucg::sched
