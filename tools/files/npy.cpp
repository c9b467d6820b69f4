#include "tools/files/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "ir/error.h"
#include "tools/files/tensor_bytes.h"
#include "tools/host_tensor.h"

namespace gpucg::tools {
namespace {

constexpr std::array<std::string_view, kAllTypes.size()> kTypeCodes = {
    "b1", "u1", "i1", "i2", "i4", "i8", "f2", "V2", "f4", "f8"};

struct Header {
  std::string_view descr;
  bool fortranOrder = false;
  std::vector<std::int64_t> shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortranOrder;
    std::optional<std::vector<std::int64_t>> shape;
    list("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) badInput({}, "the array holds records, not plain numbers");
        descr = string();
      } else if (key == "fortran_order") {
        fortranOrder = boolean();
      } else if (key == "shape") {
        list("(", ")", [&, &sizes = shape.emplace()] { sizes.push_back(size()); });
      } else {
        badInput({}, "the header has the unknown key '{}'", key);
      }
    });
    if (!descr || !fortranOrder || !shape) {
      badInput({}, "the header lacks one of 'descr', 'fortran_order' and 'shape'");
    }
    return {*descr, *fortranOrder, *shape};
  }

 private:
  [[noreturn]] static void malformed(std::string_view wanted) {
    badInput({}, "the header is malformed: expected {}", wanted);
  }

  void skipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(fmt::format("'{}'", token));
  }

  void list(std::string_view open, std::string_view close, const auto& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (accept(",")) continue;
      expect(close);
      break;
    }
  }

  std::string_view string() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!accept(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    malformed("a string");
  }

  bool boolean() {
    if (accept("True")) return true;
    if (accept("False")) return false;
    malformed("True or False");
  }

  std::int64_t size() {
    skipSpace();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) malformed("a size");
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    accept("L");  // Python 2 wrote its long integers so.
    return value;
  }

  std::string_view rest_;
};

/// Removes the first `count` bytes of `contents`.
std::string_view take(std::string_view& contents, std::uint64_t count, std::string_view what) {
  if (count > contents.size()) {
    badInput({}, "truncated: {} takes {} bytes, but only {} are there", what, count,
             contents.size());
  }
  const std::string_view taken = contents.substr(0, count);
  contents.remove_prefix(count);
  return taken;
}

Header takeHeader(std::string_view& contents) {
  if (!contents.starts_with(kNpyMagic)) wrongFormat(contents, ".npy");
  contents.remove_prefix(kNpyMagic.size());
  const std::uint64_t major = littleEndian(take(contents, 2, "the version").substr(0, 1));
  if (major < 1 || major > 3) badInput({}, "the format's version is {}, not 1, 2 or 3", major);
  const auto length = littleEndian(take(contents, major == 1 ? 2 : 4, "the header's length"));
  return HeaderParser(take(contents, length, "the header")).parse();
}

Type typeOf(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* known = std::ranges::find(kTypeCodes, code);
  if (known == kTypeCodes.end()) {
    badInput({}, "the array has the dtype '{}', which no graph takes", descr);
  }
  return kAllTypes[static_cast<std::size_t>(known - kTypeCodes.begin())];
}

void swapBytes(HostTensor& tensor) {
  const int width = byteSize(tensor.type);
  for (auto at = tensor.bytes.begin(); at != tensor.bytes.end(); at += width) {
    std::reverse(at, at + width);
  }
}

/// The first dimension varies fastest.
std::vector<std::int64_t> fortranStrides(std::span<const std::int64_t> sizes) {
  std::vector<std::int64_t> strides(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), strides.begin(), std::int64_t{1},
                      std::multiplies());
  return strides;
}

}  // namespace

HostTensor parseNpy(std::string_view contents) {
  const Header header = takeHeader(contents);
  const Type type = typeOf(header.descr);
  const std::string shape = describe(type, header.shape);
  const std::string_view data = take(contents, byteCount(type, header.shape), shape);
  if (!contents.empty()) badInput({}, "too long: {} bytes follow the {}", contents.size(), shape);

  HostTensor tensor = tensorOf(type, header.shape, data);
  if (header.descr.starts_with('>')) swapBytes(tensor);
  if (!header.fortranOrder || data.empty()) return tensor;
  return rowMajor(type, header.shape, fortranStrides(header.shape), std::move(tensor.bytes));
}

}  // namespace gpucg::tools
