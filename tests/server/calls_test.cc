// The real compiler, dispatcher and database, with a worker whose measurements the test decides.
#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "core/emit/llvm.h"
#include "core/search/terrain.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/code.h"
#include "server/commands.h"
#include "server/queries.h"
#include "server/tuner.h"
#include "tests/server/fake_worker.h"

namespace hone::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kMatmul[] =
    "kernel matmul(A: f32[M, M], B: f32[M, M]) -> (C: f32[M, M]) {"
    "  C[i, j] = sum[k < M](A[i, k] * B[k, j]) }";
constexpr char kRenamed[] =
    "kernel product(Left: f32[N, N], Right: f32[N, N]) -> (Out: f32[N, N]) {  # The same.\n"
    "  Out[r, c] = sum[t < N](Left[r, t] * Right[t, c]) }";

class CallsTest : public testing::Test {
 protected:
  CallsTest() {
    workload_.set_source(kMatmul);
    workload_.set_file("matmul.hone");
    (*workload_.mutable_dims())["M"] = 48;
    worker_ = StartWorker(kLocalProcessor, device_);
    surveyor_ = std::jthread([this](const std::stop_token& stop) { OfferGpus(stop); });
  }

  // Before anything asks about GPUs.
  void PlugIn(const std::string& local_name, bool doubles = true) {
    v1::Device& gpu = gpus_[local_name] = device_;
    gpu.set_name("a100");
    gpu.set_kind("cuda");
    gpu.set_fingerprint("cccccccc");
    v1::Target& target = *gpu.mutable_target();
    target.set_isa(v1::ISA_CUDA);
    target.set_cores(108);
    target.set_l3_bytes(40 << 20);
    target.mutable_gpu()->set_capability(80);
    target.mutable_gpu()->set_block_threads(1024);
    target.mutable_gpu()->set_shared_bytes(163 << 10);
    target.mutable_gpu()->set_doubles(doubles);
  }

  absl::StatusOr<v1::TuneSummary> Tune(
      const v1::TuneRequest::Start& request, const ShowProgress& show = [](auto&) {}) {
    Call call = call_;
    HONE_ASSIGN_OR_RETURN(Assignment assignment, Assign(call, request));
    call.job = database_->StartJob(assignment.job).value();
    return server::Tune(call, std::move(assignment), show, [] { return 1; });
  }

  absl::StatusOr<v1::TuneSummary> TuneFor(int trials, const ShowProgress& show = [](auto&) {}) {
    v1::TuneRequest::Start request;
    *request.mutable_workload() = workload_;
    request.set_trials(trials);
    return Tune(request, show);
  }

  absl::StatusOr<v1::Record> Best() {
    v1::GetBestRecordRequest request;
    *request.mutable_workload() = workload_;
    return GetBestRecord(call_, request);
  }

  v1::ExportRequest ExportRequest() const {
    v1::ExportRequest request;
    *request.mutable_workload() = workload_;
    request.set_name("mm");
    return request;
  }

  static void AddInput(google::protobuf::RepeatedPtrField<v1::TensorHeader>& headers,
                       const char* name, int extent) {
    v1::TensorHeader& header = *headers.Add();
    header.set_name(name);
    header.set_type("f32");
    header.add_shape(extent);
    header.add_shape(extent);
  }

  size_t RecordCount() { return database_->Records({}).value().size(); }

  // Programs are numbered in the order that the worker first meets them, so the default is 0.
  std::function<v1::Measurement(int program)> trial_ = [](int n) { return Took(1.0 / (n + 1)); };
  std::function<v1::Measurement(int program)> final_ = trial_;
  std::vector<std::string> context_of_each_batch_;
  std::vector<int> yardsticks_;
  std::optional<v1::Failure> failure_;
  std::set<std::string> busy_;  // The local names of the workers that have had work.
  std::atomic<bool> looked_for_gpus_ = false;

  v1::Workload workload_;
  const v1::Device device_ = FakeProcessor();
  std::atomic<bool> cancelled_ = false;
  const std::unique_ptr<database::Database> database_ =
      database::Database::Open(":memory:").value();
  Dispatcher dispatcher_{*database_, Settings()};
  Call call_{*database_, dispatcher_, Caller::Local(),
             [this] { return cancelled_ ? absl::CancelledError() : absl::OkStatus(); },
             [] { return std::nullopt; }};

