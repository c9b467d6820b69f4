#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/error.h"
#include "tools/files/file.h"
#include "tools/files/npy.h"
#include "tools/files/safetensors.h"
#include "tools/host_tensor.h"

namespace gpucg::tools {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::HasSubstr;

std::string lengthOf(const std::string& header, int bytes) {
  std::string length;
  for (int i = 0; i < bytes; ++i) length += static_cast<char>(header.size() >> (8 * i));
  return length;
}

std::string npyWithHeader(const std::string& header, const std::string& data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + lengthOf(header, version == 1 ? 2 : 4) + header + data;
}

std::string npy(std::string_view descr, std::string_view shape, const std::string& data,
                bool fortran = false, char version = 1) {
  return npyWithHeader(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}   \n",
                                   descr, fortran ? "True" : "False", shape),
                       data, version);
}

std::string safetensors(const std::string& header, const std::string& data) {
  return lengthOf(header, 8) + header + data;
}

std::string oneTensor(std::string_view dtype, std::string_view shape, std::string_view offsets,
                      const std::string& data) {
  return safetensors(fmt::format(R"({{"x":{{"dtype":"{}","shape":{},"data_offsets":{}}}}})", dtype,
                                 shape, offsets),
                     data);
}

/// Such as `u8[2] ab`: the tests spell their data in letters.
std::string show(const HostTensor& tensor) {
  std::string text = describe(tensor.type, tensor.sizes) + " ";
  for (const std::byte byte : tensor.bytes) text += static_cast<char>(byte);
  return text;
}

std::string complaintOf(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.kind() == ErrorKind::BadInput ? error.what() : "another kind of error";
  }
  return "no error";
}

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST(Npy, ReadsEveryWayOfSaving) {
  const Cases cases = {
      {npy("|u1", "(2, 3)", "abcdef"), "u8[2, 3] abcdef"},
      {npy("|u1", "(2,)", "ab", false, 2), "u8[2] ab"},
      {npy("|u1", "(2,)", "ab", false, 3), "u8[2] ab"},
      {npy("|i1", "(2, 3)", "adbecf", true), "i8[2, 3] abcdef"},
      {npy("|i1", "(2, 3, 2)", "agciekbhdjfl", true), "i8[2, 3, 2] abcdefghijkl"},
      {npy(">i2", "(2, 2)", "AaCcBbDd", true), "i16[2, 2] aAbBcCdD"},
      {npy(">f8", "(1,)", "hgfedcba"), "f64[1] abcdefgh"},
      {npy("<f4", "()", "abcd", true), "f32[] abcd"},
      {npy("<i8", "(3, 0)", "", true), "i64[3, 0] "},
      {npy("<f2", "(1L, 2L)", "abcd"), "f16[1, 2] abcd"},
      {npy("<V2", "(1,)", "ab"), "bf16[1] ab"},
      {npy("|b1", "(3,)", "\0\1\xff"s), "bool[3] \0\1\1"s},
      {npyWithHeader(R"({"shape":(1,),"fortran_order":False,"descr":"<i4"})", "abcd"),
       "i32[1] abcd"},
  };
  for (const auto& [file, tensor] : cases) EXPECT_EQ(show(parseNpy(file)), tensor);
}

TEST(Npy, NamesWhatIsWrong) {
  const Cases cases = {
      {"", "it is empty"},
      {"1,2,3\n", "not a .npy file"},
      {"PK\x03\x04....", "zip archive"},
      {oneTensor("U8", "[1]", "[0,1]", "a"), "it is a safetensors file"},
      {npy("|u1", "(1,)", "a", false, 4), "version is 4"},
      {npy("<f4", "(2,)", "abcd"), "truncated: f32[2] takes 8 bytes, but only 4"},
      {npy("|u1", "(1,)", "abc"), "2 bytes follow"},
      {npy("<c8", "()", "abcdefgh"), "dtype '<c8'"},
      {npy("|O", "(1,)", "a"), "dtype '|O'"},
      {npy("", "(1,)", "a"), "dtype ''"},
      {npy("|u1", "(-1,)", "a"), "expected a size"},
      {npy("<f4", "(4294967296, 4294967296)", ""), "too many elements"},
      {npyWithHeader("{'descr': [('a', '<f4')]}", ""), "records"},
      {npyWithHeader("{'descr': '<f4'}", ""), "lacks"},
      {npyWithHeader("{'descr", ""), "malformed"},
  };
  for (const auto& wrong : cases) {
    EXPECT_THAT(complaintOf([&] { parseNpy(wrong.first); }), HasSubstr(wrong.second));
  }
}

TEST(Safetensors, ReadsMetadataScalarsAndEmptyTensors) {
  const auto tensors = parseSafetensors(safetensors(
      R"({"__metadata__":{"format":"pt"},
          "a":{"dtype":"BF16","shape":[],"data_offsets":[2,4]},
          "b":{"dtype":"F64","shape":[0,5],"data_offsets":[2,2]},
          "c":{"dtype":"U8","shape":[1,2],"data_offsets":[0,2]}}   )",
      "abcd"));
  std::vector<std::string> shown;
  shown.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) shown.push_back(name + ": " + show(tensor));
  EXPECT_THAT(shown, testing::ElementsAre("c: u8[1, 2] ab", "b: f64[0, 5] ", "a: bf16[] cd"));
}

