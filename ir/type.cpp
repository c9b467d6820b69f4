#include "ir/type.h"

namespace gpucg {

std::string_view nameOf(Type type) {
  constexpr std::array kNames = {"bool", "u8",  "i8",   "i16", "i32",
                                 "i64",  "f16", "bf16", "f32", "f64"};
  return kNames[static_cast<std::size_t>(type)];
}

std::optional<Type> typeNamed(std::string_view name) {
  for (const Type type : kAllTypes) {
    if (nameOf(type) == name) return type;
  }
  return std::nullopt;
}

}  // namespace gpucg