 private:
  int NumberOf(const v1::Blob& blob) {
    return programs_.emplace(BytesOf(dispatcher_, blob), programs_.size()).first->second;
  }

  void Do(const v1::Work& work, v1::Result& result) {
    if (work.has_trials()) context_of_each_batch_.push_back(work.trials().context().id());
    if (work.trials().has_yardstick()) {
      yardsticks_.push_back(NumberOf(work.trials().yardstick()));
      result.mutable_trials()->set_yardstick_seconds(trial_(yardsticks_.back()).seconds());
    }
    for (const v1::Blob& blob : work.trials().bitcodes()) {
      *result.mutable_trials()->add_measurements() = trial_(NumberOf(blob));
    }
    for (const v1::Blob& blob : work.final().bitcodes()) {
      *result.mutable_final()->add_measurements() = final_(NumberOf(blob));
    }
    if (work.has_build()) {
      result.mutable_build()->mutable_artifact()->set_data("library");
    } else if (failure_) {
      *result.mutable_failure() = *failure_;
    }
  }

  void OfferGpus(const std::stop_token& stop) {
    v1::SurveyRequest request;
    request.set_worker_name(kLocalWorker);
    while (!looked_for_gpus_) {
      const absl::StatusOr<v1::SurveyResponse> answer = dispatcher_.Survey(request, Until(stop));
      if (!answer.ok()) return;
      looked_for_gpus_ = answer->wanted();
    }
    (*request.mutable_inventory()->mutable_absences())["opencl"] = "no driver is installed";
    for (const auto& [local_name, gpu] : gpus_) {
      request.mutable_inventory()->add_local_names(local_name);
      gpu_workers_.push_back(StartWorker(local_name, gpu));
    }
    EXPECT_TRUE(dispatcher_.Survey(request, Until(stop)).ok());
  }

  std::jthread StartWorker(const std::string& local_name, const v1::Device& device) {
    return StartFakeWorker(dispatcher_, local_name, device,
                           [=, this](const v1::Work& work, v1::Result& result) {
                             busy_.insert(local_name);
                             Do(work, result);
                           });
  }

  std::map<std::string, int> programs_;
  std::map<std::string, v1::Device> gpus_;
  std::jthread worker_;
  std::vector<std::jthread> gpu_workers_;
  std::jthread surveyor_;
};

TEST_F(CallsTest, TuningRunsExactlyTheTrialsAskedForAndEachIsDistinct) {
  const v1::TuneSummary summary = TuneFor(20).value();
  EXPECT_EQ(summary.trials(), 20);
  EXPECT_EQ(summary.outcomes().at("ok"), 20);
  EXPECT_EQ(summary.stopped_by(), "trials");
  EXPECT_EQ(summary.default_seconds(), 1);
  EXPECT_EQ(summary.best_seconds(), 1.0 / 20);
  EXPECT_EQ(Best()->id(), summary.record());
  std::set<std::string> hashes;
  const std::vector<database::Record> records = database_->Records({}).value();
  for (const database::Record& record : records) hashes.insert(record.code_hash);
  EXPECT_EQ(hashes.size(), 20);
  EXPECT_EQ(RecordCount(), 20);
}

TEST_F(CallsTest, AKernelOfOneElementIsExhausted) {
  workload_.set_source("kernel one(X: f32[M]) -> (Y: f32[M]) { Y[i] = X[i] + 1 }");
  (*workload_.mutable_dims())["M"] = 1;
  const v1::TuneSummary summary = TuneFor(1000).value();
  EXPECT_EQ(summary.trials(), 1);
  EXPECT_EQ(summary.stopped_by(), "exhausted");
}

TEST_F(CallsTest, EachBatchAfterTheFirstHasTheLeaderAsItsYardstick) {
  trial_ = [](int n) { return Took(n == 2 ? 1 : 2); };
  ASSERT_TRUE(TuneFor(30).ok());
  EXPECT_EQ(yardsticks_.size(), context_of_each_batch_.size() - 1);
  EXPECT_EQ(yardsticks_.front(), 0);
  EXPECT_EQ(yardsticks_.back(), 2);
}

