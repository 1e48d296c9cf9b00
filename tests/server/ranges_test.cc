// A kernel with open dimensions, with a worker that notes the sizes at which it tries each program.
#include "server/ranges.h"

#include <deque>
#include <filesystem>
#include <map>
#include <random>
#include <ranges>
#include <set>

#include "absl/strings/str_replace.h"
#include "core/ir/serialize.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/apportion.h"
#include "server/boxes.h"
#include "server/commands.h"
#include "server/design.h"
#include "server/design_tuner.h"
#include "server/exchange.h"
#include "server/queries.h"
#include "server/report.h"
#include "tests/server/fake_worker.h"

namespace hone::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;

constexpr char kLinear[] =
    "kernel linear(X: f32[M, K], W: const f32[K, K]) -> (Y: f32[M, K]) {"
    "  Y[i, j] = sum[k < K](X[i, k] * W[k, j]) }";

struct TemporaryFolder {
  TemporaryFolder() { EXPECT_NE(mkdtemp(path.data()), nullptr); }
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  std::string path = testing::TempDir() + "ranges.XXXXXX";
};

class RangesTest : public testing::Test {
 protected:
  RangesTest() {
    workload_.set_source(kLinear);
    (*workload_.mutable_dims())["K"] = 32;
    Open(1, 64);
  }

  void Open(int64_t min, int64_t max) { SetRanges(language::Ranges{{"M", {min, max}}}, workload_); }

  template <typename Request>
  Request RequestFor() const {
    Request request;
    *request.mutable_workload() = workload_;
    return request;
  }

  absl::StatusOr<v1::TuneSummary> TuneFor(int trials, const ShowProgress& show = [](auto&) {}) {
    auto request = RequestFor<v1::TuneRequest::Start>();
    request.set_trials(trials);
    HONE_ASSIGN_OR_RETURN(Assignment assignment, Assign(call_, request));
    Call call = call_;
    if (!std::exchange(resume_, false)) job_ = database_->StartJob(assignment.job).value();
    call.job = job_;
    return TuneDesign(call, std::move(assignment), show, [] { return 1; });
  }

  absl::StatusOr<Design> DrawFrom(const char* text = nullptr) {
    v1::ScheduleFile file;
    file.set_file("my.steps");
    if (text != nullptr) file.set_text(text);
    return Draw(call_, Resolve(call_, workload_).value(), text != nullptr ? &file : nullptr);
  }

  absl::StatusOr<Exported> ExportIt(bool require_tuned = false) {
    auto request = RequestFor<v1::ExportRequest>();
    request.set_name("linear");
    request.set_require_tuned(require_tuned);
    return Export(call_, request);
  }

  absl::StatusOr<v1::BenchResponse> BenchAt(const language::Dimensions& at, int64_t rows = 0) {
    auto request = RequestFor<v1::BenchRequest::Start>();
    request.mutable_at()->insert(at.begin(), at.end());
    if (rows > 0) Supply(*request.add_inputs(), "X", rows);
    return Bench(call_, request);
  }

  absl::StatusOr<Ran> RunWithRows(int64_t rows) {
    auto request = RequestFor<v1::RunRequest::Start>();
    Supply(*request.add_inputs(), "X", rows);
    Supply(*request.add_inputs(), "W", 32);
    return server::Run(call_, request);
  }

  void Supply(v1::TensorHeader& header, const char* name, int64_t rows) {
    header.set_name(name);
    header.set_type("f32");
    header.add_shape(rows);
    header.add_shape(32);
    if (std::string(name) == "X") unread_.clear();
    unread_.emplace_back(rows * 32 * sizeof(float), '\0');
  }

  static std::string CodeOf(const Part& part) {
    return emit::EmitBitcode(part.choice->loops, part.subject.target, 2).bitcode;
  }

