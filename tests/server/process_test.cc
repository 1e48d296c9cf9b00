// The life of a hone-server process.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hone::server {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class ProcessTest : public testing::Test {
 protected:
  struct Process {
    pid_t pid = 0;
    std::string said;
  };

  void SetUp() override {
    std::string name = testing::TempDir() + "hone-server-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    root_ = name;
    data_ = root_ / std::string(120, 'd');  // Too long for a socket's path.
  }

  // A server leaves when its directory does.
  void TearDown() override { fs::remove_all(root_); }

  // Returns when the process has closed `descriptor`, with what it wrote there.
  static Process Spawn(std::vector<std::string> words, int descriptor) {
    std::vector<char*> arguments(words.size() + 1);
    for (size_t n = 0; n < words.size(); ++n) arguments[n] = words[n].data();
    int ends[2];
    EXPECT_EQ(pipe2(ends, O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], descriptor);
    Process process;
    EXPECT_EQ(posix_spawn(&process.pid, arguments[0], &actions, nullptr, arguments.data(), environ),
              0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (char byte; read(ends[0], &byte, 1) == 1;) process.said += byte;
    close(ends[0]);
    return process;
  }

  Process StartServer(const std::string& idle_seconds = "60") {
    return Spawn(
        {bin_ / "hone-server", "--data", data_, "--ready-fd", "9", "--idle-seconds", idle_seconds},
        9);
  }

  static int ExitStatus(const Process& process) {
    int status = 0;
    waitpid(process.pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  // What `hone devices` says on standard error. It fails if and only if it says something.
  std::string AskForDevices() {
    const Process client = Spawn({bin_ / "hone", "devices", "--data", data_}, STDERR_FILENO);
    EXPECT_EQ(ExitStatus(client), client.said.empty() ? 0 : 1);
    return client.said;
  }

  fs::path bin_ = HONE_BIN_DIR;
  fs::path root_;
  fs::path data_;
};

TEST_F(ProcessTest, ServesOnAPrivateSocketUntilItIsTerminated) {
  const Process server = StartServer();
  EXPECT_EQ(server.said, "");
  const fs::file_status socket = fs::status(data_ / "server.sock");
  EXPECT_TRUE(fs::is_socket(socket));
  EXPECT_EQ(socket.permissions() & (fs::perms::group_all | fs::perms::others_all), fs::perms::none);
  EXPECT_EQ(AskForDevices(), "");
  kill(server.pid, SIGTERM);
  EXPECT_EQ(ExitStatus(server), 0);
  EXPECT_FALSE(fs::exists(data_ / "server.sock"));
}

TEST_F(ProcessTest, ASecondServerLeavesQuietlyUnlessTheFirstHasDied) {
  const Process first = StartServer();
  const Process second = StartServer();
  EXPECT_EQ(second.said, "");
  EXPECT_EQ(ExitStatus(second), 0);
  kill(first.pid, SIGKILL);
  EXPECT_EQ(ExitStatus(first), -1);
  const Process third = StartServer();
  EXPECT_EQ(AskForDevices(), "");
  EXPECT_EQ(waitpid(third.pid, nullptr, WNOHANG), 0);
}

TEST_F(ProcessTest, LeavesWhenIdle) { EXPECT_EQ(ExitStatus(StartServer("0")), 0); }

TEST_F(ProcessTest, LeavesWhenItsDirectoryIsDeleted) {
  const Process server = StartServer("100000");
  EXPECT_EQ(AskForDevices(), "");
  fs::remove_all(data_);
  EXPECT_EQ(ExitStatus(server), 0);
}

TEST_F(ProcessTest, SaysWhyItCannotStart) {
  fs::create_directory(data_);
  std::ofstream(data_ / "hone.db") << std::string(4096, 'x');
  const Process server = StartServer();
  EXPECT_THAT(server.said, HasSubstr("hone.db: file is not a database"));
  EXPECT_EQ(ExitStatus(server), 1);
}

TEST_F(ProcessTest, SaysWhyItsWorkerCannotStart) {
  for (const char* program : {"hone", "hone-server"})
    fs::copy_file(bin_ / program, root_ / program);
  bin_ = root_;
  EXPECT_THAT(AskForDevices(), HasSubstr("hone-worker cannot be run: No such file"));

  std::ofstream(root_ / "hone-worker") << "#!/bin/sh\necho 'no AVX2 here' >&2\nexit 3\n";
  fs::permissions(root_ / "hone-worker", fs::perms::owner_all);
  data_ = root_ / "second";
  EXPECT_THAT(AskForDevices(), HasSubstr("exited with status 3, after saying: no AVX2 here"));
}

}  // namespace
}  // namespace hone::server