TEST_F(CallsTest, ARefusedCandidateLeavesARecordThatSaysWhy) {
  // There is room for the default, and for nothing that needs more.
  const Subject subject = Resolve(call_, workload_).value();
  v1::Device small = device_;
  small.set_memory_bytes(MemoryNeeded(subject, Choose(call_, subject, nullptr)->loops));
  ASSERT_TRUE(database_->AddDevice(small).ok());
  workload_.set_device("zen");
  const v1::TuneSummary summary = TuneFor(30).value();
  EXPECT_EQ(summary.trials(), 30);
  std::vector<database::Record> refused = database_->Records({}).value();
  std::erase_if(refused, [](const auto& record) { return record.outcome != v1::OUTCOME_INVALID; });
  ASSERT_FALSE(refused.empty());
  EXPECT_EQ(summary.outcomes().at("invalid"), refused.size());
  EXPECT_THAT(refused[0].message, HasSubstr("memory"));
  EXPECT_FALSE(refused[0].steps.empty());
}

TEST_F(CallsTest, TheWinnerAtOtherSizesIsTriedStraightAfterTheDefault) {
  ASSERT_TRUE(TuneFor(24).ok());
  const std::string winner = Best()->point();
  (*workload_.mutable_dims())["M"] = 47;
  ASSERT_TRUE(TuneFor(2).ok());
  const Subject subject = Resolve(call_, workload_).value();
  const rules::Space space(subject.kernel.program, subject.target, subject.options);
  const search::Terrain terrain = search::Survey(space);
  EXPECT_EQ(Best()->point(), terrain.Print(terrain.Nearest(winner)));
}

TEST_F(CallsTest, NoiseDuringTheSearchCannotMakeALoserWin) {
  final_ = [](int n) { return Took(n == 0 ? 2 : 3); };
  const v1::TuneSummary summary = TuneFor(12).value();
  EXPECT_EQ(summary.best_seconds(), 2);
  EXPECT_EQ(summary.default_seconds(), 2);
  EXPECT_EQ(Best()->id(), "1");
}

TEST_F(CallsTest, FailedCandidatesAreCountedAndTheJobGoesOn) {
  trial_ = [](int n) {
    constexpr v1::Outcome kFaults[] = {v1::OUTCOME_CRASHED, v1::OUTCOME_WRONG_RESULT,
                                       v1::OUTCOME_TIMED_OUT, v1::OUTCOME_BUILD_FAILED};
    v1::Measurement measurement = n < 4 ? Failed(kFaults[n]) : Took(1);
    if (n < 4) measurement.set_seconds(1e-9);
    return measurement;
  };
  const v1::TuneSummary summary = TuneFor(8).value();
  for (const char* name : {"crashed", "wrong_result", "timed_out", "build_failed"}) {
    EXPECT_EQ(summary.outcomes().at(name), 1);
  }
  EXPECT_FALSE(summary.has_default_seconds());
  EXPECT_GT(std::stoi(Best()->id()), 4);
}

TEST_F(CallsTest, TheFastestLosesIfItFailsOnOtherInputs) {
  final_ = [](int n) { return n == 9 ? Failed(v1::OUTCOME_WRONG_RESULT) : Took(1.0 / (n + 1)); };
  const v1::TuneSummary summary = TuneFor(10).value();
  EXPECT_EQ(summary.best_seconds(), 1.0 / 9);
  EXPECT_EQ(summary.outcomes().at("wrong_result"), 1);
  EXPECT_EQ(Best()->id(), "9");
}

TEST_F(CallsTest, AJobWithNoRightCandidateFailsAndSaysWhy) {
  trial_ = [](int) { return Failed(v1::OUTCOME_WRONG_RESULT); };
  EXPECT_THAT(TuneFor(3),
              FailsWith(absl::StatusCode::kInternal, "wrong_result: as the test asked"));
  EXPECT_THAT(Best(), FailsWith(absl::StatusCode::kFailedPrecondition, "no record"));
}

TEST_F(CallsTest, ACancelledJobKeepsWhatItAcknowledgedAndTheNextGoesOnFromThere) {
  int acknowledged = 0;
  const auto cancel = [&](const v1::TuneProgress& progress) {
    acknowledged = progress.trials();
    EXPECT_EQ(RecordCount(), acknowledged);
    cancelled_ = acknowledged > 3;
  };
  EXPECT_TRUE(absl::IsCancelled(TuneFor(1000, cancel).status()));
  cancelled_ = false;
  EXPECT_EQ(Best()->seconds(), 1.0 / acknowledged);
  // Only the default is measured twice.
  EXPECT_EQ(TuneFor(5)->best_seconds(), 1.0 / (acknowledged + 4));
}