TEST(Safetensors, NamesWhatIsWrong) {
  const Cases cases = {
      {"", "it is empty"},
      {npy("|u1", "(1,)", "a"), "it is a .npy file"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"\xff\xff\xff\xff\xff\xff\xff\xff{}", "truncated: the header"},
      {safetensors("{\"x\":", ""), "not a JSON object"},
      {safetensors(R"({"x":3})", ""), "'x' has no dtype"},
      {oneTensor("F8_E4M3", "[1]", "[0,1]", "a"), "dtype F8_E4M3"},
      {oneTensor("U8", "[-1]", "[0,1]", "a"), "the shape of 'x'"},
      {oneTensor("U8", "[1.5]", "[0,1]", "a"), "the shape of 'x'"},
      {oneTensor("U8", "[1]", "[1,0]", "a"), "a beginning and an end"},
      {oneTensor("F32", "[2]", "[0,4]", "abcd"), "takes 8 bytes, but its data_offsets span 4"},
      {oneTensor("F32", "[4611686018427387904]", "[0,0]", ""), "too many elements"},
      {oneTensor("U8", "[1]", "[1,2]", "ab"), "should begin at 0"},
      {oneTensor("U8", "[2]", "[0,2]", "a"), "truncated: the tensors take 2 bytes, but 1"},
      {oneTensor("U8", "[1]", "[0,1]", "ab"), "too long"},
  };
  for (const auto& wrong : cases) {
    EXPECT_THAT(complaintOf([&] { parseSafetensors(wrong.first); }), HasSubstr(wrong.second));
  }
}

TEST(TensorFiles, NoPrefixIsAccepted) {
  const std::string array = npy("<f4", "(2,)", "abcdefgh");
  for (std::size_t size = 1; size < array.size(); ++size) {
    EXPECT_THAT(complaintOf([&] { parseNpy(array.substr(0, size)); }), HasSubstr("truncated"));
  }
  const std::string tensors = oneTensor("F32", "[2]", "[0,8]", "abcdefgh");
  for (std::size_t size = 1; size < tensors.size(); ++size) {
    EXPECT_THAT(complaintOf([&] { parseSafetensors(tensors.substr(0, size)); }),
                HasSubstr("truncated"));
  }
}

class Files : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  auto entries() const { return std::distance(fs::directory_iterator(folder_), {}); }

 private:
  std::string folder_ = testing::TempDir() + "gpucg-XXXXXX";
};

TEST_F(Files, SafetensorsOfEveryTypeComeBackAligned) {
  std::vector<NamedTensor> written;
  for (const Type type : kAllTypes) {
    const std::string bytes(std::size_t{3} * byteSize(type), nameOf(type).back());
    written.push_back({std::string(nameOf(type)), tensorOf(type, {3, 1}, bytes)});
  }
  writeSafetensors(path("t"), written);

  const std::string contents = readFile(path("t"));
  const std::vector<NamedTensor> read = parseSafetensors(contents);
  ASSERT_EQ(read.size(), written.size());
  std::size_t offset = 8 + littleEndian(contents.substr(0, 8));
  for (const auto& [name, tensor] : read) {
    const NamedTensor& original = written[static_cast<std::size_t>(tensor.type)];
    EXPECT_EQ(name, original.name);
    EXPECT_EQ(show(tensor), show(original.tensor));
    EXPECT_EQ(offset % byteSize(tensor.type), 0U) << name;
    offset += tensor.bytes.size();
  }
}

TEST_F(Files, WritingKeepsLinksAndPermissions) {
  writeFile(path("real"), std::array<std::string_view, 1>{"old and long"});
  const fs::perms secret = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path("real"), secret);
  fs::create_symlink("real", path("link"));

  writeFile(path("link"), std::array<std::string_view, 2>{"ne", "w"});
  EXPECT_EQ(readFile(path("real")), "new");
  EXPECT_TRUE(fs::is_symlink(path("link")));
  EXPECT_EQ(fs::status(path("real")).permissions(), secret);
  EXPECT_EQ(entries(), 2);
}

TEST_F(Files, ProbingNamesTheCauseAndLeavesNothing) {
  EXPECT_EQ(complaintOf([&] { requireWritable(path("new")); }), "no error");
  EXPECT_THAT(complaintOf([&] { requireWritable(path("no/new")); }), HasSubstr("No such file"));
  EXPECT_THAT(complaintOf([&] { requireWritable(path("no/")); }), HasSubstr("directory"));
  EXPECT_THAT(complaintOf([&] { requireWritable(path(".")); }), HasSubstr("Is a directory"));
  EXPECT_THAT(complaintOf([&] { readFile(path(".")); }), HasSubstr("Is a directory"));
  EXPECT_THAT(complaintOf([&] { readFile(path("none")); }), HasSubstr("none': No such file"));
  EXPECT_EQ(entries(), 0);
}

}  // namespace
}  // namespace gpucg::tools