  // Expects that the code of each part has passed at all the sizes that matter to it.
  void ExpectEachPassedAtItsEdges(bool timed = true) {
    const Design design = DrawFrom().value();
    for (const Part& part : design.parts) {
      std::set<std::string> labels;
      const schedule::Schedule& schedule = part.choice->schedule;
      Cases cases = timed ? EdgeCases(schedule) : CheckedCases(schedule);
      if (timed) cases.append_range(TimedCases(schedule.original()));
      for (const Case& each : cases)
        labels.insert(SizesText(part.subject.kernel.program, each.sizes));
      if (part.box[0].max > 1)
        labels.insert({absl::StrCat("M=", part.box[0].min), absl::StrCat("M=", part.box[0].max)});
      EXPECT_THAT(passed_[CodeOf(part)], IsSupersetOf(labels)) << part.Name();
    }
  }

  std::function<bool(const std::string& bitcode, const std::string& label)> is_wrong_ =
      [](auto&, auto&) { return false; };
  std::map<std::string, std::set<std::string>> passed_;  // The cases' labels, by bitcode.
  std::vector<int64_t> shape_run_;                       // Of the last run's first input.
  std::deque<std::string> unread_;
  bool resume_ = false;  // Whether TuneFor goes on with the last job.
  int64_t job_ = 0;
  bool cancelled_ = false;

  v1::Workload workload_;
  // An export of records reads it through a second connection.
  const TemporaryFolder folder_;
  const std::unique_ptr<database::Database> database_ =
      database::Database::Open(folder_.path + "/hone.db").value();
  Dispatcher dispatcher_{*database_, Settings()};
  Call call_{*database_, dispatcher_, Caller::Local(),
             [this] { return cancelled_ ? absl::CancelledError() : absl::OkStatus(); },
             [this] {
               std::optional piece = std::move(unread_.front());
               unread_.pop_front();
               return piece;
             }};

 private:
  v1::Measurement Measure(const v1::Context& context, const v1::Blob& blob, bool only_timed) {
    const std::string bitcode = BytesOf(dispatcher_, blob);
    for (const v1::Case& each : context.cases()) {
      if (only_timed && !each.timed()) continue;
      EXPECT_THAT(ir::Deserialize(BytesOf(dispatcher_, each.program()))->dimensions, IsEmpty());
      if (is_wrong_(bitcode, each.label())) return Failed(v1::OUTCOME_WRONG_RESULT);
      passed_[bitcode].insert(each.label());
    }
    return Took(times_.emplace(bitcode, 1e-3 * std::pow(0.8, times_.size())).first->second);
  }

  void Do(const v1::Work& work, v1::Result& result) {
    for (const v1::Blob& blob : work.trials().bitcodes())
      *result.mutable_trials()->add_measurements() = Measure(work.trials().context(), blob, true);
    const v1::FinalWork& final = work.final();
    for (int n = 0; n < final.bitcodes_size(); ++n) {
      *result.mutable_final()->add_measurements() = Measure(
          final.contexts().empty() ? final.context() : final.contexts(n), final.bitcodes(n), false);
    }
    if (work.has_build()) result.mutable_build()->mutable_artifact()->set_data("library");
    if (!work.has_run()) return;
    const ir::Program program = ir::Deserialize(BytesOf(dispatcher_, work.run().program())).value();
    shape_run_ = ir::Shape(*FindParameter(program, "X"));
    result.mutable_run();
  }

  std::map<std::string, double> times_;  // Each program is faster than those before it.
  std::jthread worker_ = StartFakeWorker(dispatcher_, kLocalProcessor, FakeProcessor(),
                                         std::bind_front(&RangesTest::Do, this));
};

std::vector<std::string> BoxesOf(const Design& design) {
  return {std::from_range, design.parts | std::views::transform(&Part::when)};
}

TEST_F(RangesTest, EveryBoxIsSearchedAndItsWinnerCheckedAtItsEdges) {
  const v1::TuneSummary summary = TuneFor(21).value();
  EXPECT_EQ(summary.trials(), 21);
  EXPECT_EQ(summary.ranges().at("M").max(), 64);
  ASSERT_EQ(summary.kernels_size(), 5);
  EXPECT_EQ(summary.kernels(2).ranges().at("M").min(), 5);
  const Design design = DrawFrom().value();
  EXPECT_THAT(BoxesOf(design), ElementsAre("M=1", "M=2..4", "M=5..8", "M=9..16", "M=17..64"));
  for (const Part& part : design.parts) EXPECT_EQ(database_->CountRecords(part.Key()).value(), 4);
  ExpectEachPassedAtItsEdges();

  passed_.clear();
  const v1::ExportSummary exported = ExportIt(/*require_tuned=*/true)->summary;
  EXPECT_TRUE(exported.checked());
  EXPECT_EQ(exported.source(), "record");
  EXPECT_THAT(passed_, IsEmpty());
}

