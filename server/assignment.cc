#include "server/assignment.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "server/definition.h"

namespace hone::server {
namespace {

constexpr double kDefaultBudgetSeconds = 10;
constexpr double kOpenBudgetSeconds = 30;
constexpr double kModelBudgetSeconds = 60;
// A stored request's model is kept as an input is, in pieces, under a name that none has.
constexpr char kModelInput[] = "";
constexpr size_t kLongestRequestId = 64;

absl::Status CheckLimits(const v1::TuneRequest::Start& request, const Settings& settings) {
  if (request.has_trials() && request.trials() < 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("--trials must be at least 1, not ", request.trials()));
  }
  const double budget = request.budget_seconds();
  if (request.has_budget_seconds() && (!std::isfinite(budget) || budget <= 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--budget must be a finite time above 0, not ", budget, " s"));
  }
  if (budget > settings.most_budget_seconds) {
    return absl::InvalidArgumentError(absl::StrCat("--budget of ", budget,
                                                   " s is past this farm's limit of ",
                                                   settings.most_budget_seconds, " s"));
  }
  if (request.request_id().size() > kLongestRequestId) {
    return absl::InvalidArgumentError("request_id is longer than 64 bytes");
  }
  return absl::OkStatus();
}

Assignment Complete(const Call& call, const v1::TuneRequest::Start& request, Subject subject,
                    Inputs inputs) {
  RequireDirectUnlessFinite(inputs, subject);
  database::Job job{.key = subject.Key(TimingWith(subject, inputs)),
                    .seed = request.seed(),
                    .user = call.caller.user};
  const double budget = request.has_budget_seconds()  ? request.budget_seconds()
                        : request.has_trials()        ? kNever
                        : subject.kernel.is_model     ? kModelBudgetSeconds
                        : subject.kernel.has_versions ? kOpenBudgetSeconds
                                                      : kDefaultBudgetSeconds;
  if (const double seconds = std::min(budget, call.settings().most_budget_seconds);
      seconds != kNever) {
    job.budget_seconds = seconds;
  }
  if (request.has_trials()) job.trial_limit = request.trials();
  if (call.caller.token != 0) job.token = call.caller.token;
  if (!request.request_id().empty()) job.request_id = request.request_id();
  return {std::move(subject), std::move(job), std::move(inputs)};
}

}  // namespace

absl::StatusOr<Assignment> Assign(const Call& call, const v1::TuneRequest::Start& request) {
  HONE_RETURN_IF_ERROR(CheckLimits(request, call.settings()));
  Inputs inputs;
  HONE_ASSIGN_OR_RETURN(Subject subject,
                        ResolveWithInputs(call, request.workload(), request.inputs(), inputs));
  const Kernel& kernel = subject.kernel;
  if (const v1::TensorHeader* open = FindOpenInput(kernel, request.inputs())) {
    return absl::InvalidArgumentError(absl::StrCat(
        "input ", Label(open->name()), " cannot be supplied: its shape has an open dimension, and ",
        "tuning measures at many sizes; leave it out, or give that dimension one size"));
  }
  HONE_RETURN_IF_ERROR(CheckAttached(call, subject));
  HONE_RETURN_IF_ERROR(ReadInputs(call, request.inputs(), inputs));
  HONE_RETURN_IF_ERROR(call.database.AddWorkload(
      kernel.is_model ? DefineModel(kernel) : DefineKernel(kernel, request.workload().source())));
  return Complete(call, request, std::move(subject), std::move(inputs));
}

std::optional<database::Request> PackRequest(const Call& call, v1::TuneRequest::Start request,
                                             const Inputs& inputs) {
  v1::Workload& workload = *request.mutable_workload();
  const bool farm = call.settings().farm;
  if (!farm && (!request.detach() || workload.has_model())) return std::nullopt;
  database::Request stored{.farm = farm, .inputs = inputs};
  if (workload.has_model()) stored.inputs[kModelInput] = workload.model().SerializeAsString();
  workload.clear_model();
  stored.start = request.SerializeAsString();
  return stored;
}

absl::StatusOr<Assignment> Reassign(const Call& call, const database::JobRow& job) {
  HONE_ASSIGN_OR_RETURN(database::Request stored, call.database.GetRequest(job.id));
  v1::TuneRequest::Start request;
  request.ParseFromString(stored.start);
  if (const auto model = stored.inputs.extract(kModelInput))
    request.mutable_workload()->mutable_model()->ParseFromString(model.mapped());
  // What the request called it may mean another by now.
  request.mutable_workload()->set_device(job.device);
  HONE_ASSIGN_OR_RETURN(Subject subject,
                        Resolve(call, request.workload(), request.inputs(), "", stored.inputs));
  if (subject.fingerprint() != job.fingerprint) {
    return absl::FailedPreconditionError(
        absl::StrCat("the name '", job.device, "' has passed to another device"));
  }
  return Complete(call, request, std::move(subject), std::move(stored.inputs));
}

}  // namespace hone::server