TEST_F(CallsTest, AShortJobKeepsTheEarlierBest) {
  const std::string record = TuneFor(10)->record();
  EXPECT_EQ(TuneFor(1)->record(), record);
}

TEST_F(CallsTest, ALuckyTrialMustStillBeatTheStandingWinner) {
  const std::string record = TuneFor(4)->record();
  final_ = [](int n) { return Took(n == 3 ? 0.25 : 2); };
  EXPECT_EQ(TuneFor(12)->record(), record);
  EXPECT_EQ(Best()->id(), record);
}

TEST_F(CallsTest, ACandidateThatTimedOutIsTriedAgainByTheNextJob) {
  trial_ = [](int n) { return n == 0 ? Took(1) : Failed(v1::OUTCOME_TIMED_OUT); };
  ASSERT_TRUE(TuneFor(2).ok());
  trial_ = final_;
  EXPECT_EQ(TuneFor(2)->best_seconds(), 1.0 / 2);
}

TEST_F(CallsTest, ACancelledCallStopsBetweenTheCompilersPhases) {
  ASSERT_TRUE(TuneFor(1).ok());
  cancelled_ = true;
  v1::ShowRequest request;
  *request.mutable_workload() = workload_;
  request.set_form(v1::FORM_LOOPS);
  EXPECT_TRUE(absl::IsCancelled(Show(call_, request).status()));
}

TEST_F(CallsTest, TwoJobsTakeTurns) {
  std::atomic<int> started = 0;
  const auto meet = [&](const v1::TuneProgress& progress) {
    if (progress.trials() == 0) ++started;
    while (started < 2) std::this_thread::yield();
  };
  std::thread other([&] { EXPECT_EQ(TuneFor(30, meet)->trials(), 30); });
  EXPECT_EQ(TuneFor(30, meet)->trials(), 30);
  other.join();
  const auto end = std::unique(context_of_each_batch_.begin(), context_of_each_batch_.end());
  EXPECT_GT(end - context_of_each_batch_.begin(), 2);
}

TEST_F(CallsTest, OtherNamesFindTheSameRecordsAndSeeThemInTheirOwnWords) {
  const std::string record = TuneFor(3)->record();
  workload_.set_source(kRenamed);
  workload_.clear_dims();
  (*workload_.mutable_dims())["N"] = 48;
  const v1::Record best = Best().value();
  EXPECT_EQ(best.id(), record);
  EXPECT_EQ(best.kernel(), "product");
  EXPECT_EQ(best.dims().at("N"), 48);
  EXPECT_THAT(best.schedule(), HasSubstr("Out"));
  v1::GetRecordRequest request;
  request.set_id(record);
  EXPECT_EQ(GetRecord(call_, request)->kernel(), "matmul");
  EXPECT_THAT(GetRecord(call_, request)->schedule(), Not(HasSubstr("Out")));
}

TEST_F(CallsTest, RecordsServeOnlyTheirOwnDeviceAndThreadCount) {
  ASSERT_TRUE(TuneFor(3).ok());
  EXPECT_EQ(Export(call_, ExportRequest())->summary.source(), "record");
  workload_.set_threads(1);
  EXPECT_EQ(Export(call_, ExportRequest())->summary.source(), "default");

  v1::Device detached = device_;
  detached.set_name("other");
  detached.set_fingerprint("bbbbbbbb");
  ASSERT_TRUE(database_->AddDevice(detached).ok());
  workload_.clear_threads();
  workload_.set_device("other");
  const v1::ExportSummary summary = Export(call_, ExportRequest())->summary;
  EXPECT_EQ(summary.source(), "default");
  EXPECT_FALSE(summary.checked());
  EXPECT_THAT(TuneFor(1),
              FailsWith(absl::StatusCode::kFailedPrecondition, "that have workers are: zen"));
}