TEST_F(RangesTest, OnlyCodeThatPassedAtTheEndOfItsBoxIsVouchedFor) {
  Open(17, 64);
  std::string first;
  is_wrong_ = [&](const std::string& bitcode, const std::string& label) {
    if (label == "M=64" && first.empty()) first = bitcode;
    return label == "M=64" && bitcode == first;
  };
  EXPECT_EQ(TuneFor(9)->outcomes().at("wrong_result"), 1);
  const Part part = DrawFrom()->parts.at(0);
  EXPECT_NE(CodeOf(part), first);
  ExpectEachPassedAtItsEdges();
  const std::vector<database::Record> records =
      database_->Records({.workload = part.Key().workload}).value();
  EXPECT_EQ(
      std::ranges::count_if(records, [](auto& each) { return each.confirmed && each.seconds; }), 1);
}

TEST_F(RangesTest, ATrialThatAnInterruptedJobLeftIsCheckedBeforeItIsUsed) {
  Open(17, 64);
  EXPECT_FALSE(TuneFor(50, [&](auto& progress) { cancelled_ = progress.trials() > 1; }).ok());
  cancelled_ = false;
  EXPECT_EQ(DrawFrom()->Source(), "record");
  is_wrong_ = [](auto&, const std::string& label) { return label == "M=64"; };
  const auto fails = FailsWith(absl::StatusCode::kInternal, "(kernel linear when M=17..64)");
  EXPECT_THAT(ExportIt(), fails);
  EXPECT_THAT(RunWithRows(64), fails);
}

TEST_F(RangesTest, AResumedJobGoesOnWithTheBoxesThatItHadNotSearched) {
  EXPECT_FALSE(TuneFor(21, [&](auto& progress) { cancelled_ = progress.trials() > 8; }).ok());
  cancelled_ = false;
  resume_ = true;
  EXPECT_EQ(TuneFor(21)->trials(), 21);
  const Design design = DrawFrom().value();
  for (const Part& part : design.parts) EXPECT_GE(database_->CountRecords(part.Key()).value(), 3);
}

TEST_F(RangesTest, AnUntunedExportChecksEachVersionAndTheWhole) {
  EXPECT_TRUE(ExportIt()->summary.checked());
  ExpectEachPassedAtItsEdges(/*timed=*/false);
  EXPECT_THAT(passed_[Emit(Resolve(call_, workload_).value(), *DrawFrom()).bitcode],
              IsSupersetOf({"M=1", "M=64"}));
  EXPECT_THAT(ExportIt(/*require_tuned=*/true),
              FailsWith(absl::StatusCode::kFailedPrecondition, "\n  linear when M=9..16"));
}

TEST_F(RangesTest, RangesShareTheRecordsOfTheirBoxes) {
  ASSERT_TRUE(TuneFor(1).ok());
  Open(2, 16);
  EXPECT_EQ(DrawFrom()->Source(), "record");
  Open(2, 30);
  EXPECT_EQ(DrawFrom()->Source(), "mixed");
}

TEST_F(RangesTest, ARecordIsBlindToNamesAndKeepsItsBoxes) {
  ASSERT_TRUE(TuneFor(1).ok());
  workload_.set_source(
      "kernel dense(A: f32[Rows, K], B: const f32[K, K]) -> (C: f32[Rows, K]) {"
      "  C[r, c] = sum[t < K](A[r, t] * B[t, c]) }");
  workload_.clear_ranges();
  SetRanges(language::Ranges{{"Rows", {1, 64}}}, workload_);
  const v1::Record best = GetBestRecord(call_, RequestFor<v1::GetBestRecordRequest>()).value();
  EXPECT_EQ(best.ranges().at("Rows").max(), 64);
  EXPECT_EQ(best.schedule(), PrintSchedule(*DrawFrom()));
  EXPECT_THAT(best.schedule(), HasSubstr("when Rows=9..16\n"));

  database::Record record = *database_->Best(Resolve(call_, workload_)->Key()).value();
  record.id = 0;
  record.steps = "when n0=1..9\nwhen n0=10..64\n";
  ASSERT_TRUE(database_->AddFinal({&record, 1}, 0).ok());
  EXPECT_THAT(BoxesOf(*DrawFrom()), ElementsAre("Rows=1..9", "Rows=10..64"));
}

