// A model's job, with the real compiler and database and a worker that makes up its measurements.
#include <set>
#include <thread>

#include "core/ir/canonical.h"
#include "core/ir/work.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/apportion.h"
#include "server/checking.h"
#include "server/definition.h"
#include "server/design_tuner.h"
#include "tests/server/fake_worker.h"

namespace hone::server {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// The first two layers are equal.
constexpr char kLayers[] = R"(
kernel net(X: f32[M, N], A: const f32[N, N], B: const f32[N, N], C: const f32[N, O])
    -> (Y: f32[M, O]) {
  let P[i < M, j < N] = sum[k < N](X[i, k] * A[k, j])
  let Q[i < M, j < N] = sum[k < N](P[i, k] * B[k, j])
  Y[i, j] = sum[k < N](Q[i, k] * C[k, j])
})";

Kernel LayersOfWidth(int64_t width, ir::Interval rows = {16, 16}, int64_t outputs = 8) {
  ir::Model model{language::Compile(kLayers, {.dimensions = {{"N", width}, {"O", outputs}},
                                              .ranges = {{"M", rows}}})
                      ->program};
  Kernel kernel{
      .program = model.program, .hash = ir::CanonicalHash(model.program), .is_model = true};
  for (const ir::Stage& stage : model.program.stages) {
    const int id = std::ssize(model.origins);
    model.origins.push_back(stage.computed() ? stage.name + "\n (MatMul)" : "");
    if (stage.role != ir::Role::kConstantInput) continue;
    const auto bytes = std::make_shared<std::string>(ir::ByteCount(stage), static_cast<char>(id));
    model.weights[id] = {*bytes, bytes};
    std::erase(kernel.program.parameters, id);
  }
  kernel.model = std::make_shared<const ir::Model>(std::move(model));
  return kernel;
}

class ModelTest : public testing::Test {
 protected:
  absl::StatusOr<v1::TuneSummary> TuneModelFor(int64_t trials) {
    const database::Job job{.key = subject_.Key(), .trial_limit = trials};
    EXPECT_TRUE(database_->AddWorkload(DefineModel(subject_.kernel)).ok());
    Call call = call_;
    call.job = database_->StartJob(job).value();
    return TuneDesign(call, {subject_, job}, [](auto&) {}, [] { return 1; });
  }

  absl::StatusOr<Design> DrawWith(const std::string& text) {
    v1::ScheduleFile file;
    file.set_file("my.steps");
    file.set_text(text);
    return Draw(call_, subject_, &file);
  }

  std::function<bool(const v1::Context&)> is_wrong_ = [](auto&) { return false; };
  int programs_checked_ = 0;
  std::set<bool> cold_constants_in_trials_;

  const std::unique_ptr<database::Database> database_ =
      database::Database::Open(":memory:").value();
  Dispatcher dispatcher_{*database_, Settings()};
  Call call_{*database_, dispatcher_, Caller::Local(), [] { return absl::OkStatus(); }};
  std::jthread worker_ = StartFakeWorker(dispatcher_, kLocalProcessor, FakeProcessor(),
                                         std::bind_front(&ModelTest::Do, this));
  Subject subject_ = Situate(call_, LayersOfWidth(256), {}).value();

 private:
  v1::Measurement Measure(const v1::Context& context) {
    return is_wrong_(context) ? Failed(v1::OUTCOME_WRONG_RESULT) : Took(1e-3);
  }

  void Do(const v1::Work& work, v1::Result& result) {
    const v1::TrialsWork& trials = work.trials();
    const v1::FinalWork& final = work.final();
    for (int n = 0; n < trials.bitcodes_size(); ++n) {
      cold_constants_in_trials_.insert(trials.context().cold_constants());
      *result.mutable_trials()->add_measurements() = Measure(trials.context());
    }
    for (int n = 0; n < final.bitcodes_size(); ++n, ++programs_checked_) {
      *result.mutable_final()->add_measurements() =
          Measure(final.contexts().empty() ? final.context() : final.contexts(n));
    }
  }
};

