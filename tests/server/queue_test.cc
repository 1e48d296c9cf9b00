#include "server/queue.h"

#include <limits>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hone::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr Settings kFarm = {.farm = true, .lease_seconds = 10, .patience_seconds = 20};
constexpr double kPastLease = kFarm.lease_seconds + 1;
constexpr int64_t kToken = 7;

class QueueTest : public testing::Test {
 protected:
  // A batch of one trial.
  Queue::Ticket Submit(Order order = {{"zen"}}) {
    v1::Work work;
    work.mutable_trials()->add_bitcodes()->set_data(order.user);
    return queue_.Submit(std::move(order), std::move(work), now_);
  }

  // What the worker gets by calling now. It has no lease if there is no work for it.
  v1::Work Take(const std::string& worker, const Place& place = {.device = "zen", .builds = true}) {
    queue_.Hear(worker, {worker, place, kToken}, now_);
    return queue_.Take(worker, now_).value_or(v1::Work());
  }
  std::string Poll(const std::string& worker) { return Take(worker).lease(); }

  std::optional<Queue::Ticket> Report(const std::string& worker, const std::string& lease,
                                      v1::Outcome outcome = v1::OUTCOME_OK, double seconds = 1) {
    v1::Result result;
    result.set_lease(lease);
    v1::Measurement& measurement = *result.mutable_trials()->add_measurements();
    measurement.set_outcome(outcome);
    measurement.set_seconds(seconds);
    return queue_.Report(worker, result, now_);
  }

  // The result of a build whose artifact is what `name(lease)` gives.
  v1::Result BuildNaming(absl::FunctionRef<std::string(const std::string&)> name) {
    v1::Work work;
    work.mutable_build();
    const Queue::Ticket ticket = queue_.Submit({}, work, now_);
    v1::Result result;
    result.set_lease(Poll("a"));
    result.mutable_build()->mutable_artifact()->set_id(name(result.lease()));
    queue_.Report("a", result, now_);
    return queue_.Collect(ticket).value()->result;
  }

  void Pass(double seconds) { queue_.Expire(now_ += seconds); }
  int Takers() const { return queue_.roster().CountTakers({"zen"}); }
  absl::Status StatusOf(Queue::Ticket ticket) { return queue_.Collect(ticket).value().status(); }

  double now_ = 0;
  Queue queue_{"lease-", kFarm};
};

TEST_F(QueueTest, WorkGoesToOneWorkerOfItsDevice) {
  const Place arm{.device = "arm", .builds = true};
  Submit();
  EXPECT_EQ(Take("pi", arm).lease(), "");
  EXPECT_NE(Poll("a"), "");
  EXPECT_EQ(Poll("b"), "");
  Submit({});
  EXPECT_NE(Take("pi", arm).lease(), "");
}

TEST_F(QueueTest, WorkForOneOfTwoLikeDevicesWaitsForThatOne) {
  Submit({{"h100", "cuda:1"}});
  EXPECT_EQ(Take("first", {"h100", "cuda:0", "cuda", true}).lease(), "");
  EXPECT_NE(Take("second", {"h100", "cuda:1", "cuda", true}).lease(), "");
}

TEST_F(QueueTest, ARunOnlyWorkerTakesWorkOnlyWhileAnotherCanBuild) {
  Submit({{"arm"}});
  EXPECT_EQ(Take("pi", {"arm"}).lease(), "");
  Poll("a");
  EXPECT_NE(Take("pi", {"arm"}).lease(), "");
}

TEST_F(QueueTest, AWorkerThatMissedTheAnswerGetsTheSameWorkAgain) {
  Submit();
  Submit();
  const std::string lease = Poll("a");
  EXPECT_EQ(Poll("a"), lease);
}

TEST_F(QueueTest, ARenewedLeaseLasts) {
  Submit();
  const std::string lease = Poll("a");
  for (int n = 0; n < 10; ++n) {
    Pass(kFarm.lease_seconds / 2);
    Poll("a");
  }
  EXPECT_TRUE(queue_.Holds("a", lease));
}

TEST_F(QueueTest, AnExpiredLeaseMovesAndItsLateResultIsIgnored) {
  const Queue::Ticket ticket = Submit();
  const std::string first = Poll("frozen");
  Pass(kPastLease);
  EXPECT_EQ(Takers(), 0);
  const std::string second = Poll("b");
  ASSERT_NE(second, "");
  EXPECT_NE(second, first);
  EXPECT_EQ(Report("frozen", first), std::nullopt);
  EXPECT_FALSE(queue_.Collect(ticket).has_value());
  EXPECT_EQ(Report("b", second), ticket);
  EXPECT_EQ(queue_.Collect(ticket).value()->worker, "b");
}

TEST_F(QueueTest, ARepeatedReportCountsOnce) {
  const Queue::Ticket ticket = Submit();
  const std::string lease = Poll("a");
  EXPECT_EQ(Report("a", lease), ticket);
  EXPECT_TRUE(queue_.Collect(ticket).has_value());
  EXPECT_EQ(Report("a", lease), std::nullopt);
  EXPECT_FALSE(queue_.Collect(ticket).has_value());
  EXPECT_EQ(Poll("a"), "");
}

