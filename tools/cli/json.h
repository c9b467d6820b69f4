#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace gpucg::cli {

using Json = nlohmann::ordered_json;

/// One line. Bytes that are not UTF-8, which paths and messages may hold, are replaced.
inline std::string toText(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gpucg::cli