TEST_F(RangesTest, TheReportIsAboutTheWhole) {
  const v1::TuneSummary summary = TuneFor(1).value();
  v1::GetReportRequest by_name;
  by_name.mutable_workload()->set_kernel("linear");
  for (const v1::GetReportRequest& request : {by_name, RequestFor<v1::GetReportRequest>()}) {
    const v1::GetReportResponse report = GetReport(call_, request).value();
    EXPECT_EQ(report.best().id(), summary.record());
    EXPECT_EQ(report.kernels_size(), 5);
    EXPECT_THAT(report.loops(), HasSubstr("# linear when M=9..16\n"));
  }
}

TEST_F(RangesTest, AScheduleIsTakenBackAndMayHaveBoxesOfItsOwn) {
  const std::string text = PrintSchedule(*DrawFrom());
  EXPECT_EQ(DrawFrom(text.c_str())->Source(), "schedule");
  EXPECT_EQ(PrintSchedule(*DrawFrom(text.c_str())), text);
  EXPECT_THAT(BoxesOf(*DrawFrom("when M=1..7\nwhen M=8..64")), ElementsAre("M=1..7", "M=8..64"));
  EXPECT_THAT(BoxesOf(*DrawFrom("# Nothing.")), ElementsAre("M=1..64"));
}

TEST_F(RangesTest, AFaultInTheBoxesIsGivenByItsLine) {
  std::string many;
  for (int size = 1; size <= 64; ++size) absl::StrAppend(&many, "when M=", size, "\n");
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"when", "my.steps:1: `when` is written like"},
           {"when M", "my.steps:1: `M` is no range"},
           {"when M=9..3", "my.steps:1: `M=9..3` is no range"},
           {"when K=32", "my.steps:1: the kernel has no open dimension `K`; it has M=1..64"},
           {"when M=1 M=2", "my.steps:1: `when` gives M twice"},
           {"when M=1..65", "my.steps:1: `M=1..65` is outside the range of M, which is 1..64"},
           {"when M=1..8\nwhen M=8..64", "my.steps:2: M=8 has its steps already, from line 1"},
           {"when M=1..8\nwhen M=10..64", "my.steps:2: no `when` line holds M=9"},
           {"\nshuffle\nwhen M=1..64", "my.steps:3: the steps from line 2 serve every size"},
           {"when M=1\nwhen M=2..64\n\nshuffle", "my.steps:4: there is no step `shuffle`"},
           {many, "my.steps:33: a kernel has at most 32"}}) {
    EXPECT_THAT(DrawFrom(text.c_str()), IsRefused(message));
  }
}

TEST_F(RangesTest, BenchTakesItsSizesFromAtOrFromTheInputs) {
  const v1::BenchResponse response = BenchAt({{"M", 37}}).value();
  EXPECT_EQ(response.at().at("M"), 37);
  EXPECT_EQ(response.operations(), 2 * 37 * 32 * 32);
  EXPECT_THAT(passed_, ElementsAre(testing::Pair(testing::_, ElementsAre("M=37"))));
  EXPECT_EQ(BenchAt({}, /*rows=*/5)->at().at("M"), 5);
  EXPECT_THAT(BenchAt({})->at(), IsEmpty());
  EXPECT_THAT(BenchAt({{"M", 65}}), IsRefused("M is 65, which is outside its range 1..64"));
  EXPECT_THAT(BenchAt({{"K", 3}}), IsRefused("no open dimension 'K'; it has M=1..64"));
  EXPECT_THAT(BenchAt({{"M", 6}}, /*rows=*/5), IsRefused("[5, 32], but at M=6 it must be [6, 32]"));
}

