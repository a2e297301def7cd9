#include "runtime/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <latch>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "runtime/work_queue.h"

namespace steppe::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr std::chrono::milliseconds kLongerThanSpinning{5};

// It ends only if every worker turns up, which an idle pool's workers do.
std::vector<std::thread::id> gather(int threads) {
  std::vector<std::thread::id> ids(threads);
  std::latch all_here(threads);
  run_on_threads(threads, [&](int worker) {
    ids[worker] = std::this_thread::get_id();
    all_here.arrive_and_wait();
  });
  return ids;
}

TEST(ThreadPool, GivesEachThreadTheSameIndexAwakeOrAsleep) {
  const std::vector<std::thread::id> first = gather(40);
  EXPECT_EQ(first[0], std::this_thread::get_id());
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 40);
  for (int round = 0; round < 10; ++round) {
    if (round % 2 == 0) std::this_thread::sleep_for(kLongerThanSpinning);
    EXPECT_EQ(gather(40), first);
  }
}

TEST(ThreadPool, WaitsForWorkersThatStartedAndRethrows) {
  std::latch both_here(2);
  const auto fail_late = [&](int worker) {
    both_here.arrive_and_wait();
    if (worker == 0) return;
    std::this_thread::sleep_for(kLongerThanSpinning);
    throw std::range_error("late");
  };
  EXPECT_THROW(run_on_threads(2, fail_late), std::range_error);
  EXPECT_EQ(gather(2).size(), 2);
}

TEST(ThreadPool, DoesNotWaitForBusyWorkers) {
  constexpr int kAll = 48;  // more than any other test starts
  std::latch all_here(kAll);
  std::latch nested_done(1);
  std::vector<int> nested;
  run_on_threads(kAll, [&](int worker) {
    all_here.arrive_and_wait();
    if (worker == 0) {
      run_on_threads(4, [&](int inner) { nested.push_back(inner); });
      nested_done.count_down();
    }
    nested_done.wait();
  });
  EXPECT_THAT(nested, ElementsAre(0));
}

TEST(ThreadPool, ServesConcurrentCallers) {
  const auto call_often = [] {
    WorkQueue queue(4);
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> taken(round % 97);
      queue.reset(static_cast<uint32_t>(taken.size()), 4);
      run_on_threads(4, [&](int worker) {
        while (const auto item = queue.take(worker)) ++taken[*item];
      });
      ASSERT_THAT(taken, Each(1));
    }
  };
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) caller = std::jthread(call_often);
}

TEST(ThreadPool, WorksInTheChildOfAFork) {
  GTEST_FLAG_SET(death_test_style, "fast");  // forks, and does not start the program again
  gather(3);
  const auto child = [] {
    alarm(60);
    _exit(static_cast<int>(gather(3).size()));
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(3), "");
}

TEST(ThreadPool, DoesNotHoldUpExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto child = [] {
    alarm(60);
    std::exit(static_cast<int>(gather(3).size()));
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(3), "");
}

TEST(AvailableProcessors, FollowsAffinity) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_processors(), 1);
  }).join();
}

TEST(WorkQueue, GivesAWorkerItsOwnShareAndThenTheEndsOfOthers) {
  WorkQueue queue(3);
  queue.reset(12, 3);
  EXPECT_EQ(queue.take(0), 0);
  EXPECT_EQ(queue.take(2), 8);
  std::vector<uint32_t> taken;
  while (const auto item = queue.take(1)) taken.push_back(*item);
  EXPECT_THAT(taken, ElementsAre(4, 5, 6, 7, 10, 11, 9, 2, 3, 1));
  EXPECT_EQ(queue.take(0), std::nullopt);
}

}  // namespace
}  // namespace steppe::runtime
