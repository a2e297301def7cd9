// Writers run in child processes, in which a filter of system calls stands for a kill or for another file system.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <fstream>
#include <map>

#include "base/files.h"
#include "steppe/error.h"

namespace steppe {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;
using testing::ElementsAre;
using testing::Pair;
using testing::StartsWith;

// From now on the call gets this answer, if its third argument has all of `flags`.
void intercept(unsigned call, unsigned answer, unsigned flags = 0) {
  std::array code = std::to_array<sock_filter>({{BPF_LD | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                                {BPF_JMP | BPF_JEQ, 0, 4, call},
                                                {BPF_LD | BPF_ABS, 0, 0, offsetof(seccomp_data, args[2])},
                                                {BPF_ALU | BPF_AND, 0, 0, flags},
                                                {BPF_JMP | BPF_JEQ, 0, 1, flags},
                                                {BPF_RET, 0, 0, answer},
                                                {BPF_RET, 0, 0, SECCOMP_RET_ALLOW}});
  const sock_fprog program{code.size(), code.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    _exit(2);
}

void die_at(unsigned call) {
  std::signal(SIGSYS, [](int) { kill(getpid(), SIGKILL); });
  intercept(call, SECCOMP_RET_TRAP);
}
void lack_unnamed_files() { intercept(SYS_openat, SECCOMP_RET_ERRNO | EOPNOTSUPP, O_TMPFILE); }
void lack_links() { intercept(SYS_linkat, SECCOMP_RET_ERRNO | ENOENT); }

constexpr int kFinished = 0;
constexpr int kKilled = SIGKILL;
constexpr int kFailed = 1 << 8;

int status_of(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      work();
    } catch (const Error&) {
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class WholeFile : public testing::Test {
 protected:
  void SetUp() override { fs::create_directory(folder); }
  void TearDown() override { fs::remove_all(folder); }

  int write_new(const std::function<void()>& prepare) const {
    return status_of([&] {
      prepare();
      write_file(folder / "a", {"ne", "", "w"});
    });
  }

  Files files() const {
    Files found;
    for (const fs::path& path : fs::directory_iterator(folder)) found[path.filename()] = read_file(path, 100);
    return found;
  }

  fs::path folder = testing::TempDir() + "steppe-whole-" + std::to_string(getpid());
};

TEST_F(WholeFile, AKilledWriterLeavesNothing) {
  for (const Files& before : {Files{}, Files{{"a", "old"}}}) {
    for (const auto& [name, contents] : before) write_file(folder / name, {contents});
    for (const unsigned call : {SYS_write, SYS_fsync, SYS_linkat}) {
      EXPECT_EQ(write_new([&] { die_at(call); }), kKilled);
      EXPECT_EQ(files(), before) << call;
    }
  }
}

TEST_F(WholeFile, ANewFileNeverHasAnotherName) {
  EXPECT_EQ(write_new([] { die_at(SYS_renameat); }), kFinished);
  EXPECT_EQ(files(), (Files{{"a", "new"}}));
}

TEST_F(WholeFile, TheNextWriterRemovesWhatAKillCanLeave) {
  const auto die_replacing = [] { die_at(SYS_renameat); };
  const auto die_writing_by_name = [] {
    lack_unnamed_files();
    die_at(SYS_write);
  };
  write_file(folder / "a", {"old"});
  for (const auto& prepare : {+die_replacing, +die_writing_by_name}) {
    EXPECT_EQ(write_new(prepare), kKilled);
    EXPECT_THAT(files(), ElementsAre(Pair(StartsWith(".steppe-"), testing::_), Pair("a", "old")));
    write_file(folder / "b", {"other"});
    EXPECT_EQ(files(), (Files{{"a", "old"}, {"b", "other"}}));
    fs::remove(folder / "b");
  }
}

TEST_F(WholeFile, NeedsNeitherUnnamedFilesNorLinks) {
  for (const auto& prepare : {+[] {}, lack_unnamed_files, lack_links}) {
    write_file(folder / "a", {"old"});
    const auto with_umask = [&] {
      umask(027);
      prepare();
    };
    EXPECT_EQ(write_new(with_umask), kFinished);
    EXPECT_EQ(files(), (Files{{"a", "new"}}));
    EXPECT_EQ(fs::status(folder / "a").permissions(), fs::perms{0640});
  }
}

TEST_F(WholeFile, AFullDiskLeavesTheOldFile) {
  write_file(folder / "a", {"old"});
  for (const auto& prepare : {+[] {}, lack_unnamed_files}) {
    const auto fill_disk = [&] {
      prepare();
      intercept(SYS_write, SECCOMP_RET_ERRNO | ENOSPC);
    };
    EXPECT_EQ(write_new(fill_disk), kFailed);
    EXPECT_EQ(files(), (Files{{"a", "old"}}));
  }
}

TEST_F(WholeFile, ALiveWritersFileIsLeftAloneOrWrittenAgain) {
  for (const bool is_lock_seen : {true, false}) {
    const auto write_while_another_cleans = [&] {
      lack_unnamed_files();
      int fills = 0;
      OutputFolder(folder).write("a", [&](std::FILE* file) {
        if (++fills == 1) {
          if (!is_lock_seen) flock(fileno(file), LOCK_UN);
          write_file(folder / "b", {"other"});
        }
        return std::fprintf(file, "fill %d", fills) > 0;
      });
    };
    EXPECT_EQ(status_of(write_while_another_cleans), kFinished);
    EXPECT_EQ(files(), (Files{{"a", is_lock_seen ? "fill 1" : "fill 2"}, {"b", "other"}}));
  }
}

TEST_F(WholeFile, TheUsersFilesStay) {
  const std::array names{".steppe-", ".steppe-notes.tmp", ".steppe-0123abcd", ".steppe-0123abcd.tmp.txt",
                         "0123abcd.tmp"};
  for (const char* name : names) std::ofstream(folder / name) << "mine";
  write_file(folder / "a", {"new"});
  EXPECT_EQ(files().size(), names.size() + 1);
}

}  // namespace
}  // namespace steppe
