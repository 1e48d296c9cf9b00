// How a job spends its time: the size of each batch, and what is kept for the final timing.
#pragma once

#include <optional>

namespace hone::search {

// At least one is set.
struct Limits {
  std::optional<double> budget_seconds;
  std::optional<int> trials;
};

// All times are in seconds, and `elapsed` runs from the first trial.
class Pace {
 public:
  struct Batch {
    int size = 0;                     // 0 if the search must end.
    std::optional<double> allowance;  // What is left for searching; none without a budget.
  };

  struct Final {
    int finalists;  // Besides the default and the earlier best.
    double allowance;
    bool fits;  // Whether even one program can be checked and timed within the budget.
  };

  // Where a GPU's trials spend their time: building and loading them takes far longer than a call.
  struct GpuCosts {
    int builders;          // How many candidates are built at once.
    double build_seconds;  // Until a batch's first candidate can be tried.
    double check_seconds;  // To load, check and time one.
  };

  // What a batch cost.
  struct Cost {
    int trials;
    double seconds;        // From choosing its candidates to storing their records, setup aside.
    double setup_seconds;  // Making inputs and expected outputs.
    double wait_seconds;   // For another job's turn on the device to end.
    std::optional<GpuCosts> gpu;
  };

  // What else of the job is going on, where it has several workers.
  struct Company {
    int workers;
    int pending_trials;  // In batches that have not been observed.
  };

  Pace(Limits limits, int cores) : limits_(limits), cores_(cores) {}

  // The times are those of one call; 0 if there is none.
  void Observe(const Cost& cost, double default_seconds, double best_seconds);

  // The first batch is one trial, whatever the budget.
  Batch NextBatch(double elapsed, Company company = {1, 0}) const;

  bool HasBegun() const { return trials_ > 0; }

  bool OutOfTrials() const { return limits_.trials && trials_ >= *limits_.trials; }

  // `use_up` gives it all that is left of the budget.
  Final PlanFinal(double elapsed, bool use_up) const;

 private:
  double Deadline() const;
  double BatchSize(std::optional<double> allowance) const;
  double GpuBatchSize(std::optional<double> allowance) const;
  double FinalSetup() const;
  double EntryCost(double call_seconds, int rounds) const;
  double AmpleCost() const;
  double FinalCost(double job_seconds) const;

  Limits limits_;
  int cores_;
  int trials_ = 0;
  int last_size_ = 0;
  double trial_seconds_ = 0;   // A moving average.
  double setup_seconds_ = 0;   // The latest that was not 0.
  double switch_seconds_ = 0;  // What the latest batch lost to another job.
  double default_seconds_ = 0;
  double best_seconds_ = 0;
  std::optional<GpuCosts> gpu_;
};

}  // namespace hone::search