TEST_F(ModelTest, AJobLeavesARecordThatVouchesForEachKernelAndOneOfItsOwn) {
  const v1::TuneSummary summary = TuneModelFor(12).value();
  EXPECT_EQ(summary.trials(), 12);
  EXPECT_EQ(summary.stopped_by(), "trials");
  EXPECT_EQ(std::to_string(database_->Best(subject_.Key()).value()->id), summary.record());
  const std::vector<database::JobRow> jobs = database_->Jobs({}).value();
  ASSERT_EQ(jobs.size(), 1);
  EXPECT_EQ(jobs[0].state.trials, 12);

  const Design design = Draw(call_, subject_, nullptr).value();
  EXPECT_EQ(design.Source(), "record");
  EXPECT_EQ(summary.kernels_size(), design.parts.size());
  programs_checked_ = 0;
  EXPECT_EQ(WhyUnchecked(call_, subject_, design.parts).value(), "");
  EXPECT_EQ(programs_checked_, 0);
}

TEST_F(ModelTest, OnlyWeightsThatLeaveTheCacheAreTimedCold) {
  ASSERT_TRUE(TuneModelFor(6).ok());
  EXPECT_THAT(std::exchange(cold_constants_in_trials_, {}), testing::ElementsAre(true));
  EXPECT_EQ(Outline(call_, subject_)->parts[0].subject.Key().timing, "constants=cold");
  subject_.kernel = LayersOfWidth(32);
  ASSERT_TRUE(TuneModelFor(6).ok());
  EXPECT_THAT(cold_constants_in_trials_, testing::ElementsAre(false));
}

TEST_F(ModelTest, AWrongKernelIsNamedWithItsNodes) {
  is_wrong_ = [](auto&) { return true; };
  const auto names_it =
      AllOf(HasSubstr("wrong_result"), HasSubstr("kernel k0"), HasSubstr("P\\n (MatMul)"));
  const Design design = Draw(call_, subject_, nullptr).value();
  EXPECT_THAT(WhyUnchecked(call_, subject_, design.parts).status().ToString(), names_it);
  EXPECT_THAT(TuneModelFor(1).status().ToString(), names_it);
}

TEST_F(ModelTest, AWholeThatIsWrongLeavesNoRecord) {
  is_wrong_ = [](const v1::Context& context) { return context.model(); };
  EXPECT_THAT(TuneModelFor(1).status().ToString(), HasSubstr("model net failed its check"));
  EXPECT_FALSE(database_->Best(subject_.Key()).value().has_value());
}

TEST_F(ModelTest, ItsRecordKeepsItsChoices) {
  ASSERT_TRUE(TuneModelFor(1).ok());
  database::Record record = *database_->Best(subject_.Key()).value();
  record.id = 0;
  record.steps = "chains false\n";
  ASSERT_TRUE(database_->AddFinal({&record, 1}, 0).ok());
  EXPECT_FALSE(Outline(call_, subject_)->given.choices.chains);
  EXPECT_TRUE(DrawWith("chains true")->given.choices.chains);
}

TEST_F(ModelTest, AScheduleIsTakenBackWholeOrInPart) {
  const std::string text = PrintSchedule(Draw(call_, subject_, nullptr).value());
  const Design whole = DrawWith(text).value();
  EXPECT_EQ(whole.Source(), "schedule");
  EXPECT_EQ(PrintSchedule(whole), text);
  EXPECT_EQ(DrawWith("chains false\r\nkernel k0\r\n")->Source(), "mixed");
}

