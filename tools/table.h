#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpucg::tools {

using Row = std::vector<std::string>;

/// Aligns the rows' cells. `alignment` has a `<` or a `>` for each column.
std::string formatTable(const std::vector<Row>& rows, std::string_view alignment);

/// Such as `1.5 KiB`.
std::string formatBytes(double bytes);

/// Such as `12.5%`.
std::string formatShare(double share);

}  // namespace gpucg::tools