TEST_F(QueueTest, ALeaseServesOnlyItsOwnWorkerAndToken) {
  Submit();
  const std::string lease = Poll("a");
  Poll("b");
  EXPECT_EQ(Report("b", lease), std::nullopt);
  EXPECT_TRUE(absl::IsNotFound(queue_.Leased(kToken + 1, lease).status()));
  EXPECT_TRUE(absl::IsNotFound(queue_.Store(kToken + 1, lease, "bytes").status()));
  EXPECT_TRUE(queue_.Leased(kToken, lease).ok());
}

TEST_F(QueueTest, GivesUpAfterThreeLostWorkersAndNamesThem) {
  const Queue::Ticket ticket = Submit();
  Poll("a");
  Pass(kPastLease);
  Poll("b");
  queue_.Lose([](const Member&) { return true; }, "died", now_);
  EXPECT_FALSE(queue_.Collect(ticket).has_value());
  Poll("c");
  Pass(kPastLease);
  EXPECT_EQ(Poll("d"), "");
  const absl::Status status = StatusOf(ticket);
  EXPECT_TRUE(absl::IsAborted(status));
  EXPECT_THAT(status.ToString(), HasSubstr("'a' fell silent for 10 s, 'b' died, 'c' fell silent"));
}

TEST_F(QueueTest, WorkersThatTakeLeaveAreNotCountedAsLost) {
  const Queue::Ticket ticket = Submit();
  for (int n = 0; n <= Queue::kMostAttempts; ++n) {
    ASSERT_NE(Poll("a"), "");
    queue_.Dismiss([](const Member&) { return true; }, now_);
  }
  EXPECT_FALSE(queue_.Collect(ticket).has_value());
}

TEST_F(QueueTest, WorkWaitsBehindABusyWorkerButNotForAnAbsentOne) {
  Submit();
  const Queue::Ticket behind = Submit();
  const Queue::Ticket hopeless = Submit({{"arm"}});
  for (int n = 0; n < 5; ++n) {
    Poll("a");
    Pass(kFarm.lease_seconds / 2);
  }
  EXPECT_FALSE(queue_.Collect(behind).has_value());
  EXPECT_TRUE(absl::IsFailedPrecondition(StatusOf(hopeless)));
}

TEST_F(QueueTest, UsersTakeTurnsHoweverMuchEachHasWaiting) {
  for (int job = 1; job <= 6; ++job) Submit({{"zen"}, "long", job});
  for (int n = 0; n < 2; ++n) Submit({{"zen"}, "short", 7});
  std::vector<std::string> served;
  for (int n = 0; n < 5; ++n) {
    const v1::Work work = Take("a");
    served.push_back(work.trials().bitcodes(0).data());
    Report("a", work.lease());
  }
  EXPECT_THAT(served, ElementsAre("long", "short", "long", "short", "long"));
}

TEST_F(QueueTest, AWorkerIsSetAsideForFailingWhereOthersSucceedAndLaterTriedAgain) {
  Poll("good");
  for (int n = 0; n < Reputation::kMostFaults; ++n) {
    const Queue::Ticket ticket = Submit();
    EXPECT_EQ(Report("bad", Poll("bad"), v1::OUTCOME_WRONG_RESULT), std::nullopt);
    EXPECT_EQ(Poll("bad"), "");
    EXPECT_EQ(Report("good", Poll("good")), ticket);
  }
  Submit();
  EXPECT_EQ(Poll("bad"), "");
  Pass(Reputation::kFirstRestSeconds + 1);
  Submit();
  EXPECT_NE(Poll("bad"), "");
}

TEST_F(QueueTest, OneBadKernelSetsNoWorkerAside) {
  for (int n = 0; n < 2 * Reputation::kMostFaults; ++n) {
    const Queue::Ticket ticket = Submit({.place = {"zen"}, .kernel = "crashes everywhere"});
    EXPECT_EQ(Report("a", Poll("a"), v1::OUTCOME_CRASHED), ticket);
  }
  EXPECT_EQ(Takers(), 1);
}

TEST_F(QueueTest, ATimeThatMakesNoSenseIsAFailure) {
  for (const double seconds : {0.0, -1.0, std::numeric_limits<double>::quiet_NaN()}) {
    const Queue::Ticket ticket = Submit();
    Report("a", Poll("a"), v1::OUTCOME_OK, seconds);
    EXPECT_TRUE(queue_.Collect(ticket).value()->result.has_failure()) << seconds;
  }
}

TEST_F(QueueTest, ClosingEndsTheLease) {
  const Queue::Ticket ticket = Submit();
  const std::string lease = Poll("a");
  queue_.Close(ticket);
  EXPECT_TRUE(absl::IsNotFound(queue_.Store(kToken, lease, "bytes").status()));
  EXPECT_EQ(Report("a", lease), std::nullopt);
}

TEST_F(QueueTest, UploadedBytesTakeThePlaceOfTheirId) {
  const v1::Result result = BuildNaming(
      [&](const std::string& lease) { return queue_.Store(kToken, lease, "bytes").value(); });
  EXPECT_EQ(result.build().artifact().data(), "bytes");
}

TEST_F(QueueTest, AResultThatNamesUnknownBytesIsAFailure) {
  EXPECT_TRUE(BuildNaming([](const std::string&) { return "never sent"; }).has_failure());
}

}  // namespace
}  // namespace hone::server
