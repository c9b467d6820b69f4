#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/error.h"
#include "temporary_folder.h"
#include "tools/files/file.h"
#include "tools/tuning/cache.h"

namespace gpucg::tools {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class TuningCaches : public testing::Test {
 protected:
  TuningCache cacheIn(const std::string& root) {
    return {root, [this](const std::string& warning) { warnings.push_back(warning); }};
  }

  void plant(std::string_view contents) const {
    makeFolder(cache.folder());
    replaceFile(path, contents);
  }

  TemporaryFolder folder;
  std::vector<std::string> warnings;
  TuningCache cache = cacheIn(folder.path());
  std::string path = cache.folder() + "/k.json";
  TuningKey key = {"d", "k", "i"};
  Times times = {{"a", 2e-6}, {"b", 1e-6}, {"c", std::nullopt}};
};

TEST_F(TuningCaches, ReadAndWriteVersion1) {
  const TuningCache old = cacheIn(GPUCG_SOURCE_DIR "/tests/tools/version_1");
  const TuningEntries entries = old.all();
  ASSERT_EQ(entries.size(), 1);
  const auto& [stored, measured] = *entries.begin();
  EXPECT_EQ(stored.device, "NVIDIA H100 80GB HBM3, 132 multiprocessors, sm_90a");
  EXPECT_EQ(measured.size(), 3);
  EXPECT_THAT(fastestOf(measured)->first, HasSubstr("4x1024"));
  EXPECT_DOUBLE_EQ(*fastestOf(measured)->second, 92e-6);

  cache.store(entries);
  const std::string name = "/" + stored.kernel + ".json";
  EXPECT_EQ(readFile(cache.folder() + name), readFile(old.folder() + name));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(TuningCaches, ReplaceOnlyTheEntryWithTheSameKey) {
  const Times later = {{"z", 1e-3}};
  cache.store({{key, times}, {{"other", "k", "i"}, times}, {{"d", "other", "i"}, times}});
  cache.store({{key, later}, {{"d", "k", "other"}, times}});
  EXPECT_EQ(cache.find(key), later);
  EXPECT_EQ(cache.find({"other", "k", "i"}), times);
  EXPECT_EQ(cache.find({"d", "k", "missing"}), std::nullopt);
  EXPECT_EQ(cache.all().size(), 4);
  EXPECT_EQ(cache.clear(), 2);
  EXPECT_THAT(cache.all(), IsEmpty());
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(TuningCaches, ReadingLeavesNothingBehind) {
  EXPECT_EQ(cache.find(key), std::nullopt);
  EXPECT_THAT(cache.all(), IsEmpty());
  EXPECT_EQ(cache.clear(), 0);
  EXPECT_FALSE(std::filesystem::exists(folder.path()));
  EXPECT_THROW(cacheIn("").store({{key, times}}), Error);
}

TEST_F(TuningCaches, SkipAndReplaceADamagedFile) {
  cache.store({{key, times}});
  const std::string whole = readFile(path);
  std::vector<std::string> damaged = {"[]",
                                      "7",
                                      "\xff\xfe",
                                      std::string(100'000, '['),
                                      R"({"version": "1", "devices": {}})",
                                      R"({"version": 0, "devices": {}})",
                                      R"({"version": 1})",
                                      R"({"version": 1, "devices": {"d": 3}})",
                                      R"({"version": 1, "devices": {"d": {"k": []}}})"};
  for (std::size_t size = 0; size + 2 < whole.size(); size += 7) {
    damaged.push_back(whole.substr(0, size));
  }
  for (const std::string& contents : damaged) {
    SCOPED_TRACE(contents.substr(0, 100));
    plant(contents);
    warnings.clear();
    EXPECT_EQ(cache.find(key), std::nullopt);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("damaged")));
    cache.store({{key, times}});
    EXPECT_EQ(readFile(path), whole);
  }
}

TEST_F(TuningCaches, KeepTheSoundEntriesBesideADamagedOne) {
  for (const char* entry : {R"({"a": -1, "b": 1})", R"({"a": 0})", R"({"a": "1"})",
                            R"({"a": null})", R"({"a": [1]})", "{}", "4"}) {
    SCOPED_TRACE(entry);
    plant(R"({"version": 1, "devices": {"d": {"k": {"sound": {"a": 1}, "i": )" +
          std::string(entry) + "}}}}");
    warnings.clear();
    EXPECT_EQ(cache.all(), (TuningEntries{{{"d", "k", "sound"}, {{"a", 1e-6}}}}));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("damaged entries")));
  }
}

TEST_F(TuningCaches, LeaveALaterVersionAlone) {
  const std::string later = R"({"version": 2, "devices": {"d": {"k": {"i": {"a": 1}}}}})";
  plant(later);
  EXPECT_EQ(cache.find(key), std::nullopt);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("version 2")));
  const TuningKey before = {"d", "a", "i"};
  EXPECT_THROW(cache.store({{before, times}, {key, times}}), Error);
  EXPECT_EQ(readFile(path), later);
  EXPECT_EQ(cache.find(before), std::nullopt);
}

TEST_F(TuningCaches, KeepTheTimesOfOtherCandidatesWhenMerging) {
  cache.store({{key, {{"a", 1e-6}, {"b", 2e-6}}}});
  cache.store({{key, {{"b", 3e-6}, {"c", 4e-6}}}}, TuningCache::Earlier::Kept);
  EXPECT_EQ(cache.find(key), (Times{{"a", 1e-6}, {"b", 3e-6}, {"c", 4e-6}}));
}

// Each writer opens the lock for itself, so threads contend exactly as processes do.
TEST_F(TuningCaches, LoseNothingToOtherWritersAndShowNoHalfWrittenFile) {
  constexpr int kWriters = 4;
  constexpr int kEntries = 10;
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([&, writer] {
      const TuningCache own(folder.path(), [](const std::string& text) { ADD_FAILURE() << text; });
      for (int entry = 0; entry < kEntries; ++entry) {
        const TuningKey mine = {std::to_string(writer), "k", std::to_string(entry)};
        own.store({{mine, times}});
        EXPECT_EQ(own.find(mine), times);
      }
    });
  }
  writers.clear();
  EXPECT_EQ(cache.all().size(), kWriters * kEntries);
}

}  // namespace
}  // namespace gpucg::tools