TEST_F(CallsTest, AnOlderCompilersWinnerIsExportedAndTimedAgainByTheNextJob) {
  ASSERT_TRUE(TuneFor(5).ok());
  database::Record old = *database_->Best(database_->Records({})->front().key).value();
  old.id = 0;
  old.compiler_version = "0";
  old.code_hash = "older code";
  old.seconds = 1e-9;
  ASSERT_TRUE(database_->AddFinal({&old, 1}, 0).ok());
  EXPECT_EQ(Best()->compiler_version(), "0");
  EXPECT_EQ(Export(call_, ExportRequest())->summary.source(), "record");
  EXPECT_EQ(TuneFor(1)->best_seconds(), 1.0 / 5);
  EXPECT_EQ(Best()->compiler_version(), emit::kCompilerVersion);
}

TEST_F(CallsTest, SuppliedInputsAreAWayOfTimingAndExportStillFindsThem) {
  v1::TuneRequest::Start request;
  *request.mutable_workload() = workload_;
  request.mutable_workload()->clear_dims();
  request.set_trials(2);
  AddInput(*request.mutable_inputs(), "A", 48);
  EXPECT_THAT(Tune(request), IsRefused("input A has fewer"));
  call_.read = [] { return std::string(48 * 48 * 2, 'x'); };
  EXPECT_EQ(Tune(request)->dims().at("M"), 48);
  EXPECT_THAT(Best()->timing(), HasSubstr("inputs="));
  EXPECT_EQ(Export(call_, ExportRequest())->summary.source(), "record");
}

TEST_F(CallsTest, ExportChecksOnlyCodeThatNoRecordVouchesFor) {
  EXPECT_TRUE(Export(call_, ExportRequest())->summary.checked());
  ASSERT_TRUE(TuneFor(2).ok());
  final_ = [](int) { return Failed(v1::OUTCOME_WRONG_RESULT); };
  EXPECT_TRUE(Export(call_, ExportRequest())->summary.checked());
  (*workload_.mutable_dims())["M"] = 5;
  EXPECT_THAT(Export(call_, ExportRequest()),
              FailsWith(absl::StatusCode::kInternal, "wrong_result"));
  v1::BenchRequest::Start bench;
  *bench.mutable_workload() = workload_;
  EXPECT_THAT(Bench(call_, bench), FailsWith(absl::StatusCode::kInternal, "wrong_result"));
}

TEST_F(CallsTest, AKernelThatSeededInputsCannotCheckExportsUnchecked) {
  failure_.emplace().set_code(static_cast<int>(absl::StatusCode::kInvalidArgument));
  failure_->set_message("give --input");
  const Exported exported = Export(call_, ExportRequest()).value();
  EXPECT_FALSE(exported.summary.checked());
  EXPECT_EQ(exported.summary.unchecked_reason(), "give `hone tune --input`");
  EXPECT_THAT(TuneFor(1), IsRefused("give --input"));
}

TEST_F(CallsTest, ATargetHasNoRecordsAndNoCheck) {
  ASSERT_TRUE(TuneFor(1).ok());
  v1::ExportRequest request = ExportRequest();
  request.set_target("neoverse-n1");
  EXPECT_FALSE(Export(call_, request)->summary.checked());
  request.set_require_tuned(true);
  EXPECT_THAT(Export(call_, request), FailsWith(absl::StatusCode::kFailedPrecondition, "matmul"));
  request.set_target("abacus");
  EXPECT_THAT(Export(call_, request), IsRefused("x86-64-v3"));
}

TEST_F(CallsTest, BadLimitsDevicesAndShapesAreRefusedBeforeAnyWork) {
  EXPECT_THAT(TuneFor(0), IsRefused("--trials"));
  v1::TuneRequest::Start request;
  for (const double budget : {0.0, -1.0, std::nan("")}) {
    request.set_budget_seconds(budget);
    EXPECT_THAT(Tune(request), IsRefused("--budget"));
  }
  for (const int threads : {0, -1, 100000}) {
    workload_.set_threads(threads);
    EXPECT_THAT(TuneFor(1), IsRefused("--threads"));
  }
  workload_.clear_threads();
  workload_.set_device("cuda:0");
  EXPECT_THAT(TuneFor(1), FailsWith(absl::StatusCode::kNotFound, "the devices are: zen"));
  workload_.set_device("cpu");
  (*workload_.mutable_dims())["M"] = 1000000;
  EXPECT_THAT(TuneFor(1), IsRefused("does not fit in memory"));
  EXPECT_TRUE(context_of_each_batch_.empty());
}

