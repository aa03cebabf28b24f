#include <cstdlib>
#include <future>
#include <map>
#include <optional>

#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/data/fetch.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// PATH holds only the scripts that a test puts there, so nothing reaches a network.
class FetchTest : public ::testing::Test {
 protected:
  FetchTest() {
    SetVariable("PATH", (scratch_ / "bin").c_str());
    SetVariable("SCRATCH", scratch_.path().c_str());
    SetVariable("INSTALLED", dataset_.debian_folder.c_str());
    scratch_.Write("calls", "");
    scratch_.Write("digits.gz", Gzipped("123456789"));
  }
  ~FetchTest() override {
    for (const auto& [name, value] : old_variables_) Put(name, value ? value->c_str() : nullptr);
  }

  void SetVariable(const std::string& name, const char* value) {
    const char* old = std::getenv(name.c_str());
    old_variables_.try_emplace(name, old ? std::optional<std::string>(old) : std::nullopt);
    Put(name, value);
  }

  void Program(const std::string& name, const std::string& body) const {
    fs::permissions(scratch_.Write("bin/" + name, "#!/bin/sh\nPATH=/usr/bin:/bin\nprintf '" + name +
                                                      " ' >>\"$SCRATCH/calls\"\n" + body),
                    fs::perms::owner_all);
  }
  void WorkingDpkg() const {
    Program("dpkg-deb", R"(mkdir -p "$3$INSTALLED" && cp "$2" "$3$INSTALLED/digits.gz")");
  }
  // A download that takes the file's name from the option `flag`, and the address last.
  void Downloader(const std::string& name, const std::string& flag) const {
    Program(name, "while [ \"$1\" != " + flag + R"( ]; do shift; done
                  [ "$3" = publisher/digits.gz ] && cp "$SCRATCH/digits.gz" "$2")");
  }

  void ExpectFetchedBy(const std::string& calls) {
    EXPECT_EQ(Must(Fetch(dataset_, cache_)), cache_);
    EXPECT_EQ(Must(ReadFile(cache_ / "digits", 100)), "123456789");
    EXPECT_EQ(scratch_.Read("calls"), calls);
    EXPECT_FALSE(fs::exists(cache_ / ".download"));
  }

  const LogCapture quiet_{[](std::string_view) {}};
  const Scratch scratch_;
  const fs::path cache_ = scratch_ / "it's $my cache";
  const PublicDataset dataset_ = {"Digits",
                                  {{"digits", 9, 0xcbf43926}},
                                  "digits-package",
                                  scratch_ / "installed",
                                  "publisher/"};

 private:
  static void Put(const std::string& name, const char* value) {
    value != nullptr ? setenv(name.c_str(), value, 1) : unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> old_variables_;
};

TEST_F(FetchTest, TakesFilesThatTheUserPutThere) {
  Program("apt-get", "exit 1");
  scratch_.Write("it's $my cache/digits.gz", Gzipped("123456789"));
  ExpectFetchedBy("");
}

TEST_F(FetchTest, ReplacesADamagedCopyFromTheInstalledPackage) {
  Program("apt-get", "exit 1");
  scratch_.Write("it's $my cache/digits", "123456780");
  scratch_.Write("installed/digits.gz", Gzipped("123456789"));
  ExpectFetchedBy("");
}

TEST_F(FetchTest, ReadsTheInstalledPackageInPlaceWithoutACache) {
  scratch_.Write("installed/digits.gz", Gzipped("123456789"));
  EXPECT_EQ(Must(Fetch(dataset_, scratch_ / "calls/below a file")), dataset_.debian_folder);
}

TEST_F(FetchTest, DownloadsThePackageOnceForTwoAtOnce) {
  Program("apt-get", R"(sleep 0.1; cp "$SCRATCH/digits.gz" digits_1_all.deb)");
  WorkingDpkg();
  Downloader("curl", "--output");
  auto other = std::async(std::launch::async, [&] { return Fetch(dataset_, cache_); });
  ExpectFetchedBy("apt-get dpkg-deb ");
  EXPECT_OK(other.get());
  ExpectFetchedBy("apt-get dpkg-deb ");
}

TEST_F(FetchTest, UpdatesListsOfItsOwnWhenTheSystemsFail) {
  Program("apt-get",
          R"(for word; do case $word in -oDir::State::Lists=*) lists=${word#*=};; esac; done
                        [ -n "$lists" ] && [ -d "$lists/partial" ] || exit 100
                        [ "$word" = update ] && exec touch "$lists/fresh"
                        [ -e "$lists/fresh" ] && cp "$SCRATCH/digits.gz" "$word.deb")");
  WorkingDpkg();
  ExpectFetchedBy("apt-get apt-get apt-get dpkg-deb ");
}

TEST_F(FetchTest, TurnsToThePublisherWhenThePackageIsWrong) {
  Program("apt-get", "echo 123456780 >digits.deb");
  WorkingDpkg();
  Downloader("curl", "--output");
  Downloader("wget", "--output-document");
  ExpectFetchedBy("apt-get dpkg-deb curl ");
}

TEST_F(FetchTest, UsesWgetWithoutCurl) {
  Downloader("wget", "--output-document");
  ExpectFetchedBy("wget ");
}

TEST_F(FetchTest, GetsFilesThatAreNotGzipped) {
  PublicDataset plain = dataset_;
  plain.suffix = "";
  EXPECT_ERROR(Fetch(plain, cache_), cache_.string() + ":\n  digits\n");
  Program("curl",
          R"(for url; do :; done; [ "$url" = publisher/digits ] && printf 123456789 >digits)");
  EXPECT_EQ(Must(Fetch(plain, cache_)), cache_);
  EXPECT_EQ(Must(ReadFile(cache_ / "digits", 100)), "123456789");
}

TEST_F(FetchTest, SaysWhatToPutWhere) {
  scratch_.Write("digits.gz", Gzipped("123456780"));
  Program("apt-get", "echo 'E: no network' >&2; exit 100");
  Downloader("curl", "--output");
  const auto result = Fetch(dataset_, cache_);
  EXPECT_ERROR(result,
               "Put these files from publisher/ into " + cache_.string() + ":\n  digits.gz\n");
  EXPECT_ERROR(result, "apt-get failed: E: no network");
  EXPECT_ERROR(result, "digits.gz: its checksum does not match");
  EXPECT_FALSE(fs::exists(cache_ / "digits"));
}

TEST_F(FetchTest, FindsTheCacheFolder) {
  for (const char* name : {"BELFRY_CACHE", "XDG_CACHE_HOME", "HOME"}) SetVariable(name, "");
  EXPECT_ERROR(CacheFolder(), "set BELFRY_CACHE");
  SetVariable("HOME", "/h");
  EXPECT_EQ(Must(CacheFolder()), "/h/.cache/belfry");
  SetVariable("XDG_CACHE_HOME", "/x");
  EXPECT_EQ(Must(CacheFolder()), "/x/belfry");
  SetVariable("BELFRY_CACHE", "/b");
  EXPECT_EQ(Must(CacheFolder()), "/b");
}

}  // namespace
}  // namespace belfry::internal
