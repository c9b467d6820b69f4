#include "tools/compiler/diagnostic.h"

#include <algorithm>
#include <new>

#include "runtime/error.h"

namespace gpucg::tools {
namespace {

/// How many bytes of a long line are shown on each side of the caret.
constexpr std::size_t kContext = 100;

ErrorKind kindOf(runtime::ErrorKind kind) {
  switch (kind) {
    case runtime::ErrorKind::BadInput:
      return ErrorKind::BadInput;
    case runtime::ErrorKind::Unsupported:
      return ErrorKind::Unsupported;
    case runtime::ErrorKind::Device:
      return ErrorKind::Device;
    case runtime::ErrorKind::Internal:
      break;
  }
  return ErrorKind::Internal;
}

std::string_view prefixOf(ErrorKind kind) {
  if (kind == ErrorKind::Unsupported) return "unsupported: ";
  return kind == ErrorKind::Internal ? "internal error: " : "";
}

std::string_view lineOf(std::string_view text, int line) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (int i = 1; i < line; ++i) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

bool continuesCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// Control characters would move or upset the terminal.
std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7F; }, '?');
  return result;
}

std::string excerpt(std::string_view line, int column) {
  const std::size_t caret = std::min<std::size_t>(std::max(column, 1) - 1, line.size());
  std::size_t begin = caret - std::min(caret, kContext);
  while (begin > 0 && continuesCharacter(line[begin])) --begin;
  std::size_t end = std::min(line.size(), caret + kContext);
  while (end < line.size() && end < caret + kContext + 3 && continuesCharacter(line[end])) ++end;

  const std::string before =
      (begin > 0 ? "..." : "") + printable(line.substr(begin, caret - begin));
  std::string padding;
  for (const char byte : before) {
    if (!continuesCharacter(byte)) padding += byte == '\t' ? '\t' : ' ';
  }
  return fmt::format("{}{}{}\n{}^\n", before, printable(line.substr(caret, end - caret)),
                     end < line.size() ? "..." : "", padding);
}

}  // namespace

Error currentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const runtime::Error& error) {
    return {kindOf(error.kind()), error.what(), {error.line(), error.column()}};
  } catch (const std::bad_alloc&) {
    return {ErrorKind::Device, "the host is out of memory"};
  } catch (const std::exception& error) {
    return {ErrorKind::Internal, error.what()};
  } catch (...) {
    return {ErrorKind::Internal, "an exception of an unknown type"};
  }
}

std::string messageOf(const Error& error) {
  return fmt::format("{}{}", prefixOf(error.kind()), error.what());
}

std::string formatDiagnostic(std::string_view message, Location where, std::string_view file,
                             std::string_view text) {
  if (where.line <= 0) return fmt::format("gpucg: error: {}\n", message);
  return fmt::format("{}:{}:{}: error: {}\n{}", file, where.line, where.column, message,
                     excerpt(lineOf(text, where.line), where.column));
}

}  // namespace gpucg::tools
