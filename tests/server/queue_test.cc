#include "server/queue.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hone::server {
namespace {

using ::testing::HasSubstr;

class QueueTest : public testing::Test {
 protected:
  // The lease that the worker gets by calling now; empty if there is no work for it.
  std::string Poll(const std::string& worker, const std::string& device = "zen") {
    queue_.Hear(worker, {worker, {device}}, now_);
    return queue_.Take(worker).value_or(v1::Work()).lease();
  }

  void Pass(std::chrono::seconds time) { queue_.Expire(now_ += time); }

  static v1::Result ResultOf(const std::string& lease) {
    v1::Result result;
    result.set_lease(lease);
    return result;
  }

  static constexpr std::chrono::seconds kPastLease = Queue::kLeaseTime + std::chrono::seconds(1);

  Queue::Time now_;
  Queue queue_{"lease-"};
  const Queue::Ticket ticket_ = queue_.Submit({"zen"}, {}, now_);
};

TEST_F(QueueTest, WorkGoesToOneWorkerOfItsDevice) {
  EXPECT_EQ(Poll("pi", "arm"), "");
  EXPECT_NE(Poll("a"), "");
  EXPECT_EQ(Poll("b"), "");
  queue_.Submit({}, {}, now_);
  EXPECT_NE(Poll("pi", "arm"), "");
}

TEST_F(QueueTest, WorkForOneOfTwoLikeDevicesWaitsForThatOne) {
  queue_.Submit({"h100", "cuda:1"}, {}, now_);
  queue_.Hear("first", {"box", {"h100", "cuda:0"}}, now_);
  queue_.Hear("second", {"box", {"h100", "cuda:1"}}, now_);
  EXPECT_FALSE(queue_.Take("first").has_value());
  EXPECT_TRUE(queue_.Take("second").has_value());
}

TEST_F(QueueTest, AWorkerThatMissedTheAnswerGetsTheSameWorkAgain) {
  queue_.Submit({"zen"}, {}, now_);
  const std::string lease = Poll("a");
  EXPECT_EQ(Poll("a"), lease);
}

TEST_F(QueueTest, ARenewedLeaseLasts) {
  const std::string lease = Poll("a");
  for (int n = 0; n < 10; ++n) {
    Pass(Queue::kLeaseTime / 2);
    queue_.Hear("a", {"a", {"zen"}}, now_);
  }
  EXPECT_TRUE(queue_.IsLive(lease));
}

TEST_F(QueueTest, AnExpiredLeaseMovesAndItsLateResultIsIgnored) {
  const std::string first = Poll("frozen");
  Pass(kPastLease);
  EXPECT_EQ(queue_.CountAt({"zen"}), 0);
  const std::string second = Poll("b");
  ASSERT_NE(second, "");
  EXPECT_NE(second, first);
  EXPECT_EQ(queue_.Report(ResultOf(first)), std::nullopt);
  EXPECT_FALSE(queue_.Collect(ticket_).has_value());
  EXPECT_EQ(queue_.Report(ResultOf(second)), ticket_);
  EXPECT_EQ(queue_.Collect(ticket_).value()->lease(), second);
}

TEST_F(QueueTest, ARepeatedReportCountsOnce) {
  const std::string lease = Poll("a");
  EXPECT_EQ(queue_.Report(ResultOf(lease)), ticket_);
  EXPECT_TRUE(queue_.Collect(ticket_).has_value());
  EXPECT_EQ(queue_.Report(ResultOf(lease)), std::nullopt);
  EXPECT_FALSE(queue_.Collect(ticket_).has_value());
  EXPECT_EQ(Poll("a"), "");
}

TEST_F(QueueTest, GivesUpAfterThreeLostWorkersAndNamesThem) {
  Poll("a");
  Pass(kPastLease);
  Poll("b");
  queue_.LoseNamed("b", now_);
  EXPECT_FALSE(queue_.Collect(ticket_).has_value());
  Poll("c");
  Pass(kPastLease);
  EXPECT_EQ(Poll("d"), "");
  const absl::Status status = queue_.Collect(ticket_).value().status();
  EXPECT_TRUE(absl::IsAborted(status));
  EXPECT_THAT(std::string(status.message()),
              HasSubstr("'a' fell silent, 'b' died, 'c' fell silent"));
}

TEST_F(QueueTest, WorkWaitsBehindABusyWorkerButNotForAnAbsentOne) {
  const Queue::Ticket behind = queue_.Submit({"zen"}, {}, now_);
  const Queue::Ticket hopeless = queue_.Submit({"arm"}, {}, now_);
  for (int n = 0; n < 5; ++n) {
    Poll("a");
    Pass(Queue::kLeaseTime / 2);
  }
  EXPECT_FALSE(queue_.Collect(behind).has_value());
  EXPECT_TRUE(absl::IsFailedPrecondition(queue_.Collect(hopeless).value().status()));
}

TEST_F(QueueTest, ClosingEndsTheLease) {
  const std::string lease = Poll("a");
  queue_.Close(ticket_);
  EXPECT_FALSE(queue_.IsLive(lease));
  EXPECT_TRUE(absl::IsNotFound(queue_.Store(lease, "bytes").status()));
  EXPECT_EQ(queue_.Report(ResultOf(lease)), std::nullopt);
}

TEST_F(QueueTest, UploadedBytesTakeThePlaceOfTheirId) {
  v1::Result result = ResultOf(Poll("a"));
  result.mutable_build()->mutable_artifact()->set_id(queue_.Store(result.lease(), "bytes").value());
  queue_.Report(result);
  EXPECT_EQ(queue_.Collect(ticket_).value()->build().artifact().data(), "bytes");
}

TEST_F(QueueTest, AResultThatNamesUnknownBytesIsAnError) {
  v1::Result result = ResultOf(Poll("a"));
  result.mutable_build()->mutable_artifact()->set_id("never sent");
  queue_.Report(result);
  EXPECT_TRUE(absl::IsInternal(queue_.Collect(ticket_).value().status()));
}

}  // namespace
}  // namespace hone::server