TEST_F(CallsTest, GpusAreLookedForOnlyOnceOneIsWanted) {
  PlugIn("cuda:0");
  workload_.set_device("zen");
  ASSERT_TRUE(TuneFor(2).ok());
  ASSERT_TRUE(Export(call_, ExportRequest()).ok());
  EXPECT_FALSE(looked_for_gpus_);
  EXPECT_EQ(ListDevices(call_, {})->devices_size(), 2);
}

TEST_F(CallsTest, AnAbsentGpuIsRefusedWithTheReasonAndTheDevicesThatThereAre) {
  PlugIn("cuda:0");
  workload_.set_device("opencl:0");
  EXPECT_THAT(TuneFor(1), FailsWith(absl::StatusCode::kNotFound,
                                    "'opencl:0': no driver is installed; the devices are: "
                                    "a100 (cuda:0), zen (cpu)"));
  workload_.set_device("cuda:1");
  EXPECT_THAT(TuneFor(1), FailsWith(absl::StatusCode::kNotFound, "'cuda:1'; the devices are"));
}

TEST_F(CallsTest, LikeGpusShareTheirRecordsAndTheOneThatIsNamedDoesTheWork) {
  PlugIn("cuda:0");
  PlugIn("cuda:1");
  const v1::DeviceStatus listed = ListDevices(call_, {})->devices(1);
  EXPECT_EQ(listed.workers(), 2);
  EXPECT_THAT(listed.local_names(), ElementsAre("cuda:0", "cuda:1"));

  workload_.set_device("cuda:1");
  workload_.set_threads(3);
  const v1::TuneSummary summary = TuneFor(6).value();
  EXPECT_THAT(busy_, ElementsAre("cuda:1"));
  EXPECT_EQ(summary.threads(), 0);
  workload_.set_threads(5);
  for (const char* name : {"cuda:0", "a100"}) {
    workload_.set_device(name);
    EXPECT_EQ(Best()->id(), summary.record());
  }
}

TEST_F(CallsTest, AGpuWithNoDoublesRefusesAKernelThatHasThem) {
  PlugIn("cuda:0", /*doubles=*/false);
  workload_.set_device("cuda:0");
  workload_.set_source("kernel twice(X: f64[M]) -> (Y: f64[M]) { Y[i] = 2 * X[i] }");
  EXPECT_THAT(TuneFor(1), IsRefused("f64"));
}

TEST_F(CallsTest, ScratchMemoryCountsTowardsWhatMustFit) {
  v1::ShowRequest request;
  request.set_form(v1::FORM_LOOPS);
  request.mutable_workload()->set_source(
      "kernel outer(X: f32[100000]) -> (Y: f32[100000]) {"
      "  let T[i < 100000, j < 100000] = X[i] * X[j]  Y[i] = sum[j < 100000](T[j, i]) }");
  request.mutable_schedule()->set_file("empty.schedule");
  EXPECT_THAT(Show(call_, request), IsRefused("memory"));
}

TEST_F(CallsTest, RunRefusesWrongTensorsBeforeReadingAnyData) {
  call_.read = []() -> std::optional<std::string> {
    ADD_FAILURE() << "data was read";
    return std::nullopt;
  };
  v1::RunRequest::Start request;
  *request.mutable_workload() = workload_;
  AddInput(*request.mutable_inputs(), "A", 48);
  EXPECT_THAT(server::Run(call_, request), IsRefused("--input B="));
  AddInput(*request.mutable_inputs(), "B", 47);
  EXPECT_THAT(server::Run(call_, request), IsRefused("47"));
  *request.mutable_inputs(1) = request.inputs(0);
  EXPECT_THAT(server::Run(call_, request), IsRefused("A is given twice"));
  request.mutable_inputs(1)->set_name("B");
  request.add_outputs("D");
  EXPECT_THAT(server::Run(call_, request), IsRefused("no output 'D'"));
  AddInput(*request.mutable_inputs(), "Extra", 48);
  EXPECT_THAT(server::Run(call_, request), IsRefused("Extra"));
}

}  // namespace
}  // namespace hone::server