TEST_F(ModelTest, AFaultInAScheduleIsGivenByItsLine) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"chains maybe", "my.steps:1: `chains` takes"},
           {"\nsplit t0 a0 4", "my.steps:2: a model's schedule has no choice `split`"},
           {"kernel", "my.steps:1: `kernel` is written"},
           {"kernel k0\nkernel k0", "my.steps:2: kernel k0 has its steps already"},
           {"kernel k0\n\nkernel k9", "my.steps:3: the model has no kernel `k9`"},
           {"# Mine\nkernel k0\n\nshuffle", "my.steps:4: there is no step `shuffle`"}}) {
    EXPECT_THAT(DrawWith(text).status().ToString(),
                AllOf(HasSubstr("INVALID_ARGUMENT"), HasSubstr(message)));
  }
}

TEST_F(ModelTest, WithOpenDimensionsEachBoxOfEachKernelIsVouchedFor) {
  subject_.kernel = LayersOfWidth(32, {1, 8});
  std::set<std::string> whole_sizes;
  is_wrong_ = [&](const v1::Context& context) {
    for (const v1::Case& each : context.cases()) {
      if (context.model()) whole_sizes.insert(each.label());
    }
    return false;
  };
  const v1::TuneSummary summary = TuneModelFor(20).value();
  EXPECT_THAT(whole_sizes, testing::IsSupersetOf({"M=1", "M=8"}));
  const Design design = Draw(call_, subject_, nullptr).value();
  EXPECT_EQ(design.Source(), "record");
  EXPECT_EQ(design.parts.size(), 3 * design.graph->kernels.size());
  EXPECT_EQ(summary.kernels_size(), design.parts.size());
  programs_checked_ = 0;
  EXPECT_EQ(WhyUnchecked(call_, subject_, design.parts).value(), "");
  EXPECT_EQ(programs_checked_, 0);

  const std::string text = PrintSchedule(design);
  EXPECT_THAT(text, HasSubstr("\nwhen n0=5..8\n"));
  EXPECT_EQ(PrintSchedule(DrawWith(text).value()), text);
  EXPECT_EQ(DrawWith("kernel k0")->parts.size(), design.parts.size() - 2);
  EXPECT_THAT(DrawWith("kernel k0\nwhen n0=1..7"),
              IsRefused("my.steps:2: no `when` line holds n0=8"));
}

TEST_F(ModelTest, AKernelThatDoesNextToNoneOfTheWorkHasOneBox) {
  subject_.kernel = LayersOfWidth(2048, {1, 8}, /*outputs=*/1);
  const Design design = Outline(call_, subject_).value();
  EXPECT_EQ(design.parts.front().when, "n0=1");
  EXPECT_EQ(design.parts.back().when, "n0=1..8");
}

TEST(NextSlice, GivesMostToTheKernelWithMostToGain) {
  const Prospect slow = {.seconds = 1e-3, .least_seconds = 2e-4, .trial_seconds = 0.03};
  Prospect near_its_bound = slow;
  near_its_bound.least_seconds = 9e-4;
  Prospect tuned_before = slow;
  tuned_before.trials = 200;
  Prospect called_often = slow;
  called_often.calls = 4;
  EXPECT_EQ(NextSlice({near_its_bound, slow}, 30)->part, 1);
  EXPECT_EQ(NextSlice({tuned_before, slow}, 30)->part, 1);
  const Slice slice = *NextSlice({slow, called_often}, 30);
  EXPECT_EQ(slice.part, 1);
  EXPECT_THAT(slice.seconds, AllOf(testing::Gt(15), testing::Lt(24)));
}

TEST(NextSlice, MakesFewSlicesAndNoneForWhatCannotMatter) {
  Prospect slow = {.seconds = 1e-3, .trial_seconds = 0.03};
  const Prospect tiny = {.seconds = 1e-7, .trial_seconds = 0.03};
  EXPECT_EQ(NextSlice({tiny, slow}, 1000)->seconds, 1000);
  EXPECT_GT(NextSlice(std::vector(50, slow), 2)->seconds, 0.5);
  slow.exhausted = true;
  EXPECT_FALSE(NextSlice({tiny, slow}, 1000).has_value());
}

}  // namespace
}  // namespace hone::server
