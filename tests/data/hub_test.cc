// The hub's client, against servers of the test's own on loopback.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/data/hub.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kSha256OfAbc[] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
constexpr char kGitHashOfAbc[] = "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f";
const std::string kCommit(40, 'c');

class Server {
 public:
  using Answer = std::function<std::string(const std::string& request)>;

  explicit Server(Answer answer) : answer_(std::move(answer)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* const any = reinterpret_cast<sockaddr*>(&address);
    EXPECT_TRUE(bind(socket_, any, size) == 0 && listen(socket_, 4) == 0 &&
                getsockname(socket_, any, &size) == 0);
    url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
    thread_ = std::thread([this] { Serve(); });
  }
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  const std::string& url() const { return url_; }
  std::string requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  void Serve() {
    for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
      std::string request;
      for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
      const std::lock_guard lock(mutex_);
      requests_ += request;
      const std::string answer = answer_(request);
      send(client, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
  }

  Answer answer_;
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string url_;
  std::mutex mutex_;
  std::string requests_;
  std::thread thread_;
};

std::string Reply(const std::string& status, const std::string& headers, int length,
                  const std::string& body = "") {
  return absl::StrCat("HTTP/1.1 ", status, "\r\nConnection: close\r\n", headers,
                      "Content-Length: ", length, "\r\n\r\n", body);
}

class HubTest : public ::testing::Test {
 protected:
  HubTest() {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"})
      unsetenv(name);
    setenv("no_proxy", "*", 1);
    setenv("HF_HOME", scratch_.path().c_str(), 1);
    setenv("HF_ENDPOINT", hub_.url().c_str(), 1);
  }

  // Sends the first byte alone, and the rest only if it is asked for just that.
  std::string FromStore(const std::string& request) const {
    if (absl::StrContains(request, "Range: bytes=1-"))
      return Reply("206 Part", "Content-Range: bytes 1-2/3\r\n", 2, rest_);
    return Reply("200 OK", "", 3, "a");
  }

  std::string FromHub(const std::string& request) const {
    const std::string commit = "X-Repo-Commit: " + kCommit + "\r\n";
    if (absl::StrContains(request, "/small%20one.txt "))
      return Reply("200 OK", absl::StrCat(commit, "ETag: W/\"", kGitHashOfAbc, "\"\r\n"), 3,
                   request.starts_with("GET") ? "abc" : "");
    if (absl::StrContains(request, "/evil "))
      return Reply("200 OK", commit + "ETag: ../../evil\r\n", 0);
    if (!absl::StrContains(request, "/me/net/resolve/main/model.safetensors "))
      return Reply("404 No", "", 0);
    return Reply("302 Found",
                 absl::StrCat(commit, "X-Linked-ETag: \"", kSha256OfAbc,
                              "\"\r\nLocation: ", store_.url(), "/blob\r\n"),
                 0);
  }

  std::string log_;
  const LogCapture capture_{[this](std::string_view message) { log_ += message; }};
  const Scratch scratch_;
  const fs::path model_ = scratch_ / "hub/models--me--net";
  std::string rest_ = "bc";
  Server store_{[this](const std::string& request) { return FromStore(request); }};
  Server hub_{[this](const std::string& request) { return FromHub(request); }};
};

TEST_F(HubTest, ADownloadResumesIntoTheUsualLayoutAndOnlyTheHubGetsTheToken) {
  scratch_.Write("token", "secret\n");
  const fs::path file = Must(LocalFile("hf://me/net"));
  EXPECT_EQ(file, model_ / "snapshots" / kCommit / "model.safetensors");
  EXPECT_EQ(Must(ReadFile(file, 9)), "abc");
  EXPECT_EQ(fs::read_symlink(file), fs::path("../../blobs") / kSha256OfAbc);
  EXPECT_EQ(Must(ReadFile(model_ / "refs/main", 99)), kCommit);
  EXPECT_THAT(hub_.requests(), HasSubstr("Authorization: Bearer secret\r\n"));
  EXPECT_THAT(store_.requests() + log_, Not(HasSubstr("secret")));

  const std::string before = hub_.requests();
  EXPECT_EQ(Must(LocalFile("hf://me/net/model.safetensors")), file);
  EXPECT_EQ(hub_.requests(), before);
}

TEST_F(HubTest, ChecksumsAreCompared) {
  EXPECT_EQ(Must(ReadFile(Must(LocalFile("hf://me/other@v1/small one.txt")), 9)), "abc");
  rest_ = "bd";
  EXPECT_FALSE(LocalFile("hf://me/net").ok());
  EXPECT_FALSE(fs::exists(model_ / "blobs" / kSha256OfAbc));
}

TEST_F(HubTest, WhatCannotBeHadIsExplained) {
  EXPECT_ERROR(LocalFile("hf://me/absent"), "the hub has no model.safetensors of me/absent");
  EXPECT_ERROR(LocalFile("hf://me/net/evil"), "does not answer as the hub does");
  for (const char* address : {"hf://me", "hf://../net", "hf://me/net/../../x", "hf://me/net//etc"})
    EXPECT_ERROR(LocalFile(address), "is not of the form");

  setenv("HF_HUB_OFFLINE", "1", 1);
  const fs::path place = model_ / "snapshots/main/model.safetensors";
  EXPECT_ERROR(LocalFile("hf://me/net"), "save it as " + place.string());
  scratch_.Write(place.lexically_relative(scratch_.path()).string(), "abc");
  EXPECT_EQ(Must(LocalFile("hf://me/net")), place);
}

}  // namespace
}  // namespace belfry::internal