TEST_F(RangesTest, TuneRefusesAnInputWhoseShapeIsOpen) {
  auto request = RequestFor<v1::TuneRequest::Start>();
  Supply(*request.add_inputs(), "X", 5);
  EXPECT_THAT(Assign(call_, request), IsRefused("input X cannot be supplied"));
}

TEST_F(RangesTest, RunUsesARecordOfItsOwnKernelWhoseRangeHoldsItsInputs) {
  ASSERT_TRUE(TuneFor(1).ok());
  EXPECT_EQ(RunWithRows(36)->summary.source(), "record");
  EXPECT_THAT(shape_run_, ElementsAre(36, 32));
  workload_.clear_ranges();
  workload_.clear_dims();
  EXPECT_EQ(RunWithRows(37)->summary.source(), "record");
  EXPECT_THAT(shape_run_, ElementsAre(37, 32));
  EXPECT_EQ(RunWithRows(65)->summary.source(), "default");
  workload_.set_source(absl::StrReplaceAll(kLinear, {{"W[k, j]", "W[j, k]"}}));
  EXPECT_EQ(RunWithRows(37)->summary.source(), "default");
}

TEST_F(RangesTest, AnExportOfItsBestRecordsServesAnotherDatabase) {
  ASSERT_TRUE(TuneFor(11).ok());
  const std::string schedule = PrintSchedule(*DrawFrom());
  auto request = RequestFor<v1::ExportRecordsRequest>();
  request.set_best(true);
  std::string& text = *workload_.add_records()->mutable_text();
  EXPECT_EQ(*ExportRecords(call_, request,
                           [&](std::string_view piece) {
                             text += piece;
                             return absl::OkStatus();
                           }),
            6);

  const auto empty = database::Database::Open(":memory:").value();
  ASSERT_TRUE(empty->AddDevice(FakeProcessor()).ok());
  const Call other{*empty, dispatcher_, call_.caller, call_.wanted, call_.read};
  EXPECT_EQ(PrintSchedule(Draw(other, Resolve(other, workload_).value(), nullptr).value()),
            schedule);
  workload_.clear_ranges();
  auto run = RequestFor<v1::RunRequest::Start>();
  Supply(*run.add_inputs(), "X", 37);
  Supply(*run.add_inputs(), "W", 32);
  EXPECT_EQ(server::Run(other, run)->summary.source(), "record");
}

TEST(Weigh, GivesEachPartItsShareOfTheLogarithm) {
  std::vector<Prospect> parts = {{.seconds = 1e-6}, {.seconds = 1e-2}};
  const std::vector<CallCounts> runs = {{1, 0}, {0, 1}};
  Weigh(runs, absl::MakeSpan(parts));
  EXPECT_NEAR(MeanSeconds(runs, parts), 1e-4, 1e-12);
  for (const Prospect& part : parts) EXPECT_NEAR(part.calls * part.seconds, 0.5e-4, 1e-12);
  Weigh({{3, 2}}, absl::MakeSpan(parts));
  EXPECT_DOUBLE_EQ(parts[0].calls, 3);
}

TEST(MissedSizes, AreFoundJustWhenThereAreAny) {
  std::mt19937 random;
  const auto draw = [&] {
    const int64_t min = random() % 2 == 0 ? 0 : random() % 4;
    return ir::Interval{min, min + static_cast<int64_t>(random() % 6)};
  };
  std::set<bool> seen;
  for (int n = 0; n < 300; ++n) {
    std::vector<ir::Box> boxes(8);
    for (ir::Box& box : boxes) box = {draw(), draw()};
    const auto is_held = [&](const ir::Sizes& sizes) {
      return std::ranges::any_of(boxes, [&](const ir::Box& box) { return ir::Holds(box, sizes); });
    };
    bool whole = true;
    for (int64_t at = 0; at < 16; ++at) whole &= is_held({at / 4, at % 4});
    const std::optional<ir::Sizes> missed = MissedSizes({{0, 3}, {0, 3}}, boxes);
    EXPECT_EQ(!missed, whole);
    EXPECT_TRUE(!missed || (ir::Holds({{0, 3}, {0, 3}}, *missed) && !is_held(*missed)));
    seen.insert(whole);
  }
  EXPECT_EQ(seen.size(), 2);
}

}  // namespace
}  // namespace hone::server
