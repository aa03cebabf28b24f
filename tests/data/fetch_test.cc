#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <future>
#include <map>
#include <optional>
#include <thread>

#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/data/fetch.h"
#include "belfry/data/http.h"
#include "belfry/data/subprocess.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// PATH holds only the scripts that a test puts there, and the publisher is a folder, so nothing
// reaches a network.
class FetchTest : public ::testing::Test {
 protected:
  FetchTest() {
    SetVariable("PATH", (scratch_ / "bin").c_str());
    SetVariable("SCRATCH", scratch_.path().c_str());
    scratch_.Write("calls", "");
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
  // Makes package.deb, which installs digits.gz with that content, by the system's ar and tar.
  void MakePackage(const std::string& digits) const {
    scratch_.Write("root" + (dataset_.debian_folder / "digits.gz").string(), Gzipped(digits));
    scratch_.Write("root/usr/share/doc/other", "other");
    scratch_.Write("debian-binary", "2.0\n");
    ASSERT_OK(RunProgram({"/bin/sh", "-c",
                          "PATH=/usr/bin:/bin; tar -czf data.tar.gz -C root . && ar rc package.deb "
                          "debian-binary data.tar.gz"},
                         scratch_.path(), scratch_ / "log"));
  }
  void Publish(const std::string& name, const std::string& content) const {
    scratch_.Write("publisher/" + name, content);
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
                                  "file://" + (scratch_ / "publisher/").string()};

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
  Program("apt-get", R"(sleep 0.1; cp "$SCRATCH/package.deb" digits_1_all.deb)");
  MakePackage("123456789");
  auto other = std::async(std::launch::async, [&] { return Fetch(dataset_, cache_); });
  ExpectFetchedBy("apt-get ");
  EXPECT_OK(other.get());
  ExpectFetchedBy("apt-get ");
}

TEST_F(FetchTest, UpdatesListsOfItsOwnWhenTheSystemsFail) {
  Program("apt-get",
          R"(for word; do case $word in -oDir::State::Lists=*) lists=${word#*=};; esac; done
                        [ -n "$lists" ] && [ -d "$lists/partial" ] || exit 100
                        [ "$word" = update ] && exec touch "$lists/fresh"
                        [ -e "$lists/fresh" ] && cp "$SCRATCH/package.deb" "$word.deb")");
  MakePackage("123456789");
  ExpectFetchedBy("apt-get apt-get apt-get ");
}

TEST_F(FetchTest, TurnsToThePublisherWhenThePackageIsWrong) {
  Program("apt-get", R"(cp "$SCRATCH/package.deb" digits.deb)");
  MakePackage("123456780");
  EXPECT_ERROR(Fetch(dataset_, cache_), "digits.gz: its checksum does not match");
  scratch_.Write("package.deb", scratch_.Read("package.deb").substr(0, 200));
  EXPECT_ERROR(Fetch(dataset_, cache_), "digits.deb: ");
  Publish("digits.gz", Gzipped("123456789"));
  ExpectFetchedBy("apt-get apt-get apt-get ");
}

TEST_F(FetchTest, GetsFilesThatAreNotGzipped) {
  PublicDataset plain = dataset_;
  plain.suffix = "";
  EXPECT_ERROR(Fetch(plain, cache_), cache_.string() + ":\n  digits\n");
  Publish("digits", "123456789");
  EXPECT_EQ(Must(Fetch(plain, cache_)), cache_);
  EXPECT_EQ(Must(ReadFile(cache_ / "digits", 100)), "123456789");
}

TEST_F(FetchTest, SaysWhatToPutWhere) {
  Publish("digits.gz", Gzipped("123456780"));
  Program("apt-get", "echo 'E: no network' >&2; exit 100");
  const auto result = Fetch(dataset_, cache_);
  EXPECT_ERROR(result, "Put these files from " + dataset_.publisher_url + " into " +
                           cache_.string() + ":\n  digits.gz\n");
  EXPECT_ERROR(result, "apt-get failed: E: no network");
  EXPECT_ERROR(result, "digits.gz: its checksum does not match");
  EXPECT_FALSE(fs::exists(cache_ / "digits"));
}

TEST_F(FetchTest, DownloadFollowsRedirectsAndTakesNoErrorPageForTheFile) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(listener, reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size), 0);
  ASSERT_EQ(listen(listener, 1), 0);
  const std::jthread server([&] {
    for (const std::string head : {"302 Found\r\nLocation: /moved", "200 OK", "404 Not Found"}) {
      const int client = accept(listener, nullptr, nullptr);
      std::string request(4096, '\0');
      const std::string reply = "HTTP/1.1 " + head +
                                "\r\nConnection: close\r\nContent-Length: 2\r\n\r\n" +
                                head.substr(0, 2);
      EXPECT_GT(read(client, request.data(), request.size()), 0);
      EXPECT_GT(write(client, reply.data(), reply.size()), 0);
      close(client);
    }
  });
  SetVariable("no_proxy", "*");
  const std::string url = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port), "/digits");
  EXPECT_OK(Download(url, scratch_ / "got"));
  EXPECT_EQ(scratch_.Read("got"), "20");
  EXPECT_ERROR(Download(url, scratch_ / "got"), "404");
  shutdown(listener, SHUT_RDWR);
  close(listener);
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
